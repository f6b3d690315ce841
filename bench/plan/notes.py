"""Every note that can stand beside a plan, and the rules that find them."""

from collections.abc import Iterator

from msgspec.structs import replace

from bench.compare import cost
from bench.compare.caveats import find_caveats
from bench.core.note import Note, Severity
from bench.plan.decision import Plan


class QualityNotCompared(Note, frozen=True):
    code, severity = "quality_not_compared", Severity.HIGH

    def text(self) -> str:
        return (
            "Quality was not compared. The cheapest models are small, and may answer much worse "
            "than the API."
        )


class ApiNotScored(Note, frozen=True):
    code, severity = "api_not_scored", Severity.HIGH
    task: str

    def text(self) -> str:
        return (
            f"Quality was not compared with the API, which has no score on {self.task}. Score it "
            "too, or give a minimum accuracy."
        )


class CheaperButLessSure(Note, frozen=True):
    code, severity = "cheaper_but_less_sure", Severity.MEDIUM
    model: str

    def text(self) -> str:
        return (
            f"{self.model} may cost less still, but the evidence on it does not yet show that it "
            "would beat the API."
        )


class OwnCardsTooFew(Note, frozen=True):
    code, severity = "own_cards_too_few", Severity.MEDIUM
    cards: str

    def text(self) -> str:
        return (
            f"No model would carry this traffic on your {self.cards} alone. Give the price of one "
            "more card to weigh buying against renting."
        )


class BuyingNotWeighed(Note, frozen=True):
    code, severity = "buying_not_weighed", Severity.LOW

    def text(self) -> str:
        return "Buying is weighed only for cards whose purchase price you have given."


def is_quality_known(plan: Plan) -> bool:
    """Tells whether the lead was held against the API's answers, or against the user's minimum."""
    has_a_bar = plan.assumptions.min_accuracy_pct is not None or (plan.api and plan.api.score)
    return bool(plan.lead and plan.lead.assessed.score and has_a_bar)


def find_notes(plan: Plan) -> list[Note]:
    """Returns the plan's own notes and those on its lead's evidence, the most severe first."""
    notes = list(_of_the_plan(plan))
    if lead := plan.lead:
        alone = replace(
            plan.question,
            candidates=(lead.assessed.candidate,),
            assumptions=lead.assumptions,
            task=plan.question.task if lead.assessed.score else "",
        )
        notes += find_caveats(alone, [lead.assessed])
    return sorted(notes, key=lambda note: -note.severity)


def _of_the_plan(plan: Plan) -> Iterator[Note]:
    if (lead := plan.lead) is None:
        return
    if not lead.assessed.score:
        yield QualityNotCompared()
    elif not is_quality_known(plan):
        yield ApiNotScored(plan.question.task)
    if plan.recommendation == "self-host" and lead.monthly > plan.options[0].monthly:
        yield CheaperButLessSure(plan.options[0].model)
    may_own = "own" in plan.question.ways_to_pay
    owned = [each for each in plan.options if each.assumptions.pay == "own"]
    has_a_price = any(cost.price_of(each.assessed, "own") for each in plan.options)
    if may_own and not (owned or has_a_price):
        cards = plan.assumptions.own_cards
        yield OwnCardsTooFew(cards) if cards else BuyingNotWeighed()
