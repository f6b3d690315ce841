"""Every note that can stand beside a plan, and the rules that find them."""

from collections.abc import Iterator

from msgspec.structs import replace

from bench.compare.caveats import find_caveats
from bench.compare.report.amounts import money
from bench.compare.report.approval import cost_in_words
from bench.compare.requirements import PeakNotTested
from bench.core.note import Note, Severity
from bench.plan.decision import Plan


class QualityNotCompared(Note, frozen=True):
    code, severity = "quality_not_compared", Severity.HIGH

    def text(self) -> str:
        return "Quality was not compared. A cheap model may give much worse answers than the API."


class ApiNotScored(Note, frozen=True):
    code, severity = "api_not_scored", Severity.HIGH
    task: str

    def text(self) -> str:
        return (
            f"Quality was not compared with the API, which has no score on {self.task}. Score it "
            "too, or give a minimum accuracy."
        )


class ApiPeakNotTested(Note, frozen=True):
    code, severity = "api_peak_not_tested", Severity.HIGH
    finding: str

    def text(self) -> str:
        return f"The API may not keep up with this traffic. {self.finding}"


class NoScoreApplies(Note, frozen=True):
    code, severity = "no_score_applies", Severity.MEDIUM
    model: str

    def text(self) -> str:
        return (
            f"{self.model} has no score on the task at this precision. Any score from an endpoint "
            "is not counted, because the endpoint may serve other weights."
        )


class CheaperButLessSure(Note, frozen=True):
    code, severity = "cheaper_but_less_sure", Severity.MEDIUM
    set_up: str
    monthly: str

    def text(self) -> str:
        return (
            f"{self.set_up} may cost less still, at about {self.monthly} a month. The evidence on "
            "that set-up does not yet show that it would beat the API."
        )


class OwnCardsTooFew(Note, frozen=True):
    code, severity = "own_cards_too_few", Severity.MEDIUM
    cards: str

    def text(self) -> str:
        return (
            f"No option carries this traffic on your {self.cards} alone. Give the price of one "
            "more card to weigh buying against renting."
        )


class OwnCardsLackASpare(Note, frozen=True):
    code, severity = "own_cards_lack_a_spare", Severity.HIGH
    cards: str
    model: str
    monthly: str

    def text(self) -> str:
        return (
            f"The {self.cards} that you own could run {self.model} for about {self.monthly} a "
            "month, but with no spare server."
        )


class OwnCardsOutgrown(Note, frozen=True):
    code, severity = "own_cards_outgrown", Severity.HIGH
    cards: str
    model: str
    month: int

    def text(self) -> str:
        return (
            f"The {self.cards} that you own could run {self.model} today, but growth needs "
            f"another card in month {self.month}."
        )


class BuyingCostsMore(Note, frozen=True):
    code, severity = "buying_costs_more", Severity.MEDIUM
    set_up: str
    cost: str
    yearly: str
    rented_yearly: str

    def text(self) -> str:
        return (
            f"Buying would cost more: {self.yearly} over a year with the write-off, against "
            f"{self.rented_yearly} to rent. That is for {self.set_up}, at {self.cost}."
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
    if plan.api and plan.recommendation != "self-host":
        for question in plan.api.open_questions:
            if isinstance(question, PeakNotTested):
                yield ApiPeakNotTested(question.sentence())
    if "own" in plan.question.ways_to_pay:
        yield from _on_owning(plan)
    if (lead := plan.lead) is None:
        return
    if not lead.assessed.score:
        yield QualityNotCompared()
    elif not is_quality_known(plan):
        yield ApiNotScored(plan.question.task)
    if plan.question.task and not lead.assessed.score:
        yield NoScoreApplies(lead.model)
    if plan.recommendation == "self-host" and (first := plan.usable[0]).yearly < lead.yearly - 0.01:
        yield CheaperButLessSure(first.in_words(), money(first.monthly, plan.assumptions))


def _on_owning(plan: Plan) -> Iterator[Note]:
    """Says why the answer is not to own the servers, if it is not."""
    assumptions, lead, cards = plan.assumptions, plan.lead, plan.assumptions.own_cards or ""
    owned = [each for each in plan.usable if each.assumptions.pay == "own"]
    if lead and lead.assumptions.pay == "own":
        return
    if (miss := plan.on_own_cards) and miss.full_in_month > 1:
        yield OwnCardsOutgrown(cards, miss.model, miss.full_in_month)
    elif miss:
        yield OwnCardsLackASpare(cards, miss.model, money(miss.monthly, assumptions))
    elif lead and not owned:
        yield OwnCardsTooFew(cards) if cards else BuyingNotWeighed()
    elif lead and (first := owned[0]).yearly > lead.yearly and first.assessed.bill.upfront:
        years = (money(each.yearly, assumptions) for each in (first, lead))
        yield BuyingCostsMore(first.in_words(), cost_in_words(*first), *years)
