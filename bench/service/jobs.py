"""Starts, watches, resumes and cancels jobs: benchmarks, evaluations and tunings."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from msgspec.structs import replace

from bench.core import processes
from bench.core.candidate import CandidateSpec
from bench.core.errors import CancelledError, EngineError, InputError, SizeupError
from bench.core.job_order import JobOrder
from bench.core.run import Run
from bench.core.tuning import PLACES_FOR_TRIALS, Tuning
from bench.core.workload import Upload
from bench.evaluate.report import NamedEvaluation, named
from bench.jobs import queue
from bench.jobs.orders import key_for
from bench.jobs.runner import check_space, log_path
from bench.jobs.status import Watcher
from bench.jobs.worker import POLL_S, run_own_job
from bench.measure.keys import Keys, own_keys
from bench.service import queue_wait
from bench.service.access import with_keys_named
from bench.service.library import Library
from bench.store import evaluations, jobs, runs, tunings
from bench.store.jobs import Job
from bench.store.transaction import writing
from bench.store.uploads import save_upload

__all__ = ["Job", "Watcher"]
_starting = Lock()


class JobOutcome(NamedTuple):
    """What a job had made when it ended, and what stopped it if it did not finish."""

    job_id: int
    runs: list[Run]
    """The runs that were made, even if something then went wrong."""
    problem: SizeupError | None
    scored: Sequence[NamedEvaluation] = ()


Runner = Callable[[JobOrder, Upload], JobOutcome]
"""Sees a job through to its end: in this process for a command, and in a worker for a program."""


def start(
    library: Library,
    order: JobOrder,
    upload: Upload | None = None,
    api_key: str | None = None,
    typed_keys: Mapping[str, str] | None = None,
) -> int:
    """Queues a job for a worker, so that it outlives this process, and returns its id."""
    with library.open() as db:
        save_upload(db, upload or Upload())
        return queue.submit(db, library.path, order, key_for(order, api_key), typed_keys)


def start_once(
    library: Library,
    order: JobOrder,
    upload: Upload | None = None,
    api_key: str | None = None,
    typed_keys: Mapping[str, str] | None = None,
) -> int:
    """Queues a job as `start` does, but leaves out the models that are already under way.

    If they all are, it queues nothing, and returns the id of the latest job that has one.
    """
    with _starting:
        busy = under_way(library, order)
        if specs := tuple(spec for spec in order.candidates if spec not in busy):
            return start(library, replace(order, candidates=specs), upload, api_key, typed_keys)
        return max(busy[spec] for spec in order.candidates)


def under_way(library: Library, order: JobOrder) -> dict[CandidateSpec, int]:
    """Returns the job of each model for which this order's work is running or queued."""

    def does_as_much(other: JobOrder) -> bool:
        same_load = (other.workload, other.step) == (order.workload, order.step)
        measures = not order.benchmarks or (other.benchmarks and same_load)
        same_kind = bool(order.tunes) == bool(other.tunes)
        return measures and same_kind and order.task in (None, other.task)

    return {
        spec: job.id
        for job in active(library)
        if does_as_much(job.order) and not job.cancel_requested
        for spec in job.order.candidates
    }


def start_again(
    library: Library,
    job_id: int,
    api_key: str | None = None,
    typed_keys: Mapping[str, str] | None = None,
) -> None:
    """Queues a stopped job for a worker to go on with."""
    with library.open() as db:
        shared_key = key_for(jobs.get_job(db, job_id).order, api_key)
        queue.resume(db, library.path, job_id, shared_key, typed_keys)


def wait(library: Library, job_id: int, watch: Watcher | None = None) -> JobOutcome:
    """Waits for a worker to end a job. An interrupt cancels it, so the GPU is not left busy."""
    try:
        while (job := get(library, job_id)).active:
            tend(library)
            if watch:
                watch(_with_its_wait(library, job))
            time.sleep(POLL_S)
    except BaseException:
        cancel(library, job_id)
        raise
    return _outcome(library, job_id, watch)


def _with_its_wait(library: Library, job: Job) -> Job:
    """Gives a queued job a message that says what it is waiting for."""
    if not (ahead := jobs_ahead(library, job)):
        return job
    message = f"{queue_wait.describe(ahead)} {queue_wait.how_to_go_first(ahead)}"
    return dataclasses.replace(job, message=message)


def jobs_ahead(library: Library, job: Job) -> list[Job]:
    """Returns the jobs that must end before this one starts."""
    return queue_wait.jobs_ahead(job, active(library)) if job.state == "queued" else []


def can_go_on(library: Library, tuning: Tuning) -> bool:
    """Says whether a tuning is unfinished, and still has every run and evaluation it made."""
    with library.open() as db:
        return not (tuning.is_finished or tunings.why_not_resumable(db, tuning))


def run_here(library: Library, order: JobOrder, upload: Upload, watch: Watcher) -> JobOutcome:
    """Runs a job in this process, once it is its turn in the queue.

    It takes over the process's signals and event loop, so it suits only a command.
    """
    keys = own_keys(order)
    with library.open() as db:
        save_upload(db, upload)
        job_id = jobs.add_job(db, order, processes.identity())
    return _attend(library, job_id, keys, watch)


def to_resume(library: Library, job_id: int | None) -> int:
    """Returns `job_id`, or by default the id of the latest job that was stopped."""
    with library.open() as db:
        job_id = jobs.latest_stopped(db) if job_id is None else job_id
    if job_id is None:
        raise InputError("No job has been stopped, so there is nothing to resume.")
    return job_id


def resume_here(
    library: Library, job_id: int, key_variables: Sequence[str], watch: Watcher
) -> JobOutcome:
    """Goes on with a stopped job in this process. Any `key_variables` replace the job's own."""
    with library.open() as db, writing(db):  # if a variable is not set, the job stays as it was
        order = jobs.get_job(db, job_id).order
        if key_variables and not any(spec.endpoint for spec in order.candidates):
            raise InputError(
                "--api-key-env cannot be used, as this job has no endpoint. Leave it out."
            )
        if key_variables:
            order = with_keys_named(order, key_variables)
        jobs.requeue(db, job_id, processes.identity())
        jobs.change_order(db, job_id, order)
        keys = own_keys(order)
    return _attend(library, job_id, keys, watch)


def _attend(library: Library, job_id: int, keys: Keys, watch: Watcher) -> JobOutcome:
    run_own_job(library.path, job_id, key_for(get(library, job_id).order, None), watch, keys)
    return _outcome(library, job_id, watch)


def _outcome(library: Library, job_id: int, watch: Watcher | None) -> JobOutcome:
    job = get(library, job_id)
    if watch and job.state == "finished":  # it may have ended before it was watched
        watch(job)
    made = library.load_all(list(run_ids(library, job_id).values()))
    ids = evaluation_ids(library, job_id).values()
    scored = named([(library.evaluations()[each], library.score(each)) for each in ids])
    error_type = CancelledError if job.state == "cancelled" else EngineError
    problem = None if job.state == "finished" else error_type(job.message)
    return JobOutcome(job_id, made, problem, scored)


def cancel(library: Library, job_id: int) -> None:
    """Asks a job to stop, and does not wait for it."""
    with library.open() as db:
        jobs.request_cancel(db, job_id)


def tend(library: Library) -> None:
    """Clears up after dead workers, and starts one if jobs are waiting."""
    with library.open() as db:
        queue.tend(db, library.path)


def get(library: Library, job_id: int) -> Job:
    with library.open() as db:
        return jobs.get_job(db, job_id)


def active(library: Library) -> list[Job]:
    """Returns the jobs that are running or queued, in the order that they will run."""
    with library.open() as db:
        return jobs.active_jobs(db)


def ended(library: Library, limit: int) -> list[Job]:
    """Returns up to `limit` jobs that have ended, newest first. A limit of -1 is none."""
    with library.open() as db:
        return jobs.ended_jobs(db, limit)


def run_ids(library: Library, job_id: int) -> dict[int, str]:
    """Returns the ids of a job's runs, by each model's place in its order."""
    with library.open() as db:
        return _without_trials(runs.runs_of_job(db, job_id))


def evaluation_ids(library: Library, job_id: int) -> dict[int, str]:
    """Returns the ids of a job's evaluations, by each model's place in its order."""
    with library.open() as db:
        return _without_trials(evaluations.evaluations_of_job(db, job_id))


def _without_trials(by_place: Mapping[int, str]) -> dict[int, str]:
    return {place: name for place, name in by_place.items() if place < PLACES_FOR_TRIALS}


def job_of(library: Library, run_id: str) -> int | None:
    """Returns the id of the job that made a run, if one in this store did."""
    with library.open() as db:
        return runs.job_of_run(db, run_id)


def engine_log(library: Library, job_id: int) -> Path:
    return log_path(library.path, job_id)


def check_room(library: Library) -> None:
    """Raises an error if the store's disk is too full for a job."""
    check_space(library.path)
