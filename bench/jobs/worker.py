"""The worker: takes jobs from the store one at a time, and exits when none is left."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import msgspec

from bench.core import processes
from bench.jobs.queue import any_job_waits, recover, tend
from bench.jobs.runner import run_job
from bench.jobs.status import Watcher
from bench.measure.keys import Keys
from bench.store import jobs
from bench.store.database import open_store

POLL_S = 0.5


@contextmanager
def stop_signals() -> Iterator[Event]:
    """Turns Ctrl-C and the like into a cancel, so that the engine is stopped in good order."""
    stop = Event()
    handled = processes.signals_that_stop()
    before = [signal.signal(number, lambda *_: stop.set()) for number in handled]
    try:
        yield stop
    finally:
        for number, handler in zip(handled, before, strict=True):
            signal.signal(number, handler)


def drain_queue(store: Path, lock: int) -> None:
    """Runs jobs until none waits. `lock` is the inherited lock that only one worker holds."""
    with open_store(store) as db, stop_signals() as stop:
        while any_job_waits(db):
            recover(db)
            if job := jobs.claim(db, processes.identity()):
                run_job(store, job, stop)
                if stop.is_set() and not jobs.get_job(db, job.id).cancel_requested:
                    return
                stop.clear()
            elif stop.wait(POLL_S):
                return
        os.close(lock)
        tend(db, store)  # a job that came just now found the lock still held


def run_own_job(
    store: Path,
    job_id: int,
    api_key: str | None = None,
    watch: Watcher | None = None,
    own_keys: Keys | None = None,
) -> None:
    """Waits for the turn of a job that this process holds, and then runs it here."""
    with open_store(store) as db, stop_signals() as stop:
        while (job := jobs.get_job(db, job_id)).state == "queued":
            tend(db, store)
            if claimed := jobs.claim(db, processes.identity(), only_held=True):
                return run_job(store, claimed, stop, api_key, watch, own_keys)
            if watch:
                watch(job)
            if stop.wait(POLL_S):
                jobs.request_cancel(db, job_id)


def main() -> None:
    """Runs the queue if a lock is named after the store, or else the one job that stdin names."""
    store = Path(sys.argv[1])
    if len(sys.argv) > 2:
        drain_queue(store, int(sys.argv[2]))
    elif message := sys.stdin.read():
        job_id, api_key, own_keys = msgspec.json.decode(message, type=tuple[int, str | None, Keys])
        run_own_job(store, job_id, api_key, own_keys=own_keys)


if __name__ == "__main__":
    main()
