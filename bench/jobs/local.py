"""Runs a job's candidates on this machine: checks them all, and then takes one at a time."""

from collections.abc import Sequence

from sqlite_utils import Database

from bench.core.errors import CancelledError
from bench.formats import checkpoints
from bench.jobs.engine_runner import LocalEngineRunner
from bench.jobs.running_job import RunningJob
from bench.jobs.structured_output import would_stop_thinking
from bench.measure import gpu
from bench.measure.preflight import Launch


def on_this_machine(db: Database, running: RunningJob, indexes: Sequence[int]) -> None:
    """Runs the job's candidates with these indexes. One that fails does not stop the rest."""
    status, specs = running.status, running.order.candidates
    share, launches = _memory_share(db, running, indexes), {}
    for index in indexes:
        with running.recording_errors(specs[index].model):
            runner = LocalEngineRunner(running.context_for(index, lambda *_: None))
            launch = running.prepare(db, index, runner, share, specs[index])
            # All are asked alike, so whatever needs no engine is found out before any is asked.
            if specs[index].endpoint or would_stop_thinking(launch):
                running.settle_answer_format(db, index, runner, launch, lambda *_: None)
            launches[index] = launch
    checkpoints.check_disk(
        [prepared.checkpoint for prepared in launches.values() if prepared.checkpoint]
    )
    for turn, (index, launch) in enumerate(launches.items()):
        if status.cancel.is_set():
            raise CancelledError
        if running.problems:  # say so now, not when the other model has finished
            status.warning = "\n".join(running.problems)
        with running.recording_errors(specs[index].model):
            busy = gpu.busy_warning(launch.cards) if turn == 0 else _memory_still_taken(launch)
            report = status.reporter(launch.model, turn, len(launches))
            running.run_candidate(
                db,
                index,
                LocalEngineRunner(running.context_for(index, report)),
                launch,
                share,
                report,
                busy,
            )


def _memory_share(db: Database, running: RunningJob, indexes: Sequence[int]) -> float | None:
    """Chooses the share of GPU memory for every engine. A resumed job keeps its first choice."""
    status, specs = running.status, running.order.candidates
    if all(specs[index].endpoint for index in indexes):
        return None
    count = max(spec.settings.tensor_parallel_size for spec in specs if not spec.endpoint)
    cards = gpu.visible_cards()[:count]
    if running.job.interruptions:  # the driver may not have freed the last engine's memory yet
        gpu.wait_for_release(cards, gpu.BUSY_MEMORY_GIB, status.cancel, timeout_s=15)
    status.warning = (gpu.busy_warning(cards) if running.order.benchmarks else None) or ""
    shares = [
        run.setup.settings.gpu_memory_utilization
        for index, run in running.runs_begun(db).items()
        if not (specs[index].endpoint or specs[index].settings.gpu_memory_utilization)
    ]
    return shares[0] if shares else gpu.memory_share(cards)


def _memory_still_taken(launch: Launch) -> str | None:
    """Warns if the cards' memory is in use after an earlier candidate's engine has stopped.

    Their utilisation lags behind that engine, so it is not judged.
    """
    taken_gib = gpu.read_cards(launch.cards).memory_gib or 0
    return gpu.busy_warning(launch.cards) if taken_gib >= gpu.BUSY_MEMORY_GIB else None
