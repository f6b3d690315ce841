"""Predicted runs: a whole curve, or one step."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from bench.core.arrivals import MAX_RATE, StepPlan, client_starts, recorded_rate, send_times
from bench.core.errors import InputError, check_range
from bench.core.request_records import Floats
from bench.core.run import Prediction, Run, run_id, to_json
from bench.core.sla import METRIC_NAMES
from bench.core.step import Step, Telemetry
from bench.core.trace_peaks import moments
from bench.core.workload import Workload
from bench.predict.baseline import scaled
from bench.predict.basis import NO_LENGTHS, Basis
from bench.predict.query import MAX_REQUESTS, PredictionQuery, requests_for, workload_for
from bench.predict.request import SEED
from bench.predict.saturation import saturation
from bench.predict.simulator import Requests, Server, kv_room, simulate
from bench.predict.stretches import hardest, share_of
from bench.stats.percentiles import summary
from bench.stats.step_summary import closed_loop_step, open_loop_step

LOADS = (0.01, 0.1, 0.2, 0.3, 0.42, 0.54, 0.65, 0.75, 0.85, 0.94)
"""Shares of the saturation rate."""
OVERLOAD = 1.15
LEAST_REQUESTS, MOST_REQUESTS = 7000, 15_000
"""A shorter step tends to miss the rare bunches that set a p99."""
EDGE = 0.1
"""The share of a long step's requests, at its start, that only fills the queue."""
RANKS = (10, 25, 50, 75, 80, 90, 95, 98, 99, 99.5, 99.9, 100)
LEAST_RPS, MIN_RATE = 0.01, 0.0001
STRETCH_REQUESTS = 3500
TRACE_CAPACITY = "Capacity is the trace's average rate, so give your traffic as an average too."


def predict_curve(basis: Basis, question: PredictionQuery, seed: int = SEED) -> Run:
    """Its loads are one server's: the steady one beneath a spike, or a trace's average."""
    if question.spike:
        return beneath_a_spike(predict_curve(basis, _steady(basis, question), seed), question.spike)
    if question.trace:
        return _trace_curve(basis, question, seed)
    workload, every = workload_for(basis, question), requests_for(basis, question, MOST_REQUESTS)
    server = _server(basis, question)
    most_rps, batch = saturation(server, every)
    _check_pace(most_rps)
    bunching = workload.burstiness**2 if workload.arrival == "bursty" else 1
    steps = []
    for load in (*LOADS, OVERLOAD):
        wanted = (LEAST_REQUESTS + 10 * batch) * max(0.25, load) * bunching
        count = min(MOST_REQUESTS, round(wanted))
        plan = long_step(float(f"{load * most_rps:.4g}"), count)
        times = _times(workload, question, plan, count, seed)
        step = _step(server, _first(every, count), times, plan)
        steps.append(_on_the_curve(step, load, most_rps, every))
    return _run(basis, question, steps, every, None)


def _server(basis: Basis, question: PredictionQuery) -> Server:
    return basis.server._replace(history_share=workload_for(basis, question).history_share)


def _check_pace(most_rps: float) -> None:
    if most_rps < LEAST_RPS:
        raise InputError(
            f"One server would finish only {most_rps * 3600:.2g} such requests an hour, too few "
            "for a curve. Shorten the prompts or answers."
        )


def _on_the_curve(step: Step, load: float, most_rps: float, every: Requests) -> Step:
    rate = float(f"{load * most_rps:.4g}")
    pace = min(rate, most_rps)
    return replace(
        step,
        records=None,
        rate=rate,
        overloaded=load > 1,
        throughput_rps=pace,
        output_tokens_per_s=pace * float(every.answers.mean()),
    )


def _steady(basis: Basis, question: PredictionQuery) -> PredictionQuery:
    """The same requests without the spike. A trace that was made for it has their lengths."""
    steady = replace(question, trace=(), trace_name="", trace_of=None, spike=None)
    known, wanted = workload_for(basis, steady), question.trace_of
    if wanted is None or wanted.lengths() == known.lengths():
        return steady
    return replace(steady, input_tokens=wanted.input_tokens, output_tokens=wanted.output_tokens)


def beneath_a_spike(steady: Run, factor: float) -> Run:
    """A server that carries the spike's rate keeps the SLA through it, however long it lasts."""
    workload = replace(steady.workload, title=f"{steady.workload.label}, with a {factor:g}× spike")
    said = f"Capacity is the steady load at which a server also carries {factor:g} times as much."
    return scaled(replace(steady, workload=workload), 1 / factor, said)


def _trace_curve(basis: Basis, question: PredictionQuery, seed: int) -> Run:
    """At each load, the worst that the trace's hardest stretches do to one server of a fleet."""
    trace, server = question.trace, _server(basis, question)
    every, average_rps = requests_for(basis, question, len(trace)), recorded_rate(trace, len(trace))
    kv_room(server, every)
    stretches = hardest(server, moments(trace), every, len(trace) / average_rps)
    stretch_rps, _ = saturation(server, stretches[0].requests)
    _check_pace(stretch_rps)
    most_share, steps = stretch_rps / stretches[0].rps, []
    for load in (*LOADS, OVERLOAD):
        share, count, each = load * most_share, round(STRETCH_REQUESTS * max(0.25, load)), []
        for stretch in stretches:
            times, requests = share_of(stretch, share, count, seed)
            plan = long_step(min(max(share * stretch.rps, MIN_RATE), MAX_RATE), count)
            each.append(_step(server, requests, times, plan))
        worst = {
            metric: {rank: max(x.latency_ms.get(metric, ms)[rank] for x in each) for rank in ms}
            for metric, ms in each[0].latency_ms.items()
        }
        lengths = {"input_tokens": every.prompts.mean(), "output_tokens": every.answers.mean()}
        step = replace(each[0], latency_ms=worst, **{x: float(n) for x, n in lengths.items()})
        steps.append(_on_the_curve(step, load, most_share * average_rps, every))
    return _run(basis, question, steps, every, None, (TRACE_CAPACITY,))


def predict_step(basis: Basis, question: PredictionQuery, plan: StepPlan, seed: int = SEED) -> Run:
    """With the arrivals that `measure` would send for this plan and seed."""
    check_range("The number of requests to simulate", plan.requests, 1, MAX_REQUESTS)
    workload = workload_for(basis, question)
    requests = requests_for(basis, question, plan.requests or LEAST_REQUESTS)
    error, server = basis.error(requests), _server(basis, question)
    times = _times(workload, question, plan, len(requests.prompts), seed)
    quick, step, slow = (
        _step(server._replace(timing=server.timing.slowed(factor)), requests, times, plan)
        for factor in (1 / error, 1, error)
    )
    band = {
        metric: {
            rank: (min(ms, quick.latency_ms[metric][rank]), max(ms, slow.latency_ms[metric][rank]))
            for rank, ms in figures.items()
        }
        for metric, figures in step.latency_ms.items()
    }
    return _run(basis, question, [replace(step, band_ms=band)], requests, seed)


def long_step(rate: float, requests: int, settle: bool = True) -> StepPlan:
    """A steady load, counted away from its empty start and its draining end."""
    edge_s = EDGE * requests / rate if settle and rate > 0 else 0.0
    return StepPlan(rate=rate, requests=requests, lead_in_s=edge_s, lead_out_s=edge_s / 2)


def _first(requests: Requests, count: int) -> Requests:
    return Requests(requests.prompts[:count], requests.answers[:count], requests.shared)


def _times(
    workload: Workload, question: PredictionQuery, plan: StepPlan, count: int, seed: int
) -> Floats:
    if plan.rate:
        return send_times(workload, question.trace, plan.rate, count, seed, 0)
    return np.array(client_starts(min(plan.concurrency or 1, count), plan.ramp_s))


def _step(server: Server, requests: Requests, times: Floats, plan: StepPlan) -> Step:
    count = len(requests.prompts)
    outcome = simulate(server, requests, times)
    records = outcome.records(requests)
    if plan.rate:
        typical = (np.array([round(part.mean())]) for part in (requests.prompts, requests.answers))
        alone = Requests(next(typical), next(typical), requests.shared)
        alone_s = float(
            simulate(server._replace(kv_tokens=None), alone, np.zeros(1)).last_token_s[0]
        )
        sending_s = count / plan.rate
        step = open_loop_step(records, plan.rate, sending_s, plan.window(sending_s), alone_s)
    else:
        idle_from_s = float(np.sort(outcome.last_token_s)[count - len(times)])
        step = closed_loop_step(records, len(times), plan.ramp_s, idle_from_s)
    counted = step.counted() or records
    latencies = {metric: summary(counted.latency_ms(metric), RANKS) for metric in METRIC_NAMES}
    return replace(
        step,
        latency_ms={metric: figures for metric, figures in latencies.items() if figures},
        telemetry=Telemetry(preemptions=outcome.preemptions if server.kv_tokens else None),
    )


def _run(
    basis: Basis,
    question: PredictionQuery,
    steps: Sequence[Step],
    requests: Requests,
    seed: int | None,
    warnings: tuple[str, ...] = (),
) -> Run:
    """Its id comes from its content, so that asking again stores nothing new."""
    settings = replace(basis.setup.settings, max_model_len=None)  # it was sized for other lengths
    gave_lengths = question.trace or (question.input_tokens and question.output_tokens)
    said = basis.warnings + basis.caveats(requests) + warnings
    error = basis.error(requests)
    run = Run(
        id="",
        model=basis.model,
        source="predicted",
        workload=workload_for(basis, question),
        setup=replace(
            basis.setup, command=(), environment=None, other_memory_gib=None, settings=settings
        ),
        steps=tuple(steps),
        seed=seed,
        credit=basis.credit,
        warnings=tuple(w for w in said if not (w == NO_LENGTHS and gave_lengths)),
        prediction=Prediction(error=round(error, 4), calibrated_on=basis.calibrated_on),
    )
    content = to_json(replace(run, steps=tuple(replace(s, records=None) for s in steps)))
    kind = "predicted" if basis.calibrated_on else "rough"
    suffix = f"{kind}-{hashlib.sha256(content.encode()).hexdigest()[:8]}"
    return replace(run, id=run_id(basis.model, suffix), created_at=datetime.now(UTC))
