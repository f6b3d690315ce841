"""Reads capacity and latency off a predicted curve of users, with their error band."""

import math

import numpy as np

from bench.core.request_records import Floats
from bench.core.run import Run
from bench.core.sla import Limit, Metric, Sla
from bench.stats.breaking_points import OVERLOAD
from bench.stats.capacity_result import Capacity
from bench.stats.measured_users import named_limits
from bench.stats.percentiles import applies
from bench.stats.run_cache import per_run

BEST, MIDDLE, WORST = range(3)


def capacity_in_users(run: Run, sla: Sla) -> Capacity:
    """Returns the whole users that one server is predicted to carry within the SLA."""
    if len(run.steps) < 2:
        return Capacity(kind="unknown", note="One predicted step gives no capacity.")
    (high, _), (value, binding), (low, _) = (_knee(run, sla, edge) for edge in range(3))
    high, value, low = (
        math.floor(users + 1e-6) for users in (max(high, value), value, min(low, value))
    )
    if not value:
        note = f"Even one user is predicted to miss the limit on {binding}."
        if high:
            note += f" That is within the estimate's error, so it may carry up to {high:,}."
        return Capacity(kind="none", value=0.0, low=0.0, high=high, binding=binding, note=note)
    if high >= math.floor(_users(run)[-1]):  # the curve ends there, and the capacity may not
        return Capacity(kind="predicted", value=value, low=low, binding=binding)
    return Capacity(kind="predicted", value=value, low=low, high=high, binding=binding)


def exact_users(run: Run, sla: Sla) -> float:
    """Returns the predicted capacity before it is rounded down."""
    return _knee(run, sla, MIDDLE)[0]


def latency_ms(run: Run, metric: Metric, rank: float, users: float) -> tuple[float, float, float]:
    """Returns a percentile at so many users: at best, as predicted, and at worst."""
    counts = _users(run)
    if len(counts) > 1 and users > counts[-1]:
        return float(_latencies_ms(run, metric, rank)[BEST, -1]), math.inf, math.inf
    best, middle, worst = (
        float(np.exp(np.interp(users, counts, np.log(row))))
        for row in _latencies_ms(run, metric, rank)
    )
    return best, middle, worst


def users_scale(run: Run) -> float:
    """Returns the factor by which the users of a run's steps are to be multiplied."""
    return (run.prediction and run.prediction.users_scale) or 1.0


def _users(run: Run) -> Floats:
    return np.array([(step.users or 0) * users_scale(run) for step in run.steps])


@per_run
def _latencies_ms(run: Run, metric: Metric, rank: float) -> Floats:
    """Returns a row of latencies for each edge of the band. More users never make them shorter."""
    if any(metric not in step.latency_ms for step in run.steps):
        return np.full((3, len(run.steps)), math.inf)
    # Between two stored percentiles, the higher one stands in.
    stored = (float(key[1:]) for key in run.steps[0].latency_ms[metric] if key != "mean")
    key = f"p{min(each for each in stored if each >= rank):g}"
    rows = [
        (step.band_ms[metric][key][0], step.latency_ms[metric][key], step.band_ms[metric][key][1])
        for step in run.steps
    ]
    return np.maximum.accumulate(np.maximum(1e-6, np.array(rows).T), axis=1)


def _knee(run: Run, sla: Sla, edge: int) -> tuple[float, str]:
    """Returns the most users within the SLA at one edge of the band, and what limits them."""
    named = named_limits(run.steps, sla, run.workload.think_time_s or 0)
    knees = [
        (_users_within(run, limit, edge), name)
        for name, limit in named
        if applies(limit, run.steps[0])
    ]
    return min([(float(_users(run)[-1]), OVERLOAD), *knees])


def _users_within(run: Run, limit: Limit, edge: int) -> float:
    assert run.prediction is not None
    error, simulated_error = run.prediction.error, run.prediction.band_error
    at_edge, middle = (_crossing(run, limit, each) for each in (edge, MIDDLE))
    if not (
        simulated_error and simulated_error > 1 and 0 < at_edge < math.inf and 0 < middle < math.inf
    ):
        return at_edge
    # A band that is narrower than the simulated one lies in proportion inside it.
    return float(middle * (at_edge / middle) ** (math.log(error) / math.log(simulated_error)))


def _crossing(run: Run, limit: Limit, edge: int) -> float:
    users, latencies = _users(run), _latencies_ms(run, limit.metric, limit.percentile)[edge]
    first_miss = int(np.searchsorted(latencies, limit.ms, side="right"))
    if first_miss in (0, len(users)):
        return math.inf if first_miss else 0.0
    around = slice(first_miss - 1, first_miss + 1)
    return float(np.interp(math.log(limit.ms), np.log(latencies[around]), users[around]))
