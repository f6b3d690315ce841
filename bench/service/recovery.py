"""Recovers jobs whose process has died, whenever the store is opened for any purpose."""

from contextlib import suppress
from pathlib import Path

from sqlite_utils import Database

from bench import processes
from bench.errors import StoreError
from bench.store import jobs
from bench.store.database import explained


def recover_jobs(db: Database, store: Path) -> None:
    """Stops a dead job's engine, and ends or resumes the job. With no job, it costs one query."""
    with suppress(StoreError), explained(store):  # a read-only or damaged store can still be read
        if any(not processes.is_alive(holder) for holder in jobs.active_holders(db)):
            from bench.jobs import queue  # slow to import

            queue.tend(db, store)
