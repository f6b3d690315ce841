"""The workbook's live line on which candidate is cheaper, and the sheet that it reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bench.core.errors import printable
from bench.export.sheet import UNKNOWN

UNDECIDED = "Which is cheaper is unknown."
NO_COST = " The monthly cost is unknown for "
PLACEHOLDER = " A placeholder price is in use for "


class Entry(NamedTuple):
    name: str
    monthly: float | None
    monthly_cell: str
    is_placeholder: bool
    placeholder_test: str
    """A formula: whether its cost still rests on a placeholder."""


def cheaper_line(book: Any, entries: Sequence[Entry], symbol: str) -> tuple[str, str]:
    """A formula, and what it gives as exported. Costs are compared to the penny."""
    costs = [None if x.monthly is None else round(x.monthly, 2) for x in entries]
    order = [i for _, i in sorted((x, i) for i, x in enumerate(costs) if x is not None)]
    sheet, last = book.add_worksheet("Order"), len(entries) + 1
    sheet.set_column(0, 0, 46)
    sheet.set_column(1, 3, 16)
    headers = ["Candidate", "Monthly cost", "Place", "Is a placeholder"]
    sheet.write_row(0, 0, headers, book.add_format({"bold": True}))
    for index, (entry, cost) in enumerate(zip(entries, costs, strict=True)):
        row, own = index + 1, f"B{index + 2}"
        sheet.write_string(row, 0, entry.name)
        rounded = f'=IFERROR(ROUND({entry.monthly_cell},2),"{UNKNOWN}")'
        sheet.write_formula(row, 1, rounded, None, UNKNOWN if cost is None else cost)
        # Equal costs take their places in the order of the rows.
        rank = f"RANK({own},B$2:B${last},1)+SUMPRODUCT(--(B$1:B{row}={own}))"
        place = UNKNOWN if cost is None else order.index(index) + 1
        sheet.write_formula(row, 2, f'=IF(ISNUMBER({own}),{rank},"{UNKNOWN}")', None, place)
        marked = f"=IF(AND(ISNUMBER({own}),{entry.placeholder_test}),1,0)"
        sheet.write_formula(row, 3, marked, None, int(entry.is_placeholder and cost is not None))
    # XlsxWriter does not escape control codes in a formula's stored result.
    return _formula(len(entries), symbol), printable(_as_exported(entries, costs, symbol))


def _formula(count: int, symbol: str) -> str:
    names, costs, places = (f"Order!${x}$2:${x}${count + 1}" for x in "ABC")
    first, second = (f"INDEX({names},MATCH({place},{places},0))" for place in (1, 2))
    lowest, next_lowest = f"MIN({costs})", f"SMALL({costs},2)"

    def listed(test: str) -> str:
        """The names of the rows that pass the test, in which # stands for the row."""
        one = f'IF({test},", "&Order!$A$#,"")'
        each = (one.replace("#", str(row)) for row in range(2, count + 2))
        return f"MID({'&'.join(each)},3,9999)"

    tied, unknown = listed(f"Order!$B$#={lowest}"), listed("ISTEXT(Order!$B$#)")
    tie = f'{tied}&": the same cost, {symbol}"&FIXED({lowest},2)&" a month."'
    gap = f'{symbol}"&FIXED({next_lowest}-{lowest},2)&" a month'
    lead = f'{first}&" is cheaper than "&{second}&IF(COUNT({costs})>2,", the next cheapest,","")'
    return (
        f'IF(COUNT({costs})<2,"{UNDECIDED}",IF({lowest}={next_lowest},{tie},{lead}&" by {gap}."))'
        f'&IF(COUNT({costs})<{count},"{NO_COST}"&{unknown}&".","")'
        f'&IF(SUM(Order!$D$2:$D${count + 1})>0,"{PLACEHOLDER}"&{listed("Order!$D$#=1")}&".","")'
    )


def _as_exported(entries: Sequence[Entry], costs: Sequence[float | None], symbol: str) -> str:
    pairs = list(zip(costs, entries, strict=True))
    known = sorted(((x, entry.name) for x, entry in pairs if x is not None), key=lambda x: x[0])
    if len(known) < 2:
        text = UNDECIDED
    elif known[0][0] == known[1][0]:
        tied = ", ".join(name for cost, name in known if cost == known[0][0])
        text = f"{tied}: the same cost, {symbol}{known[0][0]:,.2f} a month."
    else:
        (lowest, first), (next_lowest, second), *others = known
        rival = second + ", the next cheapest," * bool(others)
        text = f"{first} is cheaper than {rival} by {symbol}{next_lowest - lowest:,.2f} a month."
    unknown = [entry.name for cost, entry in pairs if cost is None]
    marked = [entry.name for cost, entry in pairs if cost is not None and entry.is_placeholder]
    notes = ((NO_COST, unknown), (PLACEHOLDER, marked))
    return text + "".join(f"{lead}{', '.join(names)}." for lead, names in notes if names)
