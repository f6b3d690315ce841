"""Bringing runs in and out, labelling them and deleting them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from sqlite_utils import Database

from bench.core.errors import InputError
from bench.core.evaluation import EvaluationWithAnswers
from bench.core.run import Run
from bench.core.tuning import Tuning
from bench.core.workload import Prompt, Upload, Workload
from bench.formats.bundle import marks_only
from bench.formats.importing import complete, evaluations_of, files_under, understand
from bench.service import bundles, erasure, saved_inputs
from bench.service.library import Library
from bench.store import analyses, deleted, evaluations, runs, tunings
from bench.store.integrity import unreadable_runs
from bench.store.runs import MAX_LABEL
from bench.store.transaction import writing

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
    evaluations: list[EvaluationWithAnswers]


class Bundled(NamedTuple):
    data: bytes
    run_ids: list[str]
    damaged: list[str]
    """Runs that were left out."""
    evaluation_ids: list[str]


def add(
    library: Library,
    arriving: Sequence[Run],
    uploads: Sequence[Upload] = (),
    wholes: Sequence[EvaluationWithAnswers] = (),
    tuned: Sequence[Tuning] = (),
) -> list[Run]:
    """All or none. Gives the runs that were not there yet."""
    with library.open() as db:
        hides = any(map(bundles.has_aliases, arriving))
        hides = hides or any(bundles.has_aliases(whole.evaluation) for whole in wholes)
        known = bundles.known_locations(db) if hides else {}
        arriving = [bundles.restore_locations(run, known) for run in arriving]
        with writing(db):
            added = runs.merge_runs(db, arriving, uploads)
            for whole in wholes:
                evaluation = bundles.restore_locations(whole.evaluation, known)
                _add_whole(db, replace(whole, evaluation=evaluation))
            for tuning in tuned:
                tunings.add_tuning(db, tuning)
        for run in added:
            analyses.analyse(db, run.id)
    return added


def _add_whole(db: Database, whole: EvaluationWithAnswers) -> None:
    """It takes the place of itself with only its marks."""
    if not evaluations.add_whole(db, whole) and whole.items:
        had = evaluations.load_whole(db, whole.evaluation.id)
        bare = marks_only(had)
        is_bare = (had.evaluation, had.answers) == (bare.evaluation, bare.answers)
        if is_bare and not had.evaluation.built_in:
            evaluations.delete_evaluation(db, had.evaluation.id)
            # Its runs know it by these, which only one of the two bundles may have hidden.
            model, setup = had.evaluation.model, had.evaluation.setup
            fuller = replace(whole.evaluation, model=model, setup=setup)
            evaluations.add_whole(db, replace(whole, evaluation=fuller))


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
    already = [run.id for run in made if library.has_run(run.id)]
    wholes = evaluations_of(found, model)
    if found.logs and not made and (gpu or workload):
        raise InputError("A score does not depend on --gpu or --workload. Leave them out.")
    already += [x.evaluation.id for x in wholes if x.evaluation.id in library.evaluations()]
    added = [] if preview else add(library, made, found.uploads, wholes, found.tunings)
    return Imported(made, added, found.skipped, found.causes, already, wholes)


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


def bundle(
    library: Library, ids: Sequence[str] | None, with_prompts: bool, with_locations: bool = False
) -> Bundled:
    """Of runs and evaluations; None is all of the user's own. A run brings its model's."""
    with library.open() as db:
        known, stored = library.evaluations(), library.runs() if ids else {}
        own = [x for x in known.values() if not x.built_in and x.state != "running"]
        damaged = unreadable_runs(db) if ids is None else []
        if ids is None:
            run_ids = [run_id for run_id in runs.own_closed_ids(db) if run_id not in damaged]
            if not (run_ids or own):
                raise InputError(
                    "The store has no finished runs of your own. Name a built-in one to export it."
                )
            scored = [x.id for x in own]
        else:
            run_ids = [x for x in ids if x not in known]
            models = {stored[x].model for x in run_ids if x in stored}
            scored = [x for x in ids if x in known] + [x.id for x in own if x.model in models]
        scored = list(dict.fromkeys(scored))
        data = bundles.bundle_of(db, run_ids, with_prompts, scored, with_locations)
        return Bundled(data, run_ids, damaged, scored)


def uploaded_prompts(library: Library, compared: Sequence[Run]) -> tuple[Prompt, ...]:
    for digest in filter(None, (run.workload.upload for run in compared)):
        with suppress(InputError):  # a bundle may have come without its file
            if prompts := saved_inputs.kept_upload(library, digest).prompts:
                return prompts
    return ()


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


def consequences(library: Library, run_id: str, from_the_bin: bool = False) -> list[str]:
    """Sentences on what erasing the run would do with its text, to be shown first."""
    if from_the_bin:
        return erasure.consequences(library, run_id, "run in the bin")
    return erasure.consequences(library, run_id, "run", "run in the bin")


def delete(library: Library, run_id: str, for_good: bool = False) -> list[str]:
    """Moves a run to the bin. `for_good` erases it instead, also from the bin, as `erase` does."""

    def remove(db: Database) -> None:
        if runs.has_run(db, run_id) or not runs.is_deleted(db, run_id):
            runs.delete_run(db, run_id)
        deleted.erase_run(db, run_id)

    if for_good:
        return erasure.erase(library, remove)
    with library.open() as db:
        runs.delete_run(db, run_id)
    return []


def erase(library: Library, run_id: str) -> list[str]:
    """Erases a run from the bin, and any text that nothing else uses. Says what became of that."""
    return erasure.erase(library, lambda db: deleted.erase_run(db, run_id))


def restore(library: Library, run_id: str | None = None) -> str:
    """By default the last one deleted. Gives its id."""
    run_id = run_id or next((run.id for run in in_the_bin(library)), None)
    if run_id is None:
        raise InputError("No run has been deleted, so there is nothing to restore.")
    with library.open() as db:
        deleted.restore_run(db, run_id)
    return run_id
