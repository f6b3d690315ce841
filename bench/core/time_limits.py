"""Sets the default time limits for a capacity search and for a single request."""

import math

DEFAULT_BUDGET_S = 600.0
QUICK_BUDGET_S = 120.0
LONGEST_DEFAULT_BUDGET_S = 10_800.0
DEFAULT_TIMEOUT_S = 120.0
ANSWER_TIMEOUT_S = 600.0
"""A task's answers are not streamed, so the wait for one is longer than the wait for a token."""


def default_budget_s(think_time_s: float | None, quick: bool = False) -> float:
    """Returns the usual time for one model's search, given the workload's think time, if any.

    A step of users must last for several think times, so sessions get longer.
    """
    think_s = think_time_s or 0
    needed_s = min(60 * think_s, 1200 + 20 * think_s, LONGEST_DEFAULT_BUDGET_S)
    multiple = max(1, math.ceil(needed_s / DEFAULT_BUDGET_S))
    return multiple * (QUICK_BUDGET_S if quick else DEFAULT_BUDGET_S)
