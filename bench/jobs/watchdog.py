"""Ends a job that was told to stop and does not, such as one stuck in a computation.

The watchdog is a separate process, since code that holds the GIL also stops the job's own threads
and signal handlers. One starts with every job, so it imports little until it has to act.
"""

import faulthandler
import os
import select
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from bench.core import processes
from bench.core.paths import PACKAGE

POLL_S = 0.5
PATIENCE_S = processes.GRACE_S + 1
"""How long a job has to stop its own engine."""
WRAP_UP_S = 3.0
"""How long it then has to end, once its engine has gone."""
FORCED = "The job did not stop when it was asked to, so its process is being ended."
SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def watched(store: Path, job_id: int, mark: str, extra_patience_s: float) -> Iterator[None]:
    """Has this process killed if the block goes on for long after a cancel or a stop signal."""
    if not _is_our_own_program():
        yield
        return
    arguments = (store, job_id, mark, processes.identity(), PATIENCE_S + extra_patience_s)
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *map(str, arguments)],
        env=processes.python_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        assert watchdog.stdin is not None
        signals = processes.signals_that_stop()
        for number in signals:
            # This handler needs no GIL. It writes to the pipe, and then calls the usual one.
            faulthandler.register(number, watchdog.stdin, all_threads=False, chain=True)
            signal.siginterrupt(number, True)  # or a blocked call would not wake for the signal
        try:
            yield
        finally:
            for number in signals:
                faulthandler.unregister(number)
            watchdog.kill()


def _is_our_own_program() -> bool:
    """Whether this process is a worker or the `sizeup` command. No other may be killed."""
    main = getattr(sys.modules["__main__"], "main", None)
    code = getattr(main, "__code__", None)
    return code is not None and PACKAGE in Path(code.co_filename).resolve().parents


def _watch(store: Path, job_id: int, mark: str, holder: str, patience_s: float) -> None:
    try:
        while not (_was_signalled(POLL_S) or _is_cancelled(store, job_id)):
            pass
        _wait(patience_s)
        processes.stop_marked(mark)  # with its usual time to exit, even if the job began this late
        _wait(WRAP_UP_S)
    except EOFError:  # the job's process has gone
        return
    _end_by_force(store, job_id, holder)


def _was_signalled(timeout_s: float) -> bool:
    """Waits for the job's process to get a stop signal. Raises `EOFError` if it exits."""
    if not select.select([sys.stdin], [], [], timeout_s)[0]:
        return False
    if not os.read(sys.stdin.fileno(), 65_536):
        raise EOFError
    return True


def _wait(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        _was_signalled(POLL_S)


def _is_cancelled(store: Path, job_id: int) -> bool:
    """Reads the flag itself, as importing `bench.store` would take a second of CPU from the job."""
    address = f"{store.absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as connection:
        query = "SELECT 1 FROM jobs WHERE id = ? AND cancel_requested"
        return connection.execute(query, [job_id]).fetchone() is not None
    return False


def _end_by_force(store: Path, job_id: int, holder: str) -> None:
    from bench.jobs import queue
    from bench.store import jobs
    from bench.store.database import open_store

    with suppress(OSError):  # the terminal may have closed
        # The progress bar hides the cursor, and will have no chance to show it again.
        print(f"{SHOW_CURSOR}\n{FORCED}" if sys.stderr.isatty() else FORCED, file=sys.stderr)
    processes.kill(holder)
    with open_store(store) as db:
        jobs.request_cancel(db, job_id)  # also after SIGTERM: resumed, it would get stuck again
        queue.tend(db, store)


if __name__ == "__main__":
    _watch(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4], float(sys.argv[5]))
