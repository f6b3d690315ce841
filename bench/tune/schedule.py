"""Shares a tuning's time between its trials and the check of the best."""

from statistics import median

from bench.core.tuning import CHECK_ORDER, Tuning

TRIAL_SHARE = 0.05
LEAST_S = 5.0
LONGEST_CHECK = 4
"""A start of the check lasts at most this many trials, so a short search saves time."""


def trial_s(tuning: Tuning) -> float:
    """Returns the seconds of measuring in a trial. The engine's start comes on top."""
    return max(LEAST_S, round(TRIAL_SHARE * tuning.budget_s))


def start_s(tuning: Tuning) -> float:
    """Returns the usual time for the engine to start, warm up and stop.

    The first start may have downloaded and compiled, so it counts only if there is no other.
    """
    times = [trial.start_s for trial in (*tuning.trials, *tuning.checks) if trial.run]
    return median(times[1:] or times or [0.0])


def has_time_for_a_trial(tuning: Tuning) -> bool:
    """Tells whether another trial fits in the budget.

    The baseline always does. After its first rival, enough time must be left for the check.
    """
    check_starts = len(CHECK_ORDER) if len(tuning.trials) > 1 else 0
    each_s = start_s(tuning) + trial_s(tuning)
    # A trial can run a little over, which must not leave the check under its least.
    kept_s = check_starts * max(each_s, start_s(tuning) + 1.2 * LEAST_S)
    return not tuning.trials or tuning.spent_s + each_s + kept_s <= tuning.budget_s


def check_s(tuning: Tuning) -> float | None:
    """Returns the seconds of measuring in the check's next start, or None if it cannot begin."""
    left = len(tuning.check_order) - len(tuning.checks)
    seconds = (tuning.budget_s - tuning.spent_s) / left - start_s(tuning)
    if seconds < LEAST_S and not tuning.checks:
        return None
    return min(max(seconds, LEAST_S), LONGEST_CHECK * trial_s(tuning))


def least_budget_s(tuning: Tuning) -> float:
    """Returns the budget for the baseline, two rivals and the check, at this pace of starts."""
    starts = 3 + len(CHECK_ORDER)
    each_s = start_s(tuning)
    return max(starts * each_s / (1 - starts * TRIAL_SHARE), starts * (each_s + LEAST_S))
