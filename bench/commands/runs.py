"""`sizeup runs`."""

import sys

from bench.commands import tunings
from bench.commands.output import print_json, print_run_list, print_runs, print_table, say
from bench.errors import InputError, StoreError
from bench.report import evaluation_list as report
from bench.service import evaluations, jobs, runs, tuning
from bench.service.library import Library
from bench.sla import parse_sla


def show_runs(run_id: str | None, sla_text: str | None, as_json: bool) -> None:
    sla, library = None if sla_text is None else parse_sla(sla_text), Library()
    if sla and run_id is None and not as_json:
        raise InputError("The list has no figures for --sla to change. Name a run, or add --json.")
    library.revision()  # a store that cannot be opened is an error, and not a warning
    try:
        jobs.tend(library)  # also restarts a worker that died between two jobs
    except StoreError as error:  # runs can still be listed where jobs cannot be read or written
        say(f"Warning: {error}", sys.stderr)
    if run_id and run_id in library.evaluations():
        if sla:
            raise InputError("An evaluation has no figures for --sla to change. Leave it out.")
        show_evaluations(run_id, as_json)
    elif run_id and (found := tuning.stored(library).get(run_id)):
        if sla:
            raise InputError("A tuning holds only for its own SLA. Leave --sla out.")
        tunings.show([found], {}, as_json)
    elif run_id is None and not as_json:
        print_run_list(list(library.runs().values()))
    else:
        print_runs(
            library.load_all(list(library.runs()) if run_id is None else [run_id]), as_json, sla
        )


def show_evaluations(only: str | None, as_json: bool) -> None:
    library = Library()
    scored = evaluations.scored([library.whole(only)]) if only else evaluations.listed(library)
    if as_json:
        return print_json(report.as_json(scored))
    if not scored:
        return say("There are no evaluations yet. `sizeup evaluate` makes one.")
    print_table(report.table(scored))
    if only:
        evaluation, score = scored[0]
        say()
        print_table(report.counts(score))
        for remark in (
            *report.remarks(*scored[0]),
            *(f"Warning: {x}" for x in evaluation.warnings),
        ):
            say(remark)


def show_deleted(as_json: bool) -> None:
    found = runs.in_the_bin(Library())
    if as_json:
        print_json([{"id": run.id, "model": run.model, "label": run.label} for run in found])
    elif found:
        print_run_list(found)
    else:
        say("No run has been deleted.")
