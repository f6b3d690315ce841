"""Reads a run of sessions by its number of users: its capacity, its pace and its latency."""

import math
from typing import Literal

import numpy as np
from msgspec.structs import replace

from bench.core.run import Run
from bench.core.sla import Metric, Sla
from bench.core.step import Step
from bench.stats import predicted_users
from bench.stats.breaking_points import FAILURES
from bench.stats.capacity_result import Capacity
from bench.stats.latency_result import Latency
from bench.stats.measured_user_latency import measured_latency
from bench.stats.measured_users import measured_capacity
from bench.stats.rate_limit import QUOTA
from bench.stats.run_cache import per_run

Bottleneck = Literal["cache", "speed"]
MORE_MISSES, LEAST_LOST_HITS = 1.5, 0.03
"""A measured cache is the limit if misses grow by this factor, and by this share of tokens."""
MORE_SIMULATED_MISSES = 1.08
"""The factor for a prediction. Its hit rate has little noise, and a few evicted histories are
enough to break a limit on the slowest turns."""
FEWEST_REQUESTS = 10
"""A step with fewer has a hit rate that is mostly chance."""
NEAR = 1.2


@per_run
def user_capacity(run: Run, sla: Sla) -> Capacity:
    """Returns how many users at once one server carries within the SLA, in whole users."""
    if run.prediction:
        return predicted_users.capacity_in_users(run, sla)
    return measured_capacity(run.steps, sla, run.workload.think_time_s or 0)


def latency_at_users(run: Run, metric: Metric, rank: float, users: float) -> Latency:
    """Returns a latency percentile on a server that has so many users."""
    if not run.prediction:
        return measured_latency(run.steps, metric, rank, users)
    low, value, high = predicted_users.latency_ms(run, metric, rank, users)
    where = f"predicted at {users:.3g} users, the equivalent load on one server"
    return Latency(value if value < math.inf else None, low, high, where)


@per_run
def steps_by_users(run: Run) -> list[Step]:
    """Returns the valid steps of a run of sessions, from the fewest users to the most."""
    steps = (step for step in run.steps if step.valid and step.users and step.throughput_rps)
    return sorted(steps, key=lambda step: step.users or 0)


def rps_per_user(run: Run, users: float) -> float | None:
    """Returns the requests a second that each of so many users sends. Slow answers lower it."""
    steps = steps_by_users(run)
    if not steps:
        return None
    counts = [step.users or 1 for step in steps]
    paces = [_pace_rps(run, step) for step in steps]
    return float(np.interp(users / predicted_users.users_scale(run), counts, paces))


def _pace_rps(run: Run, step: Step) -> float:
    answer_ms = step.latency_ms.get("e2e", {}).get("mean")
    if run.prediction or not answer_ms:
        return (step.throughput_rps or 0) / (step.users or 1)
    # A brief step holds only a few pauses, but their mean is known.
    return 1 / ((run.workload.think_time_s or 0) + answer_ms / 1000)


def at_pace(users: Capacity, pace_rps: float) -> Capacity:
    """Converts a capacity in users to requests a second, where each user sends `pace_rps`."""
    figures = {name: getattr(users, name) for name in ("value", "low", "high", "below")}
    return replace(users, **{name: count and count * pace_rps for name, count in figures.items()})


def bottleneck(run: Run, sla: Sla) -> Bottleneck | None:
    """Tells what stops a server from carrying more users, or returns None if that is unknown.

    It is the cache if histories are being evicted at the first load beyond the capacity.
    """
    found = user_capacity(run, sla)
    if not found.value or found.kind == "at_least" or found.binding in (QUOTA, FAILURES):
        return None
    hit_rates = [
        ((step.users or 0) * predicted_users.users_scale(run), rate)
        for step in steps_by_users(run)
        if (rate := step.telemetry.prefix_cache_hit_rate) is not None
        and (step.requests or math.inf) >= FEWEST_REQUESTS
    ]
    beyond = [(users, rate) for users, rate in hit_rates if users > found.value]
    best = max((rate for users, rate in hit_rates if users <= found.value), default=None)
    if best is None or not beyond:
        return None
    if run.prediction:
        return "cache" if 1 - beyond[0][1] >= MORE_SIMULATED_MISSES * (1 - best) else "speed"
    # A measured capacity may lie anywhere in its interval, and eviction may begin just above it.
    top = found.high or 0.0
    near = [(users, rate) for users, rate in beyond if users <= NEAR * top] or beyond[:1]
    worst = min(rate for _, rate in near)
    if 1 - worst >= MORE_MISSES * (1 - best) and best - worst >= LEAST_LOST_HITS:
        return "cache"
    # A few evictions can break a limit on the wait before they show in the hit rate.
    is_pace = any(limit.name == found.binding for limit in sla.limits if limit.metric == "tpot")
    is_well_beyond = near[-1][0] >= (found.value + top) / 2
    return "speed" if is_pace or is_well_beyond else None
