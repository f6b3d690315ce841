"""Decides a plan: whether to self-host, on which option, and how sure that is."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bench.compare import payback, requirements
from bench.compare.assess import assess_server, held_to_accuracy
from bench.compare.assessment import Assessment
from bench.core.assumptions import LETTERS, Assumptions
from bench.core.candidate import Candidate
from bench.core.question import Question
from bench.plan.options import PlanOption, cheapest_first, cheapest_way, paying

Recommendation = Literal["self-host", "api", "unclear"]
Ground = Literal[
    "cheaper",
    "api_not_accurate",
    "dearer",
    "none_good_enough",
    "nothing_runs",
    "ranges_overlap",
    "growth_reverses",
    "needs_staff_cost",
    "accuracy_open",
    "no_api",
]
"""Why a plan recommends what it does."""
RECOMMENDATIONS: dict[Ground, Recommendation] = {
    "cheaper": "self-host",
    "api_not_accurate": "self-host",
    "dearer": "api",
    "none_good_enough": "api",
    "nothing_runs": "api",
}
"""On any other ground, the answer is unclear."""
TOLERATED_LOSS_PTS = 5.0
"""What counts as good enough on a task, if the user does not say."""
SLIM_SAVING = 0.1
"""A saving under this share of the API's bill decides nothing while staff time is not counted."""
USUAL_SPARES = 1
"""A hosted API survives the loss of a machine, so a fair rival needs a spare."""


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

    def break_even_peak(self, option: PlanOption) -> float | None:
        price = self.api_per_request
        return payback.break_even_peak(*option, price) if price else None

    def payback_months(self, option: PlanOption) -> int | None:
        price = self.api_per_request
        return payback.payback_months(*option, price) if price else None


def with_usual_terms(assumptions: Assumptions, has_spares: bool, has_task: bool) -> Assumptions:
    """Fills in what a plan assumes and a comparison does not: a spare, and a bar for accuracy.

    `has_spares` says that the user gave their number. Their own cards are taken as they are.
    """
    if not (has_spares or assumptions.own_cards):
        assumptions = replace(assumptions, spares=USUAL_SPARES)
    if has_task and assumptions.min_accuracy_pct is assumptions.tolerated_loss_pts is None:
        assumptions = replace(assumptions, tolerated_loss_pts=TOLERATED_LOSS_PTS)
    return replace(assumptions, priority="cost", min_quality=None, batch_requests=None)


def decide_plan(question: Question) -> Plan:
    """Bills every candidate, keeps each model's best option, and holds those against the API."""
    assumptions = question.assumptions
    assessed = [_assessed(question, candidate) for candidate in question.candidates]
    api = next((each for each in assessed if each.is_billed_by_token), None)
    ways = paying(assumptions, question.ways_to_pay)
    billed = (cheapest_way(each, ways) for each in assessed if each is not api)
    everyone = _one_for_each_model(_with_accuracy(list(filter(None, billed)), api))
    per_request = payback.alternative_api(assessed, assumptions)
    api_year = payback.api_bills(per_request, assumptions, 12) if per_request else []

    allowed = [each for each in everyone if not each.assessed.ruled_out]
    sure = [each for each in allowed if not each.assessed.open_questions]
    if sure and api and _misses_the_minimum(api, assumptions):
        lead, ground = _Outcome(sure[0], "api_not_accurate")
    else:
        lead, ground = _against_the_api(sure, allowed, api_year, bool(everyone))
    options = sure if lead in sure else allowed
    return Plan(
        question=question,
        options=tuple(options),
        not_good_enough=tuple(each for each in everyone if each not in options),
        api=api,
        api_per_request=per_request,
        lead=lead,
        ground=ground,
    )


def _assessed(question: Question, candidate: Candidate) -> Assessment:
    run_id, model = candidate.evidence.id, candidate.evidence.model
    estimate, fleet = question.estimates.get(run_id), question.fleets.get(run_id)
    return assess_server(candidate, LETTERS[0], model, question.assumptions, estimate, fleet)


def _with_accuracy(options: Sequence[PlanOption], api: Assessment | None) -> list[PlanOption]:
    """Holds each option against the API's score or, if that has none, against the others'."""
    rivals = [api] if api and api.score else [x.assessed for x in options if x.assessed.score]
    return [
        each._replace(assessed=held_to_accuracy(each.assessed, rivals, each.assumptions))
        for each in options
    ]


def _one_for_each_model(options: Sequence[PlanOption]) -> list[PlanOption]:
    """Keeps each model's cheapest option among those that best meet the requirements."""

    def shortfall(option: PlanOption) -> tuple[bool, bool]:
        return bool(option.assessed.ruled_out), bool(option.assessed.open_questions)

    by_model: dict[str, PlanOption] = {}
    for option in sorted(cheapest_first(options), key=shortfall):
        by_model.setdefault(option.model, option)
    return cheapest_first(by_model.values())


def _misses_the_minimum(api: Assessment, assumptions: Assumptions) -> bool:
    failures = held_to_accuracy(api, [], assumptions).ruled_out
    return any(isinstance(each, requirements.AccuracyTooLow) for each in failures)


class _Outcome(NamedTuple):
    lead: PlanOption | None
    ground: Ground


def _against_the_api(
    sure: Sequence[PlanOption],
    allowed: Sequence[PlanOption],
    api_year: Sequence[float],
    does_any_run: bool,
) -> _Outcome:
    """Names a side only if it is cheaper over the whole range of the bill, and over the year."""
    if not allowed:
        return _Outcome(None, "none_good_enough" if does_any_run else "nothing_runs")
    cheapest = (sure or allowed)[0]
    if not api_year:
        return _Outcome(cheapest, "no_api")
    api_monthly = api_year[0]

    def saves_over_the_year(option: PlanOption) -> bool | None:
        yearly = option.assessed.bill.yearly
        return None if yearly is None else yearly < sum(api_year)

    for option in sure:
        highest = option.assessed.bill.monthly_high
        if highest is not None and highest < api_monthly:
            if saves_over_the_year(option) is False:
                return _Outcome(option, "growth_reverses")
            is_slim = option.monthly > (1 - SLIM_SAVING) * api_monthly
            lacks_staff = option.assumptions.staff_cost is None
            return _Outcome(option, "needs_staff_cost" if is_slim and lacks_staff else "cheaper")
    for option in (*sure, *allowed):
        if option.lowest_monthly < api_monthly:
            return _Outcome(option, "ranges_overlap" if option in sure else "accuracy_open")
    if overtakes := next(filter(saves_over_the_year, sure), None):
        return _Outcome(overtakes, "growth_reverses")
    return _Outcome(cheapest, "dearer")
