"""Splits a table's text into rows of cells, by the rules of CSV, plain TSV or Markdown."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from bench.core.errors import InputError
from bench.formats.text import MAX_BYTES

Record = tuple[int, list[str]]
"""The number of the line on which a row ends, and its cells."""

_RULE = re.compile(r"[\s|:+=]*-{3}[\s|:+=-]*|\|[\s|:]*-[\s|:-]*")
_QUOTED = r'"(?:[^"]|"")*+"'

csv.field_size_limit(MAX_BYTES)


def lenient(text: str, separator: str) -> Iterator[Record]:
    """Yields every row and refuses none, for finding the header among titles and notes."""
    lines = io.StringIO(text).readlines()
    if separator == "|":
        return ((number, _markdown_cells(line)) for number, line in enumerate(lines, 1))
    return _csv(lines, separator)


def below(name: str, text: str, separator: str, header_line: int) -> Iterator[Record]:
    """Yields the rows below the header. It refuses a stray quote that would swallow other rows."""
    header, *lines = io.StringIO(text).readlines()[header_line - 1 :]
    is_markdown = re.fullmatch(r"\|.*\|", header.strip()) or _RULE.fullmatch("".join(lines[:1]))
    if separator == "|" and is_markdown:
        return _markdown(name, header, lines, header_line)
    if separator in "\t|" and _is_one_row_a_line(header, lines, separator):
        return (
            (number, [_unquoted(cell) for cell in line.rstrip("\n").split(separator)])
            for number, line in enumerate(lines, header_line + 1)
        )
    return _checked_csv(name, lines, separator, header_line)


def _is_one_row_a_line(header: str, lines: Iterable[str], separator: str) -> bool:
    """Returns whether each line has all the cells, as in plain TSV, where a quote is only text."""
    return all(line.count(separator) == header.count(separator) for line in lines if line.strip())


def _unquoted(cell: str) -> str:
    bare = cell.strip()
    return bare[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, bare) else cell.lstrip(" ")


def _markdown_cells(line: str) -> list[str]:
    return [_unquoted(cell).strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)]


def _markdown(name: str, header: str, lines: Sequence[str], header_line: int) -> Iterator[Record]:
    opening = "|" if header.lstrip().startswith("|") else ""  # a row may have it or lack it
    width = len(_markdown_cells(header.rstrip().removesuffix("|")))
    for number, line in enumerate(lines, header_line + 1):
        if _RULE.fullmatch(line):
            continue
        cells = _markdown_cells(opening + line.lstrip().removeprefix("|"))
        if any(cells[width:]):
            raise InputError(
                f"{name}, line {number} has more cells than the header. Write a bar inside a cell "
                "as \\|."
            )
        yield number, cells


def _csv(lines: Iterable[str], separator: str) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _checked_csv(
    name: str, lines: Sequence[str], separator: str, header_line: int
) -> Iterator[Record]:
    mark = re.escape(separator)
    cell = rf' *+(?:{_QUOTED} *+|(?!")[^{mark}\n]*+)'
    well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*+\n?")
    start = 0
    for end, cells in _csv(lines, separator):
        written = "".join(lines[start:end])
        if '"' in written and not well_quoted.fullmatch(written):
            if end - start > 1 or len(as_typed := written.split(separator)) != len(cells):
                raise InputError(
                    f"{name}, line {header_line + start + 1}: a quote is not closed properly. "
                    'Put the whole cell in quotes, and write each quote inside it as "".'
                )
            # Such as: "Great" service. The csv module would drop the quotes.
            cells = [_unquoted(text) for text in as_typed]
        yield header_line + end, cells
        start = end
