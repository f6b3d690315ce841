"""Decides a plan: whether to self-host, on which option, and how sure that is."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bench.compare import payback
from bench.compare.assess import assess_fleet, assess_server, held_to_accuracy
from bench.compare.assessment import Assessment
from bench.core.assumptions import LETTERS, Assumptions
from bench.core.candidate import Candidate
from bench.core.question import Question
from bench.plan.options import PlanOption, billed, cheapest_first, paying
from bench.plan.own_cards import NearMiss, near_miss
from bench.plan.request import TOLERATED_LOSS_PTS, USUAL_SPARES

Recommendation = Literal["self-host", "api", "unclear"]
Ground = Literal[
    "cheaper",
    "api_fails",
    "dearer",
    "none_good_enough",
    "both_fail",
    "nothing_costed",
    "ranges_overlap",
    "needs_staff_cost",
    "needs_card_price",
    "requirement_open",
    "no_api",
]
"""Why a plan recommends what it does."""
RECOMMENDATIONS: dict[Ground, Recommendation] = {
    "cheaper": "self-host",
    "api_fails": "self-host",
    "dearer": "api",
    "none_good_enough": "api",
}
"""On any other ground, the answer is unclear."""
SLIM_SAVING = 0.1
"""A saving under this share of the API's bill decides nothing while staff time is not counted."""


class LeftOut(NamedTuple):
    """A model that is not among a plan's options."""

    model: str
    reason: str
    """A full sentence."""


class Plan(Struct, frozen=True, kw_only=True):
    question: Question
    options: tuple[PlanOption, ...]
    """One for each model, the cheapest first."""
    not_good_enough: tuple[PlanOption, ...]
    """The models that fail a requirement, or may fail it while another is sure to do."""
    not_costed: tuple[LeftOut, ...]
    """The models for which the search found no set-up with a cost."""
    usable: tuple[PlanOption, ...]
    """Every set-up and way to pay that is not ruled out, the cheapest first."""
    on_own_cards: NearMiss | None
    api: Assessment | None
    """The hosted API, if it is known by its prices and not only by the user's spend."""
    api_per_request: float | None
    lead: PlanOption | None
    """The option that the answer speaks of."""
    ground: Ground

    @property
    def recommendation(self) -> Recommendation:
        return RECOMMENDATIONS.get(self.ground, "unclear")

    @property
    def assumptions(self) -> Assumptions:
        return self.question.assumptions

    def api_bills(self, months: int) -> list[float]:
        """Returns the API's bill for each month. The list is empty if it has no price."""
        price = self.api_per_request
        return payback.api_bills(price, self.assumptions, months) if price else []

    @property
    def api_monthly(self) -> float | None:
        return next(iter(self.api_bills(1)), None)

    @property
    def api_yearly(self) -> float | None:
        return sum(self.api_bills(12)) or None

    def break_even_peak(self, option: PlanOption) -> float | None:
        price = self.api_per_request
        return payback.break_even_peak(*option, price) if price else None

    def payback_months(self, option: PlanOption) -> int | None:
        price = self.api_per_request
        return payback.payback_months(*option, price) if price else None


def with_usual_terms(assumptions: Assumptions, has_spares: bool, has_task: bool) -> Assumptions:
    """Fills in what a plan assumes and a comparison does not: a spare, and a bar for accuracy.

    `has_spares` says that the user gave their number.
    """
    if not has_spares:
        assumptions = replace(assumptions, spares=USUAL_SPARES)
    if has_task and assumptions.min_accuracy_pct is assumptions.tolerated_loss_pts is None:
        assumptions = replace(assumptions, tolerated_loss_pts=TOLERATED_LOSS_PTS)
    return replace(assumptions, priority="cost", min_quality=None, batch_requests=None)


def decide_plan(question: Question, not_costed: Sequence[LeftOut] = ()) -> Plan:
    """Bills every candidate, keeps each model's best option, and holds those against the API."""
    assumptions = question.assumptions
    assessed = [_assessed(question, candidate) for candidate in question.candidates]
    servers = [each for each in assessed if not each.is_billed_by_token]
    api = next((_as_api(each, assumptions) for each in assessed if each.is_billed_by_token), None)
    per_request = payback.alternative_api(assessed, assumptions)
    api_year = payback.api_bills(per_request, assumptions, 12) if per_request else []

    ways = paying(assumptions, question.ways_to_pay)
    every = cheapest_first(_with_accuracy([billed(each, ways) for each in servers], api))
    best = _one_for_each_model(every, sum(api_year))
    allowed = [each for each in best if not each.assessed.ruled_out]
    sure = [each for each in allowed if not each.assessed.open_questions]
    miss = None
    if "own" in question.ways_to_pay:
        failed = {each.model for each in best if each.assessed.ruled_out}
        miss = near_miss([x for x in servers if x.evidence.model not in failed], assumptions)
    if not best:
        lead, ground = _Outcome(None, "nothing_costed")
    elif api and api.ruled_out:
        lead, ground = _in_place_of_the_api(sure, allowed)
    else:
        lead, ground = _against_the_api(sure, allowed, sum(api_year))
    if lead and miss and api_year and _may_change_the_answer(miss, lead, ground, api_year[0]):
        ground = "needs_card_price"
    options = sure if lead in sure else allowed
    return Plan(
        question=question,
        options=tuple(options),
        not_good_enough=tuple(each for each in best if each not in options),
        not_costed=tuple(x for x in not_costed if all(x.model != each.model for each in best)),
        usable=tuple(each for each in every if not each.assessed.ruled_out),
        on_own_cards=miss,
        api=api,
        api_per_request=per_request,
        lead=lead,
        ground=ground,
    )


def _assessed(question: Question, candidate: Candidate) -> Assessment:
    run_id, model = candidate.evidence.id, candidate.evidence.model
    estimate, fleet = question.estimates.get(run_id), question.fleets.get(run_id)
    return assess_server(candidate, LETTERS[0], model, question.assumptions, estimate, fleet)


def _as_api(api: Assessment, assumptions: Assumptions) -> Assessment:
    """Holds the API to the SLA and the minimum accuracy. A licence is a matter for self-hosting."""
    assumptions = replace(assumptions, permissive_only=False)
    return held_to_accuracy(assess_fleet(api, assumptions, with_headroom=False), [], assumptions)


def _with_accuracy(
    by_server: Sequence[Sequence[PlanOption]], api: Assessment | None
) -> list[PlanOption]:
    """Holds each option against the API's score or, if that has none, against the others'."""
    scored = {x[0].assessed.score: x[0].assessed for x in by_server if x and x[0].assessed.score}
    rivals = [api] if api and api.score else list(scored.values())
    return [
        each._replace(assessed=held_to_accuracy(each.assessed, rivals, each.assumptions))
        for options in by_server
        for each in options
    ]


def _one_for_each_model(options: Sequence[PlanOption], api_yearly: float) -> list[PlanOption]:
    """Keeps each model's first option among those that best meet the requirements.

    One that is sure to cost less than the API comes before a cheaper one that is not.
    """

    def doubts(option: PlanOption) -> tuple[bool, ...]:
        unmet = option.assessed.ruled_out, option.assessed.open_questions
        return *map(bool, unmet), not option.surely_beats(api_yearly)

    by_model: dict[str, PlanOption] = {}
    for option in sorted(options, key=doubts):
        by_model.setdefault(option.model, option)
    return cheapest_first(by_model.values())


class _Outcome(NamedTuple):
    lead: PlanOption | None
    ground: Ground


def _may_change_the_answer(
    miss: NearMiss, lead: PlanOption, ground: Ground, api_monthly: float
) -> bool:
    """Tells whether one more of the user's own cards could beat what the plan would recommend."""
    if ground == "dearer":
        return miss.monthly < api_monthly
    # Nobody should be told to rent while their own cards would do for less, spare and all.
    return ground == "cheaper" and miss.full_in_month > 1 and miss.monthly < lead.monthly


def _in_place_of_the_api(sure: Sequence[PlanOption], allowed: Sequence[PlanOption]) -> _Outcome:
    """Decides where the API fails a requirement, so that its cost does not matter."""
    if sure:
        return _Outcome(sure[0], "api_fails")
    return _Outcome(allowed[0], "requirement_open") if allowed else _Outcome(None, "both_fail")


def _against_the_api(
    sure: Sequence[PlanOption], allowed: Sequence[PlanOption], api_yearly: float
) -> _Outcome:
    """Names a side only if its first year costs less over the whole range of the bill."""
    if not allowed:
        return _Outcome(None, "none_good_enough")
    cheapest = (sure or allowed)[0]
    if not api_yearly:
        return _Outcome(cheapest, "no_api")
    for option in sure:
        if option.surely_beats(api_yearly):
            is_slim = option.yearly > (1 - SLIM_SAVING) * api_yearly
            lacks_staff = option.assumptions.staff_cost is None
            return _Outcome(option, "needs_staff_cost" if is_slim and lacks_staff else "cheaper")
    for option in (*sure, *allowed):
        if option.lowest_yearly < api_yearly:
            return _Outcome(option, "ranges_overlap" if option in sure else "requirement_open")
    return _Outcome(cheapest, "dearer")
