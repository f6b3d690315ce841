"""Bounds a simulated server's capacity from above, far more quickly than its curve is predicted.

A search of thousands of set-ups uses these bounds to drop those that cannot be the cheapest.
"""

import math
from collections.abc import Iterator

from bench.core.hardware import Gpu
from bench.core.model_shape import GIB
from bench.core.sla import Sla
from bench.core.trace_peaks import peak_of
from bench.core.workload import Workload
from bench.memory.subject import SizedModel
from bench.predict.basis import Basis
from bench.predict.curves import LOADS, MOST_REQUESTS, step_at_load, trace_replay
from bench.predict.platform import Platform
from bench.predict.query import PredictionQuery, requests_for, sessions_for, trace_for, workload_for
from bench.predict.request import SEED
from bench.predict.roofline import timing_on
from bench.predict.rough import roofline
from bench.predict.runs import server_for
from bench.predict.saturation import saturation
from bench.predict.session_steps import steady_users, traffic_of
from bench.predict.summaries import strain
from bench.predict.user_curve import MOST_USERS

MARGIN = 1.05
"""Allows for a sample of requests being a little shorter than their workload's mean."""
TRACE_MARGIN = 1.2
"""A trace's busiest minute can pass the saturation rate, by queueing or with shorter requests."""
FLEET_GROWTH, MOST_FLEETS = 1.25, 30
"""Each fleet that a trace is tried on is this many times the last, up to so many tries."""
PROBE_TURNS = 2000
"""The length of one short simulation of sessions."""
CLOSE_USERS = 1.15
"""The search for users stops once its two ends are within this factor."""


def roofline_rps(subject: SizedModel, gpu: Gpu, cards: int, workload: Workload) -> float:
    """Returns the req/s that the cards would reach if a step cost nothing beyond its tokens.

    It is zero if the weights alone do not fit. The workload must give both lengths.
    """
    if subject.weight_bytes(text_only=True) > cards * gpu.usable_gib * GIB:
        return 0.0
    timing = timing_on(subject, Platform(gpu, cards, True), roofline().efficiency)
    read = (workload.input_tokens or 0) - workload.cached_tokens()
    written = max(0, (workload.output_tokens or 0) - 1)
    seconds = (
        (read + written) * (timing.weights_token_s + timing.experts_token_s)
        + read * timing.prompt_token_s
        + written * timing.sequence_s
    )
    if not any(group.window for group in subject.shape.attending):
        seconds += written * read * timing.context_token_s
    return MARGIN / seconds if seconds else math.inf


def falling_rps_bounds(basis: Basis, sla: Sla) -> Iterator[float]:
    """Yields the saturation rate, and then each lower load of the curve that misses the SLA.

    These are the curve's own steps, so its capacity is under every one.
    """
    query = PredictionQuery()
    server, workload = server_for(basis, query), workload_for(basis, query)
    if workload.arrival == "trace":
        yield from _falling_bounds_of_a_trace(basis, query, sla)
        return
    requests = requests_for(basis, query, MOST_REQUESTS)
    saturated = saturation(server, requests)
    yield saturated[0]
    for load in reversed(LOADS):
        step = step_at_load(server, workload, requests, load, saturated, SEED)
        if strain(step.latency_ms, sla) <= 1:
            return
        yield step.rate or 0.0


def _falling_bounds_of_a_trace(basis: Basis, query: PredictionQuery, sla: Sla) -> Iterator[float]:
    """Yields a server's share of the busiest minute, in ever larger fleets that miss the SLA."""
    replay = trace_replay(basis, query, SEED)
    peak_rps = replay.average_rps * peak_of(trace_for(basis, query)).factor
    servers = peak_rps / (TRACE_MARGIN * replay.saturation_rps())
    for _ in range(MOST_FLEETS):
        yield peak_rps / servers
        servers *= FLEET_GROWTH
        servers = math.ceil(servers) if servers > 1 else servers
        if strain(replay.step(servers).latency_ms, sla) <= 1:
            return


def users_bound(basis: Basis, sla: Sla) -> float:
    """Returns about the fewest users at which one server misses the SLA, by short simulations."""
    pool = sessions_for(basis, PredictionQuery())

    def passes(users: int) -> bool:
        traffic = traffic_of(pool, users, PROBE_TURNS, SEED)
        return strain(steady_users(basis.server, traffic).latency_ms, sla) <= 1

    low, high = 0, 16
    while passes(high):
        if high >= MOST_USERS:
            return math.inf
        low, high = high, 3 * high
    while high > max(low + 1, CLOSE_USERS * low):
        middle = (low + high) // 2
        low, high = (middle, high) if passes(middle) else (low, middle)
    return high - 1


def longest_turn_s(workload: Workload, sla: Sla) -> float:
    """Returns the time from one of a user's requests to the next, at the limits of the SLA."""
    limits_s = {limit.metric: limit.ms / 1000 for limit in sla.limits}
    by_tokens = limits_s.get("tpot", math.inf) * (workload.output_tokens or 1)
    answer_s = min(limits_s.get("e2e", math.inf), limits_s.get("ttft", math.inf) + by_tokens)
    return (workload.think_time_s or 0) + answer_s
