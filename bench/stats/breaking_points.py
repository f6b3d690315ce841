"""Finds the knees of a measured curve: the rate at which each part of an SLA breaks."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bench.core.request_records import Floats
from bench.core.sla import Limit, Sla
from bench.core.step import Step
from bench.stats.curve import Curve, crossing
from bench.stats.percentiles import latency_bounds
from bench.stats.random_draws import DRAWS

OVERLOAD = "overload"
FAILURES = "failure rate"


def knee_draws(curve: Curve, sla: Sla) -> dict[str, Floats]:
    """Returns draws of the rate at which each part of the SLA breaks, by that part's name.

    A draw is infinite where the part was never seen to break.
    """
    knees = {OVERLOAD: curve.saturation}
    if not curve.levels:
        return knees
    for limit in sla.limits:
        # Cached by limit, since users vary one limit while the others stay as they are.
        knee = curve.analysis.result(("knee", limit), partial(_knee, curve, limit))
        knees[limit.name] = np.minimum(knee, knees.get(limit.name, np.inf))
    knees[FAILURES] = _failure_knee(curve, sla.max_failure_rate)
    return knees


def _knee(curve: Curve, limit: Limit) -> Floats:
    """Returns draws of the rate at which latency, failures or stalls first break the limit."""
    speeds = curve.speeds_of_successes(limit.metric, limit.percentile)
    scores = np.column_stack([np.maximum(speeds[:, 0], _idle_speed(curve.steps, limit)), speeds])
    knee = crossing(np.append(0.0, curve.rates), scores, 1 / limit.ms, curve.saturation)
    knee = np.minimum(knee, _failure_knee(curve, 1 - limit.percentile / 100))
    return np.minimum(knee, _stall_knee(curve, limit)) if curve.stalls.lengths_s else knee


def _stall_knee(curve: Curve, limit: Limit) -> Floats:
    """Returns draws of the rate at which stalls alone break the limit.

    A stall leaves a backlog, so the share of requests that it delays grows like 1 ÷ (saturation −
    rate).
    """
    allowed = 1 - limit.percentile / 100 - curve.failures.share + 1e-12
    caught = curve.stalls.share(limit)
    room = np.maximum(1 - caught / np.maximum(allowed, 1e-12), 1e-12)
    return np.where(caught > allowed, 0, np.where(caught > 0, curve.saturation * room, np.inf))


def _failure_knee(curve: Curve, max_failure_rate: float) -> Floats:
    """Returns draws of the rate at which more than this share of requests fail."""
    if curve.successes.min() == 1:
        return np.full(DRAWS, np.inf)
    scores = _rarity(1 - np.column_stack([curve.successes[:, 0], curve.successes]))
    threshold = float(_rarity(np.array(max_failure_rate)))
    return crossing(np.append(0.0, curve.rates), scores, threshold, np.full(DRAWS, np.inf))


def _rarity(share_failed: Floats) -> Floats:
    """Puts a share of failures on a log scale that falls as they rise.

    Failures multiply with load, so a straight line between two levels would put their onset far too
    early.
    """
    return np.log(1.001 / (share_failed + 0.001))


def lone_client(steps: Sequence[Step]) -> Step | None:
    """Returns the step with a single client, which shows the idle server's latency."""
    return next(
        (step for step in steps if step.valid and step.concurrency == 1 and step.records), None
    )


def _idle_speed(steps: Sequence[Step], limit: Limit) -> float:
    step = lone_client(steps)
    if step is None:
        return 0.0
    return 1 / max(latency_bounds(step, limit.metric, limit.percentile).high, 1e-6)
