"""Words a plan's answer: its one sentence, the reason for it, and the brief for an approver."""

from statistics import multimode

from msgspec.structs import replace

from bench import wording
from bench.compare import cost
from bench.compare.report import approval
from bench.compare.report.amounts import money
from bench.compare.report.traffic import volume_text
from bench.compare.servers import servers_for
from bench.compare.verdict_reasons import why_ruled_out
from bench.core import hardware
from bench.core.document import Brief, Figure
from bench.core.note import Severity
from bench.core.prices import HOSTED_API
from bench.core.time_limits import default_budget_s
from bench.evaluate import accuracy_wording
from bench.plan.decision import Plan
from bench.plan.notes import ApiPeakNotTested, find_notes, is_quality_known
from bench.plan.options import PlanOption

ALIKE_IN_COST = 1.05


def api_name(plan: Plan) -> str:
    """Names the API for the middle of a sentence."""
    return plan.api.name if plan.api and plan.api.name != HOSTED_API else "the API"


def _benchmark(option: PlanOption) -> str:
    minutes = default_budget_s(option.assessed.evidence.workload.think_time_s) / 60
    is_measured = option.assessed.evidence.source == "measured"
    return f"{'a longer' if is_measured else f'a {minutes:g}-minute'} benchmark of {option.model}"


def headline(plan: Plan) -> str:
    """Says in one sentence whether to self-host and on what, or what would settle it."""
    lead, api = plan.lead, api_name(plan)
    if lead is None:
        return _headline_with_no_option(plan)
    match plan.ground:
        case "cheaper" | "api_fails":
            condition = "" if is_quality_known(plan) else ", if its answers are good enough"
            return f"Self-host {lead.in_words()}{condition}."
        case "ranges_overlap":
            return f"It is unclear which costs less, and {_benchmark(lead)} would settle it."
        case "requirement_open":
            more = "more items" if lead.assessed.score else "your task"
            if not plan.question.task:
                return f"It is unclear, until {lead.model} is known to meet your requirements."
            return f"It is unclear, and scoring {lead.model} on {more} would settle it."
        case "needs_staff_cost":
            return "It is unclear: the saving is slim, and the cost of staff time would settle it."
        case "needs_card_price":
            card = hardware.read(plan.assumptions.own_cards or "").card_name
            return f"It is unclear until the price of buying another {card} is known."
        case "no_api":
            return (
                "To compare self-hosting with a hosted API, "
                "name the API or give what you spend on it."
            )
        case _:
            return f"Stay with {api}, which costs less than self-hosting at this traffic."


def _headline_with_no_option(plan: Plan) -> str:
    if plan.ground == "nothing_costed":
        return "It is unclear, because no way to self-host could be costed."
    models = "that has been scored" if plan.question.task else "that could be costed"
    if plan.ground == "both_fail":
        return f"It is unclear: neither the API nor any model {models} meets your requirements."
    return f"Stay with {api_name(plan)}: no model {models} meets your requirements."


def reason(plan: Plan) -> str:
    """Gives the two bills, the break-even and the payback."""
    lead, assumptions = plan.lead, plan.assumptions
    if lead is None:
        return wording.paragraph(_why_no_option(plan), _api_cost(plan))
    subject = "It" if plan.recommendation == "self-host" else lead.in_words()
    about = "about " if lead.assessed.is_estimate else ""
    costs = f"{subject} would cost {about}{approval.cost_in_words(*lead)}"
    if plan.api_monthly is not None:
        costs += f", against {money(plan.api_monthly, assumptions)} a month for {api_name(plan)}"
    return wording.paragraph(
        f"{costs}.",
        _api_failure(plan),
        _with_growth(plan, lead),
        _break_even(plan, lead),
        _payback(plan, lead),
        _without_the_spare(plan),
        _accuracy(plan, lead),
        _alike_in_cost(plan, lead),
        *(question.sentence() for question in lead.assessed.open_questions if lead.assessed.score),
    )


def _alike_in_cost(plan: Plan, lead: PlanOption) -> str:
    """Says so if the cheapest model leads others by too little to matter."""
    if plan.recommendation != "self-host" or plan.question.task:
        return ""
    alike = {x.model for x in plan.usable if x.yearly <= ALIKE_IN_COST * lead.yearly} - {lead.model}
    if not alike:
        return ""
    others = "Another model costs" if len(alike) == 1 else f"{len(alike)} other models cost"
    return f"{others} about the same, so let accuracy choose."


def _why_no_option(plan: Plan) -> str:
    """Says what the API and the cheapest models fail, or else why most models have no cost."""
    ruled_out = [why_ruled_out(each.assessed) for each in plan.not_good_enough[:3]]
    commonest = multimode(each.reason for each in plan.not_costed)[:1]
    return wording.paragraph(_api_failure(plan), *(ruled_out or commonest))


def _api_failure(plan: Plan) -> str:
    return why_ruled_out(plan.api) if plan.api and plan.api.ruled_out else ""


def _with_growth(plan: Plan, option: PlanOption) -> str:
    if not (plan.assumptions.growth_pct and plan.api_yearly):
        return ""
    own, hosted = (money(x, plan.assumptions) for x in (option.yearly, plan.api_yearly))
    purchases, counted = approval.later_purchases(*option), "With growth"
    if purchases or option.assessed.bill.upfront:
        counted = "Counting depreciation in place of the purchases"
    return wording.paragraph(purchases, f"{counted}, the first year costs {own} against {hosted}.")


def _without_the_spare(plan: Plan) -> str:
    """Says so if only the spare servers make self-hosting the dearer."""
    if plan.ground != "dearer":
        return ""
    bills = (cost.bill(x, replace(way, spares=0), way.pay) for x, way in plan.usable)
    least = min(bills, key=lambda bill: bill.yearly or 0)
    if (least.yearly or 0) >= (plan.api_yearly or 0):
        return ""
    monthly = money(least.monthly, plan.assumptions)
    return f"With no spare server it could cost {monthly} a month, but a failure would stop it."


def api_figures(plan: Plan) -> list[Figure]:
    """Returns the API's cash now, month and first year. The list is empty if it has no price."""
    if plan.api_monthly is None:
        return []
    return approval.three_figures(0, plan.api_monthly, plan.api_yearly, plan.assumptions)


def _api_cost(plan: Plan) -> str:
    if plan.api_monthly is None:
        return ""
    month, total = (money(x, plan.assumptions) for x in (plan.api_monthly, plan.api_yearly))
    return f"Staying with {api_name(plan)} costs {month} a month, and {total} in the first year."


def _break_even(plan: Plan, option: PlanOption) -> str:
    if plan.api_monthly is None:
        return ""
    if (peak := plan.break_even_peak(option)) is None:
        is_dearer = option.monthly > plan.api_monthly
        return "More traffic would not make this set-up the cheaper." if is_dearer else ""
    volume = volume_text(peak, plan.assumptions)
    if option.monthly > plan.api_monthly:
        return f"Self-hosting this way becomes the cheaper at a break-even of about {volume}."
    # The same servers would break even at more traffic, which is what a reader's own sum gives.
    capacity_rps, servers = option.assessed.capacity.for_budget or 0, option.assessed.bill.servers
    needed = servers_for(peak, capacity_rps, option.assumptions, option.assessed.fleet)
    fewer = f", on {wording.count(needed, 'server')}" if needed != servers else ""
    return f"Self-hosting stays cheaper down to a break-even of about {volume}{fewer}."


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
    lead = plan.lead
    if plan.recommendation == "api":
        return _brief_to_stay(plan)
    if lead is None:
        return Brief(
            headline=headline(plan),
            ask=f"Do not approve anything yet. {_why_no_option(plan)}".strip(),
            alternative=_api_cost(plan),
            assumptions=[approval.traffic_assumption(plan.assumptions)],
        )
    spending = approval.spending(*lead)
    if plan.recommendation == "unclear":
        ask = f"Do not approve anything yet. Self-hosting {lead.model} would take {spending}."
    elif is_quality_known(plan):
        ask = f"Approve {spending}."
    else:
        ask = f"After a trial on your own work, approve {spending}."
    against_the_api = _api_failure(plan) or wording.paragraph(
        _break_even(plan, lead), _payback(plan, lead), _staff_limit(plan, lead)
    )
    return Brief(
        headline=headline(plan),
        ask=ask,
        figures=approval.money_figures(*lead),
        confidence=wording.paragraph(
            approval.basis(lead.assessed), approval.range_in_money(*lead), _accuracy(plan, lead)
        ),
        alternative=wording.paragraph(_api_cost(plan), against_the_api),
        warnings=_warnings(plan),
        assumptions=approval.main_assumptions(*lead),
    )


def _warnings(plan: Plan) -> list[str]:
    """Returns the gravest notes. A model's quality is no reason to doubt staying with the API."""
    notes = (each for each in find_notes(plan) if each.severity == Severity.HIGH)
    is_staying = plan.recommendation == "api"
    return [x.text() for x in notes if not is_staying or isinstance(x, ApiPeakNotTested)][:2]


def _staff_limit(plan: Plan, option: PlanOption) -> str:
    """Says how much staff time would undo the saving, while that time is counted as zero."""
    saving = ((plan.api_yearly or 0) - option.yearly) / 12
    if saving <= 0 or plan.assumptions.staff_cost:
        return ""
    undone = "the year's saving" if plan.assumptions.growth_pct else "the saving"
    return f"Staff time of {money(saving, plan.assumptions)} a month would undo {undone}."


def _brief_to_stay(plan: Plan) -> Brief:
    lead, assumptions, figures = plan.lead, plan.assumptions, api_figures(plan)
    ask = "There is nothing new to approve."
    if plan.api_monthly is not None:
        ask += f" Keep paying {money(plan.api_monthly, assumptions)} a month for {api_name(plan)}."
    if lead is None:
        return Brief(
            headline=headline(plan),
            ask=ask,
            figures=figures,
            confidence=_why_no_option(plan),
            warnings=_warnings(plan),
            assumptions=[approval.traffic_assumption(assumptions)],
        )
    least = money(min(each.lowest_yearly for each in plan.options), assumptions)
    parts = [wording.count(assumptions.spares, "spare server")] if assumptions.spares else []
    if lead.assessed.bill.upfront:
        parts.append("depreciation")
    including = f", with {wording.listed(parts)}" if parts else ""
    return Brief(
        headline=headline(plan),
        ask=ask,
        figures=figures,
        confidence=f"At these prices, a year of self-hosting costs at least {least}{including}.",
        warnings=_warnings(plan),
        alternative=wording.paragraph(
            f"Running the AI model {lead.in_words()} would cost {approval.cost_in_words(*lead)}.",
            _break_even(plan, lead),
            _payback(plan, lead),
            _without_the_spare(plan),
        ),
        assumptions=approval.main_assumptions(*lead),
    )
