"""What is left of a job, and doing one side of it at a station."""

import sqlite3
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import TypeVar

from sqlite_utils import Database

from bench.errors import CancelledError, EngineError, SizeupError, StoreError
from bench.evaluate.requests import context_needed
from bench.jobs.evaluating import evaluate_side, launch_as_last_time
from bench.jobs.side import measure_side, with_restarts
from bench.jobs.station import Station
from bench.jobs.status import Status
from bench.jobs.tuning import Tuner
from bench.measure.keys import JUDGE, Keys, checked_keys
from bench.measure.preflight import Launch
from bench.measure.server import Report, Surroundings
from bench.order import Side
from bench.run import Run
from bench.store import evaluations, jobs, runs
from bench.task import Item

BENCHMARKS_SHARE = 0.75
"""Of the progress bar, where a task follows."""
KEPT = "{}: answers kept from before: {:,}. `sizeup evaluate --again` asks afresh."
Result = TypeVar("Result")


class Work:
    """Threads may share one, each with its own side and its own connection to the store."""

    def __init__(self, job: jobs.Job, status: Status, log: Path) -> None:
        self.job, self.order, self.status, self.log = job, job.order, status, log
        self.problems: list[str] = []
        self.items: Sequence[Item] = ()
        self.keys: Keys = {}

    def take_stock(self, db: Database, own_keys: Keys, shared_key: str | None) -> None:
        order, everyone = self.order, set(range(len(self.order.sides)))
        measured = {n for n, run in self.begun(db).items() if run.state == "finished"}
        self.unmeasured = everyone - measured if order.benchmarks else set()
        self.unscored = (
            everyone - _scored(db, self.job) if order.task and not order.tunes else set()
        )
        self.left = {n: order.sides[n] for n in sorted(self.unmeasured | self.unscored)}
        self.items = evaluations.items_of(db, order.task) if order.task else ()
        check_keys = partial(
            checked_keys, order, self.left, own_keys, shared_key, self.status.cancel
        )
        self.keys, self.status.notes = unless_cancelled(check_keys, self.status.cancel)

    def begun(self, db: Database) -> dict[int, Run]:
        """The sides' own runs, without any tuning's trials."""
        made = runs.runs_of_job(db, self.job.id).items()
        sides = len(self.order.sides)
        return {n: runs.load_run(db, name, requests=False) for n, name in made if n < sides}

    @contextmanager
    def apart(self, model: str | None = None) -> Iterator[None]:
        """One model's failure must not cost the other its run."""
        prefix = f"{model}: " if model and len(self.order.sides) > 1 else ""
        try:
            yield
        except (CancelledError, StoreError, sqlite3.Error):
            raise
        except SizeupError as error:
            self.problems.append(f"{prefix}{error}")
        except Exception as error:
            with suppress(OSError), self.log.open("a") as file:
                traceback.print_exc(file=file)
            self.problems.append(f"{prefix}Sizeup failed ({error}). {self.log} has the details.")

    def around(self, index: int, report: Report) -> Surroundings:
        return Surroundings(
            self.status.cancel, self.log, self.job.mark, report, self.keys.get(index)
        )

    def prepare(
        self, db: Database, index: int, station: Station, share: float | None, side: Side
    ) -> Launch:
        order, task, items = self.order, self.order.task, self.items
        room = None
        if task and not side.endpoint:
            room = context_needed(task, items, side.model, side.settings)
        check = partial(station.prepare, side, order.workload, share, room)
        try:
            return unless_cancelled(check, self.status.cancel)
        except EngineError as error:
            may_do_without = index not in self.unmeasured and not order.asks_again
            if not (
                task and may_do_without and (last := launch_as_last_time(db, side, task, items))
            ):
                raise
            self.status.notes.append(
                f"{side.model} cannot be asked now, but its answers are kept. {error}"
            )
            return last

    def do(
        self,
        db: Database,
        index: int,
        station: Station,
        launch: Launch,
        share: float | None,
        report: Report,
        warning: str | None,
    ) -> None:
        """Measures, evaluates or tunes it, and starts an engine that dies again."""
        job, items, judges_key = self.job, self.items, self.keys.get(JUDGE)
        warnings = (warning,) if warning else ()
        if self.order.tunes:
            prepare, whole = (
                partial(self.prepare, db, index, station, share),
                self.around(index, report),
            )
            return Tuner(
                db, job, index, launch, prepare, station, whole, items, judges_key, warnings
            ).tune()

        def around(start: float, end: float) -> Surroundings:
            def part(stage: str, done: float, left_s: float) -> None:
                report(stage, start + done * (end - start), left_s)

            return self.around(index, part)

        def attempt() -> None:
            is_unmeasured, is_unscored, started = (
                index in self.unmeasured,
                index in self.unscored,
                launch,
            )
            split = (BENCHMARKS_SHARE if is_unscored else 1) if is_unmeasured else 0
            try:
                if is_unmeasured:
                    started = measure_side(
                        db, job, index, launch, around(0, split), warnings, station
                    )
                    self.unmeasured.remove(index)
                rest = around(split, 1)
                if is_unscored and (
                    kept := evaluate_side(db, job, index, items, started, station, rest, judges_key)
                ):
                    self.status.notes.append(KEPT.format(launch.model, kept))
            finally:
                station.stop()

        with_restarts(attempt)


def _scored(db: Database, job: jobs.Job) -> set[int]:
    """The sides with no item left to ask."""
    return {
        side
        for side, own in evaluations.evaluations_of_job(db, job.id).items()
        if evaluations.load_evaluation(db, own).state == "finished"
        and evaluations.is_all_ours_and_marked(db, own)
    }


def unless_cancelled(work: Callable[[], Result], cancel: Event) -> Result:
    """A slow hub or endpoint must not hold up a cancel, so the waiting is left to a thread."""
    result: Future[Result] = Future()

    def attempt() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    Thread(target=attempt, daemon=True).start()
    while not wait([result], timeout=0.1).done:
        if cancel.is_set():
            raise CancelledError
    return result.result()
