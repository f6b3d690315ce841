"""Computes accuracy, and the paired difference between two accuracies, with 95% intervals.

Every figure is a share of 1.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bench.core.evaluation import LETTERS, Score

Z = NormalDist().inv_cdf(0.975)
Z_POWER = NormalDist().inv_cdf(0.8)
"""Sizes a sample for 80% power: it settles four questions in five, if the present gap is real."""
MOST_TO_SETTLE = 1_000_000


class Accuracy(NamedTuple):
    """The share of items answered correctly, with its 95% interval."""

    value: float
    low: float
    high: float


class AccuracyDifference(NamedTuple):
    """The first model's accuracy minus the second's, on the items that were marked for both."""

    value: float
    low: float
    high: float
    only_first: int
    """How many items only the first model got right."""
    only_second: int
    items: int

    @property
    def is_clear(self) -> bool:
        """Whether the interval excludes zero."""
        return self.low > 0 or self.high < 0

    def reversed(self) -> "AccuracyDifference":
        return paired(self.only_second, self.only_first, self.items)

    def widened(self, factor: float) -> "AccuracyDifference":
        """Returns it with an interval that is `factor` times as wide, as one of several
        comparisons.
        """
        return paired(self.only_first, self.only_second, self.items, Z * factor)


def accuracy(score: Score) -> Accuracy | None:
    """Returns a score's accuracy, or None if no item was marked.

    Items that could not be asked are left out.
    """
    return proportion(score.count("correct"), score.marked) if score.marked else None


def proportion(correct: int, items: int) -> Accuracy:
    """Returns the share that is correct, with Clopper and Pearson's interval.

    Narrower intervals cover the truth too seldom near 100%.
    """
    from scipy.special import betaincinv  # slow to import, and most decisions have no task

    wrong = items - correct
    low = float(betaincinv(correct, wrong + 1, 0.025)) if correct else 0.0
    high = float(betaincinv(correct + 1, wrong, 0.975)) if wrong else 1.0
    return Accuracy(correct / items, low, high)


@lru_cache(maxsize=128)  # one report compares the same two scores many times
def difference(first: Score, second: Score) -> AccuracyDifference | None:
    """Compares two scores item by item.

    Returns None if they are of different tasks, or share no marked item.
    """
    if first.task_key != second.task_key:
        return None
    first_marks, second_marks = (
        np.frombuffer(score.marks.encode(), "S1") for score in (first, second)
    )
    if first.numbers != second.numbers:
        _, in_first, in_second = np.intersect1d(first.numbers, second.numbers, return_indices=True)
        first_marks, second_marks = first_marks[in_first], second_marks[in_second]
    failed, correct = LETTERS["failed"].encode(), LETTERS["correct"].encode()
    marked = (first_marks != failed) & (second_marks != failed)
    if not marked.any():
        return None
    first_right, second_right = first_marks[marked] == correct, second_marks[marked] == correct
    only_first = int((first_right & ~second_right).sum())
    only_second = int((second_right & ~first_right).sum())
    return paired(only_first, only_second, len(first_right))


def extreme_differences(
    first: Score, second: Score
) -> tuple[AccuracyDifference, AccuracyDifference] | None:
    """Returns the worst and the best that `difference` could be for the first model.

    Each takes all of one model's unreadable and cut-off answers to be correct.
    """
    worst, best = difference(first, second.at_best()), difference(first.at_best(), second)
    return (worst, best) if worst and best else None


def unread_answers_decide(first: Score, second: Score, widening: float = 1) -> bool:
    """Tells whether unreadable or cut-off answers could change which model is clearly better."""
    if first == second or not (first.unread or second.unread):
        return False
    extremes = [gap.widened(widening) for gap in extreme_differences(first, second) or ()]
    return len({(gap.low > 0, gap.high < 0) for gap in extremes}) > 1


def paired(only_first: int, only_second: int, items: int, z: float = Z) -> AccuracyDifference:
    """Returns a paired difference with Bonett and Price's interval, plus half an item at each end.

    Without that half, equal models get a winner more than one time in twenty.
    """
    first, second = (only_first + 1) / (items + 2), (only_second + 1) / (items + 2)
    centre = first - second
    half = z * math.sqrt((first + second - centre**2) / (items + 2)) + 0.5 / items
    low, high = max(-1.0, centre - half), min(1.0, centre + half)
    return AccuracyDifference(
        (only_first - only_second) / items, low, high, only_first, only_second, items
    )


def items_to_settle(
    observed: AccuracyDifference, line: float = 0.0, widening: float = 1.0
) -> int | None:
    """Returns how many more items would put the whole interval on one side of `line`.

    Returns None if that would take too many.
    """
    disagree = (observed.only_first + observed.only_second + 2) / (observed.items + 2)
    variance = max(disagree - observed.value**2, 0.0)
    return _more_items(variance, observed.value - line, observed.items, Z * widening)


def items_to_reach(score: Score, minimum: float) -> int | None:
    """Returns how many more items would show whether an accuracy is above or below a minimum.

    Returns None if that would take too many.
    """
    value = score.count("correct") / score.marked
    variance = max(value * (1 - value), minimum * (1 - minimum))
    return _more_items(variance, value - minimum, score.marked, Z) if variance else None


def _more_items(variance: float, gap: float, items: int, z: float) -> int | None:
    if abs(gap) < 1e-9:
        return None
    # The second term pays for the half item at each end.
    needed = variance * ((z + Z_POWER) / gap) ** 2 + 1 / abs(gap)
    more = max(needed - items, 10)
    if more > MOST_TO_SETTLE:
        return None
    step: int = 10 ** max(1, math.floor(math.log10(more)) - 1)
    return math.ceil(more / step) * step
