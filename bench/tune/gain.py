"""Estimates how much more capacity one set-up has than another, from alternating engine starts."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.tuning import Gain
from bench.stats.capacity import capacity
from bench.stats.capacity_result import Capacity

Z = 1.96
START_TO_START = 0.025
"""The least standard deviation of log capacity between two starts. It is a judgement."""


def pooled(starts: Sequence[Run]) -> Run:
    """Joins the runs of several starts of one set-up into one run."""
    first, budget_s = starts[0], sum(run.budget_s or 0 for run in starts)
    steps = tuple(step for run in starts for step in run.steps)
    warnings = tuple(dict.fromkeys(warning for run in starts for warning in run.warnings))
    return replace(first, steps=steps, warnings=warnings, budget_s=budget_s or None)


def gain(baseline: Sequence[Run], best: Sequence[Run], sla: Sla) -> Gain:
    """Returns the best set-up's capacity as a multiple of the baseline's, with a 95% interval.

    The value comes from the pooled runs. The interval combines their own intervals with the usual
    difference between starts, or covers the difference that was seen, whichever is wider.
    """
    before, after = capacity(pooled(baseline), sla), capacity(pooled(best), sla)
    if not (before.value and after.value):
        return Gain(is_shown=before.kind in ("missed", "none") and bool(after.for_budget))
    usual_sd = START_TO_START * math.sqrt(1 / len(baseline) + 1 / len(best))
    observed_sd = math.sqrt(_variance_of_mean(baseline, sla) + _variance_of_mean(best, sla))
    (before_down, before_up), (after_down, after_up) = margins(before), margins(after)
    down = max(math.hypot(after_down, before_up, Z * usual_sd), Z * observed_sd)
    up = max(math.hypot(after_up, before_down, Z * usual_sd), Z * observed_sd)
    value = after.value / before.value
    low = value * math.exp(-down)
    return Gain(value, low, value * math.exp(up) if up < math.inf else None, low > 1)


def margins(estimate: Capacity) -> tuple[float, float]:
    """Returns how far a capacity's interval reaches down and up, as logarithms.

    A closed loop has only its noise, which applies both ways.
    """
    assert estimate.value
    up = math.log((estimate.at_best or math.inf) / estimate.value)
    if estimate.low is None:
        return up, up
    return math.log(estimate.value / estimate.low) if estimate.low else math.inf, up


def _variance_of_mean(starts: Sequence[Run], sla: Sla) -> float:
    logs = np.log([value for run in starts if (value := capacity(run, sla).value)])
    return float(logs.var(ddof=1) / len(logs)) if len(logs) > 1 else 0.0
