"""Reads a CSV table as people really save it: any separator, a title above, blank rows."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from bench.core.errors import InputError
from bench.formats import records, units
from bench.formats.cells import UNSETTLED, decimal_mark, is_amount
from bench.formats.text import check_rows

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30
TEXT_COLUMNS = ("model", "gpu", "precision", "workload", "vllm", "date")
"""A version such as 0.11 in one of these says nothing about the decimal mark."""


@dataclass(frozen=True)
class ParsedTable:
    """The rows of a table, with their cells under the names of the columns that were recognised."""

    name: str
    headers: dict[str, str]
    """The file's own spelling of each column that was found."""
    rows: list[tuple[int, dict[str, str]]]
    """Line numbers, and cells by column."""
    ignored: tuple[str, ...] = ()
    """The headers that were not recognised."""
    separator: str = ","
    places: Sequence[str] = ()
    """Each row's place in the file, where a line number does not give it, as in a JSON list."""

    def cells(self, column: str) -> list[tuple[str, str]]:
        """Returns the place in the file and the text of each cell of a column."""
        header = self.headers[column]
        places = self.places or (f"{self.name}, line {line}" for line, _ in self.rows)
        rows = zip(places, self.rows, strict=True)
        return [(f"{place}, {header}", row[column]) for place, (_, row) in rows]

    @cached_property
    def decimal_mark(self) -> str | None:
        """The decimal mark that the table's numbers prove, `UNSETTLED`, or None."""
        texts = (
            text
            for _, row in self.rows
            for column, text in row.items()
            if column not in TEXT_COLUMNS
        )
        # Spreadsheets save with semicolons where the decimal mark is a comma.
        return decimal_mark(texts) or (UNSETTLED if self.separator == ";" else None)


@lru_cache(maxsize=256)
def header_key(header: str) -> str:
    """Returns a header in lower case, without punctuation, spaces or anything in brackets."""
    plain = unicodedata.normalize("NFKC", header[:300])
    return re.sub(r"[\W_]+", "", re.sub(r"[(\[].*?[)\]]", "", plain).lower())


def read_table(
    name: str,
    text: str,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    at_least: int = 1,
    key: Callable[[str], str] = header_key,
    keep_others: bool = False,
) -> ParsedTable | None:
    """Finds a table's header row and reads the rows below it, or returns None if there is none.

    `columns` gives each column's accepted headers. The header row must have all the `required`
    columns, and `at_least` known ones. With `keep_others`, the unknown columns are read too, each
    named by "#" and its position.
    """
    for separator in _separators(text):
        for line, header in _first_rows(text, separator):
            positions = _find_columns(name, header, columns, key)
            if len(positions) < at_least or not set(required) <= set(positions):
                continue
            known = set(positions.values())
            others = {
                f"#{index}": index
                for index, cell in enumerate(header)
                if cell.strip() and index not in known
            }
            if keep_others:
                positions |= others
            # With one column there is nothing to separate, so a comma belongs to its cell.
            delimiter = separator if len(header) > 1 else "\x1f"
            rows = _rows(name, text, delimiter, line, header, positions)
            headers = {column: header[index].strip() for column, index in positions.items()}
            first_row = list(rows[0][1].values())
            if len(rows) > 1 and _is_units_row(first_row):
                with_units = map(_with_unit, headers.values(), first_row)
                headers = dict(zip(headers, with_units, strict=True))
                del rows[0]
            check_rows(name, len(rows))
            ignored = tuple(header[index].strip() for index in others.values())
            return ParsedTable(name, headers, rows, ignored, delimiter)
    return None


def read_any_table(name: str, text: str, known: Container[str]) -> ParsedTable | None:
    """Reads a table of two or more columns, whatever their headers, or returns None.

    The header is the first row with two `known` keys, or else the first with two cells. A repeated
    header gets its position added.
    """

    def rank(row: tuple[str, int, list[str]]) -> tuple[bool, int, int]:
        _, line, cells = row
        return sum(header_key(cell) in known for cell in cells) > 1, -line, len(cells)

    possible_headers = [
        (separator, line, cells)
        for separator in _separators(text)
        for line, cells in _first_rows(text, separator)
        if sum(bool(cell.strip()) for cell in cells) > 1
    ]
    if not possible_headers:
        return None
    separator, line, header = max(possible_headers, key=rank)
    positions: dict[str, int] = {}
    for index, cell in enumerate(header):
        title = " ".join(cell.split())
        if title in positions:
            positions[f"{title} {index + 1}"] = index
        elif title:
            positions[title] = index
    rows = _rows(name, text, separator, line, header, positions)
    return ParsedTable(name, {title: title for title in positions}, rows, separator=separator)


def _first_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that could be the header, with the number of the line on which it ends."""
    start = re.match(rf"(.*\n?){{0,{100 * HEADER_WITHIN_ROWS}}}", text)
    return itertools.islice(
        records.lenient(start[0] if start else "", separator), HEADER_WITHIN_ROWS
    )


def _find_columns(
    name: str, header: list[str], columns: Mapping[str, Sequence[str]], key_of: Callable[[str], str]
) -> dict[str, int]:
    """Returns the position of each known column in a header row."""
    # A cell that still holds a separator was split at the wrong one.
    keys = [
        "" if re.search(r"[;|\t]|,[^)\]]*$", cell.strip()[:300]) else key_of(cell)
        for cell in header
    ]
    positions, present = {}, set(keys)
    for column, spellings in columns.items():
        if key := next((spelling for spelling in spellings if spelling in present), None):
            positions[column] = keys.index(key)
            if keys.count(key) > 1:
                raise InputError(f"{name} has two columns named {header[positions[column]]}.")
    return positions


def _is_units_row(texts: list[str]) -> bool:
    """Returns whether a row gives the columns' units: it has a known unit, and no number.

    An unknown unit is allowed here, and is rejected later as part of its header.
    """
    parsed = [units.parse(text.strip("()[]")) for text in texts]
    if len(texts) == 1:  # a lone word such as "minutes" may be a prompt
        return texts[0].strip("()[]").lower() in ("ms", "s", "count", "requests", "req/s", "rps")
    unknown = [text for text, unit in zip(texts, parsed, strict=True) if unit is None]
    return (
        any(text and unit is not None for text, unit in zip(texts, parsed, strict=True))
        and not any(map(is_amount, texts))
        and all(re.fullmatch(r"[(\[].{1,20}[)\]]|[^/]{1,15}(/\w{1,8})+", text) for text in unknown)
    )


def _with_unit(header: str, unit: str) -> str:
    return f"{header} ({unit.strip('()[]')})" if unit else header


def _separators(text: str) -> str:
    """Returns the separator that a "sep=" line declares, or else the usual ones to try."""
    declared = re.match(r'"?sep=(.)', text)
    return declared[1] if declared else SEPARATORS


def _rows(
    name: str,
    text: str,
    separator: str,
    header_line: int,
    header: list[str],
    positions: dict[str, int],
) -> list[tuple[int, dict[str, str]]]:
    """Returns the line number and the wanted cells of each row below the header."""
    rows: list[tuple[int, dict[str, str]]] = []
    for line, cells in records.below(name, text, separator, header_line):
        if not "".join(cells).strip() or cells == header:
            continue
        check_rows(name, len(rows) - 1)  # one row may hold units
        if "".join(cells[len(header) :]).strip():
            raise InputError(
                f"{name}, line {line} has more cells than the header. Put quotes around any "
                f"cell that holds {separator!r}."
            )
        cells += [""] * (len(header) - len(cells))
        rows.append((line, {column: cells[index].strip() for column, index in positions.items()}))
    if not rows:
        raise InputError(f"{name} has a header but no rows.")
    return rows
