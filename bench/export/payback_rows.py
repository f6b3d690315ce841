"""Adds the workbook's break-even and payback, which mirror `bench.compare.payback`."""

import math
from collections.abc import Sequence
from itertools import accumulate

from bench.compare import payback
from bench.compare.payback import FAR_PEAK_RPS
from bench.compare.users import in_traffic_unit
from bench.core.assumptions import Assumptions
from bench.export import cost_formulas as formulas
from bench.export.cost_formulas import Column
from bench.export.sheet import BudgetSheet

ROUNDS = 60
LEAST_MONTHS = 60
NEVER, NOT_PAID_BACK = "never", "no payback"
_RESULT_ROWS = 5


def payback_rows(
    sheet: BudgetSheet, columns: Sequence[Column], api_bill: str, per_request: float
) -> None:
    """Adds the two figures, and below them their workings, which are not printed.

    `api_bill` is a formula for the API's bill today, and `per_request` its price as exported.
    """
    names, assumptions = [each.server.name for each in columns], columns[0].assumptions
    months = max(LEAST_MONTHS, assumptions.write_off_months)
    first_row = sheet.row
    sheet.row += _RESULT_ROWS
    sheet.heading("Workings: the traffic that the same money buys at the API", *names)
    settled = _break_even_rounds(sheet, columns, api_bill, per_request)
    sheet.heading("Workings: cash saved against the API so far", *names)
    _savings_by_month(sheet, columns, api_bill, per_request, months)

    sheet.row = first_row
    sheet.heading("Against the hosted API", *names)
    last, before = f"{{round{ROUNDS}}}", f"{{round{ROUNDS - 1}}}"
    a_day = f"{last}*{{peak}}/{{traffic}}/{{factor}}*86400"
    break_even = f'IF({{round0}}="{NEVER}","{NEVER}",IF(ABS({last}/{before}-1)<1E-6,{a_day},NA()))'
    sheet.formula("break_even", "Break-even (requests a day)", break_even, "count", *settled)

    final = f"{{saved{months - 1}}}"
    saved = f"{{saved0}}:{final}"
    is_ahead = f"ISNUMBER({saved})*({saved}>=-0.005)"
    from_the_end = f"SUMPRODUCT(MAX({is_ahead}*(ROW({final})+1-ROW({saved}))))"
    month = f"({months + 1}-{from_the_end})"
    in_time = f"IF(AND({month}=1,{{upfront}}=0),0,{month})"
    formula = f'IF({month}+0*{{saved0}}>MIN({months},{{months}}),"{NOT_PAID_BACK}",{in_time})'
    paid_back = (_payback_cell(each, per_request) for each in columns)
    sheet.formula("payback", "Payback month (0 if it saves at once)", formula, "count", *paid_back)


def _payback_cell(column: Column, per_request: float) -> float | str | None:
    if column.bill.monthly is None:
        return None
    month = payback.payback_months(*column, per_request)
    return NOT_PAID_BACK if month is None else month


def _break_even_rounds(
    sheet: BudgetSheet, columns: Sequence[Column], api_bill: str, per_request: float
) -> list[float | str | None]:
    """Adds a row for each round of the search, and returns where each column ends up."""
    assumptions = columns[0].assumptions

    def same_money_buys(peak: str) -> str:
        return f"{formulas.monthly_cost(peak, assumptions)}/{api_bill}*{{traffic}}"

    far = f"({FAR_PEAK_RPS:.0f}*{{traffic}}/{{peak}})"
    stays_dearer = f'IF({same_money_buys(far)}>{far},"{NEVER}",{{traffic}})'
    start = f"IF({{bill}}+0>{api_bill},{stays_dearer},{{traffic}})"
    rounds = [_rounds(each, per_request) for each in columns]
    for index in range(ROUNDS + 1):
        formula = same_money_buys(f"{{round{index - 1}}}") if index else start
        values = (_in_traffic_unit(each[index], assumptions) for each in rounds)
        label = f"Round {index}" if index else "Today's peak"
        sheet.formula(f"round{index}", label, formula, "rate", *values)
    return [_settled(each, assumptions) for each in rounds]


def _rounds(column: Column, per_request: float) -> list[float | str | None]:
    """Returns the peak after each round, as the sheet's formulas give it."""
    if column.bill.monthly is None:
        return [None] * (ROUNDS + 1)
    if payback.stays_dearer(*column, per_request):
        return [NEVER, *[None] * ROUNDS]
    peaks = [column.assumptions.peak]
    for _ in range(ROUNDS):
        peaks.append(peaks[-1] and payback.same_money_buys(*column, per_request, peaks[-1]))
    return [*peaks]


def _in_traffic_unit(peak: float | str | None, assumptions: Assumptions) -> float | str | None:
    return in_traffic_unit(peak, assumptions) if isinstance(peak, int | float) else peak


def _settled(rounds: Sequence[float | str | None], assumptions: Assumptions) -> float | str | None:
    before, last = rounds[-2:]
    if not (isinstance(before, float) and isinstance(last, float)):
        return NEVER if rounds[0] == NEVER else None
    return assumptions.requests_a_day(last) if math.isclose(before, last, rel_tol=1e-6) else None


def _savings_by_month(
    sheet: BudgetSheet, columns: Sequence[Column], api_bill: str, per_request: float, months: int
) -> None:
    assumptions = columns[0].assumptions
    hosted = payback.api_bills(per_request, assumptions, months)
    saved = [
        list(
            accumulate(
                api - own
                for api, own in zip(hosted, payback.cash_by_month(*each, months), strict=False)
            )
        )
        for each in columns
    ]
    for month in range(months):
        peak = formulas.grown(month)
        cash = formulas.cash_in_month(month, assumptions)
        before = f"{{saved{month - 1}}}+" if month else ""
        formula = f"{before}{api_bill}*{peak}/{{traffic}}-{cash}"
        values = (each[month] if month < len(each) else None for each in saved)
        sheet.formula(
            f"saved{month}", f"By the end of month {month + 1}", formula, "money", *values
        )
