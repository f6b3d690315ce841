"""Parses a table's column of numbers or times, in whichever locale it was written.

A cell such as "1,234" or "03/04/2026" is ambiguous alone, so the other cells decide its meaning.
"""

import itertools
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from dateutil import parser as dates

from bench.core.errors import InputError
from bench.formats import units
from bench.formats.units import Unit

Cells = Sequence[tuple[str, str]]
"""Each cell's place in the file, and its text."""

DAY_S = 86_400
UNSETTLED = "?"
"""Stands for the decimal mark of a table in which it could be either a point or a comma."""

_LOOK_ALIKES = str.maketrans("\xa0\u202f\u2009'’−．，", "     -.,")
_GRAMMAR = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)"
        rf"(?!.*[ {group}].*[eE])"  # a number with an exponent has no thousands separator
        rf"(\d*|[1-9]\d{{0,2}}([ {group}])\d{{3}}(\2\d{{3}})*|[1-9]\d?(,\d\d)+,\d{{3}}(?!,))"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
EXACT = re.compile(r"-?\d\.\d{17}e[+-]\d+")
"""Matches a fraction as `exact` writes it."""
_DAY_AND_MONTH = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-]\d{2,4}\b")
_CLOCK = re.compile(r"\d\d?(:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m|z)?|\s*[ap]m)", re.IGNORECASE)
_NO_HOUR = re.compile(r"\d+:\d\d[.,]\d+")
_EPOCH_S = (5e8, 5e9)
"""Seconds since 1970, from 1985 to 2128."""


def exact(value: object) -> str:
    """Writes a value from JSON or a workbook as text that no locale can read differently."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.17e}"
    return "" if value is None else str(value)


def _without_unit(text: str, unit: str) -> str:
    """Returns a cell without its unit, and with look-alike characters made plain."""
    text = re.sub(f"({unit})$", "", text.strip(), flags=re.IGNORECASE) if unit else text
    return text.translate(_LOOK_ALIKES).strip()


def _values_by_mark(text: str) -> dict[str, float]:
    """Returns the text's value under each decimal mark that makes it a valid number."""
    values = {}
    for mark, grammar in _GRAMMAR.items():
        if parts := grammar.fullmatch(text):
            digits = re.sub(r"\D", "", parts[1]) + (parts[5] or "").replace(",", ".")
            sign = "-" if text.startswith("-") else ""
            values[mark] = float(sign + digits + (parts[6] or ""))
    return values


def is_number(text: str, unit: str = "") -> bool:
    return bool(_values_by_mark(_without_unit(text, unit)))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """Returns the decimal mark that these cells prove: None if neither, `UNSETTLED` if both."""
    proven: set[str] = set()
    for text in texts:
        if any(mark in text for mark in ".,") and not EXACT.fullmatch(text):
            bare = _without_unit(units.split_cell(text)[0], "")
            marks = [mark for mark, grammar in _GRAMMAR.items() if grammar.fullmatch(bare)]
            if len(marks) == 1:
                proven.update(marks)
    return UNSETTLED if len(proven) > 1 else next(iter(proven), None)


def numbers(
    cells: Cells, whole: bool = False, unit: str = "", counts: bool = False, mark: str | None = None
) -> list[float]:
    """Parses cells as non-negative numbers. `unit` is a pattern for what may follow each one.

    `mark` is the table's decimal mark. Where nothing proves one, "1,234" and "1.234" are read as
    thousands if `whole` or `counts` is set. With `whole`, a fraction is an error.
    """
    mark = mark or decimal_mark(_without_unit(text, unit) for _, text in cells)
    values = []
    for where, text in cells:
        value = (
            float(text) if text.isdecimal() else _number(where, text, unit, mark, whole | counts)
        )
        if not 0 <= value < 1e19 or (whole and value != round(value)):
            kind = "a whole number" if whole else "a number"
            raise InputError(f"{where}: {text[:40]!r} must be {kind}, zero or more.")
        values.append(value)
    return values


def _number(where: str, text: str, unit: str, mark: str | None, counts: bool) -> float:
    by_mark = _values_by_mark(_without_unit(text, unit))
    if not by_mark:
        raise InputError(f"{where}: {repr(text[:40]) if text else 'a blank'} is not a number.")
    if mark in by_mark:
        return by_mark[mark]
    if len(set(by_mark.values())) == 1 or counts:
        return max(by_mark.values())
    # With no other evidence a point is a decimal point, as in every machine-written file.
    if mark is None and "." in text:
        return by_mark["."]
    raise InputError(
        f"{where}: {text!r} could hold a decimal "
        f"{'point' if '.' in text else 'comma'} or a thousands separator. Save the numbers "
        "without separators, or with another number of decimals."
    )


def amounts(
    cells: Cells, usual: Unit, mark: str | None, whole: bool = False, counts: bool = False
) -> tuple[list[float], list[Unit]]:
    """Returns each cell's number and each cell's unit. A cell with no unit has `usual`."""
    bare = [(where, units.split_cell(text)[0]) for where, text in cells]
    values = numbers(bare, whole, counts=counts, mark=mark)
    return values, [units.of_cell(where, text, usual) for where, text in cells]


def is_amount(text: str) -> bool:
    """Returns whether the text is a number, with a known unit or with none."""
    number, unit = units.split_cell(text)
    return is_number(number) and units.parse(unit) is not None


def is_clock(text: str) -> bool:
    """Returns whether the text is a time of day with no date."""
    return bool(_CLOCK.fullmatch(text))


def seconds(
    cells: Cells, header: str, default_unit_s: float | None = 1.0, mark: str | None = None
) -> list[float]:
    """Parses cells as times in seconds. They may be dates and times, or numbers.

    A number's unit is the cell's or the header's, or else the one that makes it a plausible Unix
    time, or else `default_unit_s`. If that is None too, it raises an `InputError`.
    """
    where = cells[0][0]
    if not is_amount(cells[0][1]):
        timestamps = [moment.timestamp() for moment in moments(cells)]
        return unwrapped(timestamps, DAY_S) if is_clock(cells[0][1]) else timestamps
    values, cell_units = amounts(cells, units.of_header(where, header), mark)
    for (place, text), unit in zip(cells, cell_units, strict=True):
        if unit.of != "time" and (any(unit) or any(cell_units[0])):
            raise InputError(f"{place}: {text[:40]!r} is not in a unit of time.")
        if any(unit) and not any(cell_units[0]):
            raise InputError(f"{where} has no unit, though a later time has. Put it in the header.")
    low, high = min(values), max(values)
    # No clock reads 1e11 seconds, whatever the header says.
    if cell_units[0].seconds and low * cell_units[0].seconds < 1e11:
        return [value * (unit.seconds or 1) for value, unit in zip(values, cell_units, strict=True)]
    for per_second in (1, 1e3, 1e6, 1e9):
        if _EPOCH_S[0] <= low / per_second and high / per_second < _EPOCH_S[1]:
            return [value / per_second for value in values]
    may_be_days = low > 30_000 and high < min(low + 366, 80_000)
    if may_be_days and any(value != round(value, 4) for value in values):
        raise InputError(
            f"{where}: these could be a spreadsheet's day numbers. Format them as dates "
            "and times, or add (s) to its header."
        )
    if default_unit_s is None or high * default_unit_s > _EPOCH_S[0]:
        raise InputError(
            f"{where}: nothing says what unit these times are in. Add it to the name, as in "
            "timestamp_s or timestamp_ms."
        )
    return [value * default_unit_s for value in values]


def unwrapped(times: Sequence[float], period: float) -> list[float]:
    """Returns times from a clock that restarts every `period` as times that run on.

    They may be in either order, oldest or newest first.
    """
    gaps = [after - before for before, after in itertools.pairwise(times)]
    forward = sum((gap > 0) - (gap < 0) for gap in gaps if abs(gap) <= period / 2) >= 0
    sign = 1 if forward else -1
    # A jump of half a period or more against that direction means that the clock restarted.
    turns = itertools.accumulate((sign * gap <= -period / 2 for gap in gaps), initial=0)
    return [time + sign * turn * period for time, turn in zip(times, turns, strict=True)]


def moments(cells: Cells) -> list[datetime]:
    """Parses cells as dates and times, in UTC unless they name a zone."""
    day_first = _day_comes_first(cells)
    parsed = []
    for where, text in cells:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _parse_non_iso_date(where, text, day_first)
        if is_clock(text) != is_clock(cells[0][1]):
            raise InputError(f"{where}: give a date with every time, or with none.")
        parsed.append(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    return parsed


def _parse_non_iso_date(where: str, text: str, day_first: bool) -> datetime:
    if _NO_HOUR.fullmatch(text):
        raise InputError(
            f"{where}: {text[:40]!r} has lost its date and hour, as when a spreadsheet saves a "
            "time. Use the original file, or format the column as yyyy-mm-dd hh:mm:ss.000."
        )
    try:
        if is_number(text):
            raise ValueError("dateutil would take it for a day of the month")
        text = re.sub(r"(?<=/\d{4}):", " ", text)  # as in nginx's and Apache's logs
        year_first = bool(re.match(r"\d{4}", text))
        return dates.parse(
            text, default=datetime(2000, 1, 1), dayfirst=day_first and not year_first
        )
    except (ValueError, OverflowError) as error:
        raise InputError(f"{where}: {text[:40]!r} is not a date or time.") from error


def _day_comes_first(cells: Cells) -> bool:
    """Returns whether dates such as 03/04/2026 have the day first, or raises if that is unclear."""
    pairs = {}
    for where, text in cells:
        if date := _DAY_AND_MONTH.match(text):
            pairs[int(date[1]), int(date[2])] = where
    if any(first > 12 for first, _ in pairs):
        return True
    # On one day alone, either reading gives the same gaps.
    if len(pairs) > 1 and all(second <= 12 for _, second in pairs):
        where = next(iter(pairs.values()))
        raise InputError(f"{where}: the day and month could be either way round. Use YYYY-MM-DD.")
    return False
