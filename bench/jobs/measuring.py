"""Measures one candidate of a job into a run, going on from whatever steps it already has."""

import secrets
from collections.abc import Callable
from contextlib import closing, suppress

from msgspec.structs import replace
from sqlite_utils import Database

from bench import wording
from bench.core import thinking
from bench.core.candidate import CandidateSpec
from bench.core.errors import EngineDiedError, InputError
from bench.core.matching import differences
from bench.core.run import Run, run_id
from bench.core.step import Step
from bench.core.tuning import TuningRole
from bench.jobs.engine_runner import EngineRunner, LocalEngineRunner
from bench.jobs.orders import new_run
from bench.measure.model_flags import without_model_flags
from bench.measure.outages import set_aside_outages
from bench.measure.preflight import Launch
from bench.measure.server import JobContext
from bench.measure.session import EarlierSteps, WarmedUp
from bench.store import analyses, runs
from bench.store.jobs import Job
from bench.store.uploads import load_upload

ENGINE_RESTARTS = 2
SIMILAR_KV_CACHES = 1.05


def with_restarts(attempt: Callable[[], None]) -> None:
    """Calls `attempt`, and again a few times if its engine dies."""
    for _ in range(ENGINE_RESTARTS):
        with suppress(EngineDiedError):
            return attempt()
    attempt()


def measure_candidate(
    db: Database,
    job: Job,
    index: int,
    launch: Launch,
    context: JobContext,
    warnings: tuple[str, ...],
    runner: EngineRunner | None = None,
    trial: tuple[int, TuningRole] | None = None,
) -> Launch:
    """Measures a candidate, saving each step, and returns the launch that was used.

    If a `runner` is given, its engine is left running. `trial` is the place and the role of a
    tuning's trial, which is filed there and not under the candidate's `index`.
    """
    if runner is None:
        own_runner = LocalEngineRunner(context)
        try:
            return measure_candidate(db, job, index, launch, context, warnings, own_runner, trial)
        finally:
            own_runner.stop()
    order, spec = job.order, job.order.candidates[index]
    place, part_of = trial or (index, None)
    resumed_id = runs.runs_of_job(db, job.id).get(place)
    resumed = runs.load_run(db, resumed_id) if resumed_id else None
    base = runs.load_run(db, spec.extends) if spec.extends and not resumed else None
    if base:
        base = replace(base, steps=tuple(set_aside_outages(base.steps)))
    if before := resumed or base:
        launch = _as_before(runner, launch, spec, before)
        _check_same_setup(before, launch)
    steps = before.steps if before else ()
    new_steps = resumed.steps[resumed.inherited_steps :] if resumed else ()
    saved_id = resumed.id if resumed else run_id(launch.model, secrets.token_hex(3))
    if order.step or order.workload.clients:
        if new_steps and not new_steps[-1].set_aside:  # its one step had been saved
            runs.finish_run(db, saved_id)
            return launch
        new_steps = ()
    earlier = EarlierSteps(steps, sum(step.duration_s or 0 for step in new_steps))
    upload = load_upload(db, order.workload)
    change_warnings: tuple[str, ...] = ()
    with closing(runner.measure(launch, order, upload, earlier, context.report)) as results:
        for result in results:
            if not isinstance(result, WarmedUp):
                runs.add_step(
                    db, saved_id, *(_as_saved(step, change_warnings, launch) for step in result)
                )
                continue
            change_warnings = _kv_cache_change(before, result.kv_cache_tokens)
            change_warnings += _host_change(before, launch)
            if resumed:
                runs.reopen_run(db, saved_id)
            else:
                run = replace(new_run(saved_id, order, index, launch, base), part_of=part_of)
                setup = replace(
                    run.setup,
                    kv_cache_tokens=result.kv_cache_tokens,
                    kv_block_tokens=result.kv_block_tokens,
                    other_memory_gib=result.other_memory_gib,
                )
                all_warnings = (*run.warnings, *warnings, *result.warnings)
                run = replace(run, setup=setup, answers=result.answers, warnings=all_warnings)
                runs.add_run(db, run, job.id, place)
    runs.finish_run(db, saved_id)
    if order.step is None:
        analyses.analyse(db, saved_id)
    return launch


def _as_before(runner: EngineRunner, launch: Launch, spec: CandidateSpec, run: Run) -> Launch:
    """Returns a launch with the checkpoint and memory share that an earlier run had.

    What Sizeup chose for a run holds for the rest of it, whatever it would choose today.
    """
    earlier, current = run.setup, launch.setup
    if spec.endpoint or not earlier.checkpoint:
        return launch
    share = earlier.settings.gpu_memory_utilization
    if (earlier.checkpoint, share) == (current.checkpoint, current.settings.gpu_memory_utilization):
        return launch
    by_catalogue_name = "/" not in spec.model and run.model == launch.model
    model = earlier.checkpoint if by_catalogue_name else spec.model
    room = earlier.settings.max_model_len if earlier.workload_context else None
    return runner.prepare(replace(spec, model=model), run.workload, share, room)


def _check_same_setup(run: Run, launch: Launch) -> None:
    """Refuses to add steps to a run from a launch with another set-up."""
    # An earlier release started the same model without its parsers.
    earlier, current = (
        replace(setup, command=tuple(without_model_flags(setup.command)))
        for setup in (run.setup, launch.setup)
    )
    current = thinking.setup_of(replace(run, setup=current))
    if changed := differences(current, run.workload, replace(run, setup=earlier)):
        raise InputError(
            f"Run {run.id} cannot be extended, because evidence from different set-ups is never "
            f"pooled. It differs in {'; '.join(wording.differences(changed))}. Measure afresh "
            "instead."
        )


def _host_change(before: Run | None, launch: Launch) -> tuple[str, ...]:
    if before is None or before.setup.host == launch.setup.host:
        return ()
    return (
        "Its steps were measured on more than one host, with the same hardware. The error range "
        "does not cover differences between hosts, so measure again for one host's figure.",
    )


def _kv_cache_change(before: Run | None, current: int | None) -> tuple[str, ...]:
    """Warns if the KV cache has changed in size since the run's earlier steps.

    No two starts leave quite the same room, so a change is never refused.
    """
    earlier = before.setup.kv_cache_tokens if before else None
    if not (earlier and current):
        return ()
    if max(earlier, current) <= SIMILAR_KV_CACHES * min(earlier, current):
        return ()
    return (
        f"The KV cache held {earlier:,} tokens for the earlier steps and {current:,} for the "
        "later ones. If the cache was full in any step, measure again.",
    )


def _as_saved(step: Step, warnings: tuple[str, ...], launch: Launch) -> Step:
    return replace(step, warnings=(*step.warnings, *warnings), host=launch.setup.host)
