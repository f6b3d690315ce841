"""Gathers stored runs and evaluations into a bundle, and recognises them when they come back."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace
from sqlite_utils import Database

from bench.core import request_body
from bench.core.evaluation import Evaluation
from bench.core.run import Run
from bench.core.tuning import Tuning
from bench.formats import aliases, list_prices
from bench.formats.bundle import marks_only, write_bundle
from bench.formats.locations import Scrubber, is_path, short_name
from bench.store import evaluations, key_values, runs, tunings
from bench.store.uploads import find_upload

Measured = TypeVar("Measured", Run, Evaluation)
WithWorkload = TypeVar("WithWorkload", Run, Tuning)


def bundle_of(
    db: Database,
    run_ids: Sequence[str],
    with_prompts: bool,
    evaluation_ids: Sequence[str] = (),
    with_locations: bool = False,
) -> bytes:
    """Writes a bundle, which always holds traces and marks.

    Prompts, answers and an extra body's text need `with_prompts`. Endpoints, folder paths and
    hosts need `with_locations`.
    """
    chosen = [runs.load_run(db, run_id) for run_id in dict.fromkeys(run_ids)]
    digests = dict.fromkeys(run.workload.upload for run in chosen if run.workload.upload)
    uploads = (find_upload(db, digest) for digest in digests)
    evaluated = [evaluations.load_with_answers(db, each) for each in dict.fromkeys(evaluation_ids)]
    tuning_ids = {run.part_of.tuning for run in chosen if run.part_of}
    tuned = [x for x in tunings.list_tunings(db).values() if x.id in tuning_ids and x.is_finished]
    if not with_prompts:
        evaluated = list(map(marks_only, evaluated))
        chosen = [_without_extra_text(run) for run in chosen]
        tuned = [_without_extra_text(tuning) for tuning in tuned]
    if not with_locations:
        scrubber = _scrubber(db)
        tuned = [scrubber.tuning(each, chosen) for each in tuned]
        chosen, evaluated = (
            list(map(scrubber.run, chosen)),
            list(map(scrubber.evaluation, evaluated)),
        )
    included = [upload for upload in uploads if upload and (with_prompts or not upload.prompts)]
    return write_bundle(chosen, included, evaluated, tuned)


def _without_extra_text(owner: WithWorkload) -> WithWorkload:
    extra_body = request_body.without_text(owner.workload.extra_body)
    return replace(owner, workload=replace(owner.workload, extra_body=extra_body))


def _scrubber(db: Database) -> Scrubber:
    names = aliases.Aliases(key_values.alias_key(db))

    def for_endpoint(url: str, model: str) -> str:
        listed = list_prices.at_endpoint(url, model) if model else None
        return names.endpoint(url, listed.name if listed else None)

    return Scrubber(for_endpoint, lambda path: names.path(path, short_name(path)), names.host)


def known_locations(db: Database) -> dict[str, str]:
    """Returns the real endpoints and folders of this store's results, by their aliases."""
    scrubber = _scrubber(db)
    known: dict[str, str] = {}
    stored: list[Run | Evaluation] = [*runs.list_runs(db), *evaluations.list_evaluations(db)]
    for model, setup in {(result.model, result.setup) for result in stored}:
        names = (model, setup.checkpoint, setup.served_name)
        known |= {scrubber.name(name): name for name in names if name and is_path(name)}
        known |= {scrubber.argument(word): word for word in setup.settings.engine_args}
        if url := setup.endpoint:
            known[scrubber.for_endpoint(url, setup.served_name or model)] = url
    return known


def has_aliases(result: Run | Evaluation) -> bool:
    """Tells whether a bundle replaced any of a result's locations with an alias."""
    return aliases.why_not_startable(result) is not None


def restore_locations(arriving: Measured, known: Mapping[str, str]) -> Measured:
    """Replaces aliases that this store made on export with the real locations.

    A result that comes back then matches the results that stayed in the store.
    """
    if not has_aliases(arriving):
        return arriving

    def restored(name: str) -> str:
        return known.get(name, name)

    setup = arriving.setup
    arguments = tuple(map(restored, setup.settings.engine_args))
    setup = replace(
        setup,
        endpoint=setup.endpoint and restored(setup.endpoint),
        checkpoint=setup.checkpoint and restored(setup.checkpoint),
        served_name=setup.served_name and restored(setup.served_name),
        settings=replace(setup.settings, engine_args=arguments),
        command=tuple(map(restored, setup.command)),
    )
    return replace(arriving, model=restored(arriving.model), setup=setup)
