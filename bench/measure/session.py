"""Benchmarks one candidate of an order from start to finish, and yields each result as it comes."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from bench.core import thinking
from bench.core.arrivals import StepPlan
from bench.core.errors import EngineError, EngineHungError
from bench.core.job_order import JobOrder
from bench.core.run import Answer
from bench.core.step import Step
from bench.core.workload import Upload
from bench.measure.metrics import read_kv_cache
from bench.measure.preflight import Launch
from bench.measure.probe import Probe
from bench.measure.request_format import RequestFormat
from bench.measure.search import all_failed, next_step
from bench.measure.server import STILL_COLD, JobContext, Server
from bench.measure.thinking_check import check_thinking_is_counted, check_thinking_switch
from bench.measure.troubleshooting import Troubleshooter
from bench.measure.user_search import next_users_step
from bench.stats.rate_limit import SAFE_SHARE, known_quota
from bench.stats.step_summary import ramp_levels


@dataclass(frozen=True)
class WarmedUp:
    """What warm-up learnt about the server."""

    answers: tuple[Answer, ...]
    warnings: tuple[str, ...]
    kv_cache_tokens: int | None = None
    other_memory_gib: float | None = None
    kv_block_tokens: int | None = None


class EarlierSteps(NamedTuple):
    """Steps measured before, which guide a search, and the seconds of budget that they used."""

    steps: tuple[Step, ...] = ()
    spent_s: float = 0.0


def measure(
    launch: Launch,
    order: JobOrder,
    upload: Upload,
    earlier: EarlierSteps,
    context: JobContext,
    server: Server | None = None,
) -> Generator[WarmedUp | list[Step], None, None]:
    """Yields `WarmedUp`, then each step as it ends. A ramp gives several at once.

    A `server` that is given stays up afterwards.
    """
    if server is None:
        with Server(context) as own_server:
            yield from measure(launch, order, upload, earlier, context, own_server)
        return

    def stage(name: str) -> None:
        context.report(name, 0, expected_seconds(order))

    settings = launch.setup.settings
    fields = thinking.request_fields(launch.model, settings)
    address, engine = server.reach(launch, stage, timed=True), server.engine
    stage("Warming up")
    request_format = RequestFormat(address, launch.served_name, thinking=fields)
    probe = Probe(
        request_format,
        thinking.with_thinking(order.workload, settings),
        upload,
        order.seed,
        launch.cards,
        context.cancel,
        order.timeout_s,
    )
    probe.on_wait = stage
    try:
        probe.warm_up(own_engine=engine is not None)
    except EngineError as error:
        if engine and not isinstance(error, EngineHungError):
            engine.check_healthy(context.cancel)
        raise
    warnings = check_thinking_switch(probe, launch.model)
    if not earlier.steps:  # a run that has begun goes on as it was
        check_thinking_is_counted(probe, launch.model)
    answers = () if order.step else probe.sample_answers()
    if engine:
        engine.check_healthy(context.cancel)
    notes = [*launch.warnings, *warnings]
    if engine and engine.compiled:
        notes.append(STILL_COLD)
    cache_tokens, block_tokens = read_kv_cache(address)
    yield WarmedUp(answers, tuple(notes), cache_tokens, server.other_memory_gib, block_tokens)
    troubleshooter = Troubleshooter(probe, engine)
    if order.step:
        yield from _single_step(probe, troubleshooter, order, earlier, context)
    else:
        yield from _search(probe, troubleshooter, order, earlier, context)


def expected_seconds(order: JobOrder) -> float:
    """Returns how long one candidate will take, without the engine's start, or zero if unknown."""
    if order.step is None:
        return order.budget_s if order.benchmarks else 0.0
    if order.step.users:
        turns_each = (order.step.requests or 0) / order.step.users
        return order.step.duration_s or turns_each * (order.workload.think_time_s or 0)
    return (order.step.requests or 0) / order.step.rate if order.step.rate else 0.0


def _single_step(
    probe: Probe,
    troubleshooter: Troubleshooter,
    order: JobOrder,
    earlier: EarlierSteps,
    context: JobContext,
) -> Iterator[list[Step]]:
    """Measures the order's one step, and repeats it for as long as it is set aside."""
    steps = list(earlier.steps)
    while not steps or steps[-1].set_aside:
        steps.append(
            troubleshooter.examine(_try_step(probe, order, context), steps, searching=False)
        )
        yield steps[-1:]


def _try_step(probe: Probe, order: JobOrder, context: JobContext) -> Step:
    assert order.step is not None
    total, started = order.step.requests or 1, monotonic()
    load = _describe(order.step)

    def on_time(_: int) -> None:
        spent_s, planned_s = monotonic() - started, expected_seconds(order)
        context.report(load, min(1, spent_s / (planned_s or math.inf)), max(0, planned_s - spent_s))

    def on_progress(done: int) -> None:
        pace_s = (monotonic() - started) / done if done else expected_seconds(order) / total
        context.report(f"Request {done:,} of {total:,}", done / total, pace_s * (total - done))

    return probe.step(order.step, 0, on_time if order.step.users else on_progress)


def _describe(plan: StepPlan) -> str:
    return Step(rate=plan.rate, concurrency=plan.concurrency, users=plan.users).describe_load()


def _search(
    probe: Probe,
    troubleshooter: Troubleshooter,
    order: JobOrder,
    earlier: EarlierSteps,
    context: JobContext,
) -> Iterator[list[Step]]:
    """Runs the capacity search. Time spent waiting for the server does not use up the budget."""
    steps, left_s = list(earlier.steps), order.budget_s - earlier.spent_s

    def report(stage: str, spent_s: float = 0) -> None:
        now_left_s = max(0.0, left_s - spent_s)
        context.report(stage, 1 - now_left_s / order.budget_s, now_left_s)

    def take(plan: StepPlan) -> Step:
        stage, started = f"Step {len(steps) + 1}, {_describe(plan)}", monotonic()
        probe.max_rate = _max_rate(steps)
        sent = sum(len(done.records or ()) for done in steps)
        return probe.step(plan, sent, lambda _: report(stage, monotonic() - started))

    probe.on_wait = report
    while plan := _next_plan(steps, order, left_s):
        probe.heed_retry_after()
        started = monotonic()
        step = take(plan)
        took_s = monotonic() - started
        step = troubleshooter.examine(step, steps, searching=True)
        if not (step.set_aside and order.workload.clients):  # a ramp needs the whole budget again
            left_s -= took_s
        levels = ramp_levels(step) if order.workload.clients else [step]
        steps += levels
        yield levels
    if steps and all(map(all_failed, steps)):
        causes = dict.fromkeys(step.warnings[0] for step in steps if step.warnings)
        raise EngineError(f"Every request failed. {' '.join(list(causes)[:2])}")


def _next_plan(steps: list[Step], order: JobOrder, left_s: float) -> StepPlan | None:
    choose = next_users_step if order.workload.has_sessions else next_step
    return choose(
        steps, order.workload, order.sla, order.budget_s, left_s, max_rate=_max_rate(steps)
    )


def _max_rate(steps: list[Step]) -> float | None:
    quota_rps = known_quota(steps)
    return SAFE_SHARE * quota_rps if quota_rps else None
