"""Fits the simulator to a run, by replaying the run's own requests through it.

A simulation's output moves in small jumps, and each one is slow. So the least squares here take
wide finite differences and a handful of steps, where a general optimiser would stall.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bench import wording
from bench.core import catalogue
from bench.core.errors import InputError
from bench.core.request_records import Floats, Records
from bench.core.run import Run
from bench.core.step import Step
from bench.memory.subject import from_catalogue
from bench.predict.basis import Basis
from bench.predict.layer_costs import Layout
from bench.predict.limits import batching_of, kv_tokens_of, layout_of_run, most_decoding, subject_of
from bench.predict.roofline import common_bytes
from bench.predict.rough import roofline
from bench.predict.saturation import saturation
from bench.predict.simulator import Requests, Server, Timing, simulate

DIFFERENCE = 0.05
LONGEST_MOVE = 1.2
OUTLIER = 1.5
"""Residuals beyond so many standard deviations count linearly (Huber's loss)."""


class Fitted(NamedTuple):
    values: Floats
    covariance: Floats
    """Of the values' logarithms."""
    loss: float


def fit_positive(residuals: Callable[[Floats], Floats], start: Floats, rounds: int) -> Fitted:
    """Gauss-Newton on the logarithms. `residuals` are in standard deviations, priors included."""
    logs = np.log(start)
    current = residuals(start)
    curvature = np.eye(len(logs))
    for _ in range(rounds):
        nudged = (residuals(np.exp(logs + DIFFERENCE * axis)) for axis in np.eye(len(logs)))
        slopes = np.column_stack([(other - current) / DIFFERENCE for other in nudged])
        move, curvature = newton_move(slopes, current)
        before = _loss(current)
        for share in (1, 0.4, 0.1):
            if _loss(tried := residuals(np.exp(logs + share * move))) < before:
                logs, current = logs + share * move, tried
                break
        if _loss(current) > 0.97 * before:
            break
    return Fitted(np.exp(logs), np.linalg.inv(curvature).astype(np.float64), _loss(current))


def newton_move(slopes: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """The next move of the logarithms, and the curvature that it rests on."""
    weighted = slopes.T * np.minimum(1, OUTLIER / np.maximum(np.abs(residuals), 1e-9))
    curvature = weighted @ slopes + 0.01 * np.eye(slopes.shape[1])
    move = -np.linalg.solve(curvature, weighted @ residuals)
    return move * min(1, LONGEST_MOVE / max(np.abs(move).max(), 1e-9)), curvature


def _loss(residuals: Floats) -> float:
    size = np.abs(residuals)
    return float(np.where(size < OUTLIER, size**2, OUTLIER * (2 * size - OUTLIER)).sum())


LEAST_REQUESTS = 5
MOST_STEPS = 12
REQUESTS_A_STEP = 120
GROUP = 10
"""Consecutive requests whose mean latency is one observation."""
NOISE = 0.08
# Standard deviations of log speed: from one minute to the next, and for each e-fold of length.
DRIFT = 0.05
EXTRAPOLATION = 0.04
UNSEEN_LOAD = 0.2
"""A judgement, for each e-fold of load beyond the run's: a limit may lie hidden there."""
WELL_LOADED = 0.6
BUSY_BATCH = 32
POOR_FIT = 0.2
READING = 0.4
"""About this share of a mixture's fixed time for a step is reading, and the rest is kernels."""


class Replay(NamedTuple):
    requests: Requests
    send_times: Floats
    groups: list[slice]
    seen: Floats
    """For each group, the logarithms of its mean TTFT and of its mean end-to-end time."""


def usable_steps(run: Run) -> list[Step]:
    """Steps with a row for each request, few failures, and lengths."""

    def usable(step: Step) -> bool:
        good = step.records.succeeded() if step.records and step.valid else None
        if not good or not step.records or len(good) < 0.95 * len(step.records):
            return False
        if (good["timed_tokens"] < 0.9 * good["output_tokens"] - 2).mean() > 0.05:
            return False  # their first chunks came late, and would pass for slow prefill
        has_prompts = np.isfinite(good["input_tokens"]).all() or step.input_tokens
        has_load = step.rate or step.concurrency or step.window_s is None
        return bool(has_prompts and has_load and (good["output_tokens"] >= 1).all())

    steps = [] if run.source == "predicted" else list(filter(usable, run.steps))
    return steps if sum(len(step.records or ()) for step in steps) >= LEAST_REQUESTS else []


def calibrate(run: Run) -> Basis:
    steps = usable_steps(run)
    if not steps:
        raise InputError(f"Run {run.id} has too few per-request rows good enough to calibrate on.")
    every = [_requests(run, step, _good(step)) for step in steps]
    prompts = np.concatenate([part.prompts for part in every])
    sample = Requests(prompts, np.concatenate([part.answers for part in every]), every[0].shared)
    replays = [_replay(run, step) for step in _spread(steps)]
    layout = layout_of_run(run, roofline().efficiency.variety)
    caches = run.setup.settings.prefix_caching != "off"
    held = sample if caches else sample._replace(shared=0)
    kv_tokens = kv_tokens_of(run, steps, held, layout)
    history = run.workload.history_share if caches else 0.0
    batchings, found = batching_of(run, steps), []
    for guess in _first_guesses(steps, held):
        starts = (Server(guess, x, kv_tokens, history, layout, caches) for x in batchings)
        found += [_fit(run, replays, start) for start in starts]
        fitted, server = min(found, key=lambda pair: pair[0].loss)
        misses = [_misses(server, replay) for replay in replays]
        if np.median(np.abs(np.concatenate(misses))) < NOISE:
            break
    by_step = np.array([of_step[:, 1].mean() for of_step in misses])
    misfit = float(np.sqrt((by_step**2).mean()))
    best_rps = max(step.throughput_rps or 0 for step in steps)
    reached = max(1e-3, best_rps / saturation(server, sample)[0])
    generated = not (run.workload.upload or run.workload.second_hand)
    template = round(prompts.mean() - (run.workload.input_tokens or 0)) if generated else 0
    return Basis(
        model=run.model,
        setup=run.setup,
        workload=run.workload,
        server=server,
        sample=sample,
        template_tokens=max(0, template),
        error=partial(_error, fitted, layout, misfit, reached, sample),
        calibrated_on=run.id,
        sla=str(run.searched_sla) if run.searched_sla else run.workload.sla,
        credit=f"Simulated, after calibration on {len(prompts):,} requests of run {run.id}.",
        warnings=_warnings(server, misfit, reached),
    )


def _good(step: Step) -> Records:
    assert step.records is not None
    return step.records.succeeded()


def _requests(run: Run, step: Step, good: Records) -> Requests:
    prompts = np.nan_to_num(good["input_tokens"], nan=round(step.input_tokens or 1))
    return Requests(prompts, good["output_tokens"], run.workload.shared_prefix_tokens)


def _spread(steps: Sequence[Step]) -> list[Step]:
    """From the lightest load to the heaviest."""
    ordered = sorted(steps, key=most_decoding)
    places = np.linspace(0, len(ordered) - 1, min(MOST_STEPS, len(ordered)))
    return [ordered[round(place)] for place in places.tolist()]


def _replay(run: Run, step: Step) -> Replay:
    whole = _good(step)
    good = Records(whole.table[: max(REQUESTS_A_STEP, 3 * most_decoding(step))])
    # From the send, so that a wait inside another tool's client is not taken for the server's.
    sent = np.where(np.isnan(good["sent_s"]), good["scheduled_s"], good["sent_s"])
    count = len(good)
    if len(good) < len(whole):  # the last few ran beside requests that are left out
        count = max(count // 2, int((good["last_token_s"] <= sent.max()).sum()))
    closed = step.rate is None and step.concurrency is not None
    # Closed-loop clients drift out of step with their replay, so only the whole is comparable.
    parts = 1 if closed else max(1, count // max(GROUP, most_decoding(step) // 2))
    edges = np.linspace(0, count, parts + 1).astype(int).tolist()
    groups = [slice(start, end) for start, end in itertools.pairwise(edges)]
    seen = _observed(groups, sent, good["first_token_s"], good["last_token_s"])
    send_times = sent[: step.concurrency if closed else None] - sent.min()
    return Replay(_requests(run, step, good), send_times, groups, seen)


def _observed(groups: list[slice], sent: Floats, first: Floats, last: Floats) -> Floats:
    latencies = np.column_stack([first - sent, last - sent])
    means = np.array([latencies[group].mean(axis=0) for group in groups])
    logs: Floats = np.log(np.maximum(means, 1e-6))
    return logs


def _misses(server: Server, replay: Replay) -> Floats:
    sent, first, last, _ = simulate(server, replay.requests, replay.send_times)
    return _observed(replay.groups, sent, first, last) - replay.seen


def _first_guesses(steps: Sequence[Step], sample: Requests) -> list[Timing]:
    """From the quickest requests. Their wait was mostly prefill, or else mostly the network."""
    every = Records(np.concatenate([_good(step).table for step in steps]))
    ttft_s = max(float(np.quantile(every.latency_ms("ttft"), 0.02)) / 1000, 1e-4)
    gaps_s = every.latency_ms("tpot") / 1000
    gaps_s = gaps_s[~np.isnan(gaps_s)]
    step_s = max(0.9 * float(np.quantile(gaps_s, 0.02)), 1e-5) if len(gaps_s) else ttft_s / 3
    own_tokens = max(1.0, float(sample.prompts.mean()) - sample.shared)
    token_s = max(ttft_s - step_s, ttft_s / 5) / own_tokens
    near = Timing(step_s, token_s, token_s, min(step_s, ttft_s) / 5, step_s / 10)
    lag_s = max(ttft_s - step_s, near.lag_s)
    return [near, Timing(step_s, token_s / 30, token_s / 30, lag_s, step_s / 30)]


def _fit(run: Run, replays: Sequence[Replay], start: Server) -> tuple[Fitted, Server]:
    # A run at one length cannot tell attention from the other costs, so the model's shape sets it.
    # An unknown model is taken to have the proportions of the commonest kind.
    subject = subject_of(run) or from_catalogue(
        catalogue.models()["llama-3.1-8b"], run.setup.settings.precision or "16-bit"
    )
    shape, common = subject.shape, common_bytes(subject)
    experts = shape.expert_parameters * subject.bits / 8
    attention = 2 * shape.attention_width / shape.active_layer_parameters

    def byte_s(timing: Timing) -> float:
        return (timing.step_s + timing.experts_s) / (common + experts)

    def server(values: Floats) -> Server:
        """The first five of `Timing`, then for a mixture the time to read its experts."""
        own = Timing(*values[:5].tolist())._replace(experts_s=float(values[5:].sum()))
        tied = own._replace(
            context_token_s=shape.kv_bytes_per_token * subject.kv_bits / 16 * byte_s(own),
            attention_s=attention * own.prompt_token_s,
        )
        return start._replace(timing=tied)

    # A lone request's step reads only the experts that it picks.
    first = np.array(start.timing[:5])
    if experts:
        first[0] *= common / (common + start.layout.picked * experts)
        first = np.append(first, first[0] * experts / common * READING)

    def residuals(values: Floats) -> Floats:
        tried = server(values)
        step_s, token_s, sequence_s, lag_s, batch_s, *experts_s = np.log(values)
        # Where the run cannot tell: a decoded token costs about as much as a prompt's and its
        # state, and the lag and the small batch's penalty are small parts of a step.
        decoded_s = math.exp(token_s + 0.5) + 2 * shape.state_bytes * byte_s(tried.timing)
        priors = [(sequence_s - math.log(decoded_s)) / 0.7, lag_s - step_s + 1.5]
        priors += [(batch_s - step_s + 2.3) / 1.5, step_s - math.log(first[0])]
        priors += [(x - step_s - math.log(first[5] / first[0])) / 0.5 for x in experts_s]
        misses = [_misses(tried, replay).ravel() / NOISE for replay in replays]
        return np.concatenate([*misses, priors])

    fitted = fit_positive(residuals, first, rounds=8)
    return fitted, server(fitted.values)


def _error(
    fitted: Fitted, layout: Layout, misfit: float, reached: float, sample: Requests, asked: Requests
) -> float:
    """Two standard deviations of speed: drift, misfit, loose parameters and distance.

    `reached` is the share of the predicted saturation that the run itself completed.
    """
    prompt, answer = asked.prompts.mean() - asked.shared, asked.answers.mean()
    # Each parameter's share of a request's cost on a busy server.
    uses = np.array([answer / BUSY_BATCH, prompt, answer, 0, answer / math.sqrt(BUSY_BATCH)])
    if layout.picked:
        uses = np.append(uses, answer / BUSY_BATCH * layout.experts_read(BUSY_BATCH))
    shares = uses * fitted.values / (uses @ fitted.values)
    distance = math.hypot(
        math.log(asked.prompts.mean() / sample.prompts.mean()),
        math.log(answer / sample.answers.mean()),
    )
    loose = math.sqrt(float(shares @ fitted.covariance @ shares))
    unseen = UNSEEN_LOAD * max(0.0, math.log(WELL_LOADED / reached))
    spread = math.hypot(DRIFT, misfit / 2, loose, EXTRAPOLATION * distance, unseen)
    return math.exp(2 * min(0.7, spread))


def _warnings(server: Server, misfit: float, reached: float) -> tuple[str, ...]:
    found = []
    if misfit > POOR_FIT:
        found.append(
            f"The simulator misses the run's own steps by {misfit:.0%}. The server may have been "
            "noisy, or may not batch as vLLM does."
        )
    if reached < WELL_LOADED / 2:
        found.append(
            f"The run reached only {wording.number(100 * reached, 1)}% of the predicted "
            "saturation, so heavier loads are a guess. Calibrate on a capacity search instead."
        )
    if server.kv_tokens is None:
        found.append("The KV cache's size is unknown, so the prediction never runs out of it.")
    return tuple(found)
