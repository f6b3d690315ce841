"""`sizeup import`, `export`, `label`, `delete` and `restore`."""

import sys
from pathlib import Path

import typer

from bench.commands.output import print_json, print_run_list, print_runs, print_table, say
from bench.errors import printable
from bench.paths import write_file
from bench.report import evaluation_list as report
from bench.report.run_json import run_json
from bench.service import erasing, evaluations, runs, tuning
from bench.service.library import Library


def import_files(
    paths: list[Path],
    model: str | None,
    gpu: str | None,
    preview: bool,
    as_json: bool,
    workload: str | None = None,
) -> None:
    found = runs.import_files(Library(), paths, model, gpu, preview, workload)
    made, here = found.runs, found.already_here
    notes = [f"Skipped: {cause}" for cause in found.causes.values()]
    scored = evaluations.scored(found.evaluations)
    if as_json:
        both = [*map(run_json, made), *report.as_json(scored)]
        print_json([one | {"already_here": one["id"] in here} for one in both])
    elif preview:
        print_runs(made, as_json)
    elif made:
        print_run_list(made)
    if scored and not as_json:
        print_table(report.table(scored))
    notes += [f"Warning for {one.id}: {text}" for one, _ in scored for text in one.warnings]
    if as_json or not preview:
        notes += [f"Warning for {run.id}: {text}" for run in made for text in run.warnings]
    if any(run.setup.gpu is None for run in made):
        notes.append("The GPU is not stated. --gpu records it, and lets the figures be checked.")
    if here:
        notes.append(f"Already in the store: {', '.join(here)}.")
    if not preview:
        new = [one for one, _ in scored if one.id not in here]
        notes.append(
            f"Added {report.with_runs(len(found.added), len(new))}; {len(here)} already here."
        )
    for note in notes:
        say(note, sys.stderr)


def export_runs(run_ids: list[str], output: Path, with_prompts: bool, with_locations: bool) -> None:
    found = runs.bundle(Library(), run_ids or None, with_prompts, with_locations)
    for run_id in found.damaged:
        say(f"Left out {run_id}, which is damaged.", sys.stderr)
    write_file(output, found.data, private=with_prompts)
    say(f"Wrote {report.with_runs(len(found.run_ids), len(found.evaluation_ids))} to {output}.")
    if found.evaluation_ids and not with_prompts:
        say(
            "It says which answers were right. --with-prompts adds the items and answers.",
            sys.stderr,
        )
    if not with_locations:
        say("It names no endpoint, folder path or host. --with-locations keeps them.", sys.stderr)


def label(run_id: str, text: str) -> None:
    runs.label(Library(), run_id, text)


def delete(run_id: str, for_good: bool, ask: bool) -> None:
    library = Library()
    if evaluation := library.evaluations().get(run_id):
        if ask:
            question = f"Delete {report.label(evaluation)} and its answers for good?"
            _confirm(evaluations.consequences(library, run_id), question)
        said = [f"Erased {run_id}.", *evaluations.delete(library, run_id)]
    elif run_id in tuning.stored(library):
        if ask:
            question = f"Delete {run_id} and its trials for good?"
            _confirm(tuning.consequences(library, run_id), question)
        said = [f"Erased {run_id}. Its baseline and its best run are kept."]
        said += tuning.delete(library, run_id)
    elif (job_id := erasing.job_named(library, run_id)) is not None:
        if ask:
            _confirm([], f"Delete job {job_id}, and the text that it was given, for good?")
        said = [f"Erased job {job_id}.", *erasing.erase_job(library, job_id)]
    else:
        said = _delete_run(library, run_id, for_good, ask)
    say(" ".join(said), sys.stderr)


def _delete_run(library: Library, run_id: str, for_good: bool, ask: bool) -> list[str]:
    run = runs.to_delete(library, run_id, for_good)
    named = ", ".join(filter(None, (run.model, run.label, run.workload.label)))
    if ask:
        question = f"Delete {run_id} ({named}){' for good' if for_good else ''}?"
        _confirm(runs.consequences(library, run_id) if for_good else [], question)
    said = runs.delete(library, run_id, for_good)
    undo = f"It is kept until you erase it, and `sizeup restore {run_id}` brings it back."
    return [f"Erased {run_id}.", *said] if for_good else [f"Deleted {run_id}.", undo]


def _confirm(consequences: list[str], question: str) -> None:
    typer.confirm(printable("\n".join([*consequences, question])), abort=True)


def restore(run_id: str | None) -> None:
    say(f"Restored {runs.restore(Library(), run_id)}.", sys.stderr)
