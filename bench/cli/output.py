"""Prints text, JSON, tables and reports on the terminal, and saves a report's files and links."""

import itertools
import json
import shlex
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from bench.core.document import HEADROOM, FigureCard, Report, Section, Table, cards_table
from bench.core.errors import printable

if TYPE_CHECKING:
    from bench.compare.snapshot import Snapshot
    from bench.service.library import Library

WIDTH = 100
WIDEST_CELL = 70
MOST_CARDS_ACROSS = 3
COLUMN_GAP = "  "


def say(text: str = "", file: TextIO | None = None) -> None:
    """Prints text without any control codes that a server or a file put in it."""
    print(printable(text), file=file)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def say_wrapped(text: str, bullet: str = "", file: TextIO | None = None) -> None:
    """Prints prose within the terminal's width. Later lines are indented under any bullet."""
    for paragraph in text.splitlines():
        lines = _wrap(paragraph, WIDTH - len(bullet))
        say(bullet + f"\n{' ' * len(bullet)}".join(lines), file)


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def print_table(table: Table, fit: bool = True) -> None:
    """Prints aligned columns, and wraps long cells so that the table fits the terminal's width.

    A listing that people search line by line passes `fit=False`, and may then be wider.
    """
    rows = [[" ".join(cell.split()) for cell in row] for row in (table.headers, *table.rows) if row]
    columns = list(zip(*rows, strict=True))
    widths = [min(WIDEST_CELL, max(map(len, column))) for column in columns]
    if fit:
        widths = _narrowed(widths, columns)
    for row in rows:
        wrapped = (_wrap(cell, max(1, width)) for cell, width in zip(row, widths, strict=True))
        for line in itertools.zip_longest(*wrapped, fillvalue=""):
            say(COLUMN_GAP.join(map(str.ljust, line, widths)).rstrip())


def _narrowed(widths: list[int], columns: Sequence[Sequence[str]]) -> list[int]:
    """Narrows the widest columns until the table fits, but never so far that a word is cut."""
    longest_words = [max(map(len, " ".join(column).split()), default=0) for column in columns]
    for _ in range(sum(widths) + len(COLUMN_GAP) * (len(widths) - 1) - WIDTH):
        can_shrink = [n for n, width in enumerate(widths) if width > longest_words[n]]
        if can_shrink:
            widths[max(can_shrink, key=widths.__getitem__)] -= 1
    return widths


def print_summary(report: Report) -> None:
    """Prints a comparison's first screen: its verdict, a table of the cards, and the main notes."""
    say_wrapped(f"{report.title}\n{report.context}\n\n{report.headline} {report.reason}")
    say()
    print_table(_summary_table(report.cards))
    say()
    for caveat in report.caveats:
        say_wrapped(caveat, "! ")
    say_wrapped(report.footnote)


def _summary_table(cards: Sequence[FigureCard]) -> Table:
    """Gives each card a column or, where they are too many for that, a row."""
    table = cards_table(cards)
    if len(cards) <= MOST_CARDS_ACROSS:
        return Table(table.headers, [*table.rows, ["Based on", *(card.source for card in cards)]])
    # A row has no room for headroom, which the full report gives.
    figures = (row for row in table.rows if row[0] != HEADROOM)
    sources = ["Based on", *(card.source.partition(" · ")[0] for card in cards)]
    headers, *rows = map(list, zip(table.headers, *figures, sources, strict=True))
    return Table(headers, rows)


def say_command(purpose: str, command: str) -> None:
    """Prints a command after what it is for. A long one continues as the shell allows."""
    options: list[str] = []  # each with its value, so that the two stay on one line
    for word in map(shlex.quote, shlex.split(command)):
        if options and options[-1].startswith("--") and not word.startswith("--"):
            options[-1] += f" {word}"
        else:
            options.append(word)
    line = purpose
    for option in options:
        if len(f"{line} {option} \\") > WIDTH and line != purpose:
            say(f"{line} \\")
            line = "   "
        line += f" {option}"
    say(line)


def print_section(section: Section) -> None:
    say_wrapped(f"\n{section.title}")
    if section.table:
        print_table(section.table)
    for point in section.points:
        say_wrapped(point, "- ")
    if section.footnote:
        say_wrapped(section.footnote)


@contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[float, float], None] | None]:
    """Shows a bar, if someone is watching the terminal. It is told the work done, and the total."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def save_exports(snapshot: "Snapshot", paths: Sequence[Path]) -> None:
    """Writes the report to each path, in the format that its suffix names."""
    if paths:
        from bench.export.downloads import save  # slow to import

        save(snapshot, paths)


def share_link(library: "Library", snapshot: "Snapshot") -> str:
    """Stores a link and returns its address, with a warning if only this machine can open it."""
    from bench.service import links
    from bench.web import urls

    url = links.share(library, snapshot).url
    if urls.works_only_here(url):
        say(urls.ONLY_HERE, sys.stderr)
    return url
