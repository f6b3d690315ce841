"""The cost of 1,000 correct answers, with the uncertainty of both the bill and the accuracy."""

import math
from typing import NamedTuple

from bench.assumptions import Assumptions
from bench.decide import cost
from bench.decide.assessment import Assessment
from bench.stats.accuracy import accuracy


class CorrectCost(NamedTuple):
    value: float
    low: float
    high: float


def per_1000_correct(candidate: Assessment, given: Assumptions) -> CorrectCost | None:
    """At the user's traffic. None with no score, no correct answer, or no cost of a request.

    The two intervals are joined on the log scale (MOVER). A budget already stands at the cautious
    end of capacity, so the bill can only be lower, and accuracy alone sets the high end.
    """
    found = candidate.score and accuracy(candidate.score)
    each = found and cost.bill(candidate, given, given.pay).per_1000_requests
    if not (found and found.value and each):
        return None
    value = each / found.value
    down = math.hypot(
        math.log(_budget_over_best(candidate, given)), math.log(found.high / found.value)
    )
    return CorrectCost(value, value * math.exp(-down), each / found.low)


def _budget_over_best(candidate: Assessment, given: Assumptions) -> float:
    cautious, best = candidate.capacity.for_budget, candidate.capacity.at_best
    if candidate.is_billed_by_token or not (given.peak and cautious and best):
        return 1.0
    most, least = (cost.billed_servers(given.peak, x, given, given.pay) for x in (cautious, best))
    return most / least
