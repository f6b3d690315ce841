"""Measures one side of a job into a run, going on from whatever steps it already has."""

import secrets
from collections.abc import Callable
from contextlib import closing, suppress

from msgspec.structs import replace
from sqlite_utils import Database

from bench import thinking, wording
from bench.errors import EngineDiedError, InputError
from bench.jobs.orders import new_run
from bench.jobs.station import Station, ThisMachine
from bench.matching import differences
from bench.measure.model_flags import without_model_flags
from bench.measure.outages import all_judged
from bench.measure.preflight import Launch
from bench.measure.server import Surroundings
from bench.measure.session import Progress, WarmedUp
from bench.order import Side
from bench.run import Run, run_id
from bench.step import Step
from bench.store import analyses, runs
from bench.store.jobs import Job
from bench.store.uploads import load_upload
from bench.tuning import Part

ENGINE_RESTARTS = 2
SIMILAR_KV_CACHES = 1.05


def with_restarts(attempt: Callable[[], None]) -> None:
    for _ in range(ENGINE_RESTARTS):
        with suppress(EngineDiedError):
            return attempt()
    attempt()


def measure_side(
    db: Database,
    job: Job,
    index: int,
    launch: Launch,
    around: Surroundings,
    warnings: tuple[str, ...],
    station: Station | None = None,
    trial: tuple[int, Part] | None = None,
) -> Launch:
    """Gives the launch that was used. A `station` that is given keeps its engine up.

    A `trial` is filed under its own place, and not the side's.
    """
    if station is None:
        own_station = ThisMachine(around)
        try:
            return measure_side(db, job, index, launch, around, warnings, own_station, trial)
        finally:
            own_station.stop()
    order, side = job.order, job.order.sides[index]
    place, part_of = trial or (index, None)
    begun = runs.runs_of_job(db, job.id).get(place)
    own = runs.load_run(db, begun) if begun else None
    base = runs.load_run(db, side.extends) if side.extends and not own else None
    if base:
        base = replace(base, steps=tuple(all_judged(base.steps)))
    if before := own or base:
        launch = _as_before(station, launch, side, before)
        _check_same_setup(before, launch)
    steps = own.steps if own else base.steps if base else ()
    own_steps = own.steps[own.inherited_steps :] if own else ()
    own_id = own.id if own else run_id(launch.model, secrets.token_hex(3))
    if order.step or order.workload.clients:
        if own_steps and not own_steps[-1].set_aside:  # its one step had been saved
            runs.finish_run(db, own_id)
            return launch
        own_steps = ()
    earlier = Progress(steps, sum(step.duration_s or 0 for step in own_steps))
    upload = load_upload(db, order.workload)
    changes: tuple[str, ...] = ()
    with closing(station.measure(launch, order, upload, earlier, around.report)) as results:
        for result in results:
            if not isinstance(result, WarmedUp):
                runs.add_step(db, own_id, *(_as_saved(step, changes, launch) for step in result))
                continue
            changes = _kv_cache_change(before, result.kv_cache_tokens)
            changes += _host_change(before, launch)
            if own:
                runs.reopen_run(db, own_id)
            else:
                run = replace(new_run(own_id, order, index, launch, base), part_of=part_of)
                setup = replace(
                    run.setup,
                    kv_cache_tokens=result.kv_cache_tokens,
                    other_memory_gib=result.other_memory_gib,
                )
                found = (*run.warnings, *warnings, *result.warnings)
                run = replace(run, setup=setup, answers=result.answers, warnings=found)
                runs.add_run(db, thinking.with_warning(run), job.id, place)
    runs.finish_run(db, own_id)
    if order.step is None:
        analyses.analyse(db, own_id)
    return launch


def _as_before(station: Station, launch: Launch, side: Side, run: Run) -> Launch:
    """What Sizeup chose for a run holds for the rest of it, whatever it would choose today."""
    had, now = run.setup, launch.setup
    if side.endpoint or not had.checkpoint:
        return launch
    share = had.settings.gpu_memory_utilization
    if (had.checkpoint, share) == (now.checkpoint, now.settings.gpu_memory_utilization):
        return launch
    by_catalogue_name = "/" not in side.model and run.model == launch.model
    model = had.checkpoint if by_catalogue_name else side.model
    room = had.settings.max_model_len if had.workload_context else None
    return station.prepare(replace(side, model=model), run.workload, share, room)


def _check_same_setup(run: Run, launch: Launch) -> None:
    # An earlier release started the same model without its parsers.
    had, now = (
        replace(setup, command=tuple(without_model_flags(setup.command)))
        for setup in (run.setup, launch.setup)
    )
    if changed := differences(now, run.workload, replace(run, setup=had)):
        raise InputError(
            f"Run {run.id} cannot be extended, because evidence from different set-ups is never "
            f"pooled. It differs in {'; '.join(wording.differences(changed))}. Measure afresh "
            "instead."
        )


def _host_change(before: Run | None, launch: Launch) -> tuple[str, ...]:
    if before is None or before.setup.host == launch.setup.host:
        return ()
    return (
        "Its steps were measured on more than one host, of like hardware. No interval holds the "
        "difference between hosts: for one host's figure, measure afresh.",
    )


def _kv_cache_change(before: Run | None, now: int | None) -> tuple[str, ...]:
    """No two starts leave quite the same room, so a change is told and never refused."""
    had = before.setup.kv_cache_tokens if before else None
    if not (had and now) or max(had, now) <= SIMILAR_KV_CACHES * min(had, now):
        return ()
    return (
        f"The KV cache held {had:,} tokens for the earlier steps and {now:,} for the later ones. "
        "If it filled in either, measure afresh.",
    )


def _as_saved(step: Step, warnings: tuple[str, ...], launch: Launch) -> Step:
    return replace(step, warnings=(*step.warnings, *warnings), host=launch.setup.host)
