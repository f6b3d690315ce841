"""Reads latency and capacity off a predicted curve, at the prediction and at the edges of its band.

A prediction's error is a factor on the server's speed. A server that is k times slower behaves at
rate r exactly as the predicted one does at k × r, only k times slower. So one curve gives them all.
"""

import math

import numpy as np

from bench.core.request_records import Floats
from bench.core.run import Run
from bench.core.sla import Limit, Metric, Sla
from bench.stats.percentiles import applies, latency_bounds
from bench.stats.run_cache import per_run

MOST_SLOWDOWN = 1000.0
UNSEEN_LOAD = 0.2
"""The standard deviation of log speed for each e-fold of load beyond what was seen, where a limit
may hide. It is a judgement."""
WELL_LOADED = 0.6
"""The share of a load that must have been seen for `UNSEEN_LOAD` to add nothing."""


def combined_error(*factors: float) -> float:
    """Combines independent errors, each given as the factor by which a figure may be out."""
    return math.exp(math.hypot(*map(math.log, factors)))


def with_unseen_load(error: float, reached: float) -> float:
    """Widens an error for a load of which only the share `reached` was seen."""
    unseen = 2 * UNSEEN_LOAD * max(0.0, math.log(WELL_LOADED / reached))
    return math.exp(min(1.4, math.hypot(math.log(error), unseen)))


def is_predicted_curve(run: Run) -> bool:
    """Returns whether the run is a prediction with steps both below and beyond saturation."""
    kinds = {step.overloaded for step in run.steps if step.rate and step.throughput_rps}
    return run.prediction is not None and kinds == {True, False}


def slowdowns(run: Run) -> tuple[float, float, float]:
    """Returns the factors on latency at the band's fast edge, middle and slow edge."""
    error = run.prediction.error if run.prediction else 1.0
    return 1 / error, 1.0, error


def saturation_rps(run: Run) -> float:
    """Returns the highest throughput of any step."""
    return max(step.throughput_rps or 0 for step in run.steps)


@per_run
def _speeds(run: Run, metric: Metric, rank: float) -> tuple[Floats, Floats]:
    """Returns the curve's rates, and 1 ÷ latency at each, which falls to zero at saturation."""
    stable = [step for step in run.steps if not step.overloaded]
    # Between two stored percentiles, the higher one stands in.
    speeds = [1 / max(latency_bounds(step, metric, rank).high, 1e-6) for step in stable]
    rates = [*(step.rate or 0 for step in stable), saturation_rps(run)]
    return np.array(rates), np.minimum.accumulate(np.array([*speeds, 0.0]))


def latency_ms(run: Run, metric: Metric, rank: float, rate: float, slowdown: float) -> float:
    """Returns the predicted percentile at a rate, for a server `slowdown` times slower."""
    speed = float(np.interp(rate * slowdown, *_speeds(run, metric, rank)))
    return slowdown / speed if speed else math.inf


def knee_rps(run: Run, limit: Limit, slowdown: float) -> float:
    """Returns the highest rate that meets the limit, for a server `slowdown` times slower."""
    rates, speeds = _speeds(run, limit.metric, limit.percentile)
    needed = slowdown / limit.ms
    if speeds[0] < needed:
        return 0.0
    first_miss = int((speeds < needed).argmax())
    fraction = (speeds[first_miss - 1] - needed) / (speeds[first_miss - 1] - speeds[first_miss])
    return (
        float(rates[first_miss - 1] + fraction * (rates[first_miss] - rates[first_miss - 1]))
        / slowdown
    )


def knees_rps(run: Run, sla: Sla, slowdown: float) -> dict[str, float]:
    """Returns `knee_rps` for each of the SLA's limits that applies, by the limit's name."""
    limits = (limit for limit in sla.limits if applies(limit, run.steps[0]))
    loosest_first = sorted(limits, key=lambda limit: -limit.ms)  # two limits may share a name
    return {limit.name: knee_rps(run, limit, slowdown) for limit in loosest_first}


def capacity_rps(run: Run, sla: Sla, slowdown: float) -> float:
    """Returns the highest rate within the SLA, for a server `slowdown` times slower."""
    return min([saturation_rps(run) / slowdown, *knees_rps(run, sla, slowdown).values()])


def slowdown_for(run: Run, sla: Sla, wanted_rps: float) -> float:
    """Returns how many times slower the predicted server must be, to have this capacity."""
    quick, slow = 1 / MOST_SLOWDOWN, MOST_SLOWDOWN
    while slow > quick * 1.001:
        middle = math.sqrt(quick * slow)
        carries_more = capacity_rps(run, sla, middle) > wanted_rps
        quick, slow = (middle, slow) if carries_more else (quick, middle)
    return quick
