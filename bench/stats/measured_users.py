"""Finds how many users a server carries, from measured steps of sessions.

Latency can jump once histories are evicted, so no curve is fitted through the steps. Each step
only says how likely its missed requests are, if the capacity is some way above or below its users.
The interval holds the capacities that all the steps together do not rule out.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bench.core.request_records import Floats
from bench.core.sla import Limit, Sla
from bench.core.step import Step
from bench.stats.background_faults import Stalls, find_failures
from bench.stats.breaking_points import FAILURES, OVERLOAD
from bench.stats.capacity_result import HIDDEN_PACE, KNEE_NOT_REACHED, Capacity, too_few_requests
from bench.stats.curve import design_effect
from bench.stats.fault_impact import fault_impacts
from bench.stats.percentiles import (
    counted_latencies_ms,
    meets,
    percentile,
    requests_needed,
)
from bench.stats.rate_limit import QUOTA, SAFE_SHARE, known_quota, rate_limited

GRID_STEP = 0.01
CAPACITIES = np.exp(np.arange(math.log(0.2), math.log(50_000), GRID_STEP))
"""The capacities that are weighed, in users."""
SLOPES = np.geomspace(0.25, 128, 14)
SLOPE_WEIGHTS = np.exp(-0.5 * (np.log(SLOPES / 16) / 1.2) ** 2)
"""How fast the odds of a miss may grow with the users, as a power, and how usual each power is."""
CLEAR_LOG_ODDS = 3.0
"""A step that misses the SLA, or meets it, by more than this says no more about the capacity."""
RULED_OUT = 0.08
"""A capacity is ruled out if the steps are this much less likely under it than under the best."""
LEAST_BUNCH = 2.0
"""Requests that are answered together miss together, so this many count as one at the least."""
LEAST_SPREAD, SPREAD_OF_ONE_USER = 0.03, 0.36
"""A step acts like one of a few more or fewer users, as its histories and pauses are a sample."""
TURNS_TO_A_SAMPLE = 16
"""After about so many turns a user has another history, which adds to that sample."""
SETTLING_THINK_TIMES = 2.0
UNSETTLED_SHARE = 0.2
"""A step that is brief against the think time acts like one of up to this share fewer users."""
COMMON_ERROR = 1.03
"""All steps start alike, so they share an error of up to this factor, which no repeat removes."""
QUEUED_SHARE = 0.1
"""A server is overloaded once its queue adds this share to the time between a user's turns."""
TOO_SHORT = "The test was too short to show where the SLA breaks, so capacity may be higher."


class Misses(NamedTuple):
    """How a step did against the part of the SLA whose allowance it used the most of."""

    name: str
    share: float
    allowed: float
    independent_requests: float


class UserBounds(NamedTuple):
    """What some steps say of the capacity, before it is rounded to whole users."""

    low: float
    """Zero if no step rules out even the lowest capacity."""
    high: float
    """Infinite if no step rules out even the highest."""
    weights: Floats
    """The likelihood of each of `CAPACITIES` that lies between them."""

    def quantile(self, share: float) -> float:
        shares = np.cumsum(self.weights) / self.weights.sum()
        return float(CAPACITIES[np.searchsorted(shares, share)])


def usable(steps: Sequence[Step]) -> list[Step]:
    """Returns the valid steps of users that have their requests, from the fewest users up."""
    kept = (step for step in steps if step.valid and step.users and step.requests and step.records)
    return sorted(kept, key=lambda step: step.users or 0)


def measured_capacity(steps: Sequence[Step], sla: Sla, think_time_s: float) -> Capacity:
    """Returns the users that one server carries within the SLA, with a 95% interval."""
    valid = usable(steps)
    if not valid:
        note = "The run has no valid step." if steps else "Nothing has been measured."
        return Capacity(kind="unknown", note=note)
    result = _ruled_out_by_failures(valid, sla) or _from_steps(valid, sla, think_time_s)
    if quota_rps := known_quota(steps):
        return _within_quota(result, quota_rps, users_at_rate(valid, quota_rps, think_time_s))
    return result


def _from_steps(steps: list[Step], sla: Sla, think_time_s: float) -> Capacity:
    limits = named_limits(steps, sla, think_time_s)
    misses = [worst_misses(step, limits, sla.max_failure_rate) for step in steps]
    passed = [step for step, each in zip(steps, misses, strict=True) if each.share <= each.allowed]
    if not passed:
        return _missed(steps[0], misses[0], user_bounds(steps, sla, think_time_s))
    if any(limit.metric == "tpot" for limit in sla.limits) and any(x.lacks_tpot for x in passed):
        return Capacity(kind="unknown", note=HIDDEN_PACE)
    rank = max((limit.percentile for limit in sla.limits), default=50)
    if (count := sum(step.requests or 0 for step in steps)) < requests_needed(rank):
        return too_few_requests(rank, count)
    bounds = user_bounds(steps, sla, think_time_s)
    most_passed = passed[-1].users or 1
    if bounds.high == math.inf:
        if not bounds.low:
            note = "It met the SLA, but in too few requests to be sure of that. Measure longer."
            return Capacity(kind="unknown", note=note)
        note = KNEE_NOT_REACHED if len(passed) == len(steps) else TOO_SHORT
        low = min(math.floor(bounds.low), most_passed)
        return Capacity(kind="at_least", value=most_passed, low=low, note=note)
    # With no lower bound, the middle of the interval would only reflect where the grid ends.
    middle = bounds.quantile(0.5) if bounds.low else min(most_passed, bounds.high)
    value = max(1, math.floor(middle))
    broken = [
        (step.users or 0, each.name)
        for step, each in zip(steps, misses, strict=True)
        if each.share > each.allowed
    ]
    beyond = next((name for users, name in broken if users > value), misses[-1].name)
    low, high = math.floor(bounds.low), max(value, math.floor(bounds.high))
    return Capacity(kind="estimate", value=value, low=low, high=high, binding=beyond)


def _missed(lightest: Step, misses: Misses, bounds: UserBounds) -> Capacity:
    if lightest.users == 1 and bounds.high < 1:
        note = f"Even a lone user misses the SLA ({misses.name})."
        return Capacity(kind="none", value=0.0, low=0.0, high=0.0, binding=misses.name, note=note)
    note = f"It missed the SLA ({misses.name}) at {lightest.describe_load()}, its lightest load."
    advice = "Measure longer to be sure." if lightest.users == 1 else "Lower loads are unknown."
    return Capacity(kind="missed", binding=misses.name, note=f"{note} {advice}")


def _ruled_out_by_failures(steps: list[Step], sla: Sla) -> Capacity | None:
    """Returns the capacity if failures that do not rise with load may break the SLA, or None."""
    for fault in fault_impacts(find_failures(steps), Stalls(), sla):
        if percentile(fault.used, 2.5) > 1 and fault.widespread:
            note = f"{fault.sentence} So no number of users meets the SLA."
            return Capacity(kind="none", value=0, low=0, high=0, binding=fault.name, note=note)
        if percentile(fault.used, 97.5) > 1 and any(meets(step, sla) for step in steps):
            advice = "That alone may break the SLA at any load. Find its cause, or measure longer."
            return Capacity(kind="unknown", binding=fault.name, note=f"{fault.sentence} {advice}")
    return None


def users_at_rate(steps: Sequence[Step], rate: float, think_time_s: float) -> float:
    """Returns how many users send so many requests a second, to a server that is not busy."""
    answers_ms = (step.median_ms("e2e") for step in steps)
    return rate * (think_time_s + min(filter(None, answers_ms), default=0) / 1000)


def _within_quota(measured: Capacity, quota_rps: float, quota_users: float) -> Capacity:
    """Caps a capacity at the users who would use up the server's rate limit."""
    note, safe = rate_limited(quota_rps), math.floor(SAFE_SHARE * quota_users)
    if not measured.value or measured.value < math.floor(SAFE_SHARE * safe):
        high = measured.value and min(measured.at_best or math.inf, math.ceil(quota_users))
        return replace(measured, high=high, note=f"{note} {measured.note}".strip())
    value = min(measured.value, safe)
    low = min(measured.low or 0, math.floor(SAFE_SHARE * value))
    high = min(measured.at_best or math.inf, math.ceil(quota_users / SAFE_SHARE))
    return Capacity(kind="estimate", value=value, low=low, high=high, binding=QUOTA, note=note)


def named_limits(steps: Sequence[Step], sla: Sla, think_time_s: float) -> list[tuple[str, Limit]]:
    """Returns the SLA's limits by name, with one on queueing if none of them limits the wait.

    Users wait for their answers, so no number of them makes a queue grow without end.
    """
    limits = [(limit.name, limit) for limit in sla.limits]
    answered = (step for step in steps if step.median_ms("ttft"))
    lightest = next(answered, None)
    if lightest and all(limit.metric == "tpot" for limit in sla.limits):
        turn_ms = 1000 * think_time_s + (lightest.median_ms("e2e") or 0)
        wait_ms = (lightest.median_ms("ttft") or 0) + QUEUED_SHARE * turn_ms
        limits.append((OVERLOAD, Limit("ttft", 50, wait_ms)))
    return limits


def worst_misses(step: Step, limits: list[tuple[str, Limit]], max_failure_rate: float) -> Misses:
    """Returns the step's misses of the part of the SLA whose allowance it used the most of."""
    failed = np.isinf(counted_latencies_ms(step, "ttft"))
    # Failures come first, since they miss every limit too and are then the thing to name.
    parts = [(FAILURES, failed, max(max_failure_rate, 1e-4))] if failed.any() or not limits else []
    for name, limit in sorted(limits, key=lambda pair: -pair[1].percentile):
        missed = counted_latencies_ms(step, limit.metric) > limit.ms
        parts.append((name, missed, 1 - limit.percentile / 100 + 1e-9))
    name, missed, allowed = max(parts, key=lambda part: part[1].mean() / part[2])
    if name == FAILURES and missed.mean() <= allowed and limits:
        # Failures within their allowance say nothing of how near the latency is to its limit.
        name, missed, allowed = max(parts[1:], key=lambda part: part[1].mean() / part[2])
    bunch = max(LEAST_BUNCH, design_effect(missed))
    return Misses(name, float(missed.mean()), allowed, len(missed) / bunch)


def user_bounds(steps: Sequence[Step], sla: Sla, think_time_s: float) -> UserBounds:
    """Returns the capacities that `usable` steps do not rule out."""
    limits = named_limits(steps, sla, think_time_s)
    total = np.zeros(len(CAPACITIES))
    for step in steps:
        misses = worst_misses(step, limits, sla.max_failure_rate)
        total += np.log(_likelihood(step, misses, think_time_s))
    weights = np.exp(total - total.max())
    first, last = np.flatnonzero(weights >= RULED_OUT)[[0, -1]]
    weights[:first], weights[last + 1 :] = 0, 0
    # Far from every step, the likelihood falls only because misses would be expected to.
    fewest, most = steps[0].users or 1, steps[-1].users or 1
    low = float(CAPACITIES[first]) if CAPACITIES[first] > fewest / 4 else 0.0
    high = float(CAPACITIES[last]) if CAPACITIES[last] < 2 * most else math.inf
    return UserBounds(low / COMMON_ERROR, high * COMMON_ERROR, weights)


def _likelihood(step: Step, misses: Misses, think_time_s: float) -> Floats:
    """Returns how likely a step's misses are under each of `CAPACITIES`, relative to the best."""
    users, (start_s, end_s) = step.users or 1, step.window_s or (0, 0)
    think_times = (end_s - start_s) / max(think_time_s, 1e-3)
    unsettled = UNSETTLED_SHARE / (1 + think_times / SETTLING_THINK_TIMES)
    chance = SPREAD_OF_ONE_USER / math.sqrt(users + (step.requests or 0) / TURNS_TO_A_SAMPLE)
    # Most misses come in rare spells of long histories, so a typical step has fewer than the mean.
    luck = chance * max(0, NormalDist().inv_cdf(1 - misses.allowed)) / 2
    excess = np.log(users / CAPACITIES) - unsettled / 2 - luck
    allowed = math.log(misses.allowed / (1 - misses.allowed))
    log_odds = allowed + np.outer(SLOPES, excess).clip(-CLEAR_LOG_ODDS, CLEAR_LOG_ODDS)
    fits = misses.independent_requests * (misses.share * log_odds - np.logaddexp(0, log_odds))
    likelihood = SLOPE_WEIGHTS @ np.exp(fits - fits.max())
    spread = math.hypot(LEAST_SPREAD, chance, unsettled / 2)
    reach = math.ceil(4 * spread / GRID_STEP)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * GRID_STEP / spread) ** 2)
    blurred = np.convolve(np.pad(likelihood, reach, "edge"), kernel, "valid")
    # No one step can rule a capacity out absolutely, since it may have met a freak delay.
    relative: Floats = blurred / blurred.max() + 1e-4
    return relative
