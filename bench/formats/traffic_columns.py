"""Finds the columns of a table that may hold traffic, and reads their numbers and units."""

import itertools
import re
from typing import NamedTuple

from bench.core.errors import InputError
from bench.formats import cells, prometheus, series, units
from bench.formats.table import ParsedTable, header_key
from bench.formats.units import Unit

NAMED = ("requests", "rps")
"""The columns that are recognised by their header."""
PER_SECOND = Unit("requests", 1.0)
_NO_DATA = ("", "null", "nan", "undefined", "-")
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "B": 1e9, "Bil": 1e9}
_SCALE = re.compile(r"(?<=\d)\s?(Mil|Bil|[kKMB])(?=$|\s|/|req|rp)")
"""Grafana shortens large values, as in 1.60K req/s."""


class Values(NamedTuple):
    """The numbers of one column."""

    numbers: list[float]
    per_s: list[float | None]
    """The time that each is counted over, or None where the file does not say."""
    window_s: float
    """The time that the column's query averages over, or 0 if that is not known."""


def may_be_traffic(table: ParsedTable, column: str) -> bool:
    """Returns whether a column holds numbers, with no unit that rules out requests."""
    header, first = table.headers[column], _first_number(table, column)
    if column in NAMED or prometheus.is_query(header):
        return True
    if first is None:
        return False
    if _is_unnamed(header):
        return True
    written = units.split_cell(first)[1]
    unit_texts = [written] if written else _units_in_legend(header)
    return all(unit is None or unit.of in ("", "requests") for unit in map(units.parse, unit_texts))


def states_a_rate(table: ParsedTable, column: str) -> bool:
    """Returns whether a column's header or its first value says what it is counted over."""
    header = table.headers[column]
    written = units.split_cell(_first_number(table, column) or "")[1]
    parsed = map(units.parse, (*units.split_header(header)[1], written))
    is_rate = any(unit and unit.is_rate for unit in parsed)
    return is_rate or column == "rps" or prometheus.is_query(header)


def says_count(header: str) -> bool:
    """Returns whether a header says that its values are counts, as "request_count" does."""
    return bool(re.search(r"(?i)count\b|^num|^number of|\((n|#|number)\)", header))


def are_parts_of_one_query(headers: list[str]) -> bool:
    """Returns whether these differ only in their labels' values, so that they cannot overlap."""
    shapes = {re.sub(r'(?<=\w)="[^"]*"', "=", header) for header in headers}
    return len(shapes) == 1 and len(set(headers)) == len(headers)


def values(table: ParsedTable, column: str, are_counts: bool) -> Values:
    """Reads a column. With `are_counts`, 1.450 is 1,450 unless its unit or the table says not."""
    header, written = table.headers[column], table.cells(column)
    where, window = f"{table.name}, {header}", 0.0
    if query := prometheus.query_unit(where, header):
        column_unit, window = Unit("requests", query[0]), query[1]
    elif column in NAMED or (_units_in_legend(header) and not _is_unnamed(header)):
        column_unit = units.of_header(where, header)
    else:
        column_unit = Unit()
    if column == "rps" and not column_unit.seconds:
        column_unit = PER_SECOND
    if column not in NAMED:
        written = [(place, "0/s" if text.lower() in _NO_DATA else text) for place, text in written]
    scales = [_SCALES[found[1]] if (found := _SCALE.search(text)) else 1 for _, text in written]
    unscaled = [(place, _SCALE.sub(" ", text).strip()) for place, text in written]
    if column_unit.seconds:
        are_counts = column_unit.seconds >= series.HOUR_S
    are_counts &= max(scales) == 1 and not (_first_number(table, column) or "").endswith(
        ("/s", "ps")
    )
    numbers, cell_units = cells.amounts(
        unscaled, column_unit, table.decimal_mark, counts=are_counts
    )
    numbers = [
        round(n * scale, 6) if scale > 1 else n for n, scale in zip(numbers, scales, strict=True)
    ]
    for (place, text), unit in zip(written, cell_units, strict=True):
        if unit.of not in ("", "requests"):
            raise InputError(f"{place}: the unit of {text[:40]!r} is not requests or req/s.")
    if _is_unnamed(header) or header_key(header).endswith(("count", "total")):
        series.check_not_a_counter(where, numbers)
    return Values(numbers, [unit.seconds for unit in cell_units], window)


def _first_number(table: ParsedTable, column: str) -> str | None:
    """Returns the first cell that is a number, with its unit, so that a typo hides no series."""
    filled = (row[column] for _, row in table.rows if row[column].lower() not in _NO_DATA)
    texts = (_SCALE.sub(" ", text).strip() for text in itertools.islice(filled, 20))
    return next((text for text in texts if cells.is_number(units.split_cell(text)[0])), None)


def _is_unnamed(header: str) -> bool:
    """Returns whether a header is Grafana's name for a series with no legend."""
    return bool(re.fullmatch(r"[\w:]*\{.*\}|value( #\w)?", header, re.IGNORECASE))


def _units_in_legend(header: str) -> list[str]:
    """Returns a series' possible units. The "us" of "api-us" is a name, and not microseconds."""
    return [
        text
        for text in units.split_header(header)[1]
        if len(text) > 2 or text in ("ms", "%") or f"({text})" in header
    ]
