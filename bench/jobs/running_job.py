"""Works out what is left of a job, and runs each of its candidates on an `EngineRunner`."""

import dataclasses
import sqlite3
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event, Lock, Thread
from typing import TypeVar

from sqlite_utils import Database

from bench import wording
from bench.core.candidate import CandidateSpec
from bench.core.errors import CancelledError, EngineError, SizeupError, StoreError
from bench.core.run import Run
from bench.core.task import Item
from bench.core.tuning import trial_places
from bench.evaluate.task_requests import context_needed
from bench.jobs.engine_runner import EngineRunner
from bench.jobs.evaluating import evaluate_candidate, launch_as_last_time
from bench.jobs.measuring import measure_candidate, with_restarts
from bench.jobs.status import JobStatus
from bench.jobs.structured_output import fall_back, fallback_needed
from bench.jobs.tuning import Tuner
from bench.measure.keys import JUDGE, Keys, checked_keys
from bench.measure.preflight import Launch
from bench.measure.server import JobContext, ProgressCallback
from bench.store import evaluations, jobs, runs

BENCHMARKS_SHARE = 0.75
"""The share of the progress bar that a load test takes, where a task follows it."""
KEPT = (
    "{}: {} came from an earlier evaluation. To ask afresh, as you should if the model has "
    "changed, run `sizeup evaluate MODEL --task TASK --again`."
)
Result = TypeVar("Result")


class RunningJob:
    """A running job, with what is left to do and the problems so far.

    Threads may share one, each with its own candidate and its own connection to the store.
    """

    def __init__(self, job: jobs.Job, status: JobStatus, log: Path) -> None:
        self.job, self.order, self.status, self.log = job, job.order, status, log
        self.problems: list[str] = []
        self.items: Sequence[Item] = ()
        self.keys: Keys = {}
        self._format_settled: set[int] = set()
        self._changing_order = Lock()

    def find_work_left(self, db: Database, own_keys: Keys, shared_key: str | None) -> None:
        """Finds the candidates that are not yet measured or scored, and checks their keys."""
        order, everyone = self.order, set(range(len(self.order.candidates)))
        measured = {n for n, run in self.runs_begun(db).items() if run.state == "finished"}
        self.unmeasured = everyone - measured if order.benchmarks else set()
        self.unscored = (
            everyone - _fully_scored(db, self.job) if order.task and not order.tunes else set()
        )
        self.candidates_left = {
            n: order.candidates[n] for n in sorted(self.unmeasured | self.unscored)
        }
        self.items = evaluations.items_of(db, order.task) if order.task else ()
        check_keys = partial(
            checked_keys, order, self.candidates_left, own_keys, shared_key, self.status.cancel
        )
        self.keys, self.status.notes = unless_cancelled(check_keys, self.status.cancel)

    def runs_begun(self, db: Database) -> dict[int, Run]:
        """Returns each candidate's run so far, by its index, without any tuning's trials."""
        run_ids = runs.runs_of_job(db, self.job.id).items()
        count = len(self.order.candidates)
        return {n: runs.load_run(db, name, requests=False) for n, name in run_ids if n < count}

    @contextmanager
    def recording_errors(self, model: str | None = None) -> Iterator[None]:
        """Adds an error in the block to `problems`, so that the other candidates go on.

        A cancel, and an error of the store, still end the whole job.
        """
        prefix = f"{model}: " if model and len(self.order.candidates) > 1 else ""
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

    def context_for(self, index: int, report: ProgressCallback) -> JobContext:
        return JobContext(self.status.cancel, self.log, self.job.mark, report, self.keys.get(index))

    def prepare(
        self,
        db: Database,
        index: int,
        runner: EngineRunner,
        share: float | None,
        spec: CandidateSpec,
    ) -> Launch:
        """Checks that a candidate can run, and returns how to start it.

        One that cannot, but needs only answers that are all stored, gets its last launch instead.
        """
        order, task, items = self.order, self.order.task, self.items
        room = None
        if task and not spec.endpoint:
            room = context_needed(task, items, spec.model, spec.settings)
        check = partial(runner.prepare, spec, order.workload, share, room)
        try:
            return unless_cancelled(check, self.status.cancel)
        except EngineError as error:
            if task is None or index in self.unmeasured or order.asks_again:
                raise
            if (last := launch_as_last_time(db, spec, task, items)) is None:
                raise
            self.status.notes.append(
                f"{spec.model} cannot be asked now, but its answers are kept. {error}"
            )
            return last

    def settle_answer_format(
        self,
        db: Database,
        index: int,
        runner: EngineRunner,
        launch: Launch,
        report: ProgressCallback,
    ) -> None:
        """Switches the whole job to free text, if this candidate cannot give structured output."""
        task, job_id = self.order.task, self.job.id
        begun = runs.runs_of_job(db, job_id) | evaluations.evaluations_of_job(db, job_id)
        has_begun = index in begun or not begun.keys().isdisjoint(trial_places(index))
        if not (task and task.response_schema) or has_begun or index in self._format_settled:
            return
        fallback = fallback_needed(
            db, self.order, self.items, launch, runner, report, self.keys.get(JUDGE)
        )
        with self._changing_order:
            if fallback and not self.order.fallback:
                self.order = fall_back(db, self.job, fallback)
                self.job = dataclasses.replace(self.job, order=self.order)
        self._format_settled.add(index)

    def run_candidate(
        self,
        db: Database,
        index: int,
        runner: EngineRunner,
        launch: Launch,
        share: float | None,
        report: ProgressCallback,
        warning: str | None,
    ) -> None:
        """Measures, evaluates or tunes one candidate. An engine that dies is started again."""
        items, judges_key = self.items, self.keys.get(JUDGE)
        warnings = (warning,) if warning else ()
        if self.order.tunes:
            try:
                self.settle_answer_format(db, index, runner, launch, report)
            finally:
                runner.stop()  # each trial starts its own engine
            tuner = Tuner(
                db=db,
                job=self.job,
                index=index,
                launch=launch,
                prepare=partial(self.prepare, db, index, runner, share),
                runner=runner,
                context=self.context_for(index, report),
                items=items,
                judge_key=judges_key,
                warnings=warnings,
            )
            return tuner.tune()

        def context(start: float, end: float) -> JobContext:
            def part(stage: str, done: float, left_s: float) -> None:
                report(stage, start + done * (end - start), left_s)

            return self.context_for(index, part)

        def attempt() -> None:
            started, measuring_share = launch, 0.0
            try:
                self.settle_answer_format(db, index, runner, launch, report)
                job = self.job
                if index in self.unmeasured:
                    measuring_share = BENCHMARKS_SHARE if index in self.unscored else 1
                    first_part = context(0, measuring_share)
                    started = measure_candidate(
                        db, job, index, launch, first_part, warnings, runner
                    )
                    self.unmeasured.remove(index)
                if index in self.unscored:
                    rest = context(measuring_share, 1)
                    kept = evaluate_candidate(
                        db, job, index, items, started, runner, rest, judges_key
                    )
                    if kept:
                        self.status.notes.append(
                            KEPT.format(
                                launch.model,
                                wording.count(kept, "answer"),
                                "was" if kept == 1 else "were",
                            )
                        )
            finally:
                runner.stop()

        with_restarts(attempt)


def _fully_scored(db: Database, job: jobs.Job) -> set[int]:
    """Returns the indexes of the candidates that have no item left to ask."""
    return {
        index
        for index, evaluation_id in evaluations.evaluations_of_job(db, job.id).items()
        if evaluations.load_evaluation(db, evaluation_id).state == "finished"
        and evaluations.is_all_ours_and_marked(db, evaluation_id)
    }


def unless_cancelled(work: Callable[[], Result], cancel: Event) -> Result:
    """Calls `work` on a thread, so that a slow hub or endpoint cannot hold up a cancel."""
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
