"""Checks whether the second of two runs is worse than the first, for use in a pipeline."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from bench.compare.accuracy_rules import accuracy_difference, shortfalls
from bench.compare.assessment import Assessment
from bench.compare.pairwise import clearly_above, paces
from bench.compare.ranking import Outcome
from bench.compare.requirements import FailedRequirement, OpenQuestion
from bench.core.assumptions import Assumptions
from bench.core.run import SIMULATED
from bench.evaluate import accuracy_wording as words
from bench.stats.accuracy import extreme_differences

PASSED, FAILED, CANNOT_TELL = 0, 1, 3
"""The statuses of a check, which are also the command's exit statuses."""
TOLERANCE = 0.05
"""Figures with no interval must differ by this share to count as different."""


class Check(NamedTuple):
    """One check's result. `status` is 0 for a pass, 1 for a failure and 3 for "cannot tell"."""

    status: int
    message: str


def worst_status(checks: Iterable[Check]) -> int:
    """Returns the status of several checks: a failure outranks "cannot tell", and that a pass."""
    return min((check.status for check in checks if check.status != PASSED), default=PASSED)


def check_regression(
    baseline: Assessment, candidate: Assessment, outcome: Outcome | None = None
) -> Check:
    """Checks that the candidate meets the SLA and has no clearly lower capacity than the baseline.

    `outcome` is that of their verdict. Where that lacks evidence, a run can fail but never pass.
    """
    check = _check_capacity(baseline, candidate)
    if check.status == PASSED and outcome == "not_enough_evidence":
        return Check(CANNOT_TELL, "Cannot tell: there is not enough evidence for a verdict.")
    return check


def check_accuracy(baseline: Assessment, candidate: Assessment, assumptions: Assumptions) -> Check:
    """Fails a candidate that is under the minimum accuracy, or clearly over the tolerated loss.

    With no tolerated loss, any loss that is beyond chance fails it.
    """

    def opening(result: str) -> str:
        return words.qualified(result, candidate.score) if candidate.score else result

    found = shortfalls(candidate, [baseline], assumptions)
    loss = accuracy_difference(baseline, candidate)
    if failures := [each for each in found if isinstance(each, FailedRequirement)]:
        return Check(FAILED, f"{opening('Failed')}: the second {failures[0].clause()}.")
    if loss is None:
        message = "Cannot tell: the two have no marked item in common. Evaluate both."
        return Check(CANNOT_TELL, message)
    if assumptions.tolerated_loss_pts is None and _unread_answers_decide_a_loss(
        baseline, candidate
    ):
        message = (
            f"{opening('Cannot tell')}: unreadable or cut-off answers could change the result."
        )
        return Check(CANNOT_TELL, message)
    if assumptions.tolerated_loss_pts is None and loss.low > 0:
        message = f"{opening('Failed')}: the second is less accurate by {words.gap(loss)}."
        return Check(FAILED, message)
    if questions := [each for each in found if isinstance(each, OpenQuestion)]:
        doubt = opening("Cannot tell whether the second is accurate enough")
        return Check(CANNOT_TELL, f"{doubt}. {questions[0].sentence()}")
    most = words.points_at_most(max(loss.high, 0))
    message = f"{opening('Passed')}: the second's accuracy is no worse by more than {most} points."
    return Check(PASSED, message)


def _unread_answers_decide_a_loss(baseline: Assessment, candidate: Assessment) -> bool:
    """Tells whether unreadable or cut-off answers decide if the candidate is clearly worse."""
    if not (baseline.score and candidate.score) or baseline.score == candidate.score:
        return False
    losses = extreme_differences(baseline.score, candidate.score) or ()
    return len({loss.low > 0 for loss in losses}) > 1


def _check_capacity(baseline: Assessment, candidate: Assessment) -> Check:
    if baseline.evidence.source in SIMULATED or candidate.evidence.source in SIMULATED:
        return Check(CANNOT_TELL, "Cannot tell: a prediction cannot certify an SLA. Measure it.")
    if candidate.passes is False:
        return Check(FAILED, f"Failed: the second run {candidate.ruled_out[0].clause()}.")
    if candidate.passes and baseline.passes is False:
        return Check(PASSED, "Passed: only the second run meets the SLA.")
    compared = paces(baseline, candidate) if candidate.passes else None
    if compared is None:
        return Check(CANNOT_TELL, "Cannot tell: a run lacks the evidence for this SLA.")
    before, after, unit = compared
    has_no_interval = before.low == before.value and after.high == after.value
    tolerance = TOLERANCE if has_no_interval else 0
    if clearly_above(before.scaled(1 - tolerance), after):
        drop = 1 - after.value / before.value
        message = f"Failed: the second run serves {drop:.0%} fewer {unit} within the SLA."
        return Check(FAILED, message)
    if before.high == math.inf:
        message = "Cannot tell: the first run's capacity has no upper bound. Search for it."
        return Check(CANNOT_TELL, message)
    if after.high == math.inf and clearly_above(before, after._replace(high=after.value)):
        message = "Cannot tell: the second run was not tried at the first's capacity."
        return Check(CANNOT_TELL, message)
    return Check(PASSED, "Passed: the second run meets the SLA and is not significantly worse.")
