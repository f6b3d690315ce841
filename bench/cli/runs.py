"""`sizeup runs`, `label`, `delete` and `restore`, which look after what is in the store."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from bench.cli.options import Json
from bench.cli.output import print_json, print_table, say
from bench.cli.tune import print_tunings
from bench.core.errors import InputError, StoreError, printable
from bench.core.option_groups import SLA_HELP
from bench.core.sla import parse_sla

if TYPE_CHECKING:
    from bench.service.library import Library


def runs(
    run: Annotated[str | None, typer.Argument(help="A run, evaluation or tuning to show.")] = None,
    sla: Annotated[str | None, typer.Option(help=SLA_HELP)] = None,
    deleted: Annotated[
        bool, typer.Option("--deleted", help="List the deleted runs instead.")
    ] = False,
    evaluations: Annotated[
        bool, typer.Option("--evaluations", help="List the evaluations instead.")
    ] = False,
    tunings: Annotated[bool, typer.Option("--tunings", help="List the tunings instead.")] = False,
    as_json: Json = False,
) -> None:
    """List the stored runs, or show one."""
    if tunings:
        if run or deleted or evaluations or sla is not None:
            raise InputError("--tunings only lists them. To see one, give its id alone.")
        _list_tunings(as_json)
    elif evaluations:
        if deleted or sla is not None:
            raise InputError(
                "--evaluations cannot be used with --deleted or --sla. Leave them out."
            )
        _show_evaluations(run, as_json)
    elif deleted:
        if run is not None or sla is not None:
            raise InputError("--deleted only lists runs. To see one, `sizeup restore` it first.")
        _list_deleted(as_json)
    else:
        _show_runs(run, sla, as_json)


def _show_runs(name: str | None, sla_text: str | None, as_json: bool) -> None:
    """Lists the runs, or shows the run, evaluation or tuning that is named."""
    from bench.cli.run_output import print_run_list, print_runs
    from bench.service import jobs, tuning
    from bench.service.library import Library

    sla, library = None if sla_text is None else parse_sla(sla_text), Library()
    if sla and name is None and not as_json:
        raise InputError("The list has no figures for --sla to change. Name a run, or add --json.")
    library.revision()  # a store that cannot be opened is an error, and not a warning
    try:
        jobs.tend(library)  # also restarts a worker that died between two jobs
    except StoreError as error:  # runs can still be listed where jobs cannot be read or written
        say(f"Warning: {error}", sys.stderr)
    if name and name in library.evaluations():
        if sla:
            raise InputError("An evaluation has no figures for --sla to change. Leave it out.")
        _show_evaluations(name, as_json)
    elif name and (named_tuning := tuning.stored(library).get(name)):
        if sla:
            raise InputError("A tuning holds only for its own SLA. Leave --sla out.")
        print_tunings([named_tuning], as_json)
    elif name is None and not as_json:
        print_run_list(list(library.runs().values()))
    else:
        run_ids = list(library.runs()) if name is None else [name]
        print_runs(library.load_all(run_ids), as_json, sla)


def _show_evaluations(evaluation_id: str | None, as_json: bool) -> None:
    """Lists the evaluations, or shows one with its settings, counts and remarks."""
    from bench.evaluate import report, settings_report
    from bench.service import evaluations
    from bench.service.library import Library

    library = Library()
    if evaluation_id:
        scored = evaluations.scored([library.load_with_answers(evaluation_id)])
    else:
        scored = evaluations.listed(library)
    if as_json:
        return print_json(report.as_json(scored))
    if not scored:
        return say("There are no evaluations yet. `sizeup evaluate` makes one.")
    print_table(report.table(scored), fit=False)
    if evaluation_id:
        evaluation, score = scored[0]
        say()
        print_table(settings_report.table(evaluation))
        say()
        print_table(report.counts(score))
        for remark in report.remarks(evaluation, score):
            say(remark)
        for warning in evaluation.warnings:
            say(f"Warning: {warning}")


def _list_tunings(as_json: bool) -> None:
    from bench.service.library import Library
    from bench.service.tuning import result_of, stored
    from bench.tune.report import list_table

    library = Library()
    tunings = stored(library)
    if as_json:
        print_json([result_of(library, tuning).as_json() for tuning in tunings.values()])
    elif tunings:
        print_table(list_table(tunings), fit=False)
    else:
        say("There are no tunings yet. `sizeup tune` makes one.")


def _list_deleted(as_json: bool) -> None:
    from bench.cli.run_output import print_run_list
    from bench.service.library import Library
    from bench.service.runs import in_the_bin

    deleted = in_the_bin(Library())
    if as_json:
        print_json([{"id": run.id, "model": run.model, "label": run.label} for run in deleted])
    elif deleted:
        print_run_list(deleted)
    else:
        say("No run has been deleted.")


def label(run: str, text: str) -> None:
    """Put your own words on a run."""
    from bench.service import runs as service
    from bench.service.library import Library

    service.label(Library(), run, text)


def delete(
    run: str,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    for_good: Annotated[
        bool, typer.Option("--for-good", help="Erase it, or a deleted run.")
    ] = False,
) -> None:
    """Delete a run, which can be restored until it is erased, or an evaluation, which cannot.

    What is erased takes its prompts and items along, unless something else uses them.
    """
    from bench.evaluate import report as evaluation_report
    from bench.service import erasure, evaluations, tuning
    from bench.service.library import Library

    library = Library()
    if evaluation := library.evaluations().get(run):
        if not yes:
            question = f"Delete {evaluation_report.label(evaluation)} and its answers for good?"
            _confirm(evaluations.consequences(library, run), question)
        sentences = [f"Erased {run}.", *evaluations.delete(library, run)]
    elif run in tuning.stored(library):
        if not yes:
            _confirm(tuning.consequences(library, run), f"Delete {run} and its trials for good?")
        sentences = [f"Erased {run}. Its baseline and its best run are kept."]
        sentences += tuning.delete(library, run)
    elif (job_id := erasure.job_named(library, run)) is not None:
        if not yes:
            _confirm([], f"Delete job {job_id}, and the text that it was given, for good?")
        sentences = [f"Erased job {job_id}.", *erasure.erase_job(library, job_id)]
    else:
        sentences = _delete_run(library, run, for_good, ask=not yes)
    say(" ".join(sentences), sys.stderr)


def _delete_run(library: "Library", run_id: str, for_good: bool, ask: bool) -> list[str]:
    """Deletes a run, and returns the sentences that say what was done."""
    from bench.service import runs as service

    run = service.to_delete(library, run_id, for_good)
    description = ", ".join(filter(None, (run.model, run.label, run.workload.label)))
    if ask and for_good:
        question = f"Delete {run_id} ({description}) for good?"
        _confirm(service.consequences(library, run_id), question)
    elif ask:
        _confirm([], f"Delete {run_id} ({description})?")
    sentences = service.delete(library, run_id, for_good)
    if for_good:
        return [f"Erased {run_id}.", *sentences]
    undo = f"It is kept until you erase it, and `sizeup restore {run_id}` brings it back."
    return [f"Deleted {run_id}.", undo]


def _confirm(consequences: list[str], question: str) -> None:
    typer.confirm(printable("\n".join([*consequences, question])), abort=True)


def restore(
    run: Annotated[str | None, typer.Argument(help="[default: the last one deleted]")] = None,
) -> None:
    """Bring back a deleted run."""
    from bench.service import runs as service
    from bench.service.library import Library

    say(f"Restored {service.restore(Library(), run)}.", sys.stderr)
