"""Words a plan's answer: its one sentence, the reason for it, and the brief for an approver."""

from bench import wording
from bench.compare.payback import first_year_cash
from bench.compare.report import approval
from bench.compare.report.amounts import money
from bench.compare.report.traffic import volume_text
from bench.compare.verdict_reasons import why_ruled_out
from bench.core import hardware
from bench.core.document import Brief
from bench.core.note import Severity
from bench.core.prices import HOSTED_API
from bench.core.time_limits import default_budget_s
from bench.evaluate import accuracy_wording
from bench.plan.decision import Plan
from bench.plan.notes import find_notes, is_quality_known
from bench.plan.options import PlanOption


def api_name(plan: Plan) -> str:
    """Names the API for the middle of a sentence."""
    return plan.api.name if plan.api and plan.api.name != HOSTED_API else "the API"


def _set_up(option: PlanOption) -> str:
    """Words an option, as in "Qwen3 8B on 5 rented RTX 4090 servers"."""
    assessed, is_rented = option.assessed, option.assumptions.pay != "own"
    cards, rented = hardware.read(assessed.hardware or ""), "rented " if is_rented else ""
    servers = wording.count(assessed.bill.servers or 0, f"{rented}{cards.name} server")
    if cards.count > 1:
        servers = f"{wording.count(assessed.bill.servers or 0, f'{rented}server')} of {cards.name}"
    if not is_rented:
        servers += f" that you {'buy' if assessed.bill.upfront else 'own'}"
    return f"{option.model} on {servers}"


def _benchmark(option: PlanOption) -> str:
    minutes = default_budget_s(option.assessed.evidence.workload.think_time_s) / 60
    is_measured = option.assessed.evidence.source == "measured"
    return f"{'a longer' if is_measured else f'a {minutes:g}-minute'} benchmark of {option.model}"


def headline(plan: Plan) -> str:
    """Says in one sentence whether to self-host and on what, or what would settle it."""
    lead, api = plan.lead, api_name(plan)
    if lead is None:
        cause = "is good enough" if plan.not_good_enough else "meets your requirements"
        return f"Stay with {api}: no model that was searched {cause}."
    match plan.ground:
        case "cheaper" | "api_not_accurate":
            condition = "" if is_quality_known(plan) else ", if its answers are good enough"
            return f"Self-host {_set_up(lead)}{condition}."
        case "ranges_overlap":
            return f"It is unclear which costs less, and {_benchmark(lead)} would settle it."
        case "accuracy_open":
            more = "more items" if lead.assessed.score else "your task"
            if not plan.question.task:
                return f"It is unclear, until {lead.model} is known to meet your requirements."
            return f"It is unclear, and scoring {lead.model} on {more} would settle it."
        case "growth_reverses":
            return "It is unclear: which costs less depends on whether the traffic grows as given."
        case "needs_staff_cost":
            return "It is unclear: the saving is slim, and the cost of staff time would settle it."
        case "no_api":
            return "It is unclear, until you give the hosted API or what you spend on it."
        case _:
            return f"Stay with {api}, which costs less than self-hosting at this traffic."


def reason(plan: Plan) -> str:
    """Gives the two bills, the break-even and the payback."""
    lead, assumptions = plan.lead, plan.assumptions
    if lead is None:
        ruled_out = (why_ruled_out(each.assessed) for each in plan.not_good_enough[:3])
        return wording.paragraph(_api_cost(plan), *ruled_out)
    subject = "It" if plan.recommendation == "self-host" else _set_up(lead)
    about = "about " if lead.assessed.is_estimate else ""
    costs = f"{subject} would cost {about}{approval.cost_in_words(*lead)}"
    if plan.api_monthly is not None:
        costs += f", against {money(plan.api_monthly, assumptions)} a month for {api_name(plan)}"
    return wording.paragraph(
        f"{costs}.",
        _break_even(plan, lead),
        _payback(plan, lead),
        _accuracy(plan, lead),
        *(question.sentence() for question in lead.assessed.open_questions if lead.assessed.score),
    )


def _api_cost(plan: Plan) -> str:
    if not (year := plan.api_bills(12)):
        return ""
    month, total = (money(amount, plan.assumptions) for amount in (year[0], sum(year)))
    return f"Staying with {api_name(plan)} costs {month} a month, and {total} in the first year."


def _break_even(plan: Plan, option: PlanOption) -> str:
    if plan.api_monthly is None:
        return ""
    if (peak := plan.break_even_peak(option)) is None:
        is_dearer = option.monthly > plan.api_monthly
        return "More traffic would not make this set-up the cheaper." if is_dearer else ""
    return f"This set-up breaks even at about {volume_text(peak, plan.assumptions)}."


def _payback(plan: Plan, option: PlanOption) -> str:
    if plan.api_monthly is None or not option.assessed.bill.upfront:
        return ""
    if (month := plan.payback_months(option)) is None:
        return f"The purchase is not paid back within {plan.assumptions.write_off_months} months."
    return f"The purchase is paid back in month {month}."


def _accuracy(plan: Plan, option: PlanOption) -> str:
    """Gives the option's score, beside the API's and the user's minimum."""
    if (score := option.assessed.score) is None:
        return ""
    task, share = accuracy_wording.task_name(score), accuracy_wording.share_correct(score)
    sentence = f"On {task}, {option.model} gets {share} right"
    if plan.api and plan.api.score:
        sentence += f", against {accuracy_wording.share_correct(plan.api.score)} for the API"
    if (minimum := plan.assumptions.min_accuracy_pct) is not None:
        sentence += f"; your minimum is {minimum:g}%"
    return f"{sentence}."


def brief(plan: Plan) -> Brief:
    """Returns what a plan's link opens with."""
    lead, assumptions = plan.lead, plan.assumptions
    if plan.recommendation == "api" or lead is None:
        return _brief_to_stay(plan)
    spending, year = approval.spending(*lead), first_year_cash(*lead)
    if plan.recommendation == "unclear":
        ask = f"Do not approve anything yet. Self-hosting {lead.model} would take {spending}."
    elif is_quality_known(plan):
        ask = f"Approve {spending}."
    else:
        ask = f"Once its answers have been checked, approve {spending}."
    saving = sum(plan.api_bills(12)) - year if year and plan.recommendation == "self-host" else 0
    alternative = _api_cost(plan)
    if saving > 0:
        alternative = (
            f"{alternative.removesuffix('.')}, which is {money(saving, assumptions)} more."
        )
    return Brief(
        headline=headline(plan),
        ask=ask,
        figures=approval.money_figures(*lead),
        confidence=wording.paragraph(
            approval.basis(lead.assessed), approval.range_in_money(*lead), _accuracy(plan, lead)
        ),
        alternative=wording.paragraph(alternative, _break_even(plan, lead), _payback(plan, lead)),
        warnings=[x.text() for x in find_notes(plan) if x.severity == Severity.HIGH][:2],
        assumptions=approval.main_assumptions(*lead),
    )


def _brief_to_stay(plan: Plan) -> Brief:
    lead, assumptions, year = plan.lead, plan.assumptions, plan.api_bills(12)
    ask, figures = "There is nothing new to approve.", []
    if year:
        ask += f" Keep paying {money(year[0], assumptions)} a month for {api_name(plan)}."
        figures = approval.three_figures(0, year[0], sum(year), assumptions)
    if lead is None:
        return Brief(
            headline=headline(plan),
            ask=ask,
            figures=figures,
            assumptions=[approval.traffic_assumption(assumptions)],
        )
    least = money(min(each.lowest_monthly for each in plan.options), assumptions)
    return Brief(
        headline=headline(plan),
        ask=ask,
        figures=figures,
        confidence=f"Even at the best end of its range, self-hosting would cost {least} a month.",
        alternative=wording.paragraph(
            f"The cheapest way to self-host, with {lead.model}, would cost "
            f"{approval.cost_in_words(*lead)}.",
            _break_even(plan, lead),
            _payback(plan, lead),
        ),
        assumptions=approval.main_assumptions(*lead),
    )
