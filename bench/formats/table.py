"""Reads a CSV table as people really save it: any separator, a title above, blank rows."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from bench.core.errors import InputError
from bench.formats import units
from bench.formats.cells import UNSETTLED, decimal_mark, is_amount
from bench.formats.text import MAX_BYTES, check_rows

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30
TEXT_COLUMNS = ("model", "gpu", "precision", "workload", "vllm", "date")
"""A version such as 0.11 in one of these says nothing about the decimal mark."""
_RULE = re.compile(r"[\s|:+=]*-{3}[\s|:+=-]*|\|[\s|:]*-[\s|:-]*")

csv.field_size_limit(MAX_BYTES)


@dataclass(frozen=True)
class Table:
    name: str
    headers: dict[str, str]
    """The file's own spelling of each column that was found."""
    rows: list[tuple[int, dict[str, str]]]
    """Line numbers, and cells by column."""
    ignored: tuple[str, ...] = ()
    """The headers that were not recognised."""
    separator: str = ","
    places: Sequence[str] = ()
    """Where each row is, if not on its line."""

    def cells(self, column: str) -> list[tuple[str, str]]:
        """Each cell of a column, after where it is."""
        header = self.headers[column]
        places = self.places or (f"{self.name}, line {line}" for line, _ in self.rows)
        rows = zip(places, self.rows, strict=True)
        return [(f"{place}, {header}", row[column]) for place, (_, row) in rows]

    @cached_property
    def decimal_mark(self) -> str | None:
        texts = (x for _, row in self.rows for c, x in row.items() if c not in TEXT_COLUMNS)
        # Spreadsheets save with semicolons where the decimal mark is a comma.
        return decimal_mark(texts) or (UNSETTLED if self.separator == ";" else None)


@lru_cache(maxsize=256)
def header_key(header: str) -> str:
    """Letter case, punctuation and a unit in brackets do not matter."""
    return re.sub(r"[\W_]+", "", re.sub(r"[(\[].*?[)\]]", "", header[:300]).lower())


def read_table(
    name: str,
    text: str,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    at_least: int = 1,
    key: Callable[[str], str] = header_key,
    keep_others: bool = False,
) -> Table | None:
    """`columns` gives each column's accepted headers. None if no row has the required ones.

    With `keep_others`, the other columns are there too, as "#" and their position.
    """
    for separator in _separators(text):
        for line, header in _first_rows(text, separator):
            found = _find_columns(name, header, columns, key)
            if len(found) >= at_least and set(required) <= set(found):
                known = set(found.values())
                others = {f"#{n}": n for n, x in enumerate(header) if x.strip() and n not in known}
                found |= others if keep_others else {}
                # With one column there is nothing to separate, so a comma belongs to its cell.
                between = separator if len(header) > 1 else "\x1f"
                rows = _rows(name, text, between, line, header, found)
                headers = {column: header[index].strip() for column, index in found.items()}
                if len(rows) > 1 and _is_units_row(list(first := rows[0][1].values())):
                    headers = dict(
                        zip(headers, map(_with_unit, headers.values(), first), strict=True)
                    )
                    del rows[0]
                check_rows(name, len(rows))
                ignored = tuple(header[index].strip() for index in others.values())
                return Table(name, headers, rows, ignored, between)
    return None


def read_any_table(name: str, text: str, known: Container[str]) -> Table | None:
    """Two or more columns, whatever they are called, each under its own header.

    The header is the first row with two `known` keys, or else the first with two cells.
    """

    def rank(row: tuple[str, int, list[str]]) -> tuple[bool, int, int]:
        _, line, cells = row
        return sum(header_key(cell) in known for cell in cells) > 1, -line, len(cells)

    possible = [
        (separator, line, cells)
        for separator in _separators(text)
        for line, cells in _first_rows(text, separator)
        if sum(bool(cell.strip()) for cell in cells) > 1
    ]
    if not possible:
        return None
    separator, line, header = max(possible, key=rank)
    found: dict[str, int] = {}
    for index, cell in enumerate(header):
        if (title := " ".join(cell.split())) and found.setdefault(title, index) != index:
            found[f"{title} {index + 1}"] = index
    rows = _rows(name, text, separator, line, header, found)
    return Table(name, {title: title for title in found}, rows, separator=separator)


def _first_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Those that may be the header, each after the line on which it ends."""
    start = re.match(rf"(.*\n?){{0,{100 * HEADER_WITHIN_ROWS}}}", text)
    lines = io.StringIO(start[0] if start else "")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in itertools.islice(reader, HEADER_WITHIN_ROWS):
        yield reader.line_num, cells


def _find_columns(
    name: str, header: list[str], columns: Mapping[str, Sequence[str]], key_of: Callable[[str], str]
) -> dict[str, int]:
    # A cell that still holds a separator was split at the wrong one.
    keys = ["" if re.search(r"[;|\t]|,[^)\]]*$", x.strip()[:300]) else key_of(x) for x in header]
    found, present = {}, set(keys)
    for column, spellings in columns.items():
        if key := next((spelling for spelling in spellings if spelling in present), None):
            found[column] = keys.index(key)
            if keys.count(key) > 1:
                raise InputError(f"{name} has two columns named {header[found[column]]}.")
    return found


def _is_units_row(texts: list[str]) -> bool:
    """It holds no number, and a unit. One that is not known is refused with its header."""
    found = [units.parse(text.strip("()[]")) for text in texts]
    if len(texts) == 1:  # a lone word such as "minutes" may be a prompt
        return texts[0].strip("()[]").lower() in ("ms", "s", "count", "requests", "req/s", "rps")
    unsure = [text for text, unit in zip(texts, found, strict=True) if unit is None]
    return (
        any(text and unit is not None for text, unit in zip(texts, found, strict=True))
        and not any(map(is_amount, texts))
        and all(re.fullmatch(r"[(\[].{1,20}[)\]]|[^/]{1,15}(/\w{1,8})+", text) for text in unsure)
    )


def _with_unit(header: str, unit: str) -> str:
    return f"{header} ({unit.strip('()[]')})" if unit else header


def _separators(text: str) -> str:
    declared = re.match(r'"?sep=(.)', text)
    return declared[1] if declared else SEPARATORS


def _rows(
    name: str, text: str, separator: str, header_line: int, header: list[str], found: dict[str, int]
) -> list[tuple[int, dict[str, str]]]:
    lines = itertools.islice(io.StringIO(text), header_line, None)
    # A quote left open would silently swallow every row after it.
    strict = text.count('"') % 2 == 1
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    rows: list[tuple[int, dict[str, str]]] = []
    try:
        for cells in reader:
            line = header_line + reader.line_num
            if not "".join(cells).strip() or cells == header:
                continue
            if separator == "|" and _RULE.fullmatch("|".join(cells)):  # under a Markdown header
                continue
            check_rows(name, len(rows) - 1)  # one may be of units
            if "".join(cells[len(header) :]).strip():
                raise InputError(
                    f"{name}, line {line} has more cells than the header. Put quotes around any "
                    f"cell that holds {separator!r}."
                )
            cells += [""] * (len(header) - len(cells))
            rows.append((line, {column: cells[index].strip() for column, index in found.items()}))
    except csv.Error as error:
        line = header_line + reader.line_num
        raise InputError(f"{name}, line {line}: a quote is not closed properly.") from error
    if not rows:
        raise InputError(f"{name} has a header but no rows.")
    return rows
