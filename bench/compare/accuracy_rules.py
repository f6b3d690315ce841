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
    extreme_differences,
    items_to_reach,
    items_to_settle,
    unread_answers_decide,
)


class AccuracyLead(NamedTuple):
    """One candidate's lead in accuracy over another."""

    better: Assessment
    worse: Assessment
    difference: AccuracyDifference


def accuracy_difference(first: Assessment, second: Assessment) -> AccuracyDifference | None:
    """Returns the first's accuracy less the second's, or None if no item has marks for both."""
    return difference(first.score, second.score) if first.score and second.score else None


def hangs_on_unread_answers(first: Assessment, second: Assessment) -> bool:
    """Tells whether unreadable or cut-off answers could change which is clearly more accurate."""
    return bool(first.score and second.score and unread_answers_decide(first.score, second.score))


def waits_on_unread_answers(candidate: Assessment) -> bool:
    """Tells whether unreadable or cut-off answers leave one of its requirements open."""
    return any(isinstance(x, requirements.UnreadAnswersDecide) for x in candidate.open_questions)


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
    at_best = accuracy(score.at_best()) or measured
    if _side(measured, minimum) != _side(at_best, minimum):
        return requirements.UnreadAnswersDecide(
            score, f"it reaches your minimum of {minimum_pct:g}%"
        )
    if measured.high < minimum:
        return requirements.AccuracyTooLow(score, minimum_pct)
    if measured.low < minimum:
        return requirements.NearMinimumAccuracy(score, minimum_pct, items_to_reach(score, minimum))
    # The items that fail may be the hard ones, so more than the SLA allows cannot be ignored.
    failed, items = score.count("failed"), len(score.marks)
    if failed > max_failure_rate * items and 100 * score.count("correct") < minimum_pct * items:
        return requirements.UnmarkedItemsDecide(score, minimum_pct, failed)
    return None


def _side(interval: Accuracy, line: float) -> int:
    """Returns 1 if the whole interval is above the line, -1 if it is below, and otherwise 0."""
    return (interval.low >= line) - (interval.high < line)


def _unread_answers_decide_a_loss(
    candidate: Assessment, rival: Assessment, tolerated_pts: float, widening: float
) -> Shortfall | None:
    """Finds whether either's unreadable or cut-off answers could move a loss past the limit."""
    if not (candidate.score and rival.score):
        return None
    least, most = extreme_differences(rival.score, candidate.score) or (None, None)
    if least is None or most is None:
        return None

    def standing(loss: AccuracyDifference) -> tuple[bool, bool]:
        tolerated = tolerated_pts / 100
        return loss.widened(widening).low > tolerated, loss.high > tolerated

    as_marked = accuracy_difference(rival, candidate) or least
    within = f"within {tolerated_pts:g} points of"
    if standing(least) != standing(as_marked):
        return requirements.UnreadAnswersDecide(candidate.score, f"it is {within} {rival.name}")
    if standing(most) != standing(as_marked):
        requirement = f"{candidate.name} is {within} it"
        return requirements.UnreadAnswersDecide(rival.score, requirement, rival.name)
    return None


def _gravest_loss(
    candidate: Assessment, rivals: Sequence[Assessment], tolerated_pts: float, widening: float
) -> Shortfall | None:
    """Finds a loss that is too large, or else one that is unknown, or else one that may be.

    Every rival is tried, since which of them is the most accurate is itself uncertain.
    """
    tolerated = tolerated_pts / 100
    unknown: list[Shortfall] = []
    too_large, near = [], []
    for rival in rivals:
        if rival.score == candidate.score:
            continue
        if (loss := accuracy_difference(rival, candidate)) is None:
            unknown.append(requirements.LossUnknown(rival.name))
        elif unread := _unread_answers_decide_a_loss(candidate, rival, tolerated_pts, widening):
            unknown.append(unread)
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
        if not hangs_on_unread_answers(better, worse)
    ]
    return max(leads, key=lambda lead: lead.difference.value, default=None)
