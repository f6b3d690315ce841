"""Commands on stored runs."""

from pathlib import Path
from typing import Annotated

import typer

from bench.cli.options import Json, SlaText, option, subcommand
from bench.errors import InputError


@subcommand()
def runs(
    run: Annotated[str | None, typer.Argument(help="A run, evaluation or tuning to show.")] = None,
    sla: SlaText = None,
    deleted: Annotated[bool, option("List the deleted runs instead.", "--deleted")] = False,
    as_json: Json = False,
    evaluations: Annotated[bool, option("List the evaluations instead.", "--evaluations")] = False,
    tunings: Annotated[bool, option("List the tunings instead.", "--tunings")] = False,
) -> None:
    """List the stored runs, or show one."""
    from bench.commands.runs import show_deleted, show_evaluations, show_runs
    from bench.commands.tunings import show_list

    if tunings and (run or deleted or evaluations or sla is not None):
        raise InputError("--tunings only lists them. To see one, give its id alone.")
    if tunings:
        return show_list(as_json)
    if evaluations and (deleted or sla is not None):
        raise InputError("--evaluations cannot be used with --deleted or --sla. Leave them out.")
    if evaluations:
        return show_evaluations(run, as_json)
    if not deleted:
        return show_runs(run, sla, as_json)
    if run is not None or sla is not None:
        raise InputError("--deleted only lists runs. To see one, `sizeup restore` it first.")
    show_deleted(as_json)


@subcommand("import")
def import_(
    files: Annotated[list[Path], typer.Argument(help="Results, logs, bundles, or their folders.")],
    model: Annotated[str | None, option("The model, where the files do not name it.")] = None,
    gpu: Annotated[str | None, option("The GPU, likewise.")] = None,
    preview: Annotated[
        bool, option("Show what was understood; store nothing.", "--preview")
    ] = False,
    as_json: Json = False,
    workload: Annotated[
        str | None, option("The workload that they ran: a built-in or stored one, or a new name.")
    ] = None,
) -> None:
    """Bring in results from vLLM, SGLang, GuideLLM, AIPerf, inference-perf, a table or a bundle.

    The per-item logs of lm-evaluation-harness and Inspect become evaluations.
    """
    from bench.commands.library import import_files

    import_files(files, model, gpu, preview, as_json, workload)


@subcommand()
def export(
    output: Annotated[Path, option("The bundle to write, such as runs.sizeup.", "--output", "-o")],
    run_ids: Annotated[list[str] | None, typer.Argument(help="[default: all your own]")] = None,
    with_prompts: Annotated[
        bool, option("Include uploaded prompts, and tasks' items and answers.", "--with-prompts")
    ] = False,
    with_locations: Annotated[
        bool, option("Include endpoints, folder paths and host names.", "--with-locations")
    ] = False,
) -> None:
    """Write runs and evaluations to a bundle that `sizeup import` merges into another store."""
    from bench.commands.library import export_runs

    export_runs(run_ids or [], output, with_prompts, with_locations)


@subcommand()
def label(run: str, text: str) -> None:
    """Put your own words on a run."""
    from bench.commands import library

    library.label(run, text)


@subcommand()
def delete(
    run: str,
    yes: Annotated[bool, option("Do not ask first.", "--yes")] = False,
    for_good: Annotated[bool, option("Erase it, or a deleted run.", "--for-good")] = False,
) -> None:
    """Delete a run, which can be restored until it is erased, or an evaluation, which cannot.

    What is erased takes its prompts and items along, unless something else uses them.
    """
    from bench.commands import library

    library.delete(run, for_good, ask=not yes)


@subcommand()
def restore(
    run: Annotated[str | None, typer.Argument(help="[default: the last one deleted]")] = None,
) -> None:
    """Bring back a deleted run."""
    from bench.commands import library

    library.restore(run)
