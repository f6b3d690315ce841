"""Builds the workbook's formula that says which candidate is cheapest.

The formula reads a helper sheet, "Order", so that it follows the reader's edits.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bench.core.errors import printable
from bench.export.sheet import UNKNOWN

UNDECIDED = "Which is cheaper is unknown."
NO_COST = " The monthly cost is unknown for "


class CandidateCost(NamedTuple):
    """A candidate's monthly cost as exported, and the cell that recalculates it."""

    name: str
    monthly: float | None
    monthly_cell: str


def cheapest_sentence(book: Any, entries: Sequence[CandidateCost], symbol: str) -> tuple[str, str]:
    """Adds the "Order" sheet, and returns the sentence's formula and its text as exported.

    Costs are compared to the penny.
    """
    costs = [None if entry.monthly is None else round(entry.monthly, 2) for entry in entries]
    known_costs = [(cost, index) for index, cost in enumerate(costs) if cost is not None]
    cheapest_first = [index for _, index in sorted(known_costs)]
    sheet, last_row = book.add_worksheet("Order"), len(entries) + 1
    sheet.set_column(0, 0, 46)
    sheet.set_column(1, 2, 16)
    headers = ["Candidate", "Monthly cost", "Place"]
    sheet.write_row(0, 0, headers, book.add_format({"bold": True}))
    for index, (entry, cost) in enumerate(zip(entries, costs, strict=True)):
        row, cost_cell = index + 1, f"B{index + 2}"
        sheet.write_string(row, 0, entry.name)
        rounded = f'=IFERROR(ROUND({entry.monthly_cell},2),"{UNKNOWN}")'
        sheet.write_formula(row, 1, rounded, None, UNKNOWN if cost is None else cost)
        # Equal costs take their places in the order of the rows.
        rank = f"RANK({cost_cell},B$2:B${last_row},1)+SUMPRODUCT(--(B$1:B{row}={cost_cell}))"
        place = UNKNOWN if cost is None else cheapest_first.index(index) + 1
        sheet.write_formula(row, 2, f'=IF(ISNUMBER({cost_cell}),{rank},"{UNKNOWN}")', None, place)
    # XlsxWriter does not escape control codes in a formula's stored result.
    return _formula(len(entries), symbol), printable(_exported_text(entries, costs, symbol))


def _formula(count: int, symbol: str) -> str:
    """Returns the sentence as a formula over the "Order" sheet's `count` rows."""
    names, costs, places = (f"Order!${column}$2:${column}${count + 1}" for column in "ABC")
    first, second = (f"INDEX({names},MATCH({place},{places},0))" for place in (1, 2))
    lowest, next_lowest = f"MIN({costs})", f"SMALL({costs},2)"

    def names_where(test: str) -> str:
        """Returns a formula that lists the candidates that pass `test`, where # is the row."""
        template = f'IF({test},", "&Order!$A$#,"")'
        terms = (template.replace("#", str(row)) for row in range(2, count + 2))
        return f"MID({'&'.join(terms)},3,9999)"

    tied, unknown = names_where(f"Order!$B$#={lowest}"), names_where("ISTEXT(Order!$B$#)")
    tie = f'{tied}&": the same cost, {symbol}"&FIXED({lowest},2)&" a month."'
    gap = f'{symbol}"&FIXED({next_lowest}-{lowest},2)&" a month'
    lead = f'{first}&" is cheaper than "&{second}&IF(COUNT({costs})>2,", the next cheapest,","")'
    return (
        f'IF(COUNT({costs})<2,"{UNDECIDED}",IF({lowest}={next_lowest},{tie},{lead}&" by {gap}."))'
        f'&IF(COUNT({costs})<{count},"{NO_COST}"&{unknown}&".","")'
    )


def _exported_text(
    entries: Sequence[CandidateCost], costs: Sequence[float | None], symbol: str
) -> str:
    """Returns what `_formula` gives for the exported figures, for viewers that do not calculate."""
    pairs = list(zip(costs, entries, strict=True))
    known = [(cost, entry.name) for cost, entry in pairs if cost is not None]
    known.sort(key=lambda pair: pair[0])
    if len(known) < 2:
        text = UNDECIDED
    else:
        (lowest, first), (next_lowest, second), *others = known
        if lowest == next_lowest:
            tied = ", ".join(name for cost, name in known if cost == lowest)
            text = f"{tied}: the same cost, {symbol}{lowest:,.2f} a month."
        else:
            rival = f"{second}, the next cheapest," if others else second
            gap = f"{symbol}{next_lowest - lowest:,.2f}"
            text = f"{first} is cheaper than {rival} by {gap} a month."
    unknown = [entry.name for cost, entry in pairs if cost is None]
    if unknown:
        text += f"{NO_COST}{', '.join(unknown)}."
    return text
