"""Decides whether one candidate is clear of one rival, on what ground, and by which figures.

There is one rule for each priority. `ranking` applies them to every pair, and
`verdict_reasons` words them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from bench.compare import cost
from bench.compare.assess import multiplied
from bench.compare.assessment import Assessment, Headroom, binding_limits
from bench.compare.servers import carried_by
from bench.compare.shared_error import shares_error
from bench.core import catalogue
from bench.core.assumptions import Assumptions, Priority
from bench.core.evaluation import Score
from bench.core.hardware import read as read_hardware
from bench.core.sla import Limit
from bench.stats.accuracy import (
    AccuracyDifference,
    difference,
    extreme_differences,
    unread_answers_decide,
)
from bench.stats.capacity_result import Capacity
from bench.stats.latency_result import Latency

Standing = Literal["clear", "too_close", "unknown"]
Ground = Literal[
    "rival_ruled_out",
    "open_question",
    "different_work",
    "unlike_fleets",
    "pace",
    "pace_at_equal_bills",
    "accuracy_at_equal_bills",
    "pace_for_the_price",
    "pace_on_own_cards",
    "bill",
    "cost_per_request",
    "price",
    "latency",
    "quality",
    "safety",
    "accuracy",
    "refusals",
    "unread_answers",
    "unread_refusals",
]
"""What a duel turns on. A pace is a capacity, or else a throughput in tokens."""
_OF_THE_ANSWERS: tuple[Ground, ...] = (
    "quality",
    "safety",
    "accuracy",
    "refusals",
    "unread_answers",
    "unread_refusals",
)
PaceUnit = Literal["requests", "users", "tokens"]
FALLBACK_LATENCIES = (Limit("e2e", 95, 1), Limit("ttft", 99, 1), Limit("ttft", 95, 1))
"""What the latency priority compares when the SLA names nothing. Their ms are not used."""


class Estimate(NamedTuple):
    """A figure with the two ends of its interval."""

    value: float
    low: float
    high: float

    @classmethod
    def exactly(cls, value: float) -> "Estimate":
        return cls(value, value, value)

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(*(figure * factor for figure in self))

    def widened(self, factor: float) -> "Estimate":
        """Widens the interval on a log scale, so that its low end stays above zero."""
        if factor == 1 or not self.value:
            return self
        low, high = (self.value * (end / self.value) ** factor for end in (self.low, self.high))
        return Estimate(self.value, low, high)


class PairwiseResult(NamedTuple):
    """How a candidate stands against one rival."""

    result: Standing
    ground: Ground
    figures: tuple[Estimate, Estimate] | None = None
    """The candidate's and the rival's. None where the two have none in common."""
    unit: PaceUnit = "requests"
    """For a pace, what it counts."""
    limit: Limit | None = None
    """For latency, the one that was compared."""
    gap: AccuracyDifference | None = None
    """For accuracy and refusals: the candidate's less the rival's."""

    @property
    def has_equal_bills(self) -> bool:
        return self.ground in ("pace_at_equal_bills", "accuracy_at_equal_bills")


def clearly_above(first: Estimate, second: Estimate) -> bool:
    """Tells whether the 95% interval of first − second is above zero (Zou and Donner's MOVER)."""
    margin = math.hypot(first.value - first.low, second.high - second.value)
    return first.value - second.value > margin + 1e-9 * abs(first.value)


def compare_pair(
    own: Assessment, rival: Assessment, assumptions: Assumptions, widening: float = 1
) -> PairwiseResult:
    """Holds a candidate that is not ruled out against a rival, by the user's priority.

    `widening` widens every interval, to allow for the number of rivals.
    """
    if own.open_questions:
        return PairwiseResult("unknown", "open_question")
    did_other_work = rival.letter in own.unlike_rivals
    if did_other_work and rival.passes is False and len(rival.ruled_out) == 1:
        return PairwiseResult("unknown", "different_work")
    if rival.ruled_out:
        return PairwiseResult(
            "too_close" if _missed_by_chance(rival, own) else "clear", "rival_ruled_out"
        )
    rule = _RULES[assumptions.priority]
    by_priority = rule(own, rival, assumptions, widening)
    if did_other_work and by_priority.ground not in _OF_THE_ANSWERS:
        return PairwiseResult("unknown", "different_work")
    if by_priority.result == "clear" and _have_unlike_fleets(own, rival):
        alike = multiplied(own, assumptions), multiplied(rival, assumptions)
        if rule(*alike, assumptions, widening).result != "clear":
            by_priority = PairwiseResult("unknown", "unlike_fleets")
    # A hosted API's bill needs no measurement, so a dearer one loses however quick it may be.
    decided_by_bill = rival.is_billed_by_token and assumptions.priority == "cost"
    loses_anyway = by_priority.result == "clear" and (decided_by_bill or rival.only_accuracy_open)
    if rival.open_questions and not loses_anyway:
        return PairwiseResult("unknown", "open_question")
    return by_priority


def _have_unlike_fleets(own: Assessment, rival: Assessment) -> bool:
    """Tells whether the servers of one were simulated, and those of the other only multiplied."""
    both_have_servers = not (own.is_billed_by_token or rival.is_billed_by_token)
    return both_have_servers and own.has_simulated_fleet != rival.has_simulated_fleet


def _missed_by_chance(loser: Assessment, winner: Assessment) -> bool:
    """Tells whether noise alone could have ruled the loser out."""
    if loser.passes is not False or len(loser.ruled_out) > 1 or loser.overloaded:
        return False
    broken = [headroom for headroom in loser.headroom if headroom.is_broken]
    if not binding_limits(loser.capacity, [headroom.limit for headroom in broken]):
        return False
    return all(_is_marginal(headroom, winner) for headroom in broken)


def _is_marginal(broken: Headroom, winner: Assessment) -> bool:
    """Tells whether the limit is in the latency's interval and the winner not clearly quicker."""
    if broken.latency.low > broken.limit.ms:
        return False
    winner_latency = next((h.latency for h in winner.headroom if h.limit == broken.limit), None)
    slow = _latency_estimate(broken.latency)
    quick = _latency_estimate(winner_latency) if winner_latency else None
    return not (slow and quick and clearly_above(slow, quick))


def _latency_estimate(latency: Latency) -> Estimate | None:
    return Estimate(latency.value, latency.low, latency.high) if latency.value else None


def _capacity_estimate(capacity: Capacity, widening: float) -> Estimate | None:
    if not (capacity.value and capacity.at_best):
        return None
    if not capacity.for_budget and not capacity.is_only_an_upper_bound:
        return None
    # Two closed loops overstate their capacities alike, so their throughputs can be compared.
    low = capacity.value if capacity.is_only_an_upper_bound else capacity.at_worst or 0.0
    estimate = Estimate(capacity.value, low, capacity.at_best)
    # The gap between two tested rates and a prediction's band are bounds, and no matter of chance.
    return estimate if capacity.kind in ("tested", "predicted") else estimate.widened(widening)


def _capacities_to_compare(first: Assessment, second: Assessment) -> tuple[Capacity, Capacity]:
    """Returns both capacities, leaving out the error that estimates for one card have in common."""
    own, other = first.capacity_against_a_peer, second.capacity_against_a_peer
    if own and other and shares_error(first, second):
        return own, other
    return first.capacity, second.capacity


def paces(
    first: Assessment, second: Assessment, widening: float = 1
) -> tuple[Estimate, Estimate, PaceUnit] | None:
    """Returns both capacities, or both throughputs in tokens where a source gives no rate."""
    first_capacity, second_capacity = (
        _capacity_estimate(each, widening) for each in _capacities_to_compare(first, second)
    )
    if first_capacity and second_capacity:
        first_users, second_users = first.users_at(1), second.users_at(1)
        if first.counts_users and first_users and second_users:
            return first_capacity.scaled(first_users), second_capacity.scaled(second_users), "users"
        return first_capacity, second_capacity, "requests"
    gives_no_rate = None in (first.capacity.value, second.capacity.value)
    both_pass = first.passes and second.passes
    if gives_no_rate and both_pass and first.tokens_per_s and second.tokens_per_s:
        return Estimate.exactly(first.tokens_per_s), Estimate.exactly(second.tokens_per_s), "tokens"
    return None


def _undecided(first: Estimate, second: Estimate) -> Standing:
    return "unknown" if math.inf in (first.high, second.high) else "too_close"


def _by_throughput(
    own: Assessment, rival: Assessment, _: Assumptions, widening: float
) -> PairwiseResult:
    if (compared := paces(own, rival, widening)) is None:
        return PairwiseResult("unknown", "pace")
    own_pace, rival_pace, unit = compared
    ground: Ground = "pace"
    if replicas := _replicas_of_unlike_layouts(own, rival):
        own_pace, rival_pace = (
            own_pace.scaled(carried_by(replicas[0], own.fleet)),
            rival_pace.scaled(carried_by(replicas[1], rival.fleet)),
        )
        ground = "pace_on_own_cards"
    result = "clear" if clearly_above(own_pace, rival_pace) else _undecided(own_pace, rival_pace)
    return PairwiseResult(result, ground, (own_pace, rival_pace), unit)


def _replicas_of_unlike_layouts(own: Assessment, rival: Assessment) -> tuple[int, int] | None:
    """Returns the replicas of each, if the two divide the user's own cards differently."""
    first, second = own, rival
    if first.replicas and second.replicas and first.hardware != second.hardware:
        return first.replicas, second.replicas
    return None


def _by_cost(
    own: Assessment, rival: Assessment, assumptions: Assumptions, widening: float
) -> PairwiseResult:
    if _replicas_of_unlike_layouts(own, rival):  # the same cards cost the same, however divided
        return _by_throughput(own, rival, assumptions, widening)
    if needing_a_price(own, rival, assumptions):
        return PairwiseResult("unknown", "price")
    if own.is_billed_by_token or rival.is_billed_by_token:
        return _against_an_api(own, rival, assumptions, widening)
    compared = paces(own, rival, widening)
    if compared is None or not (own.price and rival.price):
        # Like servers cost the same, whatever that is.
        as_many = compared and own.bill.servers and own.bill.servers == rival.bill.servers
        rule = _at_equal_bills if as_many and own.score and rival.score else _by_throughput
        return rule(own, rival, assumptions, widening)
    own_pace, rival_pace, unit = compared
    if own.bill.monthly is None or rival.bill.monthly is None:
        clear = clearly_above(own_pace.scaled(1 / own.price), rival_pace.scaled(1 / rival.price))
        result = "clear" if clear else _undecided(own_pace, rival_pace)
        return PairwiseResult(result, "pace_for_the_price", (own_pace, rival_pace), unit)
    if math.isclose(own.bill.monthly, rival.bill.monthly):
        return _at_equal_bills(own, rival, assumptions, widening)
    own_bill, rival_bill = (_monthly_bill(each, assumptions, widening) for each in (own, rival))
    # At no higher a price, clearly more capacity wins whether the bills come out apart or equal.
    # That does not hold against a rival whose accuracy would win at equal bills.
    dominates = (
        own.price <= rival.price
        and clearly_above(own_pace, rival_pace)
        and _at_equal_bills(own, rival, assumptions, widening).result == "clear"
    )
    if own.bill.monthly < rival.bill.monthly and (dominates or own_bill.high < rival_bill.low):
        return PairwiseResult("clear", "bill", (own_bill, rival_bill))
    result = "unknown" if rival_pace.high == math.inf else "too_close"
    return PairwiseResult(result, "bill", (own_bill, rival_bill))


def _at_equal_bills(
    own: Assessment, rival: Assessment, assumptions: Assumptions, widening: float
) -> PairwiseResult:
    """Breaks a tie in cost by accuracy, and failing that by capacity.

    More correct answers for the same money come before capacity that the traffic leaves idle.
    """
    by_pace = _by_throughput(own, rival, assumptions, widening)
    by_pace = by_pace._replace(ground="pace_at_equal_bills")
    if assumptions.tolerated_loss_pts is not None or not (own.score and rival.score):
        return by_pace
    by_accuracy = _by_marks("accuracy_at_equal_bills", own.score, rival.score, widening)
    if by_accuracy.ground == "unread_answers":
        at_worst, _ = extreme_differences(own.score, rival.score) or (None, None)
        wins_anyway = (
            by_pace.result == "clear" and at_worst and at_worst.widened(widening).high >= 0
        )
        return by_pace if wins_anyway else by_accuracy
    return by_accuracy if by_accuracy.gap and by_accuracy.gap.is_clear else by_pace


def needing_a_price(
    own: Assessment, rival: Assessment, assumptions: Assumptions
) -> list[Assessment]:
    """Returns those of the two that need a real price before cost can decide between them.

    Like servers cost the same, whatever that is, until one is given a price of its own.
    """
    pair = (own, rival)
    unpriced = [each for each in pair if not cost.has_real_price(each, assumptions)]
    if any(each.is_billed_by_token for each in pair):
        return unpriced
    unlike_hardware = len({each.hardware for each in pair} - {None}) == 2
    money_matters = assumptions.peak or differ_in_cards(pair)
    return unpriced if len(unpriced) == 1 or (unlike_hardware and money_matters) else []


def differ_in_cards(assessments: Sequence[Assessment]) -> bool:
    """Tells whether the servers have different numbers of cards, and so cannot cost the same."""
    names = (each.hardware for each in assessments)
    return len({read_hardware(name).count for name in names if name}) > 1


def _monthly_bill(assessed: Assessment, assumptions: Assumptions, widening: float) -> Estimate:
    """Returns the budget, between what it would be at the two ends of the capacity's interval."""
    assert assessed.bill.monthly is not None
    capacity, peak = _capacity_estimate(assessed.capacity, widening), assumptions.peak
    if not (capacity and assessed.price and peak):
        return Estimate.exactly(assessed.bill.monthly)
    least, most = (
        (rps and cost.monthly_cost(assessed, assumptions, assumptions.pay, peak, rps)) or math.inf
        for rps in (capacity.high, capacity.low)
    )
    return Estimate(assessed.bill.monthly, least, most)


def _per_1000_at_full_load(assessed: Assessment, widening: float) -> Estimate | None:
    per_1000 = assessed.bill.per_1000_requests_full
    if per_1000 is None:
        return None
    capacity = _capacity_estimate(assessed.capacity, widening)
    if assessed.is_billed_by_token or capacity is None:
        return Estimate.exactly(per_1000)
    budgeted = per_1000 * (assessed.capacity.for_budget or capacity.low)
    most = budgeted / capacity.low if capacity.low else math.inf
    return Estimate(per_1000, budgeted / capacity.high, most)


def _against_an_api(
    own: Assessment, rival: Assessment, assumptions: Assumptions, widening: float
) -> PairwiseResult:
    """Compares monthly bills, or with no traffic the cost of 1,000 requests at full load."""

    def cost_of(assessed: Assessment) -> Estimate | None:
        if assessed.bill.monthly:
            return _monthly_bill(assessed, assumptions, widening)
        return _per_1000_at_full_load(assessed, widening)

    own_cost, rival_cost = cost_of(own), cost_of(rival)
    if own_cost is None or rival_cost is None:
        return PairwiseResult("unknown", "cost_per_request")
    ground: Ground = "bill" if assumptions.peak else "cost_per_request"
    clear = own_cost.high < rival_cost.low and not math.isclose(own_cost.high, rival_cost.low)
    return PairwiseResult("clear" if clear else "too_close", ground, (own_cost, rival_cost))


def latency_for_priority(assessed: Assessment, assumptions: Assumptions, limit: Limit) -> Latency:
    """Returns the latency that the limit is on, at the load that the candidate will carry."""
    sla = assumptions.sla
    return assessed.latency(sla, limit.metric, limit.percentile)


def _by_latency(
    own: Assessment, rival: Assessment, assumptions: Assumptions, widening: float
) -> PairwiseResult:
    limits = assumptions.sla.limits[:1] or FALLBACK_LATENCIES
    if limits[0].metric == "ttft" and (own.thinks or rival.thinks):
        # A thinking model's first token is not yet its answer, so the whole time comes first.
        limits = (Limit("e2e", limits[0].percentile, 1), *limits)
    for limit in limits:
        own_ms = _latency_estimate(latency_for_priority(own, assumptions, limit))
        rival_ms = _latency_estimate(latency_for_priority(rival, assumptions, limit))
        if own_ms and rival_ms:
            clear = clearly_above(rival_ms.widened(widening), own_ms.widened(widening))
            result: Standing = "clear" if clear else "too_close"
            return PairwiseResult(result, "latency", (own_ms, rival_ms), limit=limit)
    return PairwiseResult("unknown", "latency")


def _by_marks(
    ground: Ground, own: Score | None, rival: Score | None, widening: float
) -> PairwiseResult:
    if not (own and rival and (gap := difference(own, rival))):
        return PairwiseResult("unknown", ground)
    if unread_answers_decide(own, rival, widening):
        unread: Ground = "unread_refusals" if ground == "refusals" else "unread_answers"
        return PairwiseResult("unknown", unread)
    gap = gap.widened(widening)
    return PairwiseResult("clear" if gap.low > 0 else "too_close", ground, gap=gap)


def _by_quality(
    own: Assessment, rival: Assessment, assumptions: Assumptions, widening: float
) -> PairwiseResult:
    """Compares accuracy on the task. Cost decides where that is shared, or the gap is tolerated."""
    own_score, rival_score = own.score, rival.score
    if not (own_score or rival_score):
        return _by_typed_quality(own, rival, assumptions, widening)
    by_accuracy = _by_marks("accuracy", own_score, rival_score, widening)
    gap = by_accuracy.gap
    is_tolerable = assumptions.tolerated_loss_pts is not None and gap and not gap.is_clear
    if is_tolerable or own_score == rival_score:
        return _by_cost(own, rival, assumptions, widening)
    return by_accuracy


def _by_typed_quality(
    own: Assessment, rival: Assessment, assumptions: Assumptions, widening: float
) -> PairwiseResult:
    own_quality, rival_quality = own.quality, rival.quality
    if own_quality is None or rival_quality is None:
        return PairwiseResult("unknown", "quality")
    if own_quality == rival_quality:
        return _by_cost(own, rival, assumptions, widening)
    scores = Estimate.exactly(own_quality), Estimate.exactly(rival_quality)
    return PairwiseResult(
        "clear" if own_quality > rival_quality else "too_close", "quality", scores
    )


def is_safety_tuned(assessed: Assessment) -> bool:
    model = catalogue.find_model(assessed.evidence.model)
    return bool(model and model.safety_tuned)


def _by_safety(
    own: Assessment, rival: Assessment, assumptions: Assumptions, widening: float
) -> PairwiseResult:
    """Compares marks on the user's safety prompts, or without any the publishers' statements."""
    own_score, rival_score = own.safety, rival.safety
    if own_score != rival_score:
        return _by_marks("refusals", own_score, rival_score, widening)
    if own_score or own.evidence.model == rival.evidence.model:
        return _by_cost(own, rival, assumptions, widening)
    clear = is_safety_tuned(own) and not is_safety_tuned(rival)
    return PairwiseResult("clear" if clear else "unknown", "safety")


_RULES: dict[Priority, Callable[[Assessment, Assessment, Assumptions, float], PairwiseResult]] = {
    "cost": _by_cost,
    "latency": _by_latency,
    "throughput": _by_throughput,
    "quality": _by_quality,
    "safety": _by_safety,
}
