"""Prints text, JSON, tables and reports on the terminal, and writes a report's exports."""

import itertools
import json
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from bench.core.document import Report, Section, Table
from bench.core.errors import printable

if TYPE_CHECKING:
    from bench.compare.snapshot import Snapshot

WIDEST_CELL = 70


def say(text: str = "", file: TextIO | None = None) -> None:
    """Prints text without any control codes that a server or a file put in it."""
    print(printable(text), file=file)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(table: Table) -> None:
    """Prints aligned columns, and wraps a long cell onto further lines."""
    rows = [[" ".join(cell.split()) for cell in row] for row in (table.headers, *table.rows) if row]
    widths = [min(WIDEST_CELL, max(map(len, column))) for column in zip(*rows, strict=True)]
    for row in rows:
        wrapped = (
            textwrap.wrap(cell, WIDEST_CELL, break_long_words=False, break_on_hyphens=False)
            for cell in row
        )
        for line in itertools.zip_longest(*wrapped, fillvalue=""):
            say("  ".join(map(str.ljust, line, widths)).rstrip())


def print_report(report: Report, with_figures: bool = False) -> None:
    """Prints a report's verdict and sections, and each candidate's card if `with_figures`."""
    say(f"{report.title}\n{report.context}\n\n{report.headline} {report.reason}")
    for caveat in report.caveats:
        say(f"! {caveat}")
    if with_figures:
        for card in report.cards:
            say(f"\n{card.name}, {card.source}")
            rows = [[figure.label, figure.value, figure.note] for figure in card.figures]
            print_table(Table([], rows))
    for section in report.sections:
        print_section(section)


def print_section(section: Section) -> None:
    say(f"\n{section.title}")
    if section.table:
        print_table(section.table)
    for point in section.points:
        say(f"- {point}")
    if section.footnote:
        say(section.footnote)


def save_exports(snapshot: "Snapshot", paths: Sequence[Path]) -> None:
    """Writes the report to each path, in the format that its suffix names."""
    if paths:
        from bench.export.downloads import save  # slow to import

        save(snapshot, paths)
