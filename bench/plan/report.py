"""Builds a plan's report and its JSON: the answer, the options, and the figures behind them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from bench import wording
from bench.compare import bill_wording, payback
from bench.compare.assessment import Assessment
from bench.compare.decision import MOST_MAIN_NOTES
from bench.compare.report import accuracy, approval, budget, cost_charts
from bench.compare.report.amounts import money
from bench.compare.report.comparison import OTHER_NOTES_TITLE
from bench.compare.report.decision_json import accuracy_json, candidate_json
from bench.compare.report.evidence_wording import describe_evidence
from bench.compare.report.itemised import NO_STAFF, items_section
from bench.compare.report.price_sources import hosted_api_sentence, price_note
from bench.compare.report.summary import source_in_brief
from bench.compare.report.traffic import as_entered, peak_sentence, volume_text
from bench.compare.verdict_reasons import why_ruled_out
from bench.core.document import Chart, Figure, FigureCard, Guide, Report, Section, Series, Table
from bench.core.money import SYMBOLS
from bench.core.note import Note, Severity, texts
from bench.core.prices import HOSTED_API
from bench.core.setups import PRECISION
from bench.evaluate import accuracy_wording
from bench.plan import answer
from bench.plan.decision import LeftOut, Plan
from bench.plan.notes import find_notes
from bench.plan.options import PlanOption

TITLE = "Should we self-host?"
OPTIONS_TITLE = "The cheapest set-up for each model"
PAID_AS = {"monthly": "rented", "hourly": "hourly", "own": "owned"}


def summary(plan: Plan) -> Report:
    """Returns the answer with its main notes and the figures of both sides, and nothing slow."""
    return Report(
        title=TITLE,
        context=f"{_question(plan)}\nSLA: {wording.sla_in_words(plan.assumptions.sla)}.",
        headline=answer.headline(plan),
        reason=answer.reason(plan),
        caveats=_main_notes(find_notes(plan)),
        cards=_cards(plan),
        footnote=_footnote(plan),
    )


def full_report(plan: Plan) -> Report:
    sections = [
        options_section(plan) if plan.options else None,
        *cost_sections(plan),
        left_out_section(plan),
        other_notes_section(plan),
        assumptions_section(plan),
    ]
    return replace(
        summary(plan),
        brief=answer.brief(plan),
        charts=charts(plan),
        sections=list(filter(None, sections)),
        glossary=wording.glossary(plan.assumptions.sla),
    )


def _main_notes(notes: Sequence[Note]) -> list[str]:
    return texts(x for x in notes if x.severity > Severity.LOW)[:MOST_MAIN_NOTES]


def other_notes_section(plan: Plan) -> Section | None:
    notes = find_notes(plan)
    main = _main_notes(notes)
    others = [text for text in texts(notes) if text not in main]
    return Section(title=OTHER_NOTES_TITLE, points=others) if others else None


def _question(plan: Plan) -> str:
    assumptions, evidence = plan.assumptions, plan.question.evidence
    requests = ""
    if evidence:
        workload = evidence[0].workload.with_thinking(0)
        requests = workload.label
        if workload.input_tokens and workload.output_tokens:
            requests += f" ({workload.input_tokens:,} tokens in, {workload.output_tokens:,} out)"
    growth = f", growing {wording.growth(assumptions)}" if assumptions.growth_pct else ""
    subject = f"{requests}, for" if requests else "For"
    return f"{subject} {as_entered(assumptions)}{growth}."


def _both_sides(plan: Plan, lead: PlanOption) -> list[Assessment]:
    """Returns the lead and the API, as the sections and charts of a comparison take them."""
    return [lead.assessed, *([replace(plan.api, letter="b")] if plan.api else [])]


def _cards(plan: Plan) -> list[FigureCard]:
    cards = []
    if lead := plan.lead:
        assessed, is_chosen = lead.assessed, plan.recommendation == "self-host"
        upfront, month, year = approval.money_figures(*lead)
        spares = plan.assumptions.spares
        its_range = _monthly_range(lead)
        if its_range and not assessed.bill.upfront:
            month = replace(month, note=its_range)
        notes = (
            bill_wording.servers_range(assessed.bill),
            f"including {wording.count(spares, 'spare')}" if spares else "with no spare",
        )
        servers = Figure(
            "Servers", bill_wording.servers(assessed.bill), ", ".join(filter(None, notes))
        )
        figures = [upfront, month, year, servers]
        cards.append(FigureCard("a", lead.model, source_in_brief(assessed), figures, is_chosen))
    if figures := answer.api_figures(plan):
        name, source = plan.api.name if plan.api else HOSTED_API, _api_basis(plan)
        cards.append(FigureCard("b", name, source, figures, plan.recommendation == "api"))
    return cards


def _monthly_range(option: PlanOption) -> str:
    bill = option.assessed.bill
    if bill.servers_high and bill.monthly_high is None:
        return "may need more cards"
    return bill_wording.monthly_range(bill, option.assumptions)


def _api_basis(plan: Plan) -> str:
    if plan.api is None:
        return bill_wording.api_basis(plan.assumptions)
    return "its list price" if plan.api.prices["output"].origin == "list" else "your price"


def _footnote(plan: Plan) -> str:
    assumptions, lead = plan.assumptions, plan.lead
    if lead is None:
        return ""
    peak = peak_sentence(assumptions)
    if assumptions.traffic_by == "day":
        peak = f"The peak is taken to be {assumptions.peak_factor:.3g} times the average."
    elif not assumptions.has_profile:
        daily = assumptions.requests_a_day(assumptions.peak or 0)
        peak = (
            f"The peak is taken to be {assumptions.peak_factor:.3g} times the average, which makes "
            f"{daily:,.0f} requests a day."
        )
    return wording.paragraph(
        peak,
        "" if assumptions.staff_cost else NO_STAFF,
        price_note(_both_sides(plan, lead), lead.assumptions),
    )


def options_section(plan: Plan, most_rows: int | None = None) -> Section:
    """Returns the table of options, with what it rests on and the models that it lacks."""
    table = options_table(plan)
    if most_rows and plan.lead:  # the option that the answer speaks of is always shown
        table = Table(
            table.headers, table.rows[: max(most_rows, plan.options.index(plan.lead) + 1)]
        )
    hidden = len(plan.options) - len(table.rows)
    missing = [each.model for each in left_out(plan)]
    are_estimates = all(each.assessed.evidence.source == "predicted" for each in plan.options)
    unit = "users at once" if plan.assumptions.counts_users else "requests a day"
    footnote = wording.paragraph(
        f"The break-even is in {unit}." if plan.api_monthly is not None else "",
        "These are all estimates." if are_estimates else "",
        f"{wording.count(hidden, 'dearer option')} {'is' if hidden == 1 else 'are'} not shown."
        if hidden
        else "",
        f"Left out: {wording.listed_up_to(missing, 3)}." if missing else "",
    )
    return Section(title=OPTIONS_TITLE, table=table, footnote=footnote)


def options_table(plan: Plan) -> Table:
    """Tabulates the options, leaving out the columns that none of them needs."""
    assumptions, options = plan.assumptions, plan.options

    def model(option: PlanOption) -> str:
        precision = PRECISION.trait(option.assessed.evidence.setup.settings)
        return " ".join(filter(None, (option.model, precision)))

    def servers(option: PlanOption) -> str:
        return f"{option.assessed.bill.servers:,} {PAID_AS[option.assumptions.pay]}"

    def monthly(option: PlanOption) -> str:
        return bill_wording.with_range(money(option.monthly, assumptions), _monthly_range(option))

    def break_even(option: PlanOption) -> str:
        if (peak := plan.break_even_peak(option)) is None:
            return "never" if option.monthly > (plan.api_monthly or 0) else wording.NOT_APPLICABLE
        return volume_text(peak, assumptions).partition(" ")[0]

    def purchase(option: PlanOption) -> str:
        upfront, month = option.assessed.bill.upfront, plan.payback_months(option)
        paid_back = f", back in month {month}" if upfront and month else ""
        return money(upfront, assumptions) + paid_back

    buys = any(each.assessed.bill.upfront for each in options)
    columns = {"Model": model, "Servers": servers}
    columns["Cards in each"] = lambda option: option.assessed.hardware or ""
    if buys:
        columns["Cash up front"] = purchase
    write_off = ", with write-off" if buys else ""
    columns[f"A month{write_off}"] = monthly
    if assumptions.growth_pct:
        columns[f"First year{write_off}"] = lambda option: money(option.yearly, assumptions)
    if plan.api_monthly is not None:
        columns["Break-even"] = break_even
    if accuracy.has_scores([each.assessed for each in options]):
        columns["Accuracy"] = lambda option: accuracy_wording.figure(option.assessed.score)
    if not all(each.assessed.evidence.source == "predicted" for each in options):
        columns["Based on"] = lambda option: source_in_brief(option.assessed).partition(" · ")[0]
    return Table(list(columns), [[cell(each) for cell in columns.values()] for each in options])


def cost_sections(plan: Plan) -> list[Section | None]:
    """Itemises the lead's month, and tabulates the other ways to pay for the same servers."""
    if (lead := plan.lead) is None:
        return []
    return [
        items_section([lead.assessed], lead.assumptions),
        budget.ways_section(_both_sides(plan, lead), lead.assumptions),
    ]


def left_out(plan: Plan) -> list[LeftOut]:
    """Returns each model that is not an option, with the reason."""
    failing = (
        LeftOut(x.name, why_ruled_out(x) if x.ruled_out else x.open_questions[0].sentence())
        for x, _ in plan.not_good_enough
    )
    return [*failing, *plan.not_costed]


def left_out_section(plan: Plan) -> Section | None:
    """Says why each other model is not an option. Those with the same reason share a line."""
    points = []
    by_reason: dict[str, list[str]] = {}
    for model, reason in left_out(plan):
        by_reason.setdefault(reason, []).append(model)
    for reason, models in by_reason.items():
        names = wording.listed(models)
        points.append(reason if reason.startswith(f"{names} ") else f"{names}: {reason}")
    return Section(title="Models that were left out", points=points) if points else None


def assumptions_section(plan: Plan) -> Section:
    if (lead := plan.lead) is None:
        points = [hosted_api_sentence([], plan.assumptions)]
        return Section(title="Assumptions", points=[_question(plan), *filter(None, points)])
    section = budget.assumptions_section(_both_sides(plan, lead), lead.assumptions)
    evidence = (
        f"{lead.model}: {describe_evidence(replace(lead.assessed.candidate, passed_over=()))}"
    )
    return replace(section, points=[*section.points, evidence])


def charts(plan: Plan) -> list[Chart]:
    if (lead := plan.lead) is None:
        return []
    by_traffic = cost_charts.staircase(_both_sides(plan, lead), lead.assumptions)
    return [cumulative_chart(plan, lead), *filter(None, [by_traffic])]


def cumulative_chart(plan: Plan, option: PlanOption) -> Chart:
    """Charts all the cash that has been paid by the end of each month, on either side."""
    assumptions, upfront = plan.assumptions, option.assessed.bill.upfront or 0.0
    months = max(12, assumptions.write_off_months) if upfront else 12
    paid = [upfront, *accumulate(payback.cash_by_month(*option, months))]
    lines = [Series(name=option.model, owner="a", x=_months(paid), y=paid, style="trace")]
    if bills := plan.api_bills(months):
        name, hosted = plan.api.name if plan.api else HOSTED_API, [0.0, *accumulate(bills)]
        lines.append(Series(name=name, owner="b", x=_months(hosted), y=hosted, style="trace"))
    month = plan.payback_months(option)
    return Chart(
        title="Cumulative cost",
        x_label="Months from now",
        y_label=f"Cash paid so far ({SYMBOLS[assumptions.currency]})",
        series=lines,
        guides=[Guide("x", month, "Paid back")] if month else [],
    )


def _months(totals: Sequence[float]) -> list[float]:
    return [float(month) for month in range(len(totals))]


def plan_json(plan: Plan) -> dict[str, Any]:
    """Returns what `plan --json` prints. An unknown figure is null."""
    assumptions, notes, lead = plan.assumptions, find_notes(plan), plan.lead
    return {
        "recommendation": plan.recommendation,
        "verdict": wording.paragraph(answer.headline(plan), answer.reason(plan)),
        "option_index": None if lead is None else plan.options.index(lead),
        "warnings": texts(notes),
        "notes": [note.to_dict() for note in notes],
        "sla": str(assumptions.sla),
        "peak_rps": assumptions.peak,
        "requests_per_day": round(assumptions.requests_a_day(assumptions.peak or 0), 3),
        "users": assumptions.users if assumptions.counts_users else None,
        "spares": assumptions.spares,
        "currency": assumptions.currency,
        "task": plan.question.task or None,
        "hosted_api": plan.api.name if plan.api else None,
        "hosted_api_monthly_cost": plan.api_monthly,
        "hosted_api_yearly_cost": plan.api_yearly,
        "hosted_api_basis": _api_basis(plan) if plan.api_monthly else None,
        "options": [_option_json(plan, option) for option in plan.options],
        "left_out": [each._asdict() for each in left_out(plan)],
    }


def _option_json(plan: Plan, option: PlanOption) -> dict[str, Any]:
    assessed, assumptions = option
    peak, items = plan.break_even_peak(option), assessed.bill.items
    assert items is not None
    parts = ("servers", "spares", "hosts", "electricity", "overhead", "staff")
    figures = candidate_json(assessed, assumptions)
    return {
        "model": option.model,
        "hardware": assessed.hardware,
        "pay": assumptions.pay,
        **{name: x for name, x in figures.items() if not name.startswith("headroom")},
        "monthly_items": {part: getattr(items, part) for part in parts},
        "first_year_cash": payback.first_year_cash(assessed, assumptions),
        "break_even_requests_per_day": peak and assumptions.requests_a_day(peak),
        "payback_months": plan.payback_months(option),
        **(accuracy_json(assessed, assumptions) if plan.question.task else {}),
    }
