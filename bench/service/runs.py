"""Imports, exports, labels, deletes and restores runs."""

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
from bench.core.setups import Precision
from bench.core.tuning import Tuning
from bench.core.workload import Prompt, Upload, Workload
from bench.formats.bundle import marks_only
from bench.formats.importing import evaluations_of, files_under, read_files, runs_of
from bench.service import bundles, erasure, saved_inputs
from bench.service.library import Library
from bench.stats.corrections import corrected
from bench.store import analyses, deleted, evaluations, runs, tunings
from bench.store.integrity import unreadable_runs
from bench.store.runs import MAX_LABEL
from bench.store.transaction import writing

__all__ = ["MAX_LABEL"]


class Imported(NamedTuple):
    """What an import read, and what it added to the store."""

    runs: list[Run]
    added: list[Run]
    """The runs that the store did not have yet."""
    skipped: list[str]
    """The files that could not be used, when others could."""
    causes: dict[str, str]
    """For each skipped file, a sentence that names it and the cause."""
    already_here: list[str]
    """The ids of the runs and evaluations that the store already had."""
    evaluations: list[EvaluationWithAnswers]


class Bundled(NamedTuple):
    """An exported bundle, and what is in it."""

    data: bytes
    run_ids: list[str]
    damaged: list[str]
    """The ids of runs that were left out because they cannot be read."""
    evaluation_ids: list[str]


def add(
    library: Library,
    arriving: Sequence[Run],
    uploads: Sequence[Upload] = (),
    evaluated: Sequence[EvaluationWithAnswers] = (),
    tuned: Sequence[Tuning] = (),
) -> list[Run]:
    """Adds runs, uploads, evaluations and tunings in one transaction. Returns the new runs."""
    with library.open() as db:
        has_aliases = any(map(bundles.has_aliases, arriving))
        has_aliases = has_aliases or any(
            bundles.has_aliases(answered.evaluation) for answered in evaluated
        )
        known = bundles.known_locations(db) if has_aliases else {}
        arriving = [bundles.restore_locations(run, known) for run in arriving]
        with writing(db):
            added = runs.merge_runs(db, arriving, uploads)
            for answered in evaluated:
                evaluation = bundles.restore_locations(answered.evaluation, known)
                _add_evaluation(db, replace(answered, evaluation=evaluation))
            for tuning in tuned:
                tunings.add_tuning(db, tuning)
        for run in added:
            analyses.analyse(db, run.id)
    return added


def _add_evaluation(db: Database, answered: EvaluationWithAnswers) -> None:
    """Adds an evaluation. If the store has only its marks, this fuller copy replaces that one."""
    if not evaluations.add_with_answers(db, answered) and answered.items:
        stored = evaluations.load_with_answers(db, answered.evaluation.id)
        marks = marks_only(stored)
        has_only_marks = (stored.evaluation, stored.answers) == (marks.evaluation, marks.answers)
        if has_only_marks and not stored.evaluation.built_in:
            evaluations.delete_evaluation(db, stored.evaluation.id)
            # Keep the stored model and set-up, by which its runs find it. One of the two bundles
            # may have replaced them with aliases.
            model, setup = stored.evaluation.model, stored.evaluation.setup
            fuller = replace(answered.evaluation, model=model, setup=setup)
            evaluations.add_with_answers(db, replace(answered, evaluation=fuller))


def import_files(
    library: Library,
    paths: Sequence[Path],
    model: str | None,
    gpu: str | None,
    preview: bool,
    workload: str | None = None,
    precision: Precision | None = None,
) -> Imported:
    """Reads result files, logs and bundles, and stores what they hold unless this is a preview."""
    contents = read_files(files_under(paths))
    read_runs = as_stored(
        library, runs_of(contents, model, gpu, workload, stored_workloads(library), precision)
    )
    stored_ids = [run.id for run in read_runs if library.has_run(run.id)]
    evaluated = evaluations_of(contents, model)
    if contents.logs and not read_runs and (gpu or workload):
        raise InputError("A score does not depend on --gpu or --workload. Leave them out.")
    if precision and not contents.sweeps:
        raise InputError("--precision is only for a load tool's results. Leave it out.")
    stored_ids += [
        each.evaluation.id for each in evaluated if each.evaluation.id in library.evaluations()
    ]
    added = (
        [] if preview else add(library, read_runs, contents.uploads, evaluated, contents.tunings)
    )
    shown = list(map(corrected, read_runs))
    return Imported(shown, added, contents.skipped, contents.causes, stored_ids, evaluated)


def stored_workloads(library: Library) -> list[Workload]:
    return list(dict.fromkeys(run.workload for run in library.runs().values()))


def as_stored(library: Library, arriving: Sequence[Run]) -> list[Run]:
    """Replaces each arriving run with the stored one, if an earlier release imported the same file.

    A run's id is a hash that covers its set-up. Earlier releases did not read the engine's version,
    so they gave the same run another id.
    """
    stored = library.runs()
    earlier = defaultdict(list)
    for run in stored.values():
        if run.source == "imported":
            earlier[run.model, run.workload, run.setup].append(run.id)

    def stored_twin(run: Run) -> Run:
        if run.id in stored or run.source != "imported" or not run.setup.engine_version:
            return run
        ids = earlier[run.model, run.workload, replace(run.setup, engine_version=None)]
        with library.open() as db:  # as stored, and not as corrected
            twins = (runs.load_run(db, run_id) for run_id in ids)
            return next((each for each in twins if each.steps == run.steps), run)

    return [stored_twin(run) for run in arriving]


def bundle(
    library: Library, ids: Sequence[str] | None, with_prompts: bool, with_locations: bool = False
) -> Bundled:
    """Exports runs and evaluations by id, or all of the user's own if `ids` is None.

    A run brings with it the user's evaluations of the same model.
    """
    with library.open() as db:
        known, stored = library.evaluations(), library.runs() if ids else {}
        own = [each for each in known.values() if not each.built_in and each.state != "running"]
        damaged = unreadable_runs(db) if ids is None else []
        if ids is None:
            run_ids = [run_id for run_id in runs.own_closed_ids(db) if run_id not in damaged]
            if not (run_ids or own):
                raise InputError(
                    "The store has no finished runs of your own. Name a built-in one to export it."
                )
            scored = [each.id for each in own]
        else:
            run_ids = [each for each in ids if each not in known]
            models = {stored[each].model for each in run_ids if each in stored}
            scored = [each for each in ids if each in known] + [
                each.id for each in own if each.model in models
            ]
        scored = list(dict.fromkeys(scored))
        data = bundles.bundle_of(db, run_ids, with_prompts, scored, with_locations)
        return Bundled(data, run_ids, damaged, scored)


def uploaded_prompts(library: Library, compared: Sequence[Run]) -> tuple[Prompt, ...]:
    """Returns the uploaded prompts of the first of these runs that has any."""
    for digest in filter(None, (run.workload.upload for run in compared)):
        with suppress(InputError):  # a bundle may have come without its file
            if prompts := saved_inputs.load_upload(library, digest).prompts:
                return prompts
    return ()


def label(library: Library, run_id: str, text: str) -> None:
    with library.open() as db:
        runs.label_run(db, run_id, text)


def in_the_bin(library: Library) -> list[Run]:
    """Lists the deleted runs without their steps, the most recently deleted first."""
    with library.open() as db:
        return deleted.list_deleted(db)


def to_delete(library: Library, run_id: str, for_good: bool) -> Run:
    """Returns the run that `delete` would remove, so that the user can confirm it."""
    with library.open() as db:
        if for_good and not runs.has_run(db, run_id):
            with suppress(StopIteration):
                return next(run for run in deleted.list_deleted(db) if run.id == run_id)
        return runs.load_run(db, run_id, requests=False)


def consequences(library: Library, run_id: str, from_the_bin: bool = False) -> list[str]:
    """Says what erasing the run would do with its text, so that the user can confirm it."""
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
    """Erases a run from the bin, with any text that nothing else uses. Returns what it did."""
    return erasure.erase(library, lambda db: deleted.erase_run(db, run_id))


def restore(library: Library, run_id: str | None = None) -> str:
    """Restores a run from the bin, by default the last one deleted. Returns its id."""
    run_id = run_id or next((run.id for run in in_the_bin(library)), None)
    if run_id is None:
        raise InputError("No run has been deleted, so there is nothing to restore.")
    with library.open() as db:
        deleted.restore_run(db, run_id)
    return run_id
