"""Publishes a running job's progress, and passes a request to cancel back to it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean
from threading import Event, Lock, Thread

from bench.core.errors import StoreError
from bench.measure.server import ProgressCallback
from bench.measure.session import expected_seconds
from bench.store import jobs
from bench.store.database import open_store
from bench.store.jobs import Job

REPORT_EVERY_S = 0.5
IN_TURN = -1
"""The key of the one line of progress that is shared by candidates that go one at a time."""
Watcher = Callable[[Job], None]


class JobStatus:
    """Passes progress to the store and a cancel back, on a thread that no timing waits for."""

    def __init__(self, store: Path, job: Job, cancel: Event, watch: Watcher | None) -> None:
        self.store, self.job, self.cancel, self.watch = store, job, cancel, watch
        self.latest: tuple[str, float, float | None] = ("Checking the models", 0.0, None)
        self.warning = ""
        self.notes: list[str] = []
        """Unlike a warning, these are still said when the job has ended."""
        self._lines: dict[int, tuple[str, float, float]] = {}
        self._lock = Lock()

    def reporter(self, model: str, done: int, total: int) -> ProgressCallback:
        """Returns the progress callback for one of `total` candidates that go one at a time.

        `done` is the number of candidates before it.
        """
        later_s = (total - done - 1) * expected_seconds(self.job.order)

        def report(stage: str, share: float, left_s: float) -> None:
            self._set_line(IN_TURN, f"{model}: {stage}", (done + share) / total, left_s + later_s)

        return report

    def parallel_reporter(self, index: int, who: str) -> ProgressCallback:
        """Returns the progress callback for a candidate that runs beside the others.

        It has a line of its own.
        """
        return lambda stage, share, left_s: self._set_line(index, f"{who}: {stage}", share, left_s)

    def _set_line(self, index: int, stage: str, share: float, left_s: float) -> None:
        with self._lock:
            self._lines[index] = (stage, share, left_s)
            stages, shares, left = zip(*map(self._lines.get, sorted(self._lines)), strict=True)
            self.latest = ("\n".join(filter(None, stages)), fmean(shares), max(left) or None)

    @contextmanager
    def published(self) -> Iterator[None]:
        """Publishes the status every half second while the block runs."""
        stop = Event()
        thread = Thread(target=self._publish, args=[stop], daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _publish(self, stop: Event) -> None:
        while not stop.is_set():
            # A store that fails here also fails where a step is saved, and is reported there.
            with suppress(StoreError), open_store(self.store) as db:
                while not stop.is_set():
                    message = "\n".join(filter(None, [self.warning, *self.notes]))
                    jobs.save_progress(db, self.job.id, *self.latest, message)
                    job = jobs.get_job(db, self.job.id)
                    if job.cancel_requested:
                        self.cancel.set()
                    if self.watch:
                        self.watch(job)
                    stop.wait(REPORT_EVERY_S)
            stop.wait(REPORT_EVERY_S)
