"""Bringing runs in and out, labelling them and deleting them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from bench.errors import InputError
from bench.formats.importing import complete, files_under, understand
from bench.run import Run
from bench.service.bundles import bundle_of
from bench.service.library import Library
from bench.store import analyses, deleted, runs
from bench.store.integrity import unreadable_runs
from bench.store.runs import MAX_LABEL
from bench.store.transaction import writing
from bench.store.uploads import find_upload
from bench.workload import Prompt, Upload, Workload

__all__ = ["MAX_LABEL"]


class Imported(NamedTuple):
    runs: list[Run]
    added: list[Run]
    """Those that the store did not have yet."""
    skipped: list[str]
    """Files among others that could not be used."""
    causes: dict[str, str]
    """For each of those, a sentence that names it."""
    already_here: list[str]
    """The ids of those that the store had, also in a preview."""


class Bundled(NamedTuple):
    data: bytes
    run_ids: list[str]
    damaged: list[str]
    """Runs that were left out."""


def add(library: Library, arriving: Sequence[Run], uploads: Sequence[Upload] = ()) -> list[Run]:
    """Gives those that were not there yet."""
    with library.open() as db:
        added = runs.merge_runs(db, arriving, uploads)
        for run in added:
            analyses.analyse(db, run.id)
    return added


def import_files(
    library: Library,
    paths: Sequence[Path],
    model: str | None,
    gpu: str | None,
    preview: bool,
    workload: str | None = None,
) -> Imported:
    found = understand(files_under(paths))
    made = as_stored(library, complete(found, model, gpu, workload, stored_workloads(library)))
    here = library.runs()
    already = [run.id for run in made if run.id in here]
    added = [] if preview else add(library, made, found.uploads)
    return Imported(made, added, found.skipped, found.causes, already)


def stored_workloads(library: Library) -> list[Workload]:
    return list(dict.fromkeys(run.workload for run in library.runs().values()))


def as_stored(library: Library, arriving: Sequence[Run]) -> list[Run]:
    """An id covers the set-up, of which an earlier release read less. Its run is still this one."""
    here = library.runs()
    earlier = defaultdict(list)
    for run in here.values():
        if run.source == "imported":
            earlier[run.model, run.workload, run.setup].append(run.id)

    def twin(run: Run) -> Run:
        if run.id in here or run.source != "imported" or not run.setup.engine_version:
            return run
        ids = earlier[run.model, run.workload, replace(run.setup, engine_version=None)]
        return next((x for x in library.load_all(ids) if x.steps == run.steps), run)

    return [twin(run) for run in arriving]


def bundle(library: Library, run_ids: Sequence[str] | None, with_prompts: bool) -> Bundled:
    """None is all of the user's own."""
    with library.open() as db:
        damaged = unreadable_runs(db) if run_ids is None else []
        if run_ids is None:
            run_ids = [run_id for run_id in runs.own_closed_ids(db) if run_id not in damaged]
            if not run_ids:
                raise InputError(
                    "The store has no finished runs of your own. Name a built-in one to export it."
                )
        return Bundled(bundle_of(db, run_ids, with_prompts), list(run_ids), damaged)


def uploaded_prompts(library: Library, compared: Sequence[Run]) -> tuple[Prompt, ...]:
    with library.open() as db:
        found = (find_upload(db, run.workload.upload) for run in compared)
        return next((upload.prompts for upload in found if upload and upload.prompts), ())


def label(library: Library, run_id: str, text: str) -> None:
    with library.open() as db:
        runs.label_run(db, run_id, text)


def in_the_bin(library: Library) -> list[Run]:
    """Without their steps, the last to be deleted first."""
    with library.open() as db:
        return deleted.list_deleted(db)


def to_delete(library: Library, run_id: str, for_good: bool) -> Run:
    """What `delete` would take, for naming it first."""
    with library.open() as db:
        if for_good and not runs.has_run(db, run_id):
            with suppress(StopIteration):
                return next(run for run in deleted.list_deleted(db) if run.id == run_id)
        return runs.load_run(db, run_id, requests=False)


def delete(library: Library, run_id: str, for_good: bool = False) -> None:
    """`for_good` also takes a run that is in the bin."""
    with library.open() as db, writing(db):
        if not (for_good and runs.is_deleted(db, run_id)) or runs.has_run(db, run_id):
            runs.delete_run(db, run_id)
        if for_good:
            deleted.erase_run(db, run_id)


def erase(library: Library, run_id: str) -> None:
    """Only from the bin, even if the store has a run of that id again."""
    with library.open() as db:
        deleted.erase_run(db, run_id)


def restore(library: Library, run_id: str | None = None) -> str:
    """By default the last one deleted. Gives its id."""
    run_id = run_id or next((run.id for run in in_the_bin(library)), None)
    if run_id is None:
        raise InputError("No run has been deleted, so there is nothing to restore.")
    with library.open() as db:
        deleted.restore_run(db, run_id)
    return run_id
