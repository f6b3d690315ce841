"""Runs one claimed job, here or on a cluster, and records how it ended."""

import time
from pathlib import Path
from threading import Event

from sqlite_utils import Database

from bench.core.errors import CancelledError, StoreError
from bench.core.hosts import cluster_address
from bench.core.paths import free_bytes, work_folder
from bench.jobs.local import on_this_machine
from bench.jobs.running_job import RunningJob
from bench.jobs.status import JobStatus, Watcher
from bench.jobs.watchdog import watched
from bench.measure.keys import Keys, without_variables
from bench.store import jobs
from bench.store.database import open_store
from bench.store.jobs import Job
from bench.store.transaction import writing

LEAST_FREE_BYTES = 20_000_000
END_ATTEMPTS = 3600
REMOTE_STOP_S = 45
"""The extra time that an orderly stop may need on a cluster, where a host can be slow to answer."""


def log_path(store: Path, job_id: int) -> Path:
    return work_folder(store) / f"job-{job_id}.log"


def run_job(
    store: Path,
    job: Job,
    cancel: Event,
    api_key: str | None = None,
    watch: Watcher | None = None,
    own_keys: Keys | None = None,
) -> None:
    """Runs a job to its end. `api_key` is shared by endpoints that have none in `own_keys`."""
    status = JobStatus(store, job, cancel, watch)
    running = RunningJob(job, status, log_path(store, job.id))
    problems = running.problems
    state: jobs.JobState = "failed"
    try:
        with (
            watched(store, job.id, job.mark, REMOTE_STOP_S if cluster_address() else 0),
            open_store(store) as db,
            status.published(),
            without_variables(jobs.key_variables(db)),
        ):
            _run_candidates(db, running, own_keys or {}, api_key)
        state = "failed" if problems else "finished"
    except CancelledError:
        state = "cancelled"
        problems.append(jobs.cancelled_message(job.order))
    except StoreError as error:
        problems.append(str(error))
    finally:
        _end(store, job, state, "\n".join([*problems, *status.notes]))


def _end(store: Path, job: Job, state: jobs.JobState, message: str) -> None:
    """Records how a job ended.

    If nobody is at a terminal to see an error, a full disk is waited out so that the job can say
    so.
    """
    for attempts_left in reversed(range(1 if job.attended else END_ATTEMPTS)):
        try:
            with open_store(store) as db, writing(db):
                current = jobs.get_job(db, job.id)
                # A shutdown is no cancel: left as it is, the job is resumed.
                shut_down = state == "cancelled" and not (job.attended or current.cancel_requested)
                if current.mark == job.mark and not shut_down:
                    jobs.end_job(db, job.id, state, message)
            return
        except StoreError:
            if not attempts_left:
                raise
            time.sleep(1)


def _run_candidates(
    db: Database, running: RunningJob, own_keys: Keys, shared_key: str | None
) -> None:
    check_space(running.status.store)
    with running.recording_errors():
        running.find_work_left(db, own_keys, shared_key)
        if cluster_address() and not all(
            spec.endpoint for spec in running.candidates_left.values()
        ):
            from bench.jobs.cluster.coordinator import on_the_cluster  # which imports Ray

            on_the_cluster(db, running)
        else:
            on_this_machine(db, running, list(running.candidates_left))


def check_space(store: Path) -> None:
    """Raises StoreError if the store's disk is too full to save a run."""
    if (free := free_bytes(store)) < LEAST_FREE_BYTES:
        raise StoreError(
            f"The disk of {store} is full: it has {free / 1e6:.0f} MB, too little to save a run. "
            "Free some space; what was saved before is safe."
        )
