"""Adds the workbook's results: each candidate's servers, its itemised month, and its year."""

from collections.abc import Callable, Sequence

from bench.compare import cost, payback
from bench.compare.assessment import CostItems
from bench.compare.servers import billed_servers, peaks_by_month
from bench.core.assumptions import PAYMENT_METHODS, Assumptions
from bench.core.prices import HOSTED_API, HOURS_A_MONTH
from bench.export import cost_formulas as formulas
from bench.export.cost_formulas import Column, by_way
from bench.export.sheet import BudgetSheet

MONTHS = 12
_ACTIVE = "({servers}-{spares})"


def result_rows(
    sheet: BudgetSheet, columns: Sequence[Column], hosted_api_monthly: float | None
) -> None:
    names, assumptions = [each.server.name for each in columns], columns[0].assumptions
    bills = [each.bill for each in columns]
    sheet.heading("Results", *names)
    servers = formulas.fleet_size("{traffic}")
    sheet.formula("servers", "Servers", servers, "count", *(bill.servers for bill in bills))
    upfront = by_way("0*{servers}", "0*{servers}", formulas.purchases("{servers}"))
    sheet.formula("upfront", "Cash up front", upfront, "money", *(bill.upfront for bill in bills))
    monthly = formulas.monthly_cost("{traffic}", assumptions, _ACTIVE)
    sheet.formula("bill", "Monthly cost", monthly, "money", *(bill.monthly for bill in bills))
    _range_rows(sheet, columns)
    _unit_cost_rows(sheet, columns)
    sheet.heading("Ways to pay, a month", *names)
    _ways_rows(sheet, columns, assumptions)
    api = formulas.a_month_of("{hosted_price}")
    sheet.formula("hosted", HOSTED_API, api, "money", *[hosted_api_monthly] * len(columns))
    sheet.heading("What a month is made of", *names)
    _item_rows(sheet, [bill.items for bill in bills])
    sheet.heading("Cost by month, with any write-off", *names)
    _month_rows(sheet, columns, assumptions)
    sheet.heading("Cash paid, with any purchases", *names)
    _cash_rows(sheet, columns, assumptions)


def _range_rows(sheet: BudgetSheet, columns: Sequence[Column]) -> None:
    """Adds the servers and the monthly cost at the two ends of each capacity's range."""
    bills = [each.bill for each in columns]
    ends = {
        "best": ("MAX", [(bill.servers_low, bill.monthly_low) for bill in bills]),
        "worst": ("MIN", [(bill.servers_high, bill.monthly_high) for bill in bills]),
    }
    for end, (widest, figures) in ends.items():
        # The range must still hold a capacity that the reader has typed over.
        rps = f"IF(ISNUMBER({{capacity}}),{widest}({{{end}}}+0,{{capacity}}),{{{end}}}+0)"
        servers = formulas.fleet_size("{traffic}").replace("{capacity}", rps)
        active = f"({{servers_{end}}}-{{spares}})"
        monthly = formulas.monthly_cost("{traffic}", columns[0].assumptions, active)
        counts, costs = zip(*figures, strict=True)
        sheet.formula(f"servers_{end}", f"Servers at {end}", servers, "count", *counts)
        monthly = monthly.replace("{capacity}", rps)
        sheet.formula(f"bill_{end}", f"Monthly cost at {end}", monthly, "money", *costs)


def _unit_cost_rows(sheet: BudgetSheet, columns: Sequence[Column]) -> None:
    bills = [each.bill for each in columns]
    per_1000 = f"{{bill}}/({{peak}}/{{factor}}*{cost.SECONDS_A_MONTH})*1000"
    amounts = (bill.per_1000_requests for bill in bills)
    sheet.formula("each", "Per 1,000 requests", per_1000, "small", *amounts)
    counted = (cost.counted_tokens(each.server)[0] for each in columns)
    tokens = "N({model_in})+{model_out}"
    sheet.formula("tokens", "Tokens counted per request", tokens, "count", *counted)
    amounts = (bill.per_million_tokens for bill in bills)
    sheet.formula("per_token", "Per million tokens", "{each}/{tokens}*1000", "small", *amounts)


def _ways_rows(sheet: BudgetSheet, columns: Sequence[Column], assumptions: Assumptions) -> None:
    averages = (
        billed_servers(assumptions.peak, rps, assumptions, "hourly", server.fleet)
        if assumptions.peak and (rps := server.capacity.for_budget)
        else None
        for server, _ in columns
    )
    average = formulas.average_servers("{traffic}", assumptions)
    sheet.formula("average", "Servers on average, by the hour", average, "rate", *averages)
    without_staff = {
        "monthly": "{servers}*{monthly}",
        "hourly": f"{{hourly}}*{HOURS_A_MONTH}*{{average}}",
        "own": formulas.owning("{traffic}", _ACTIVE),
    }
    for way, label in PAYMENT_METHODS.items():
        amounts = (cost.bill(server, assumptions, way).monthly for server, _ in columns)
        sheet.formula(f"by_{way}", label, f"{without_staff[way]}+{{staff}}", "money", *amounts)


def _item_rows(sheet: BudgetSheet, months: Sequence[CostItems | None]) -> None:
    def row(name: str, label: str, formula: str, amount: Callable[[CostItems], float]) -> None:
        values = (amount(items) if items else None for items in months)
        # A part is shown only where the whole is known.
        sheet.formula(name, label, f"{formula}+0*{{bill}}", "money", *values)

    def if_owned(formula: str) -> str:
        return by_way("0", "0", formula)

    rent = by_way("{by_monthly}-{staff}", "{by_hourly}-{staff}", "0")
    row("rent", "Rent, with any spares", rent, lambda x: 0 if x.is_owned else x.servers + x.spares)
    electricity = if_owned(formulas.electricity("{traffic}", _ACTIVE))
    row("power", "Electricity at your traffic", electricity, lambda x: x.electricity)
    write_off = if_owned(formulas.write_off("{servers}"))
    overhead = f"({write_off}+{{power}})*{{overhead}}/100"
    row("upkeep", "Space, cooling and upkeep", overhead, lambda x: x.overhead)
    row("people", "Staff time", "{staff}", lambda x: x.staff)
    row("cash", "Cash each month", "{rent}+{power}+{upkeep}+{people}", lambda x: x.cash)
    row("written_off", "Write-off, with hosts and spares", write_off, lambda x: x.write_off)


def _month_rows(sheet: BudgetSheet, columns: Sequence[Column], assumptions: Assumptions) -> None:
    peaks = peaks_by_month(assumptions, MONTHS)
    for month in range(MONTHS):
        values = (
            cost.monthly_cost(server, own, own.pay, peaks[month]) if peaks else None
            for server, own in columns
        )
        formula = formulas.monthly_cost(formulas.grown(month), assumptions)
        sheet.formula(f"month{month}", f"Month {month + 1}", formula, "money", *values)
    total = "+".join(f"{{month{month}}}" for month in range(MONTHS))
    sheet.formula("year", "Next 12 months", total, "money", *(x.bill.yearly for x in columns))


def _cash_rows(sheet: BudgetSheet, columns: Sequence[Column], assumptions: Assumptions) -> None:
    payments = [payback.cash_by_month(*each, MONTHS) for each in columns]
    for month in range(MONTHS):
        values = (each[month] if month < len(each) else None for each in payments)
        formula = formulas.cash_in_month(month, assumptions)
        sheet.formula(f"paid{month}", f"Paid in month {month + 1}", formula, "money", *values)
    total = "+".join(f"{{paid{month}}}" for month in range(MONTHS))
    years = (payback.first_year_cash(*each) for each in columns)
    sheet.formula("first_year", "First year, in cash", total, "money", *years)
