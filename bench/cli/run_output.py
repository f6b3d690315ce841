"""Prints runs, as a list or in full. It is slow to import, so commands import it as they run."""

from collections.abc import Sequence

from bench.cli.output import print_json, print_table, say, say_wrapped
from bench.core.document import Table
from bench.core.run import Run
from bench.core.sla import Sla
from bench.report import capacity_sentences, run_list
from bench.report.run_json import run_json
from bench.report.step_details import environment_table, steps_table
from bench.service.library import Library
from bench.service.run_tasks import repeat_command


def print_run_list(runs: Sequence[Run]) -> None:
    """Prints one line for each run. There must be at least one."""
    rows = run_list.rows(runs)
    print_table(Table(list(rows[0]), [list(row.values()) for row in rows]), fit=False)


def print_runs(runs: Sequence[Run], as_json: bool, sla: Sla | None = None) -> None:
    """Prints each run in full, with its capacity at `sla` or else at the one it searched for."""
    if as_json:
        return print_json([run_json(run, sla) for run in runs])
    for run in runs:
        _print_run(run, sla or run.searched_sla)


def _print_run(run: Run, sla: Sla | None) -> None:
    say(run.model)
    print_table(environment_table(run))
    command = repeat_command(Library(), run)
    say(f"\n{command}\n" if command else "")
    print_table(steps_table(run, sla), fit=run.prediction is not None)
    if sla:
        say_wrapped(f"\nCapacity at {sla.describe()}: {capacity_sentences.figure(run, sla)}")
        say_wrapped(capacity_sentences.explained(run, sla))
        if reason := capacity_sentences.what_limits(run, sla):
            say_wrapped(reason)
    for warning in run.all_warnings():
        say_wrapped(warning, "Warning: ")
    invalid_steps = [step for step in run.steps if not (step.valid or step.set_aside)]
    if invalid_steps:
        say_wrapped(invalid_steps[0].invalid_reason or "", "Warning: ")
    say()
