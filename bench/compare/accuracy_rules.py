"""Holds a candidate against a minimum accuracy and a tolerated loss, going by the intervals."""

from collections.abc import Sequence
from typing import NamedTuple

from bench.compare import requirements
from bench.compare.assessment import Assessment
from bench.compare.requirements import Shortfall
from bench.core.assumptions import Assumptions
from bench.core.evaluation import Score
from bench.stats.accuracy import (
    Accuracy,
    AccuracyDifference,
    accuracy,
    difference,
    items_to_reach,
    items_to_settle,
)


class AccuracyLead(NamedTuple):
    """One candidate's lead in accuracy over another."""

    better: Assessment
    worse: Assessment
    difference: AccuracyDifference


def accuracy_difference(first: Assessment, second: Assessment) -> AccuracyDifference | None:
    """Returns the first's accuracy less the second's, or None if no item has marks for both."""
    return difference(first.score, second.score) if first.score and second.score else None


def shortfalls(
    candidate: Assessment,
    rivals: Sequence[Assessment],
    assumptions: Assumptions,
    widening: float = 1,
) -> list[Shortfall]:
    """Lists the requirements on accuracy that the candidate is not known to meet.

    `widening` widens the interval of a loss, to allow for the number of rivals.
    """
    minimum_pct, tolerated_pts = assumptions.min_accuracy_pct, assumptions.tolerated_loss_pts
    if minimum_pct is None and tolerated_pts is None:
        return []
    score = candidate.score
    if score is None or (measured := accuracy(score)) is None:
        return [requirements.NotEvaluated()]
    found = []
    if minimum_pct is not None:
        allowed_failures = assumptions.sla.max_failure_rate
        found.append(_against_minimum(score, measured, minimum_pct, allowed_failures))
    if tolerated_pts is not None:
        found.append(_gravest_loss(candidate, rivals, tolerated_pts, widening))
    return [shortfall for shortfall in found if shortfall is not None]


def _against_minimum(
    score: Score, measured: Accuracy, minimum_pct: float, max_failure_rate: float
) -> Shortfall | None:
    minimum = minimum_pct / 100
    if measured.high < minimum:
        return requirements.AccuracyTooLow(score, minimum_pct)
    if measured.low < minimum:
        return requirements.NearMinimumAccuracy(score, minimum_pct, items_to_reach(score, minimum))
    # The items that fail may be the hard ones, so more than the SLA allows cannot be ignored.
    failed, items = score.count("failed"), len(score.marks)
    if failed > max_failure_rate * items and 100 * score.count("correct") < minimum_pct * items:
        return requirements.UnmarkedItemsDecide(score, minimum_pct, failed)
    return None


def _gravest_loss(
    candidate: Assessment, rivals: Sequence[Assessment], tolerated_pts: float, widening: float
) -> Shortfall | None:
    """Finds a loss that is too large, or else one that is unknown, or else one that may be.

    Every rival is tried, since which of them is the most accurate is itself uncertain.
    """
    tolerated = tolerated_pts / 100
    too_large, unknown, near = [], [], []
    for rival in rivals:
        if rival.score == candidate.score:
            continue
        if (loss := accuracy_difference(rival, candidate)) is None:
            unknown.append(requirements.LossUnknown(rival.name))
        elif loss.widened(widening).low > tolerated:
            too_large.append(requirements.LossTooLarge(rival.name, loss, tolerated_pts))
        elif loss.high > tolerated:
            more_items = items_to_settle(loss, tolerated, widening if loss.value > tolerated else 1)
            near.append(requirements.NearToleratedLoss(rival.name, loss, tolerated_pts, more_items))
    if too_large:
        return max(too_large, key=lambda shortfall: shortfall.loss.high)
    if unknown:
        return unknown[0]
    return max(near, key=lambda shortfall: shortfall.loss.high, default=None)


def widest_clear_lead(
    leaders: Sequence[Assessment], trailers: Sequence[Assessment]
) -> AccuracyLead | None:
    """Finds the widest lead that is beyond chance, of any of `leaders` over any of `trailers`."""
    leads = [
        AccuracyLead(better, worse, gap)
        for better in leaders
        for worse in trailers
        if (gap := accuracy_difference(better, worse)) and gap.low > 0
    ]
    return max(leads, key=lambda lead: lead.difference.value, default=None)
