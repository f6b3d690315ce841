"""`sizeup import` and `sizeup export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bench.cli.options import Json
from bench.cli.output import print_json, print_table, say
from bench.core.setups import Precision


def import_files(
    files: Annotated[list[Path], typer.Argument(help="Results, logs, bundles, or their folders.")],
    model: Annotated[
        str | None, typer.Option(help="The model, where the files do not name it.")
    ] = None,
    gpu: Annotated[str | None, typer.Option(help="The GPU, likewise.")] = None,
    workload: Annotated[
        str | None,
        typer.Option(help="The workload that they ran: a built-in or stored one, or a new name."),
    ] = None,
    precision: Annotated[
        Precision | None, typer.Option(help="The precision of the weights that were tested.")
    ] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Show what was understood; store nothing.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Bring in results from vLLM, SGLang, GuideLLM, AIPerf, inference-perf, a table or a bundle.

    The per-item logs of lm-evaluation-harness and Inspect become evaluations.
    """
    from bench.cli.run_output import print_run_list, print_runs
    from bench.evaluate import report as evaluation_report
    from bench.report.run_json import run_json
    from bench.service import evaluations, runs
    from bench.service.library import Library

    imported = runs.import_files(Library(), files, model, gpu, preview, workload, precision)
    scored, already_here = evaluations.scored(imported.evaluations), imported.already_here
    if as_json:
        objects = [*map(run_json, imported.runs), *evaluation_report.as_json(scored)]
        print_json([each | {"already_here": each["id"] in already_here} for each in objects])
    elif preview:
        print_runs(imported.runs, as_json)
    elif imported.runs:
        print_run_list(imported.runs)
    if scored and not as_json:
        print_table(evaluation_report.table(scored), fit=False)

    notes = [f"Skipped: {cause}" for cause in imported.causes.values()]
    for evaluation, _ in scored:
        notes += [f"Warning for {evaluation.id}: {text}" for text in evaluation.warnings]
    if as_json or not preview:  # a preview has shown them with each run
        notes += [f"Warning for {run.id}: {text}" for run in imported.runs for text in run.warnings]
    if any(run.setup.gpu is None for run in imported.runs):
        notes.append("The GPU is not stated. --gpu records it, and lets the figures be checked.")
    if any(run.source == "imported" and not run.setup.settings.precision for run in imported.runs):
        notes.append("The precision is not stated. --precision records it, for fair comparisons.")
    if already_here:
        notes.append(f"Already in the store: {', '.join(already_here)}.")
    if not preview:
        new_evaluations = sum(evaluation.id not in already_here for evaluation, _ in scored)
        added = evaluation_report.count_runs_and_evaluations(len(imported.added), new_evaluations)
        notes.append(f"Added {added}; {len(already_here)} already here.")
    for note in notes:
        say(note, sys.stderr)


def export(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The bundle to write, such as runs.sizeup.")
    ],
    run_ids: Annotated[list[str] | None, typer.Argument(help="[default: all your own]")] = None,
    with_prompts: Annotated[
        bool,
        typer.Option(
            "--with-prompts", help="Include uploaded prompts, and tasks' items and answers."
        ),
    ] = False,
    with_locations: Annotated[
        bool,
        typer.Option("--with-locations", help="Include endpoints, folder paths and host names."),
    ] = False,
) -> None:
    """Write runs and evaluations to a bundle that `sizeup import` merges into another store."""
    from bench.core.paths import write_file
    from bench.evaluate import report as evaluation_report
    from bench.service import runs
    from bench.service.library import Library

    bundle = runs.bundle(Library(), run_ids or None, with_prompts, with_locations)
    for run_id in bundle.damaged:
        say(f"Left out {run_id}, which is damaged.", sys.stderr)
    write_file(output, bundle.data, private=with_prompts)
    contents = evaluation_report.count_runs_and_evaluations(
        len(bundle.run_ids), len(bundle.evaluation_ids)
    )
    say(f"Wrote {contents} to {output}.")
    if bundle.evaluation_ids and not with_prompts:
        say(
            "It says which answers were right. --with-prompts adds the items and answers.",
            sys.stderr,
        )
    if not with_locations:
        say("It names no endpoint, folder path or host. --with-locations keeps them.", sys.stderr)
