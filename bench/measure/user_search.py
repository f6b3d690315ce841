"""Chooses each step of the search for a number of users, as a pure function of the steps so far.

Short steps raise or lower the users until one passes and one misses. Longer ones then test either
side of the likeliest capacity. Every step first primes the cache, so their order does not matter.
"""

import math
from collections.abc import Sequence

from bench.core.arrivals import StepPlan
from bench.core.sla import Sla
from bench.core.step import Step
from bench.core.workload import MAX_CLIENTS, Workload
from bench.measure.search import is_hopeless
from bench.stats.measured_users import (
    named_limits,
    usable,
    user_bounds,
    users_at_rate,
    worst_misses,
)

FIRST_USERS, FIRST_RPS = 8, 1 / 3
"""The first step has so many users, or more if they would send less than this rate."""
ONE_STEP_THINK_TIMES, LEAST_ONE_STEP_S = 10, 30.0
SHORT_TURNS, LONG_TURNS = 2.0, 9.0
"""The lengths of the two kinds of step, in turns of one user."""


def one_step(workload: Workload, users: int, requests: int | None = None) -> StepPlan:
    """Plans a lone step. Without a number of requests, it lasts for several turns of each user."""
    if requests is not None:
        return StepPlan(users=users, requests=requests)
    duration_s = max(LEAST_ONE_STEP_S, ONE_STEP_THINK_TIMES * (workload.think_time_s or 0))
    return StepPlan(users=users, duration_s=duration_s, lead_in_s=duration_s / 5)


def step_to_repeat(workload: Workload, step: Step) -> StepPlan:
    """Plans a lone step again. One that did not last the usual time was of so many requests."""
    usual = one_step(workload, step.users or 1)
    start_s, end_s = step.window_s or (0, 0)
    was_timed = math.isclose(end_s - start_s, (usual.duration_s or 0) - usual.lead_in_s)
    return usual if was_timed else one_step(workload, step.users or 1, step.requests or None)


def next_users_step(
    steps: Sequence[Step],
    workload: Workload,
    sla: Sla,
    budget_s: float,
    left_s: float,
    *,
    max_rate: float | None = None,
) -> StepPlan | None:
    """Returns the next step to measure, or None when the search is over.

    `max_rate` is the server's rate limit.
    """
    if left_s <= 0 or is_hopeless(steps, budget_s - left_s):
        return None
    think_s, valid = workload.think_time_s or 0, usable(steps)
    most = _client_limit(steps)
    if max_rate:
        most = min(most, users_at_rate(steps, max_rate, think_s))
    first_users = max(FIRST_USERS, round(FIRST_RPS * think_s))
    users, is_near = _choose_users(valid, sla, think_s) if valid else (first_users, False)
    if steps and steps[-1].set_aside:
        users = steps[-1].users or users
    is_near |= users > most
    users = max(1, math.floor(min(users, most)))
    return _plan(valid, users, is_near, think_s, budget_s, left_s)


def _client_limit(steps: Sequence[Step]) -> float:
    """Returns the most users to try: fewer than any with which the client twice fell behind."""
    behind = sorted(x.users or 1 for x in steps if x.requests and not (x.valid or x.set_aside))
    return 0.8 * behind[1] if len(behind) > 1 else MAX_CLIENTS


def _choose_users(steps: list[Step], sla: Sla, think_s: float) -> tuple[int, bool]:
    """Returns the next number of users, and whether it is near enough to deserve a long step."""
    limits = named_limits(steps, sla, think_s)
    misses = [worst_misses(step, limits, sla.max_failure_rate) for step in steps]
    counts = [step.users or 1 for step in steps]
    passed = [n for n, each in zip(counts, misses, strict=True) if each.share <= each.allowed]
    bounds = user_bounds(steps, sla, think_s)
    if bounds.high == math.inf:
        if passed[-1:] != counts[-1:]:  # the most users missed, but that may have been chance
            return math.ceil(1.3 * counts[-1]), False
        return math.ceil(_growth(steps, sla, think_s) * counts[-1]), False
    if not passed:
        return max(1, counts[0] // 3), counts[0] <= 3
    if not bounds.low:
        fewest_missed = min((n for n in counts if n > passed[-1]), default=0)
        if fewest_missed > 2 * passed[-1]:  # more users send more requests, and so show more
            return round(math.sqrt(passed[-1] * fewest_missed)), True
        return max(1, round(min(passed[-1], bounds.high) / 1.3)), True
    if bounds.high > 2 * bounds.low and bounds.low > 8:
        return round(bounds.quantile(0.5)), False
    # A step at the capacity itself could pass or miss, and so would bound neither side.
    if len(steps) % 2:
        return max(1, round(bounds.quantile(0.25))), True
    return math.ceil(bounds.quantile(0.75)), True


def _growth(steps: list[Step], sla: Sla, think_s: float) -> float:
    """Returns the factor by which to raise the users, when the most so far have passed."""
    last = steps[-1]
    answer_s = (last.median_ms("e2e") or 0) / 1000
    at_once = (last.users or 1) * answer_s / (think_s + answer_s or 1)
    slowed = (last.median_ms("e2e") or 0) / (steps[0].median_ms("e2e") or math.inf)
    if slowed > 1.5:
        return 1.6
    return 6 if at_once < 1 else 3


def _priming_s(step: Step) -> float:
    """Returns how long a step took to prime the cache."""
    assert step.records is not None
    before = step.records.scheduled_within(0, step.window_s[0] if step.window_s else 0)
    return float(before["done_s"][before["asked_tokens"] == 1].max(initial=0))


def _plan(
    steps: list[Step], users: int, is_near: bool, think_s: float, budget_s: float, left_s: float
) -> StepPlan | None:
    """Plans a step of so many users, or returns None if there is too little time left."""
    answer_s = priming_s = 0.0
    if steps:
        nearest = min(steps, key=lambda step: abs(math.log((step.users or 1) / users)))
        answer_s = min(nearest.median_ms("e2e") or 0, 3 * (steps[0].median_ms("e2e") or 0)) / 1000
        priming_s = users * _priming_s(nearest) / (nearest.users or 1)
    # An overloaded server has to read some of the histories again before its queue is empty.
    turn_s, around_s = think_s + answer_s, 1.5 * (priming_s + answer_s)
    shortest_s = max(SHORT_TURNS * turn_s, budget_s / 40)
    if is_near:
        duration_s = max(shortest_s, budget_s / 8, min(LONG_TURNS * turn_s, budget_s / 5))
    else:  # the first step has only to show how long an answer takes
        duration_s = shortest_s if steps else max(turn_s, budget_s / 40)
    if left_s - duration_s - 2 * around_s < shortest_s * (1.5 if is_near else 1):
        duration_s = left_s - around_s
    if steps and duration_s < max(turn_s, budget_s / 50):
        return None
    return StepPlan(
        users=users,
        duration_s=duration_s,
        lead_in_s=min(2.5 * turn_s if is_near else max(answer_s, turn_s / 2), duration_s / 3),
        lead_out_s=min(answer_s / 2, duration_s / 10),
    )
