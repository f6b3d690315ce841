"""Exports the budget as an Excel workbook of live formulas, which mirror `bench.compare.cost`.

In a formula, a name in braces stands for an earlier row: see `bench.export.sheet`.
"""

import io
import math
from collections.abc import Sequence
from typing import Any

import xlsxwriter

from bench.compare import cost
from bench.compare.assessment import Assessment, Bill
from bench.compare.cost import per_1000_correct
from bench.compare.pricing import typed_api_prices
from bench.compare.report.price_sources import price_note
from bench.compare.servers import DIGITS, billed_servers, peaks_by_month
from bench.compare.snapshot import Snapshot
from bench.compare.users import unit_name
from bench.core.assumptions import CAPACITY_RANGE, PAYMENT_METHODS, RANGES, Assumptions
from bench.core.money import SYMBOLS, Money
from bench.core.prices import (
    HOSTED_API,
    HOURS_A_MONTH,
    PER_TOKEN,
    PRICE_RANGES,
    Price,
    PriceKind,
    Range,
)
from bench.evaluate import accuracy_wording
from bench.export.cheapest_formula import CandidateCost, cheapest_sentence
from bench.export.fleet_sheet import add_fleet_sheet, servers_formula
from bench.export.sheet import LINE_LENGTH, UNKNOWN, BudgetSheet
from bench.stats.accuracy import accuracy

SHARE_RANGE = Range("The cached share", 0, 1)
CACHED_SHARE = "Share of the tokens in that are cached"
PACE_RANGE = Range("A user's pace", 0.00001, 1000)
ITEMS_RANGE = Range("Items", 0, 1_000_000_000)
_ACCURACY = {
    "accuracy": ("Accuracy (%)", "IF({right}>{marked},NA(),100*{right}/{marked})"),
    "least": (
        "Low end of its 95% interval",
        "IF({accuracy}+0=0,0,100*BETAINV(0.025,{right},{marked}-{right}+1))",
    ),
    "most": ("High end", "IF({accuracy}+0=100,100,100*BETAINV(0.975,{right}+1,{marked}-{right}))"),
}
MONTHS = 12
HOW_TO = "Change the yellow cells. The line at the top follows them, and weighs monthly cost alone."
PRICE_LABELS: dict[PriceKind, str] = {
    "monthly": "Monthly rent of a server",
    "hourly": "Hourly rent of a server",
    "own": "Purchase price of a server",
    "input": "Price per million tokens in",
    "output": "Price per million tokens out",
    "cached_input": "Price per million cached tokens in",
}


def _per_million_requests(lengths: str, prices: str) -> str:
    """Returns a formula for an API's price for a million requests, from rows with these prefixes.

    With no price for cached input, all input is at the full price.
    """
    full, cached, share = f"{{{prices}input}}", f"{{{prices}cached_input}}", f"{{{lengths}_cached}}"
    price_in = f"IF(ISNUMBER({cached}),(1-{share})*{full}+{share}*{cached},{full})"
    return f"{{{lengths}_in}}*{price_in}+{{{lengths}_out}}*{{{prices}output}}"


BY_THE_TOKEN = _per_million_requests("api", "")


def to_workbook(snapshot: Snapshot) -> bytes:
    """Returns the .xlsx file for a snapshot's budget, headed by its verdict and caveats."""
    assumptions, report = snapshot.question.assumptions, snapshot.report
    notes = [
        f"On {snapshot.created_at:%Y-%m-%d}: {report.headline} {report.reason}",
        *report.caveats,
        f"Capacity is for {assumptions.sla.describe()}.",
    ]
    return budget_workbook(report.title, notes, snapshot.frozen_servers(), assumptions)


def budget_workbook(
    title: str, notes: Sequence[str], candidates: Sequence[Assessment], assumptions: Assumptions
) -> bytes:
    """Returns the .xlsx file for these candidates, with `notes` as paragraphs at the top."""
    output, symbol = io.BytesIO(), SYMBOLS[assumptions.currency]
    servers = [candidate for candidate in candidates if not candidate.is_billed_by_token]
    apis = [candidate for candidate in candidates if candidate.is_billed_by_token]
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        sheet = BudgetSheet(book, symbol)
        sheet.heading(title)
        names_length = sum(len(candidate.name) for candidate in candidates)
        answer_row = (
            sheet.wide_row(2 + 2 * names_length // LINE_LENGTH) if len(candidates) > 1 else None
        )
        problem_row = sheet.wide_row(1)
        if sources := price_note(candidates, assumptions):
            notes = [*notes, f"As exported: {sources}"]
        for text in (*notes, HOW_TO if len(candidates) > 1 else "Change the yellow cells."):
            sheet.paragraph(text)
        _traffic_rows(book, sheet, assumptions)
        # Servers are counted from {traffic}, which is in the same unit as {capacity}.
        sheet.cells["traffic"] = sheet.cells["users" if assumptions.counts_users else "peak"]
        if servers:
            _fleet_inputs(sheet, assumptions)
            _server_inputs(sheet, servers, assumptions)
            add_fleet_sheet(book, sheet, servers)
        if apis:
            _api_candidate_rows(sheet, apis, assumptions)
        if servers:
            _hosted_api_rows(sheet, candidates, assumptions)
            _result_rows(
                sheet, servers, assumptions, cost.api_bill(candidates, assumptions).monthly
            )
        if any(candidate.score for candidate in servers):
            _per_correct_on_servers(sheet, servers, assumptions)
        if any(candidate.score for candidate in apis):
            _accuracy_rows(sheet, apis)
            _per_correct_rows(sheet, apis, assumptions, f"({BY_THE_TOKEN})/1000")
        if answer_row is not None:
            formula, text = cheapest_sentence(
                book, _candidate_costs(sheet, servers, apis, assumptions), symbol
            )
            sheet.sheet.write_formula(answer_row, 0, f"={formula}", sheet.answer, text)
        problem = f"={sheet.checks.first_problem()}"
        sheet.sheet.write_formula(problem_row, 0, problem, sheet.warning, "")
    return output.getvalue()


def _assumption_row(
    sheet: BudgetSheet, name: str, label: str, field: str, assumptions: Assumptions
) -> None:
    """Adds an editable row for one field of the assumptions."""
    whole = field in ("spares", "write_off_months")
    sheet.numbers(name, label, RANGES[field], getattr(assumptions, field), whole=whole)


def _traffic_rows(book: Any, sheet: BudgetSheet, assumptions: Assumptions) -> None:
    """Adds the traffic rows, which always define {peak} and {factor}.

    What the user gave becomes an input, and what the app derives from it becomes a formula.
    """
    peak, factor = "Peak traffic (req/s)", "Peak ÷ average"
    from_profile = f"{factor}, from the profile"
    sheet.heading(f"Assumptions, in {assumptions.currency}")
    if pace := assumptions.shared_pace_rps:
        _assumption_row(sheet, "users", "Users at once", "users", assumptions)
        sheet.numbers("pace", "Requests a second from each user", PACE_RANGE, pace)
        _assumption_row(sheet, "factor", factor, "peak_factor", assumptions)
        sheet.formula("peak", peak, "{users}*{pace}", "rate", assumptions.peak)
    elif assumptions.traffic_by == "day":
        _assumption_row(sheet, "day", "Requests a day", "requests_per_day", assumptions)
        _assumption_row(sheet, "factor", factor, "peak_factor", assumptions)
        sheet.formula("peak", peak, "{day}/86400*{factor}", "rate", assumptions.peak)
    elif assumptions.has_profile and (
        assumptions.profile_hides_peak or assumptions.burst_allowance > 1
    ):
        busiest = "Average in the profile's busiest row (req/s)"
        sheet.numbers("busiest", busiest, RANGES["peak_rps"], assumptions.busiest_rps)
        rise = "{bursts}"
        if assumptions.profile_hides_peak:
            label = "Busiest hour ÷ that average"
            _assumption_row(sheet, "within", label, "peak_factor", assumptions)
            rise += "*{within}"
        sheet.numbers("bursts", "Burst factor", RANGES["burst_factor"], assumptions.burst_allowance)
        sheet.formula("peak", peak, f"{{busiest}}*{rise}", "rate", assumptions.peak)
        _profile_sheet(book, sheet, assumptions)
        formula = f"{rise}/AVERAGE({{averages}})"
        sheet.formula("factor", from_profile, formula, "rate", 1 / assumptions.average_share)
    elif assumptions.has_profile:
        sheet.numbers("peak", peak, RANGES["peak_rps"], assumptions.peak)
        _profile_sheet(book, sheet, assumptions)
        formula = "1/AVERAGE({averages})"
        sheet.formula("factor", from_profile, formula, "rate", 1 / assumptions.average_share)
    else:
        sheet.numbers("peak", peak, RANGES["peak_rps"], assumptions.peak)
        _assumption_row(sheet, "factor", factor, "peak_factor", assumptions)


def _profile_sheet(book: Any, budget: BudgetSheet, assumptions: Assumptions) -> None:
    """Adds the "Profile" sheet, whose columns formulas refer to as {shares} and {averages}."""
    sheet, peaks = book.add_worksheet("Profile"), assumptions.hourly_peaks
    highest = max(peaks)
    sheet.write_row(0, 0, ["Hour", "Its peak ÷ the highest", "Its average ÷ the highest"])
    for hour, (peak, requests) in enumerate(zip(peaks, assumptions.hourly_requests, strict=True)):
        sheet.write_row(hour + 1, 0, [hour, peak / highest, requests / highest])
    sheet.set_column(1, 2, 24)
    for name, column in (("shares", "B"), ("averages", "C")):
        budget.cells[name] = [f"Profile!${column}$2:${column}${len(peaks) + 1}"]


def _fleet_inputs(sheet: BudgetSheet, assumptions: Assumptions) -> None:
    _assumption_row(sheet, "growth", "Growth a month (%)", "growth_pct", assumptions)
    _assumption_row(sheet, "use", "Target utilisation", "utilisation", assumptions)
    _assumption_row(sheet, "spares", "Spare servers", "spares", assumptions)
    sheet.choice("way", "Way to pay", list(PAYMENT_METHODS), assumptions.pay)
    scales = "yes" if assumptions.autoscale else "no"
    sheet.choice("scales", "Rented by the hour, the fleet scales", ["no", "yes"], scales)
    _assumption_row(sheet, "months", "Write-off period (months)", "write_off_months", assumptions)
    kwh = assumptions.in_result_currency(
        Money(assumptions.electricity_price, assumptions.electricity_currency)
    )
    sheet.numbers("kwh", "Price of a kWh", RANGES["electricity_price"], kwh)
    _assumption_row(sheet, "host", "Host power (W)", "host_watts", assumptions)
    _assumption_row(sheet, "overhead", "Overhead (%)", "overhead_pct", assumptions)


def _price_row(
    sheet: BudgetSheet, kind: PriceKind, prices: Sequence[Price | None], assumptions: Assumptions
) -> None:
    """Adds a row of prices, with their sources unless all are the user's own."""
    amounts = (assumptions.in_result_currency(price.money) if price else None for price in prices)
    sourced = any(price and (price.origin != "yours" or price.source) for price in prices)
    sources = [price.basis() if price else "" for price in prices] if sourced else []
    sheet.numbers(kind, PRICE_LABELS[kind], PRICE_RANGES[kind], *amounts, sources=sources)


def _length_rows(sheet: BudgetSheet, prefix: str, candidates: Sequence[Assessment]) -> None:
    """Adds the rows of input and output tokens, whose names start with `prefix`."""
    for end, field in (("in", "input_tokens"), ("out", "output_tokens")):
        lengths = (getattr(candidate, field) or None for candidate in candidates)
        sheet.numbers(f"{prefix}_{end}", f"Tokens {end} per request", RANGES[field], *lengths)


def _server_inputs(
    sheet: BudgetSheet, candidates: Sequence[Assessment], assumptions: Assumptions
) -> None:
    sheet.heading("Each model", *(candidate.name for candidate in candidates))
    capacities = [each.capacity for each in candidates]
    for name, label, rates in (
        ("capacity", "for the budget", [each.for_budget for each in capacities]),
        ("worst", "at worst", [each.at_worst for each in capacities]),
        ("best", "at best", [each.at_best for each in capacities]),
    ):
        known = (rps if rps and rps < math.inf else None for rps in rates)
        if pace := assumptions.shared_pace_rps:
            known = (rps and round(rps / pace, DIGITS) for rps in known)
        sheet.numbers(name, f"Capacity {label} ({unit_name(assumptions)})", CAPACITY_RANGE, *known)
    for way in PAYMENT_METHODS:
        _price_row(
            sheet,
            way,
            [cost.price_of(candidate, way) for candidate in candidates],
            assumptions,
        )
    sheet.numbers(
        "card",
        "Card power (W)",
        RANGES["card_watts"],
        *(candidate.card_watts for candidate in candidates),
    )
    _length_rows(sheet, "model", candidates)


def _api_candidate_rows(
    sheet: BudgetSheet, apis: Sequence[Assessment], assumptions: Assumptions
) -> None:
    """Adds the prices, lengths and monthly bill of the candidates that are hosted APIs."""
    sheet.heading("Paid for by the token", *(api.name for api in apis))
    for kind in (*PER_TOKEN, "cached_input"):
        _price_row(sheet, kind, [api.prices.get(kind) for api in apis], assumptions)
    _length_rows(sheet, "api", apis)
    shares = (cost.api_cached_share([api]) for api in apis)
    sheet.numbers("api_cached", CACHED_SHARE, SHARE_RANGE, *shares)
    monthly = _a_month_of(BY_THE_TOKEN)
    bills = (cost.bill(api, assumptions, assumptions.pay).monthly for api in apis)
    sheet.formula("api_bill", "Monthly cost by the token", monthly, "money", *bills)


def _a_month_of(per_million_requests: str) -> str:
    """Returns a formula for a month's cost, given one for the cost of a million requests."""
    return f"({per_million_requests})/1000000*{{peak}}/{{factor}}*{cost.SECONDS_A_MONTH}"


def _hosted_api_rows(
    sheet: BudgetSheet, candidates: Sequence[Assessment], assumptions: Assumptions
) -> None:
    """Adds the inputs for the hosted API that self-hosting is compared with.

    Its requests have the mean lengths of those candidates whose lengths are known.
    """
    sheet.heading("A hosted API to compare with")
    prices = typed_api_prices(assumptions)
    for kind in (*PER_TOKEN, "cached_input"):
        price = assumptions.in_result_currency(prices[kind].money) if kind in prices else None
        label = PRICE_LABELS[kind].replace("Price", "API price")
        source = [assumptions.api_basis if kind in prices else ""]
        sheet.numbers(f"hosted_{kind}", label, PRICE_RANGES[kind], price, sources=source)
    share = cost.api_cached_share(candidates)
    sheet.numbers("mean_cached", f"API: {CACHED_SHARE.lower()}", SHARE_RANGE, share)
    lengths = {
        end: sheet.cells[f"model_{end}"] + sheet.cells.get(f"api_{end}", [])
        for end in ("in", "out")
    }
    length_tests = [
        f"(COUNT({cell_in},{cell_out})=2)"
        for cell_in, cell_out in zip(lengths["in"], lengths["out"], strict=True)
    ]
    means = cost.api_lengths(candidates) or (None, None)
    for (end, cells), mean in zip(lengths.items(), means, strict=True):
        total = "+".join(
            f"{has_lengths}*N({cell})"
            for has_lengths, cell in zip(length_tests, cells, strict=True)
        )
        formula = f"({total})/SUM({','.join(f'1*{has_lengths}' for has_lengths in length_tests)})"
        sheet.formula(f"mean_{end}", f"API tokens {end} per request", formula, "rate", mean)


def _candidate_costs(
    sheet: BudgetSheet,
    servers: Sequence[Assessment],
    apis: Sequence[Assessment],
    assumptions: Assumptions,
) -> list[CandidateCost]:
    """Returns each candidate's monthly cost and its cell, for the sentence on which is cheapest."""

    cells = [*sheet.cells.get("bill", []), *sheet.cells.get("api_bill", [])]
    return [
        CandidateCost(
            candidate.name,
            cost.bill(candidate, assumptions, assumptions.pay).monthly,
            f"Budget!{cell}",
        )
        for candidate, cell in zip([*servers, *apis], cells, strict=True)
    ]


def _servers_needed(load: str) -> str:
    """Returns a formula for the servers that a load needs, without spares."""
    lone_servers = f"{load}/({{capacity}}*{{use}})"
    return f"ROUNDUP(ROUND({servers_formula(lone_servers)},{DIGITS}),0)"


def _average_servers(assumptions: Assumptions) -> str:
    """Returns a formula for the servers that are paid for by the hour, with PEAK as the peak."""
    if assumptions.follows_profile:
        needed = _servers_needed("{shares}*PEAK")
        scaling = f"SUMPRODUCT({needed}+({needed}=0))/{len(assumptions.hourly_requests)}+{{spares}}"
    else:
        scaling = f"MAX(1,{_servers_needed('PEAK')})/{{factor}}+1-1/{{factor}}+{{spares}}"
    return f'IF({{scales}}="yes",{scaling},IF({{scales}}="no",{_fleet_size("PEAK")},NA()))'


def _fleet_size(peak: str) -> str:
    """Returns a formula for the whole fleet at a peak: at least one server, and the spares."""
    return f"(MAX(1,{_servers_needed(peak)})+{{spares}})"


def _monthly_cost(peak: str, assumptions: Assumptions) -> str:
    """Returns a formula for the monthly cost at a peak, by whichever way to pay is chosen."""
    hourly = f"{{hourly}}*{HOURS_A_MONTH}*{_average_servers(assumptions).replace('PEAK', peak)}"
    per_server = f'IF({{way}}="own",{{owned}},IF({{way}}="monthly",{{monthly}},"{UNKNOWN}"))'
    return f'IF({{way}}="hourly",{hourly},{per_server}*{_fleet_size(peak)})'


def _accuracy_rows(sheet: BudgetSheet, candidates: Sequence[Assessment]) -> None:
    """Adds each candidate's marked and correct items, and its accuracy with a 95% interval."""
    scores = [candidate.score for candidate in candidates]
    task = next(accuracy_wording.task_name(score) for score in scores if score)
    sheet.heading(f"Accuracy on {task}", *(candidate.name for candidate in candidates))
    sheet.numbers(
        "marked",
        "Items marked",
        ITEMS_RANGE,
        *(score.marked if score else None for score in scores),
        whole=True,
    )
    correct = (score.count("correct") if score else None for score in scores)
    sheet.numbers("right", "Of those, correct", ITEMS_RANGE, *correct, whole=True)
    estimates = [score and accuracy(score) for score in scores]
    for index, (name, (label, formula)) in enumerate(_ACCURACY.items()):
        percents = (100 * estimate[index] if estimate else None for estimate in estimates)
        sheet.formula(name, label, formula, "rate", *percents)


def _per_correct_rows(
    sheet: BudgetSheet,
    candidates: Sequence[Assessment],
    assumptions: Assumptions,
    per_1000: str,
    over_lowest: str = "1",
    highest_over: str = "1",
) -> None:
    """Adds the cost of 1,000 correct answers, with its best and worst cases.

    Each text is a formula: `per_1000` for the cost of 1,000 requests, `over_lowest` for the bill ÷
    the lowest that it may be, and `highest_over` for the highest ÷ the bill.
    """
    log_saving = f"SQRT(LN({over_lowest})^2+LN({{most}}/{{accuracy}})^2)"
    log_excess = f"SQRT(LN({highest_over})^2+LN({{accuracy}}/{{least}})^2)"
    rows = {
        "per_correct": ("Per 1,000 correct answers", f"{per_1000}/{{accuracy}}*100"),
        "per_correct_low": ("At best", f"{{per_correct}}*EXP(-{log_saving})"),
        "per_correct_high": ("At worst", f"{{per_correct}}*EXP({log_excess})"),
    }
    estimates = [per_1000_correct(candidate, assumptions) for candidate in candidates]
    for index, (name, (label, formula)) in enumerate(rows.items()):
        amounts = (estimate[index] if estimate else None for estimate in estimates)
        sheet.formula(name, label, formula, "small", *amounts)


def _per_correct_on_servers(
    sheet: BudgetSheet, candidates: Sequence[Assessment], assumptions: Assumptions
) -> None:
    """Adds accuracy and the cost of correct answers, for the self-hosted candidates."""
    _accuracy_rows(sheet, candidates)
    # With no bound on the capacity, one server might do.
    lowest = _monthly_cost("{traffic}", assumptions).replace("{capacity}", "1E+12")
    over_lowest = f"{{bill}}/IF(ISNUMBER({{bill_best}}),{{bill_best}},{lowest})"
    _per_correct_rows(sheet, candidates, assumptions, "{each}", over_lowest, "{bill_worst}/{bill}")


def _range_rows(sheet: BudgetSheet, bills: Sequence[Bill], assumptions: Assumptions) -> None:
    """Adds the servers and the monthly cost at the two ends of each capacity's range."""
    ends = {
        "best": ("MAX", [(bill.servers_low, bill.monthly_low) for bill in bills]),
        "worst": ("MIN", [(bill.servers_high, bill.monthly_high) for bill in bills]),
    }
    for end, (widest, figures) in ends.items():
        # The range must still hold a capacity that the reader has typed over.
        rps = f"IF(ISNUMBER({{capacity}}),{widest}({{{end}}}+0,{{capacity}}),{{{end}}}+0)"
        servers = _fleet_size("{traffic}").replace("{capacity}", rps)
        monthly = _monthly_cost("{traffic}", assumptions).replace("{capacity}", rps)
        counts, costs = zip(*figures, strict=True)
        sheet.formula(f"servers_{end}", f"Servers at {end}", servers, "count", *counts)
        sheet.formula(f"bill_{end}", f"Monthly cost at {end}", monthly, "money", *costs)


def _result_rows(
    sheet: BudgetSheet,
    candidates: Sequence[Assessment],
    assumptions: Assumptions,
    hosted_api_monthly: float | None,
) -> None:
    """Adds the servers, the cost by each way to pay, the unit costs, and a year month by month."""
    hours, seconds = HOURS_A_MONTH, cost.SECONDS_A_MONTH
    bills = [cost.bill(candidate, assumptions, assumptions.pay) for candidate in candidates]

    def monthly_costs(way: Any) -> list[float | None]:
        return [cost.bill(candidate, assumptions, way).monthly for candidate in candidates]

    owned = f"({{own}}/{{months}}+({{card}}+{{host}})/1000*{hours}*{{kwh}})*(1+{{overhead}}/100)"
    sheet.heading("Results", *(candidate.name for candidate in candidates))
    sheet.formula(
        "servers", "Servers", _fleet_size("{traffic}"), "count", *(bill.servers for bill in bills)
    )
    sheet.formula(
        "owned",
        "An owned server, a month",
        owned,
        "money",
        *(cost.server_month(candidate, assumptions, "own") for candidate in candidates),
    )
    sheet.formula(
        "by_month",
        PAYMENT_METHODS["monthly"],
        "{servers}*{monthly}",
        "money",
        *monthly_costs("monthly"),
    )
    averages = (
        billed_servers(assumptions.peak, rps, assumptions, "hourly", candidate.fleet)
        if assumptions.peak and (rps := candidate.capacity.for_budget)
        else None
        for candidate in candidates
    )
    average = _average_servers(assumptions).replace("PEAK", "{traffic}")
    sheet.formula("average", "Servers on average, by the hour", average, "rate", *averages)
    by_the_hour = f"{{hourly}}*{hours}*{{average}}"
    sheet.formula(
        "by_hour", PAYMENT_METHODS["hourly"], by_the_hour, "money", *monthly_costs("hourly")
    )
    sheet.formula(
        "by_owning", PAYMENT_METHODS["own"], "{servers}*{owned}", "money", *monthly_costs("own")
    )
    api = _a_month_of(_per_million_requests("mean", "hosted_"))
    sheet.formula("hosted", HOSTED_API, api, "money", *[hosted_api_monthly] * len(candidates))
    sheet.formula(
        "bill",
        "Monthly cost",
        _monthly_cost("{traffic}", assumptions),
        "money",
        *(bill.monthly for bill in bills),
    )
    _range_rows(sheet, bills, assumptions)
    per_1000 = f"{{bill}}/({{peak}}/{{factor}}*{seconds})*1000"
    sheet.formula(
        "each", "Per 1,000 requests", per_1000, "small", *(bill.per_1000_requests for bill in bills)
    )
    counted = (cost.counted_tokens(candidate)[0] for candidate in candidates)
    tokens = "N({model_in})+{model_out}"
    sheet.formula("tokens", "Tokens counted per request", tokens, "count", *counted)
    per_token = "{each}/{tokens}*1000"
    sheet.formula(
        "per_token",
        "Per million tokens",
        per_token,
        "small",
        *(bill.per_million_tokens for bill in bills),
    )
    sheet.heading("Month by month", *(candidate.name for candidate in candidates))
    peaks = peaks_by_month(assumptions, MONTHS)
    for month in range(MONTHS):
        values = [
            cost.monthly_cost(candidate, assumptions, assumptions.pay, peaks[month])
            if peaks
            else None
            for candidate in candidates
        ]
        peak = f"({{traffic}}*(1+{{growth}}/100)^{month})"
        sheet.formula(
            f"month{month}",
            f"Month {month + 1}",
            _monthly_cost(peak, assumptions),
            "money",
            *values,
        )
    total = "+".join(f"{{month{month}}}" for month in range(MONTHS))
    sheet.formula("year", "Next 12 months", total, "money", *(bill.yearly for bill in bills))
