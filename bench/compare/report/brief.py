"""Builds the brief that a comparison's link opens with: what to approve, and how sure that is."""

from msgspec.structs import replace

from bench import wording
from bench.compare import cost, own_cards
from bench.compare.assess import flat_out_capacity
from bench.compare.assessment import Assessment
from bench.compare.cost import Batch
from bench.compare.decision import Decision
from bench.compare.payback import first_year_cash
from bench.compare.report import approval, observed
from bench.compare.report.amounts import money
from bench.compare.report.batch import batch_sentence, cost_text, cost_to_pay, hours_text
from bench.core.assumptions import Assumptions
from bench.core.document import Brief, Figure
from bench.core.note import Severity
from bench.evaluate import accuracy_wording

NOTHING_QUALIFIES = "There is nothing to approve. The details say what each model falls short of."
NOT_YET = "Do not approve anything yet. The details say what would settle it."
NO_TRAFFIC = "There is no budget to approve yet, because no traffic was given."
NO_BILL = "There is no budget to approve yet. The details say which figure or price is missing."


def brief(decision: Decision) -> Brief:
    assumptions, verdict, lead = decision.question.assumptions, decision.verdict, decision.ranked[0]
    severe = [note.text() for note in decision.main_notes if note.severity == Severity.HIGH]
    bare = Brief(headline=verdict.headline, ask=NOT_YET, warnings=severe[:1])
    if outlook := decision.outlook:
        return observed.brief(bare, lead, outlook, assumptions)
    if verdict.outcome == "neither_passes":
        return replace(bare, ask=NOTHING_QUALIFIES)
    if not assumptions.peak and (batch := cost.batch(lead, assumptions)):
        return _for_a_batch(bare, decision, batch)
    if not assumptions.peak:
        return _without_traffic(bare, decision)
    if lead.bill.monthly is None:
        return replace(bare, ask=NO_BILL, assumptions=[approval.traffic_assumption(assumptions)])
    estimate = decision.second_opinions.get(lead.letter)
    second_opinion = ""
    if estimate and estimate.bill.monthly:
        second_opinion = (
            f"Sizeup's own estimate is {approval.cost_in_words(estimate, assumptions)}."
        )
    return replace(
        bare,
        ask=wording.paragraph(
            _ask(decision, approval.spending(lead, assumptions)),
            batch_sentence([lead], assumptions),
        ),
        figures=approval.money_figures(lead, assumptions),
        confidence=wording.paragraph(
            approval.basis(lead), approval.range_in_money(lead, assumptions), second_opinion
        ),
        alternative=_alternative(decision),
        assumptions=approval.main_assumptions(lead, assumptions),
    )


def _ask(decision: Decision, spending: str) -> str:
    """Asks for the money as firmly as the verdict allows."""
    lead, assumptions = decision.ranked[0], decision.question.assumptions
    if own_cards.answer(decision.ranked, assumptions).refusal:
        return f"To carry the traffic, {lead.name} would take {spending}."
    if decision.verdict.winner and not lead.open_questions:
        return f"Approve {spending}."
    if decision.verdict.outcome == "too_close" and not lead.open_questions:
        return f"To go ahead with {lead.name}, approve {spending}."
    return f"Do not approve anything yet. So far, {lead.name} would take {spending}."


def _alternative(decision: Decision, rival_cost: str = "") -> str:
    """Names the runner-up with its cost, and says how their answers compare."""
    lead, assumptions = decision.ranked[0], decision.question.assumptions
    api = cost.api_bill(decision.assessments, assumptions).monthly
    hosted = ""
    if api and not any(each.is_billed_by_token for each in decision.assessments):
        hosted = f"A hosted API costs {money(api, assumptions)} a month."
    if len(decision.ranked) == 1:
        return hosted
    rival = decision.rival_of(lead)
    if rival.bill.monthly is not None:
        rival_cost = approval.cost_in_words(rival, assumptions)
        if (assumptions.growth_pct or rival.bill.upfront) and (
            year := first_year_cash(rival, assumptions)
        ):
            rival_cost += f", or {money(year, assumptions)} in the first year"
    if rival.ruled_out:
        return wording.paragraph(f"{rival.name} does not meet the requirements.", hosted)
    costs = f"would cost {rival_cost}" if rival_cost else "has no known cost"
    return wording.paragraph(f"{rival.name} {costs}.", hosted, _quality(lead, rival))


def _quality(lead: Assessment, rival: Assessment) -> str:
    if not (lead.score and rival.score):
        is_typed = lead.quality is not None and rival.quality is not None
        return "" if is_typed else "The quality of their answers was not compared."
    own, other = (accuracy_wording.share_correct(each) for each in (lead.score, rival.score))
    task = accuracy_wording.task_name(lead.score)
    return f"On {task} it gets {other} right, against {own} for {lead.name}."


def _without_traffic(bare: Brief, decision: Decision) -> Brief:
    lead, assumptions = decision.ranked[0], decision.question.assumptions
    if (per_1000 := lead.bill.per_1000_requests_full) is None:
        return replace(bare, ask=NO_TRAFFIC, confidence=approval.basis(lead))
    rivals = decision.ranked[-1 if len(decision.ranked) == 1 else 1].bill.per_1000_requests_full
    when = "" if lead.is_billed_by_token else "on a server that is always busy"
    stated = (
        approval.price_assumption(lead, assumptions),
        approval.length_assumption(lead, assumptions),
    )
    return replace(
        bare,
        ask=NO_TRAFFIC,
        figures=[Figure(f"1,000 requests with {lead.name}", money(per_1000, assumptions), when)],
        confidence=approval.basis(lead),
        alternative=_alternative(
            decision, f"{money(rivals, assumptions)} for them" if rivals else ""
        ),
        assumptions=list(filter(None, stated)),
    )


def _for_a_batch(bare: Brief, decision: Decision, batch: Batch) -> Brief:
    lead, assumptions = decision.ranked[0], decision.question.assumptions
    amount, is_by_the_hour = cost_to_pay(batch, assumptions)
    hours, deadline = _hours_in_words(batch, assumptions), f"{assumptions.deadline_hours:,g} hours"
    servers = wording.count(batch.servers, "server")
    upfront = cost.purchase_cost(lead, assumptions, assumptions.pay, batch.servers)
    paid_for = f"run the batch on {servers}"
    if assumptions.pay != "own":
        paid_for += f", rented for whole {'hours' if is_by_the_hour else 'months'}"
    purchase = f"{money(upfront, assumptions)} now for the servers, and " if upfront else ""
    ask = _ask(decision, f"{purchase}{cost_text(amount, assumptions)} to {paid_for}")
    if not batch.meets_deadline:
        ask = (
            f"Do not approve this yet: on {servers}, the batch misses its deadline. It needs "
            f"{batch.servers_for_deadline:,} servers."
        )
    elif amount is None:
        ask = f"The batch needs {servers}. Their cost is unknown until they have a price."
    rival = cost.batch(decision.ranked[1], assumptions) if len(decision.ranked) > 1 else None
    rival_cost = ""
    if rival and (rival_amount := cost_to_pay(rival, assumptions)[0]):
        on_servers = wording.count(rival.servers, "server")
        rival_cost = f"{cost_text(rival_amount, assumptions)}, on {on_servers}"
    size = f"The batch is {assumptions.batch_requests:,.0f} requests, due in {deadline}."
    stated = (
        size,
        approval.price_assumption(
            lead, replace(assumptions, pay="hourly") if is_by_the_hour else assumptions
        ),
        approval.length_assumption(lead, assumptions),
    )
    return replace(
        bare,
        ask=ask,
        figures=[
            *([Figure("Cash now", money(upfront, assumptions))] if upfront else []),
            Figure("The batch", cost_text(amount, assumptions)),
            Figure("It takes about", hours),
            Figure("Deadline", deadline, "" if batch.meets_deadline else "missed"),
        ],
        confidence=wording.paragraph(approval.basis(lead), _batch_range(lead, batch, assumptions)),
        alternative=_alternative(decision, rival_cost),
        assumptions=list(filter(None, stated)),
    )


def _hours_in_words(batch: Batch, assumptions: Assumptions) -> str:
    """Rounds the hours, unless that would hide a near miss of the deadline."""
    hours = (
        wording.number(batch.hours, 2) if batch.meets_deadline else hours_text(batch, assumptions)
    )
    return f"{hours} hour{'' if hours == '1' else 's'}"


def _batch_range(lead: Assessment, batch: Batch, assumptions: Assumptions) -> str:
    """Words the batch's time and cost on the same servers, at the two ends of their speed."""
    speed = flat_out_capacity(lead.run, assumptions.sla) if lead.run else None
    if not (speed and speed.low and speed.high):
        return ""
    on_those = replace(assumptions, batch_servers=batch.servers)
    quick, slow = (
        cost.batch(replace(lead, flat_out_rps=x), on_those) for x in (speed.high, speed.low)
    )
    assert quick is not None
    assert slow is not None
    fewest = wording.number(quick.hours, 2 if slow.meets_deadline else 3)
    sentence = f"It could take {fewest} to {_hours_in_words(slow, on_those)}"
    low, high = (cost_to_pay(each, assumptions)[0] for each in (quick, slow))
    if low != high:
        sentence += f", and cost {cost_text(low, assumptions)} to {cost_text(high, assumptions)}"
    if batch.meets_deadline and not slow.meets_deadline:
        return f"{sentence}. To be sure of the deadline, use {slow.servers_for_deadline:,} servers."
    return f"{sentence}."
