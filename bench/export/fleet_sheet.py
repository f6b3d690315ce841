"""Adds the workbook's "Fleet" sheet, which says what each number of servers carries."""

from collections.abc import Sequence
from typing import Any

from xlsxwriter.utility import xl_range_abs, xl_rowcol_to_cell

from bench.compare.assessment import Assessment
from bench.core.fleet import ROUTING_NAMES
from bench.export.sheet import BudgetSheet

ABOUT = (
    "A load is peak ÷ (capacity × utilisation). From each load up to the next, the servers needed "
    "are slope × load + offset, rounded up."
)
HEADERS = ("Servers", "Load", "Slope", "Offset")
FIRST_ROW = 5


def servers_formula(load: str) -> str:
    """Returns a formula for the servers that carry a load, before rounding up.

    LOOKUP takes a whole column of loads too, as a traffic profile needs.
    """
    return f"LOOKUP({load},{{loads}},{{slopes}})*{load}+LOOKUP({load},{{loads}},{{offsets}})"


def add_fleet_sheet(book: Any, budget: BudgetSheet, candidates: Sequence[Assessment]) -> None:
    """Adds a table for each candidate, whose columns are {loads}, {slopes} and {offsets}."""
    sheet = book.add_worksheet("Fleet")
    sheet.write_string(0, 0, ABOUT)
    budget.cells |= {"loads": [], "slopes": [], "offsets": []}
    for index, candidate in enumerate(candidates):
        left, fleet = index * (len(HEADERS) + 1), candidate.fleet
        points, basis = [(0, 0.0), (1, 1.0)], "In proportion to the capacity"
        if fleet and len(fleet.servers) > 1:
            points = [(0, 0.0), *zip(fleet.servers, fleet.loads, strict=True)]
            basis = f"Simulated with {ROUTING_NAMES[fleet.routing]}"
        sheet.write_string(2, left, candidate.name, budget.bold)
        sheet.write_string(3, left, basis)
        sheet.write_row(4, left, HEADERS, budget.bold)
        _write_points(sheet, left, points)
        for column, name in enumerate(("loads", "slopes", "offsets"), left + 1):
            cells = xl_range_abs(FIRST_ROW, column, FIRST_ROW + len(points) - 1, column)
            budget.cells[name].append(f"Fleet!{cells}")


def _write_points(sheet: Any, left: int, points: Sequence[tuple[int, float]]) -> None:
    """Writes each number of servers with its load, and the straight line to the next."""
    for index, (servers, load) in enumerate(points):
        row = FIRST_ROW + index
        # Beyond the largest fleet, servers grow in proportion, on the line from the first row.
        other = (index + 1) % len(points)
        slope = (points[other][0] - servers) / (points[other][1] - load)
        own_servers, own_load, own_slope = (xl_rowcol_to_cell(row, left + n) for n in range(3))
        to_servers, to_load = (xl_rowcol_to_cell(FIRST_ROW + other, left + n) for n in range(2))
        sheet.write_row(row, left, (servers, load))
        rise = f"=({to_servers}-{own_servers})/({to_load}-{own_load})"
        sheet.write_formula(row, left + 2, rise, None, slope)
        offset = f"={own_servers}-{own_slope}*{own_load}"
        sheet.write_formula(row, left + 3, offset, None, servers - slope * load)
