"""Exports the budget as an Excel workbook of live formulas, which mirror `bench.compare.cost`.

In a formula, a name in braces stands for an earlier row: see `bench.export.sheet`.
"""

import io
import math
from collections.abc import Sequence
from typing import Any

import xlsxwriter
from msgspec.structs import replace

from bench.compare import cost
from bench.compare.assessment import Assessment, with_servers
from bench.compare.cost import per_1000_correct
from bench.compare.payback import alternative_api
from bench.compare.pricing import typed_api_prices
from bench.compare.report.price_sources import has_typed_lengths, price_note
from bench.compare.servers import DIGITS
from bench.compare.snapshot import Snapshot
from bench.compare.users import unit_name
from bench.core.assumptions import (
    AMOUNT_RANGES,
    CAPACITY_RANGE,
    PAYMENT_METHODS,
    RANGES,
    Assumptions,
    PaymentMethod,
)
from bench.core.money import SYMBOLS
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
from bench.export import cost_formulas as formulas
from bench.export.batch_rows import batch_rows
from bench.export.cheapest_formula import CandidateCost, cheapest_sentence
from bench.export.cost_formulas import Column
from bench.export.fleet_sheet import add_fleet_sheet
from bench.export.payback_rows import payback_rows
from bench.export.result_rows import result_rows
from bench.export.sheet import LINE_LENGTH, UNKNOWN, BudgetSheet, fit_to_paper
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
SECONDS_RANGE = Range("A request's time", 0, 100_000)
OWNED_RANGE = Range("Servers that you own", 0, 1_000_000)
WAY_TO_PAY = "Way to pay"
PER_MILLION = "API price of a million requests"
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
        *([f"As exported: {report.brief.ask}"] if report.brief else []),
        *report.caveats,
        f"Capacity is for {assumptions.sla.describe()}.",
    ]
    servers = snapshot.frozen_servers()
    return budget_workbook(report.title, notes, servers, assumptions, snapshot.ways_paid)


def budget_workbook(
    title: str,
    notes: Sequence[str],
    candidates: Sequence[Assessment],
    assumptions: Assumptions,
    ways_paid: Sequence[PaymentMethod] = (),
) -> bytes:
    """Returns the .xlsx file for these candidates, with `notes` as paragraphs at the top.

    `ways_paid` gives each self-hosted candidate a way to pay of its own.
    """
    output, symbol = io.BytesIO(), SYMBOLS[assumptions.currency]
    servers = with_servers(candidates)
    apis = [candidate for candidate in candidates if candidate.is_billed_by_token]
    ways = ways_paid or [assumptions.pay] * len(servers)
    columns = [
        Column(x, replace(assumptions, pay=way)) for x, way in zip(servers, ways, strict=True)
    ]
    has_batch = any(cost.batch(*each) for each in columns)
    is_monthly = bool(assumptions.peak) or not has_batch
    hosted = cost.api_bill(candidates, assumptions).monthly if ways_paid and not apis else None
    has_rivals = bool(len(candidates) > 1 or hosted) and is_monthly
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        sheet = BudgetSheet(book, symbol)
        sheet.heading(title)
        names_length = sum(len(candidate.name) for candidate in candidates)
        answer_row = sheet.wide_row(2 + 2 * names_length // LINE_LENGTH) if has_rivals else None
        problem_row = sheet.wide_row(1)
        if sources := price_note(candidates, assumptions):
            notes = [*notes, f"As exported: {sources}"]
        for text in (*notes, HOW_TO if has_rivals else "Change the yellow cells."):
            sheet.paragraph(text)
        sheet.heading(f"Assumptions, in {assumptions.currency}")
        if is_monthly:
            _traffic_rows(book, sheet, assumptions)
        if servers:
            _cost_inputs(sheet, assumptions, is_monthly, has_own_ways=bool(ways_paid))
            _server_inputs(sheet, columns, is_monthly, ways_paid)
        if has_batch:
            batch_rows(sheet, columns)
        if is_monthly:
            _monthly_rows(book, sheet, columns, apis, assumptions)
        if answer_row is not None:
            costs = _candidate_costs(sheet, columns, apis, assumptions)
            if hosted:  # a plan is about the API, so its line is the lead against the API
                api = CandidateCost(HOSTED_API, hosted, f"Budget!{sheet.cells['hosted'][0]}")
                costs = [costs[0], api]
            formula, text = cheapest_sentence(book, costs, symbol)
            sheet.sheet.write_formula(answer_row, 0, f"={formula}", sheet.answer, text)
        problem = f"={sheet.checks.first_problem()}"
        sheet.sheet.write_formula(problem_row, 0, problem, sheet.warning, "")
        sheet.sheet.print_area(0, 0, sheet.row - 1, max(3, len(servers), len(apis)))
        for each in (sheet.sheet, sheet.checks.sheet):
            fit_to_paper(each)
    return output.getvalue()


def _monthly_rows(
    book: Any,
    sheet: BudgetSheet,
    columns: Sequence[Column],
    apis: Sequence[Assessment],
    assumptions: Assumptions,
) -> None:
    """Adds all that follows from the traffic: each candidate's bill, and how they compare."""
    servers = [each.server for each in columns]
    candidates = [*servers, *apis]
    if apis:
        _api_candidate_rows(sheet, apis, assumptions)
    if servers:
        add_fleet_sheet(book, sheet, servers)
        _hosted_api_rows(sheet, candidates, assumptions)
        result_rows(sheet, columns, cost.api_bill(candidates, assumptions).monthly)
    if any(candidate.score for candidate in servers):
        _per_correct_on_servers(sheet, columns)
    if any(candidate.score for candidate in apis):
        _accuracy_rows(sheet, apis)
        paid_for = [Column(api, assumptions) for api in apis]
        _per_correct_rows(sheet, paid_for, f"({BY_THE_TOKEN})/1000")
    if servers and assumptions.peak and (per_request := alternative_api(candidates, assumptions)):
        api_bill = f"MIN({','.join(sheet.cells['api_bill'])})" if apis else "{hosted}"
        payback_rows(sheet, columns, api_bill, per_request)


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
    # Servers are counted from {traffic}, which is in the same unit as {capacity}.
    sheet.cells["traffic"] = sheet.cells["users" if assumptions.counts_users else "peak"]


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


def _cost_inputs(
    sheet: BudgetSheet, assumptions: Assumptions, is_monthly: bool, has_own_ways: bool
) -> None:
    """Adds the inputs that all the servers share. A batch alone needs only some of them."""

    def amount_row(name: str, label: str, field: str) -> None:
        amount = assumptions.in_result_currency(getattr(assumptions, field))
        sheet.numbers(name, label, AMOUNT_RANGES[field], amount)

    if is_monthly:
        _assumption_row(sheet, "growth", "Growth a month (%)", "growth_pct", assumptions)
        _assumption_row(sheet, "use", "Target utilisation", "utilisation", assumptions)
        _assumption_row(sheet, "spares", "Spare servers", "spares", assumptions)
        amount_row("staff", "Staff time, a month", "staff_cost")
        scales = "yes" if assumptions.autoscale else "no"
        sheet.choice("scales", "Rented by the hour, the fleet scales", ["no", "yes"], scales)
        _assumption_row(
            sheet, "idle", "An idle card's power (% of busy)", "idle_power_pct", assumptions
        )
    if not has_own_ways:
        sheet.choice("way", WAY_TO_PAY, list(PAYMENT_METHODS), assumptions.pay)
    amount_row("host_price", "Purchase price of a host, if it is extra", "host_price")
    _assumption_row(sheet, "months", "Write-off period (months)", "write_off_months", assumptions)
    sheet.numbers("kwh", "Price of a kWh", RANGES["electricity_price"], cost.kwh_price(assumptions))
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


def _length_rows(
    sheet: BudgetSheet, prefix: str, candidates: Sequence[Assessment], assumptions: Assumptions
) -> None:
    """Adds the rows of input and output tokens, whose names start with `prefix`."""
    for end, field in (("in", "input_tokens"), ("out", "output_tokens")):
        lengths = (getattr(candidate, field) or None for candidate in candidates)
        sheet.numbers(f"{prefix}_{end}", f"Tokens {end} per request", RANGES[field], *lengths)
    typed = ["typed in" if has_typed_lengths(each, assumptions) else "" for each in candidates]
    if any(typed):
        sheet.texts("As exported, those lengths were", *typed)


def _server_inputs(
    sheet: BudgetSheet,
    columns: Sequence[Column],
    is_monthly: bool,
    ways_paid: Sequence[PaymentMethod],
) -> None:
    servers, assumptions = [each.server for each in columns], columns[0].assumptions
    sheet.heading("Each model", *(each.name for each in servers))
    if ways_paid:
        sheet.texts("A server's cards", *(each.hardware or UNKNOWN for each in servers))
        sheet.choice("way", WAY_TO_PAY, list(PAYMENT_METHODS), *ways_paid)
    if is_monthly:
        _capacity_rows(sheet, servers, assumptions)
        _length_rows(sheet, "model", servers, assumptions)
        seconds = (each.request_s for each in servers)
        sheet.numbers("request", "A request at a light load (seconds)", SECONDS_RANGE, *seconds)
    for way in PAYMENT_METHODS:
        _price_row(sheet, way, [cost.price_of(each, way) for each in servers], assumptions)
    have = (each.replicas or 0 for each in servers)
    sheet.numbers("have", "Servers that you already own", OWNED_RANGE, *have, whole=True)
    sheet.numbers("card", "Card power (W)", RANGES["card_watts"], *(x.card_watts for x in servers))
    busy = f"({{card}}+{{host}})/1000*{HOURS_A_MONTH}*{{kwh}}"
    owned = f"({formulas.price_to_buy('1')}/{{months}}+{busy})*(1+{{overhead}}/100)"
    months = (cost.server_month(each, assumptions, "own") for each in servers)
    sheet.formula("owned", "A month of one owned server at full load", owned, "money", *months)


def _capacity_rows(
    sheet: BudgetSheet, servers: Sequence[Assessment], assumptions: Assumptions
) -> None:
    capacities = [each.capacity for each in servers]
    for name, label, rates in (
        ("capacity", "for the budget", [each.for_budget for each in capacities]),
        ("worst", "at worst", [each.at_worst for each in capacities]),
        ("best", "at best", [each.at_best for each in capacities]),
    ):
        known = (rps if rps and rps < math.inf else None for rps in rates)
        if pace := assumptions.shared_pace_rps:
            known = (rps and round(rps / pace, DIGITS) for rps in known)
        sheet.numbers(name, f"Capacity {label} ({unit_name(assumptions)})", CAPACITY_RANGE, *known)
    if any(each.kind == "typed" for each in capacities):
        typed = ("typed in" if each.kind == "typed" else "" for each in capacities)
        sheet.texts("As exported, that capacity was", *typed)


def _api_candidate_rows(
    sheet: BudgetSheet, apis: Sequence[Assessment], assumptions: Assumptions
) -> None:
    """Adds the prices, lengths and monthly bill of the candidates that are hosted APIs."""
    sheet.heading("Paid for by the token", *(api.name for api in apis))
    for kind in (*PER_TOKEN, "cached_input"):
        _price_row(sheet, kind, [api.prices.get(kind) for api in apis], assumptions)
    _length_rows(sheet, "api", apis, assumptions)
    shares = (cost.api_cached_share([api]) for api in apis)
    sheet.numbers("api_cached", CACHED_SHARE, SHARE_RANGE, *shares)
    monthly = formulas.a_month_of(BY_THE_TOKEN)
    bills = (cost.bill(api, assumptions, assumptions.pay).monthly for api in apis)
    sheet.formula("api_bill", "Monthly cost by the token", monthly, "money", *bills)


def _hosted_api_rows(
    sheet: BudgetSheet, candidates: Sequence[Assessment], assumptions: Assumptions
) -> None:
    """Adds the inputs for the hosted API that self-hosting is compared with.

    Its requests have the mean lengths of those candidates whose lengths are known.
    """
    sheet.heading("A hosted API to compare with")
    if assumptions.api_spend and (requests := assumptions.requests_a_month):
        # Both are inputs, so that the API's bill follows a change in the traffic above.
        spend = assumptions.in_result_currency(assumptions.api_spend)
        sheet.numbers("spend", "Spend on the API, a month", AMOUNT_RANGES["api_spend"], spend)
        daily = requests * 24 / HOURS_A_MONTH
        sheet.numbers("spent_on", "For this many requests a day", RANGES["requests_per_day"], daily)
        formula = f"{{spend}}/({{spent_on}}*{HOURS_A_MONTH}/24)*1000000"
        sheet.formula("hosted_price", PER_MILLION, formula, "money", spend / requests * 1e6)
        return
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
    per_request = cost.api_request_cost(candidates, assumptions)
    formula = _per_million_requests("mean", "hosted_")
    sheet.formula("hosted_price", PER_MILLION, formula, "money", per_request and per_request * 1e6)


def _candidate_costs(
    sheet: BudgetSheet,
    columns: Sequence[Column],
    apis: Sequence[Assessment],
    assumptions: Assumptions,
) -> list[CandidateCost]:
    """Returns each candidate's monthly cost and its cell, for the sentence on which is cheapest."""
    cells = [*sheet.cells.get("bill", []), *sheet.cells.get("api_bill", [])]
    everyone = [*columns, *(Column(api, assumptions) for api in apis)]
    return [
        CandidateCost(each.server.name, each.bill.monthly, f"Budget!{cell}")
        for each, cell in zip(everyone, cells, strict=True)
    ]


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
    columns: Sequence[Column],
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
    estimates = [per_1000_correct(*each) for each in columns]
    for index, (name, (label, formula)) in enumerate(rows.items()):
        amounts = (estimate[index] if estimate else None for estimate in estimates)
        sheet.formula(name, label, formula, "small", *amounts)


def _per_correct_on_servers(sheet: BudgetSheet, columns: Sequence[Column]) -> None:
    """Adds accuracy and the cost of correct answers, for the self-hosted candidates."""
    _accuracy_rows(sheet, [each.server for each in columns])
    # With no bound on the capacity, one server might do.
    today = formulas.monthly_cost("{traffic}", columns[0].assumptions)
    lowest = today.replace("{capacity}", "1E+12")
    over_lowest = f"{{bill}}/IF(ISNUMBER({{bill_best}}),{{bill_best}},{lowest})"
    _per_correct_rows(sheet, columns, "{each}", over_lowest, "{bill_worst}/{bill}")
