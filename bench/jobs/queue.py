"""Submits jobs, keeps one worker alive while any wait, and recovers from a dead worker."""

import fcntl
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import BinaryIO

import msgspec
from sqlite_utils import Database

from bench.core import processes
from bench.core.errors import StoreError
from bench.core.job_order import JobOrder
from bench.core.paths import cannot_write, work_folder
from bench.measure.keys import Keys, own_keys
from bench.store import jobs
from bench.store.database import open_store
from bench.store.jobs import Job
from bench.store.transaction import writing

LOCK_RELEASE_S = 3.0
MAX_INTERRUPTIONS = 3
"""A job that is interrupted more often is left to the user: something is probably killing it."""


def submit(
    db: Database,
    store: Path,
    order: JobOrder,
    api_key: str | None = None,
    typed_keys: Mapping[str, str] | None = None,
) -> int:
    """Queues a job that outlives this process, and returns its id.

    `typed_keys` are by endpoint. `api_key` is shared by endpoints that have none of their own.
    """
    add = partial(jobs.add_job, db, order)
    return _enqueue(db, store, add, api_key, own_keys(order, typed_keys))


def resume(
    db: Database,
    store: Path,
    job_id: int,
    api_key: str | None = None,
    typed_keys: Mapping[str, str] | None = None,
) -> int:
    """Queues a failed or cancelled job again, to go on from its last step."""
    keys = own_keys(jobs.get_job(db, job_id).order, typed_keys)
    return _enqueue(db, store, partial(jobs.requeue, db, job_id), api_key, keys)


def _enqueue(
    db: Database,
    store: Path,
    add: Callable[[str | None], int],
    api_key: str | None,
    endpoint_keys: Keys,
) -> int:
    if not (api_key or endpoint_keys):
        job_id = add(None)
        tend(db, store)
        return job_id
    # Keys are never stored, so the job gets a worker of its own, which is told them by pipe.
    worker = _start_worker(store)
    assert worker.stdin is not None
    with worker.stdin:
        job_id = add(processes.identity(worker.pid))
        worker.stdin.write(msgspec.json.encode((job_id, api_key, endpoint_keys)))
    return job_id


def tend(db: Database, store: Path) -> None:
    """Clears up after dead workers, and starts one if jobs are waiting for it."""
    # A killed worker looks dead a moment before its last thread lets go of the lock.
    wait_s = LOCK_RELEASE_S if recover(db) else 0.0
    deadline = time.monotonic() + wait_s
    while any_job_waits(db) and not _start_if_first(store) and time.monotonic() < deadline:
        time.sleep(0.05)


def _start_if_first(store: Path) -> bool:
    """Starts the queue's worker unless one is running. Tells whether it did."""
    with _append_to(work_folder(store) / "worker.lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        # The worker inherits the lock already held, so there is no moment for a second to start.
        _start_worker(store, lock.fileno())
    return True


def any_job_waits(db: Database) -> bool:
    return any(job.holder is None for job in jobs.active_jobs(db))


def recover(db: Database) -> bool:
    """Ends or requeues each job whose process has gone. Tells whether there was any."""
    lost = [job for job in jobs.active_jobs(db) if job.holder and _cannot_go_on(job, job.holder)]
    for job in lost:
        processes.stop_marked(job.mark)
        with writing(db):
            current = jobs.get_job(db, job.id)
            if current.active and current.mark == job.mark:  # or another process has seen to it
                _after_interruption(db, current)
    return bool(lost)


def _cannot_go_on(job: Job, holder: str) -> bool:
    """Tells whether a job's process is dead, or suspended while the job is being cancelled.

    A suspended process, as after Ctrl-Z, may come back, but it cannot act on a cancel.
    """
    return not processes.is_alive(holder) or (job.cancel_requested and processes.is_frozen(holder))


def _after_interruption(db: Database, job: Job) -> None:
    if job.cancel_requested:
        return jobs.end_job(db, job.id, "cancelled", jobs.cancelled_message(job.order))
    message = (
        f"The job's process was stopped from outside. {jobs.what_is_kept(job.order)} are kept, and "
        f"`sizeup resume {job.id}` goes on from them."
    )
    jobs.end_job(db, job.id, "failed", message)
    if not job.attended and job.interruptions < MAX_INTERRUPTIONS:
        jobs.requeue(db, job.id, interruptions=job.interruptions + 1)


def _append_to(path: Path) -> BinaryIO:
    try:
        return path.open("ab")
    except OSError as error:
        raise cannot_write(path, error) from error


def _start_worker(store: Path, lock: int | None = None) -> subprocess.Popen[bytes]:
    """Starts a worker. Given the queue's lock it takes every job; else it reads one on stdin."""
    held = [] if lock is None else [lock]
    with _append_to(work_folder(store) / "worker.log") as log:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "bench.jobs.worker", str(store), *map(str, held)],
            env=processes.python_environment(),
            stdin=subprocess.DEVNULL if held else subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=held,
            start_new_session=True,
        )
    Thread(target=_reap, args=[worker, store, bool(held)], daemon=True).start()
    return worker


def _reap(worker: subprocess.Popen[bytes], store: Path, takes_queue: bool) -> None:
    """Waits for a worker to exit, and fails the first job if it broke before taking that.

    Otherwise such a worker would be restarted for ever.
    """
    if worker.wait() <= 0 or not takes_queue:
        return
    with suppress(StoreError), open_store(store) as db, writing(db):
        head = next(iter(jobs.active_jobs(db)), None)
        if head and head.holder is None:
            log = work_folder(store) / "worker.log"
            jobs.end_job(db, head.id, "failed", f"The worker could not start. {log} says why.")
