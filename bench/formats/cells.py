"""Reads a column of numbers or times. The whole table settles what one cell leaves open."""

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
"""In place of a decimal mark, where a table gives reason to doubt both."""

_ALIKE = str.maketrans("\xa0\u202f\u2009'’−．，", "     -.,")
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
_DAY_AND_MONTH = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-]\d{2,4}\b")
_CLOCK = re.compile(r"\d\d?(:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m|z)?|\s*[ap]m)", re.IGNORECASE)
_NO_HOUR = re.compile(r"\d+:\d\d[.,]\d+")
_EPOCH_S = (5e8, 5e9)
"""Seconds since 1970, from 1985 to 2128."""


def exact(value: object) -> str:
    """A stored number as text whose decimal point is open to no other reading."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.17e}"
    return "" if value is None else str(value)


def _bare(text: str, unit: str) -> str:
    text = re.sub(f"({unit})$", "", text.strip(), flags=re.IGNORECASE) if unit else text
    return text.translate(_ALIKE).strip()


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that makes a number of it."""
    found = {}
    for mark, grammar in _GRAMMAR.items():
        if parts := grammar.fullmatch(text):
            digits = re.sub(r"\D", "", parts[1]) + (parts[5] or "").replace(",", ".")
            found[mark] = float("-" * text.startswith("-") + digits + (parts[6] or ""))
    return found


def is_number(text: str, unit: str = "") -> bool:
    return bool(_readings(_bare(text, unit)))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that these cells prove, if any."""
    proven: set[str] = set()
    for text in texts:
        if any(mark in text for mark in ".,") and not EXACT.fullmatch(text):
            bare = _bare(units.split_cell(text)[0], "")
            marks = [mark for mark, grammar in _GRAMMAR.items() if grammar.fullmatch(bare)]
            proven.update(marks if len(marks) == 1 else ())
    return UNSETTLED if len(proven) > 1 else next(iter(proven), None)


def numbers(
    cells: Cells, whole: bool = False, unit: str = "", counts: bool = False, mark: str | None = None
) -> list[float]:
    """Non-negative numbers. `unit` is a pattern for what may follow each one.

    `mark` is the table's decimal mark. Where nothing proves one, "1,234" and "1.234" are
    thousands with `whole` or `counts`.
    """
    mark = mark or decimal_mark(_bare(text, unit) for _, text in cells)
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
    found = _readings(_bare(text, unit))
    if not found:
        raise InputError(f"{where}: {repr(text[:40]) if text else 'a blank'} is not a number.")
    if mark in found:
        return found[mark]
    if len(set(found.values())) == 1 or counts:
        return max(found.values())
    # With no other evidence a point is a decimal point, as in every machine-written file.
    if mark is None and "." in text:
        return found["."]
    raise InputError(
        f"{where}: {text!r} could hold a decimal "
        f"{'point' if '.' in text else 'comma'} or a thousands separator. Save the numbers "
        "without separators, or with another number of decimals."
    )


def amounts(
    cells: Cells, usual: Unit, mark: str | None, whole: bool = False, counts: bool = False
) -> tuple[list[float], list[Unit]]:
    """Each cell's number, and its unit: its own, or else the column's."""
    bare = [(where, units.split_cell(text)[0]) for where, text in cells]
    values = numbers(bare, whole, counts=counts, mark=mark)
    return values, [units.of_cell(where, text, usual) for where, text in cells]


def is_amount(text: str) -> bool:
    number, unit = units.split_cell(text)
    return is_number(number) and units.parse(unit) is not None


def is_clock(text: str) -> bool:
    """A time of day with no date."""
    return bool(_CLOCK.fullmatch(text))


def seconds(
    cells: Cells, header: str, default_unit_s: float | None = 1.0, mark: str | None = None
) -> list[float]:
    """Moments in seconds, from dates and times or from numbers.

    A number's unit is the cell's or the header's, or else the one that makes a date of it, or else
    the default. With no default it is refused.
    """
    where = cells[0][0]
    if not is_amount(cells[0][1]):
        found = [moment.timestamp() for moment in moments(cells)]
        return unwrapped(found, DAY_S) if is_clock(cells[0][1]) else found
    values, stated = amounts(cells, units.of_header(where, header), mark)
    for (place, text), unit in zip(cells, stated, strict=True):
        if unit.of != "time" and (any(unit) or any(stated[0])):
            raise InputError(f"{place}: {text[:40]!r} is not in a unit of time.")
        if any(unit) and not any(stated[0]):
            raise InputError(f"{where} has no unit, though a later time has. Put it in the header.")
    low, high = min(values), max(values)
    # No clock reads 1e11 seconds, whatever the header says.
    if stated[0].seconds and low * stated[0].seconds < 1e11:
        return [value * (unit.seconds or 1) for value, unit in zip(values, stated, strict=True)]
    for per_second in (1, 1e3, 1e6, 1e9):
        if _EPOCH_S[0] <= low / per_second and high / per_second < _EPOCH_S[1]:
            return [value / per_second for value in values]
    days = low > 30_000 and high < min(low + 366, 80_000)
    if days and any(value != round(value, 4) for value in values):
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
    """Readings of a clock that starts again every period. They may run newest first."""
    gaps = [after - before for before, after in itertools.pairwise(times)]
    forward = sum((gap > 0) - (gap < 0) for gap in gaps if abs(gap) <= period / 2) >= 0
    sign = 1 if forward else -1
    turns = itertools.accumulate((sign * gap <= -period / 2 for gap in gaps), initial=0)
    return [time + sign * turn * period for time, turn in zip(times, turns, strict=True)]


def moments(cells: Cells) -> list[datetime]:
    day_first = _day_comes_first(cells)
    found = []
    for where, text in cells:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _written_moment(where, text, day_first)
        if is_clock(text) != is_clock(cells[0][1]):
            raise InputError(f"{where}: give a date with every time, or with none.")
        found.append(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    return found


def _written_moment(where: str, text: str, day_first: bool) -> datetime:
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
    pairs = {(int(m[1]), int(m[2])): w for w, text in cells if (m := _DAY_AND_MONTH.match(text))}
    if any(first > 12 for first, _ in pairs):
        return True
    # On one day alone, either reading gives the same gaps.
    if len(pairs) > 1 and all(second <= 12 for _, second in pairs):
        where = next(iter(pairs.values()))
        raise InputError(f"{where}: the day and month could be either way round. Use YYYY-MM-DD.")
    return False
