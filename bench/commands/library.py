"""`sizeup import`, `export`, `label`, `delete` and `restore`."""

import sys
from pathlib import Path

import typer

from bench import wording
from bench.commands.output import print_json, print_run_list, print_runs, say
from bench.errors import printable
from bench.paths import write_file
from bench.report.run_json import run_json
from bench.service import runs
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
    if as_json:
        print_json([run_json(run) | {"already_here": run.id in here} for run in made])
    elif preview:
        print_runs(made, as_json)
    else:
        print_run_list(made)
    if as_json or not preview:
        notes += [f"Warning for {run.id}: {text}" for run in made for text in run.warnings]
    if any(run.setup.gpu is None for run in made):
        notes.append("The GPU is not stated. --gpu records it, and lets the figures be checked.")
    if here:
        notes.append(f"Already in the store: {', '.join(here)}.")
    if not preview:
        notes.append(f"Added {wording.count(len(found.added), 'run')}; {len(here)} already here.")
    for note in notes:
        say(note, sys.stderr)


def export_runs(run_ids: list[str], output: Path, with_prompts: bool) -> None:
    found = runs.bundle(Library(), run_ids or None, with_prompts)
    for run_id in found.damaged:
        say(f"Left out {run_id}, which is damaged.", sys.stderr)
    write_file(output, found.data)
    say(f"Wrote {wording.count(len(found.run_ids), 'run')} to {output}.")


def label(run_id: str, text: str) -> None:
    runs.label(Library(), run_id, text)


def delete(run_id: str, for_good: bool, ask: bool) -> None:
    library = Library()
    run = runs.to_delete(library, run_id, for_good)
    named = ", ".join(filter(None, (run.model, run.label, run.workload.label)))
    if ask:
        question = f"Delete {run_id} ({named}){' for good' if for_good else ''}?"
        typer.confirm(printable(question), abort=True)
    runs.delete(library, run_id, for_good)
    undo = f"It is kept until you erase it, and `sizeup restore {run_id}` brings it back."
    say(f"Erased {run_id}." if for_good else f"Deleted {run_id}. {undo}", sys.stderr)


def restore(run_id: str | None) -> None:
    say(f"Restored {runs.restore(Library(), run_id)}.", sys.stderr)
