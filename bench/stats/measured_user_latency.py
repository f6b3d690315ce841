"""Gives a latency at any number of users, between the measured steps of a run of sessions."""

import math
from collections.abc import Sequence

import numpy as np

from bench.core.request_records import Floats
from bench.core.sla import Metric
from bench.core.step import Step
from bench.stats.curve import falling_fit, tail_of
from bench.stats.latency_result import STEP_NOISE, Latency
from bench.stats.measured_users import usable
from bench.stats.percentiles import counted_latencies_ms, percentile

FAILED_MS = 1e9
"""Stands in for the endless latency of a percentile that failed requests fill."""


def measured_latency(steps: Sequence[Step], metric: Metric, rank: float, users: float) -> Latency:
    """Returns a percentile at so many users.

    It may jump anywhere between two tested loads, so its bounds are those of both.
    """
    by_users = _latencies_by_users(steps, metric)
    if not by_users:
        return Latency(None, 0, math.inf, "with no valid step" if steps else "not measured")
    counts = np.array(list(by_users))
    logs = np.array([_log_bounds(values, rank) for values in by_users.values()]).T
    sizes = np.array([len(values) for values in by_users.values()], dtype=float)
    lows, values, highs = -falling_fit(-logs, sizes)  # more users never make it shorter
    tested = float(np.clip(users, counts[0], counts[-1]))
    below, above = counts.searchsorted(tested, "right") - 1, counts.searchsorted(tested)
    where = f"at {tested:,.0f} users a server" if tested >= 1.5 else "with one user a server"
    if users > tested:
        return Latency(None, math.exp(lows[-1]), math.inf, "with more users than were measured")
    if round(users) < tested and tested == counts[0] > 1:
        where = f"at {tested:,.0f} users, the lightest load measured"
    if values[above] >= math.log(FAILED_MS) - 1e-9:
        return Latency(None, math.exp(lows[below]), math.inf, where)
    value = math.exp(np.interp(tested, counts, values))
    return Latency(value, math.exp(lows[below]), math.exp(highs[above]), where)


def _latencies_by_users(steps: Sequence[Step], metric: Metric) -> dict[int, Floats]:
    """Pools the known latencies of the steps at each number of users, from the fewest up."""
    pooled: dict[int, Floats] = {}
    for step in usable(steps):
        values = counted_latencies_ms(step, metric)
        if metric in step.latency_ms or step.failed == step.requests:
            earlier = pooled.get(step.users or 0, np.array([]))
            pooled[step.users or 0] = np.append(earlier, values[~np.isnan(values)])
    return pooled


def _log_bounds(values: Floats, rank: float) -> Floats:
    """Returns the logarithms of a percentile's lower bound, its value and its upper bound."""
    values = values.clip(1e-6, FAILED_MS)
    ms, tail = percentile(values, rank), tail_of(values, rank)
    spread = math.exp(2 * tail.error)
    low = min(ms, max(tail.body_ms, ms / spread)) / STEP_NOISE
    return np.log([low, ms, ms * spread * STEP_NOISE])
