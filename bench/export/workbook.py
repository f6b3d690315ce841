"""The budget as a workbook of live formulas, which mirror `decide.cost`."""

import io
import math
from collections.abc import Sequence
from typing import Any

import xlsxwriter

from bench.compare import cost
from bench.compare.assessment import Assessment
from bench.compare.cost import per_1000_correct
from bench.compare.snapshot import Snapshot
from bench.core.assumptions import CAPACITY_RANGE, RANGES, WAYS, Assumptions
from bench.core.money import SYMBOLS, Money
from bench.core.prices import HOSTED_API, PER_TOKEN, PRICE_RANGES, Kind, Price, Range
from bench.evaluate import accuracy_wording as words
from bench.export.cheapest_formula import Entry, cheaper_line
from bench.export.sheet import LINE_LENGTH, UNKNOWN, Sheet
from bench.stats.accuracy import accuracy

ITEMS = Range("Items", 0, 1_000_000_000)
_ACCURACY = {
    "accuracy": ("Accuracy (%)", "IF({right}>{marked},NA(),100*{right}/{marked})"),
    "least": (
        "Low end of its 95% interval",
        "IF({accuracy}+0=0,0,100*BETAINV(0.025,{right},{marked}-{right}+1))",
    ),
    "most": ("High end", "IF({accuracy}+0=100,100,100*BETAINV(0.975,{right}+1,{marked}-{right}))"),
}


def accuracy_rows(sheet: Sheet, sides: Sequence[Assessment]) -> None:
    scores = [side.score for side in sides]
    task = next(words.task_name(score) for score in scores if score)
    sheet.heading(f"Accuracy on {task}", *(side.name for side in sides))
    sheet.numbers(
        "marked", "Items marked", ITEMS, *(x.marked if x else None for x in scores), whole=True
    )
    right = (x.count("correct") if x else None for x in scores)
    sheet.numbers("right", "Of those, correct", ITEMS, *right, whole=True)
    found = [score and accuracy(score) for score in scores]
    for index, (name, (label, formula)) in enumerate(_ACCURACY.items()):
        sheet.formula(name, label, formula, "rate", *(100 * x[index] if x else None for x in found))


def cost_rows(
    sheet: Sheet, sides: Sequence[Assessment], given: Assumptions, each: str, over_best: str = "1"
) -> None:
    """`each` is a formula for 1,000 requests, and `over_best` one for the bill ÷ its lowest."""
    down = f"SQRT(LN({over_best})^2+LN({{most}}/{{accuracy}})^2)"
    rows = {
        "per_correct": ("Per 1,000 correct answers", f"{each}/{{accuracy}}*100"),
        "per_correct_low": ("At best", f"{{per_correct}}*EXP(-{down})"),
        "per_correct_high": ("At worst", "{per_correct}*{accuracy}/{least}"),
    }
    found = [per_1000_correct(side, given) for side in sides]
    for index, (name, (label, formula)) in enumerate(rows.items()):
        sheet.formula(name, label, formula, "small", *(x[index] if x else None for x in found))


MONTHS = 12
HOW_TO = "Change the yellow cells. The line at the top follows them, and weighs monthly cost alone."
BY_THE_TOKEN = "{api_in}*{input}+{api_out}*{output}"
"""An API's price for a million requests."""
PRICE_LABELS: dict[Kind, str] = {
    "monthly": "Monthly rent of a server",
    "hourly": "Hourly rent of a server",
    "own": "Purchase price of a server",
    "input": "Price per million tokens in",
    "output": "Price per million tokens out",
}


def to_workbook(snapshot: Snapshot) -> bytes:
    given, report = snapshot.question.assumptions, snapshot.report
    notes = [
        f"On {snapshot.created_at:%Y-%m-%d}: {report.headline} {report.reason}",
        *report.caveats,
        f"Capacity is for {given.sla.describe()}.",
    ]
    return budget_workbook(report.title, notes, snapshot.frozen_servers(), given)


def budget_workbook(
    title: str, notes: Sequence[str], sides: Sequence[Assessment], given: Assumptions
) -> bytes:
    output, symbol = io.BytesIO(), SYMBOLS[given.currency]
    servers, apis = (
        [x for x in sides if not x.is_billed_by_token],
        [x for x in sides if x.is_billed_by_token],
    )
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        sheet = Sheet(book, symbol)
        sheet.heading(title)
        names = sum(len(side.name) for side in sides)
        answer_row = sheet.wide_row(2 + 2 * names // LINE_LENGTH) if len(sides) > 1 else None
        problem_row = sheet.wide_row(1)
        for text in (*notes, HOW_TO if len(sides) > 1 else "Change the yellow cells."):
            sheet.paragraph(text)
        _traffic(book, sheet, given)
        if servers:
            _fleet_inputs(sheet, given)
            _server_inputs(sheet, servers, given)
        if apis:
            _by_the_token(sheet, apis, given)
        if servers:
            _hosted_api(sheet, sides, given)
            _results(sheet, servers, given, cost.api_bill(sides, given).monthly)
        if any(side.score for side in servers):
            _per_correct_on_servers(sheet, servers, given)
        if any(side.score for side in apis):
            accuracy_rows(sheet, apis)
            cost_rows(sheet, apis, given, f"({BY_THE_TOKEN})/1000")
        if answer_row is not None:
            formula, text = cheaper_line(book, _entries(sheet, servers, apis, given), symbol)
            sheet.sheet.write_formula(answer_row, 0, f"={formula}", sheet.answer, text)
        problem = f"={sheet.checks.first_problem()}"
        sheet.sheet.write_formula(problem_row, 0, problem, sheet.warning, "")
    return output.getvalue()


def _assumption(sheet: Sheet, name: str, label: str, field: str, given: Assumptions) -> None:
    whole = field in ("spares", "write_off_months")
    sheet.numbers(name, label, RANGES[field], getattr(given, field), whole=whole)


def _traffic(book: Any, sheet: Sheet, given: Assumptions) -> None:
    """What the user gave is an input, and what the app works out from that is a formula."""
    peak, factor = "Peak traffic (req/s)", "Peak ÷ average"
    from_profile = f"{factor}, from the profile"
    sheet.heading(f"Assumptions, in {given.currency}")
    if given.traffic_by == "day":
        _assumption(sheet, "day", "Requests a day", "requests_per_day", given)
        _assumption(sheet, "factor", factor, "peak_factor", given)
        sheet.formula("peak", peak, "{day}/86400*{factor}", "rate", given.peak)
    elif given.profile_hides_peak:
        busiest = "Average in the profile's busiest row (req/s)"
        sheet.numbers("busiest", busiest, RANGES["peak_rps"], given.busiest_rps)
        _assumption(sheet, "within", "Peak ÷ that average", "peak_factor", given)
        sheet.formula("peak", peak, "{busiest}*{within}", "rate", given.peak)
        _profile(book, sheet, given)
        formula = "{within}/AVERAGE({averages})"
        sheet.formula("factor", from_profile, formula, "rate", 1 / given.average_share)
    elif given.has_profile:
        sheet.numbers("peak", peak, RANGES["peak_rps"], given.peak)
        _profile(book, sheet, given)
        formula = "1/AVERAGE({averages})"
        sheet.formula("factor", from_profile, formula, "rate", 1 / given.average_share)
    else:
        sheet.numbers("peak", peak, RANGES["peak_rps"], given.peak)
        _assumption(sheet, "factor", factor, "peak_factor", given)


def _profile(book: Any, budget: Sheet, given: Assumptions) -> None:
    sheet, peaks = book.add_worksheet("Profile"), given.hourly_peaks
    highest = max(peaks)
    sheet.write_row(0, 0, ["Hour", "Its peak ÷ the highest", "Its average ÷ the highest"])
    for hour, (peak, requests) in enumerate(zip(peaks, given.hourly_requests, strict=True)):
        sheet.write_row(hour + 1, 0, [hour, peak / highest, requests / highest])
    sheet.set_column(1, 2, 24)
    for name, column in (("shares", "B"), ("averages", "C")):
        budget.cells[name] = [f"Profile!${column}$2:${column}${len(peaks) + 1}"]


def _fleet_inputs(sheet: Sheet, given: Assumptions) -> None:
    _assumption(sheet, "growth", "Growth a month (%)", "growth_pct", given)
    _assumption(sheet, "use", "Target utilisation", "utilisation", given)
    _assumption(sheet, "spares", "Spare servers", "spares", given)
    sheet.choice("way", "Way to pay", list(WAYS), given.pay)
    _assumption(sheet, "months", "Write-off period (months)", "write_off_months", given)
    kwh = given.shown(Money(given.electricity_price, given.electricity_currency))
    sheet.numbers("kwh", "Price of a kWh", RANGES["electricity_price"], kwh)
    _assumption(sheet, "host", "Host power (W)", "host_watts", given)
    _assumption(sheet, "overhead", "Overhead (%)", "overhead_pct", given)


def _prices(sheet: Sheet, kind: Kind, prices: Sequence[Price | None], given: Assumptions) -> None:
    amounts = (given.shown(price.money) if price else None for price in prices)
    sourced = any(price and price.origin != "yours" for price in prices)
    sources = [price.basis() if price else "" for price in prices] if sourced else []
    sheet.numbers(kind, PRICE_LABELS[kind], PRICE_RANGES[kind], *amounts, sources=sources)


def _lengths(sheet: Sheet, owner: str, sides: Sequence[Assessment]) -> None:
    for end, field in (("in", "input_tokens"), ("out", "output_tokens")):
        lengths = (getattr(side, field) or None for side in sides)
        sheet.numbers(f"{owner}_{end}", f"Tokens {end} per request", RANGES[field], *lengths)


def _server_inputs(sheet: Sheet, sides: Sequence[Assessment], given: Assumptions) -> None:
    sheet.heading("Each model", *(side.name for side in sides))
    capacities = (side.capacity.for_budget or None for side in sides)
    sheet.numbers("capacity", "Capacity for the budget (req/s)", CAPACITY_RANGE, *capacities)
    for way in WAYS:
        _prices(sheet, way, [cost.price_of(side, given, way) for side in sides], given)
    sheet.numbers("card", "Card power (W)", RANGES["card_watts"], *(x.card_watts for x in sides))
    _lengths(sheet, "model", sides)


def _by_the_token(sheet: Sheet, apis: Sequence[Assessment], given: Assumptions) -> None:
    sheet.heading("Paid for by the token", *(api.name for api in apis))
    for kind in PER_TOKEN:
        _prices(sheet, kind, [api.prices[kind] for api in apis], given)
    _lengths(sheet, "api", apis)
    monthly = _a_month_of(BY_THE_TOKEN)
    bills = (cost.bill(api, given, given.pay).monthly for api in apis)
    sheet.formula("api_bill", "Monthly cost by the token", monthly, "money", *bills)


def _a_month_of(per_million_requests: str) -> str:
    return f"({per_million_requests})/1000000*{{peak}}/{{factor}}*{cost.SECONDS_A_MONTH}"


def _hosted_api(sheet: Sheet, sides: Sequence[Assessment], given: Assumptions) -> None:
    """Its requests are as long as the mean of the candidates' whose lengths are known."""
    sheet.heading("A hosted API to compare with")
    amounts = (given.api_input_price, given.api_output_price)
    for end, kind, amount in zip(("in", "out"), PER_TOKEN, amounts, strict=True):
        price = None if amount is None else given.shown(Money(amount, given.api_currency))
        label, source = f"API price per million tokens {end}", [given.api_basis]
        sheet.numbers(f"hosted_{end}", label, PRICE_RANGES[kind], price, sources=source)
    lengths = {
        x: sheet.cells[f"model_{x}"] + sheet.cells.get(f"api_{x}", []) for x in ("in", "out")
    }
    known = [f"(COUNT({a},{b})=2)" for a, b in zip(*lengths.values(), strict=True)]
    means = cost.api_lengths(sides) or (None, None)
    for (end, cells), mean in zip(lengths.items(), means, strict=True):
        total = "+".join(f"{both}*N({cell})" for both, cell in zip(known, cells, strict=True))
        formula = f"({total})/SUM({','.join(f'1*{both}' for both in known)})"
        sheet.formula(f"mean_{end}", f"API tokens {end} per request", formula, "rate", mean)


def _entries(
    sheet: Sheet, servers: Sequence[Assessment], apis: Sequence[Assessment], given: Assumptions
) -> list[Entry]:
    def entry(side: Assessment, bill_cell: str, tests: Sequence[str]) -> Entry:
        price, monthly = cost.price_in_use(side, given), cost.bill(side, given, given.pay).monthly
        marked, test = bool(price and price.is_placeholder), f"OR({','.join(tests) or 0})"
        return Entry(side.name, monthly, f"Budget!{bill_cell}", marked, test)

    entries = []
    for index, side in enumerate(servers):
        tests = [
            f'AND({sheet.cells["way"][0]}="{way}",{sheet.inputs[way][index].unchanged})'
            for way in WAYS
            if (price := cost.price_of(side, given, way)) and price.is_placeholder
        ]
        entries.append(entry(side, sheet.cells["bill"][index], tests))
    for index, api in enumerate(apis):
        tests = [
            sheet.inputs[x][index].unchanged for x in PER_TOKEN if api.prices[x].is_placeholder
        ]
        entries.append(entry(api, sheet.cells["api_bill"][index], tests))
    return entries


def _needed(load: str) -> str:
    return f"ROUNDUP(ROUND({load}/({{capacity}}*{{use}}),{cost.DIGITS}),0)"


def _billed_by_the_hour(given: Assumptions) -> str:
    """A formula for the average number of servers, with PEAK standing for the peak's cell."""
    if not given.follows_profile:
        return f"(MAX(1,{_needed('PEAK')})/{{factor}}+1-1/{{factor}}+{{spares}})"
    needed = _needed("{shares}*PEAK")
    return f"(SUMPRODUCT({needed}+({needed}=0))/{len(given.hourly_requests)}+{{spares}})"


def _servers(peak: str) -> str:
    return f"(MAX(1,{_needed(peak)})+{{spares}})"


def _monthly(peak: str, given: Assumptions) -> str:
    hourly = f"{{hourly}}*{cost.HOURS_A_MONTH}*{_billed_by_the_hour(given).replace('PEAK', peak)}"
    each = f'IF({{way}}="own",{{owned}},IF({{way}}="monthly",{{monthly}},"{UNKNOWN}"))'
    return f'IF({{way}}="hourly",{hourly},{each}*{_servers(peak)})'


def _per_correct_on_servers(sheet: Sheet, sides: Sequence[Assessment], given: Assumptions) -> None:
    accuracy_rows(sheet, sides)
    bounds = (x if (x := side.capacity.at_best) and x < math.inf else None for side in sides)
    sheet.numbers("best", "Capacity at best (req/s)", CAPACITY_RANGE, *bounds)
    at_best = "IF(ISNUMBER({best}),MAX({best},{capacity}),1E+12)"  # with no bound, one server
    lowest = _monthly("{peak}", given).replace("{capacity}", at_best)
    cost_rows(sheet, sides, given, "{each}", f"{{bill}}/{lowest}")


def _results(
    sheet: Sheet, sides: Sequence[Assessment], given: Assumptions, hosted: float | None
) -> None:
    by_hour = _billed_by_the_hour(given)
    hours, seconds = cost.HOURS_A_MONTH, cost.SECONDS_A_MONTH
    bills = [cost.bill(side, given, given.pay) for side in sides]

    def each_way(way: Any) -> list[float | None]:
        return [cost.bill(side, given, way).monthly for side in sides]

    owned = f"({{own}}/{{months}}+({{card}}+{{host}})/1000*{hours}*{{kwh}})*(1+{{overhead}}/100)"
    sheet.heading("Results", *(side.name for side in sides))
    sheet.formula("servers", "Servers", _servers("{peak}"), "count", *(b.servers for b in bills))
    sheet.formula(
        "owned",
        "An owned server, a month",
        owned,
        "money",
        *(cost.server_month(s, given, "own") for s in sides),
    )
    sheet.formula("by_month", WAYS["monthly"], "{servers}*{monthly}", "money", *each_way("monthly"))
    by_the_hour = f"{{hourly}}*{hours}*{by_hour.replace('PEAK', '{peak}')}"
    sheet.formula("by_hour", WAYS["hourly"], by_the_hour, "money", *each_way("hourly"))
    sheet.formula("by_owning", WAYS["own"], "{servers}*{owned}", "money", *each_way("own"))
    api = _a_month_of("{mean_in}*{hosted_in}+{mean_out}*{hosted_out}")
    sheet.formula("hosted", HOSTED_API, api, "money", *[hosted] * len(sides))
    sheet.formula(
        "bill", "Monthly cost", _monthly("{peak}", given), "money", *(b.monthly for b in bills)
    )
    each = f"{{bill}}/({{peak}}/{{factor}}*{seconds})*1000"
    sheet.formula(
        "each", "Per 1,000 requests", each, "small", *(b.per_1000_requests for b in bills)
    )
    counted = (cost.counted_tokens(side)[0] for side in sides)
    tokens = "N({model_in})+{model_out}"
    sheet.formula("tokens", "Tokens counted per request", tokens, "count", *counted)
    per_token = "{each}/{tokens}*1000"
    sheet.formula(
        "per_token",
        "Per million tokens",
        per_token,
        "small",
        *(b.per_million_tokens for b in bills),
    )
    sheet.heading("Month by month", *(side.name for side in sides))
    peaks = cost.peaks_by_month(given, MONTHS)
    for month in range(MONTHS):
        values = [
            cost.monthly_cost(s, given, given.pay, peaks[month]) if peaks else None for s in sides
        ]
        peak = f"({{peak}}*(1+{{growth}}/100)^{month})"
        sheet.formula(
            f"month{month}", f"Month {month + 1}", _monthly(peak, given), "money", *values
        )
    total = "+".join(f"{{month{month}}}" for month in range(MONTHS))
    sheet.formula("year", "Next 12 months", total, "money", *(b.yearly for b in bills))
