"""What the commands print."""

import itertools
import json
import textwrap
from collections.abc import Sequence
from typing import Any, TextIO

from bench import wording
from bench.errors import printable
from bench.report import listing
from bench.report.document import Report, Section, Table
from bench.report.run_json import run_json
from bench.report.step_details import environment_table, steps_table
from bench.run import Run
from bench.service.library import Library
from bench.service.repeating import repeat_command
from bench.sla import Sla
from bench.stats.capacity import capacity
from bench.stats.saturation import why_it_saturates

WIDEST_CELL = 70


def say(text: str = "", file: TextIO | None = None) -> None:
    print(printable(text), file=file)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(table: Table) -> None:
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
    say(f"{report.title}\n{report.context}\n\n{report.headline} {report.reason}")
    for caveat in report.caveats:
        say(f"! {caveat}")
    for card in report.cards if with_figures else ():
        say(f"\n{card.name}, {card.source}")
        print_table(Table([], [[x.label, x.value, x.note] for x in card.figures]))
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


def print_run_list(runs: Sequence[Run]) -> None:
    rows = [listing.row(run) for run in runs]
    print_table(Table(list(rows[0]), [list(row.values()) for row in rows]))


def print_runs(runs: Sequence[Run], as_json: bool, sla: Sla | None = None) -> None:
    if as_json:
        return print_json([run_json(run, sla) for run in runs])
    for run in runs:
        _print_run(run, sla or run.searched_sla)


def _print_run(run: Run, sla: Sla | None) -> None:
    say(run.model)
    print_table(environment_table(run))
    command = repeat_command(Library(), run)
    say(f"\n{command}\n" if command else "")
    print_table(steps_table(run, sla))
    if sla:
        found = capacity(run, sla)
        say(f"\nCapacity at {sla.describe()}: {wording.capacity_figure(found)}")
        say(wording.capacity_explained(found))
        if reason := why_it_saturates(run):
            say(reason)
    invalid = [step.invalid_reason for step in run.steps if not (step.valid or step.set_aside)]
    for warning in [*run.all_warnings(), *invalid[:1]]:
        say(f"Warning: {warning}")
    say()
