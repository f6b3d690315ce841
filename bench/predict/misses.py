"""Finds how much slower or quicker a benchmarked server was than its own rough estimate.

A run can be slow or quick for reasons that say nothing about its machine: a hidden limit on
sequences, a rate limit, a distant client, or cached prompts. So unless Sizeup started the engine,
only the pace of decoding is used, and only from steps in which nothing queued or was cached.
"""

import dataclasses
import math
from statistics import median
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bench.core.arrivals import send_times
from bench.core.request_records import Floats
from bench.core.run import Run
from bench.core.step import Step
from bench.predict.basis import Basis
from bench.predict.calibration import usable_steps
from bench.predict.curves import predict_curve
from bench.predict.learning import Miss, combined
from bench.predict.limits import kv_tokens_of
from bench.predict.query import PredictionQuery, requests_for
from bench.predict.replays import MOST_STEPS, REQUESTS_PER_STEP, replay_of, sample_of
from bench.predict.simulator import (
    Requests,
    SimulatedServer,
    SimulatedTimes,
    Traffic,
    simulate_fleet,
    with_mean,
)
from bench.stats.capacity import capacity
from bench.stats.predicted_band import slowdown_for

MOST_SLOWDOWN = 8
"""A server that is this much slower or quicker is not the one that its run describes."""
LEAST_REQUESTS = 20
UNSTATED_REQUESTS = 200
MOST_CLIENTS = 5000
QUEUED_TTFT = 2.0
"""A step whose TTFT is this many times the simulated one, and long, had a queue."""
LONG_TTFT_S = 1.0
CACHED_TTFT = 0.6
"""A step whose TTFT is under this share of the simulated one had its prompts cached."""
HIDDEN_LIMIT_TPOT = 0.75
"""A step whose TPOT is under this share of the simulated one ran fewer sequences than it could."""
UNEXPECTED_HIT_RATE = 0.25


class _Test(NamedTuple):
    """What one step sent, and its median latencies. An unknown TTFT is zero."""

    traffic: Traffic
    ttft_s: float
    tpot_s: float


def miss_of(run: Run, estimate: Basis) -> Miss | None:
    """Compares a run with `estimate`, the rough basis of its own set-up and workload.

    It returns None if the run holds no figure that shows its machine's speed.
    """
    assert estimate.own_error is not None
    own_error = estimate.own_error(estimate.sample)
    if steps := usable_steps(run):
        sample = sample_of(run, steps)
        kv_tokens = kv_tokens_of(run, steps, sample, estimate.server.layout)
        server = estimate.server._replace(kv_tokens=kv_tokens or estimate.server.kv_tokens)
        estimate = dataclasses.replace(estimate, sample=sample, server=server)
    slowdown, uncertainty = _by_capacity(run, estimate) or (_by_decoding(run, estimate), 1.0)
    if slowdown is None or not 1 / MOST_SLOWDOWN < slowdown < MOST_SLOWDOWN:
        return None
    return Miss(slowdown, combined(own_error, uncertainty))


def _by_capacity(run: Run, estimate: Basis) -> tuple[float, float] | None:
    """Returns the slowdown that gives the capacity found by a search, and its error factor."""
    sla = run.searched_sla
    if sla is None or not run.setup.command or any(_hit_the_cache(x, estimate) for x in run.steps):
        return None
    if run.workload.is_replayed:
        return None  # more than the machine's speed sets their capacity
    found = capacity(run, sla)
    if not (found.kind == "estimate" and found.value and found.low and found.high):
        return None
    curve = predict_curve(estimate, PredictionQuery())
    slow, middle, quick = (
        slowdown_for(curve, sla, x) for x in (found.low, found.value, found.high)
    )
    return middle, math.sqrt(slow / quick)


def _by_decoding(run: Run, estimate: Basis) -> float | None:
    """Returns the median of the slowdowns that would give each step its TPOT."""
    steps = [
        step
        for step in run.steps
        if step.valid and not (step.failed or step.overloaded or _hit_the_cache(step, estimate))
    ]
    server = estimate.server._replace(history_share=estimate.workload.history_share)
    slowdowns, requests = [], 0
    for step in steps[:: 1 + len(steps) // MOST_STEPS]:
        test = (
            _test_of(run, step, estimate) if step.rate or step.concurrency or step.users else None
        )
        if test and (
            slowdown := _slowdown_of(test, server, is_closed_loop=not (step.rate or step.users))
        ):
            slowdowns.append(slowdown)
            requests += step.requests or UNSTATED_REQUESTS
    return median(slowdowns) if requests >= LEAST_REQUESTS else None


def _hit_the_cache(step: Step, estimate: Basis) -> bool:
    """Tells whether the server reported far more cached tokens than the workload shares."""
    shared = estimate.sample.shared / max(1, estimate.sample.prompts.mean())
    expected = shared + (estimate.workload.repeated_share or estimate.workload.history_share)
    return bool((step.telemetry.prefix_cache_hit_rate or 0) > expected + UNEXPECTED_HIT_RATE)


def _test_of(run: Run, step: Step, estimate: Basis) -> _Test | None:
    """Returns a step's own requests and times if it has them, or else some that are like them."""
    if usable_steps(replace(run, steps=(step,))):
        replay = replay_of(run, step)
        traffic = Traffic(replay.requests, replay.send_times, replay.history)
        return _Test(traffic, *_medians(replay.requests, replay.measured))
    tpot_ms, clients = step.median_ms("tpot"), step.concurrency or 1
    if not tpot_ms or step.users or clients > MOST_CLIENTS:
        return None
    count = max(min(step.requests or UNSTATED_REQUESTS, REQUESTS_PER_STEP), clients)
    times = np.zeros(clients)
    if step.rate:
        times = send_times(estimate.workload, (), step.rate, count, 0, 0)
    prompts, answers, shared = requests_for(estimate, PredictionQuery(), count)
    requests = Requests(
        with_mean(prompts, step.input_tokens), with_mean(answers, step.output_tokens), shared
    )
    return _Test(Traffic(requests, times), (step.median_ms("ttft") or 0) / 1000, tpot_ms / 1000)


def _slowdown_of(test: _Test, server: SimulatedServer, is_closed_loop: bool) -> float | None:
    """Returns the slowdown that gives a test its pace, or None if something else set that pace."""

    requests = test.traffic.requests

    def simulated(slowdown: float, times: Floats = test.traffic.send_times) -> tuple[float, float]:
        traffic = test.traffic._replace(send_times=times)
        return _medians(requests, simulate_fleet(server.slowed(slowdown), traffic).times)

    # As a closed loop's clients bunch up, time moves between TTFT and TPOT, but the sum holds.
    ttft_share = 1 / float(requests.answers.mean()) if is_closed_loop and test.ttft_s else 0
    quick, slow = 0.5 / MOST_SLOWDOWN, 2.0 * MOST_SLOWDOWN
    while slow > 1.005 * quick:
        middle = math.sqrt(quick * slow)
        ttft_s, tpot_s = simulated(middle)
        is_too_quick = tpot_s - test.tpot_s + ttft_share * (ttft_s - test.ttft_s) < 0
        quick, slow = (middle, slow) if is_too_quick else (quick, middle)
    least_ttft_s = simulated(middle, np.zeros(1))[0] if is_closed_loop else ttft_s
    was_cached = 0 < test.ttft_s < CACHED_TTFT * least_ttft_s
    had_a_queue = test.ttft_s > max(LONG_TTFT_S, QUEUED_TTFT * ttft_s)
    had_a_limit = test.tpot_s <= HIDDEN_LIMIT_TPOT * tpot_s
    return None if was_cached or had_a_queue or had_a_limit else middle


def _medians(requests: Requests, times: SimulatedTimes) -> tuple[float, float]:
    """Returns the median TTFT and TPOT, in seconds."""
    gaps_s = (times.last_token_s - times.first_token_s) / np.maximum(1, requests.answers - 1)
    if (has_gaps := requests.answers > 1).any():
        gaps_s = gaps_s[has_gaps]
    return float(np.median(times.first_token_s - times.sent_s)), float(np.median(gaps_s))
