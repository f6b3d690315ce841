"""One store, and the one cache of what has been read from it or worked out."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock, local
from typing import Any, TypeVar

from sqlite_utils import Database

from bench.core import processes
from bench.core.errors import StoreError
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Score, score_of
from bench.core.paths import store_path
from bench.core.prices import PriceBook
from bench.core.run import Run
from bench.core.task import Item
from bench.store import erasure, evaluations, jobs, key_values, prices, runs
from bench.store.database import explained, open_store
from bench.store.schema import LEFTOVERS


def recover_jobs(db: Database, store: Path) -> None:
    """Stops a dead job's engine, and ends or resumes the job. With no job, it costs one query."""
    with suppress(StoreError), explained(store):  # a read-only or damaged store can still be read
        if any(not processes.is_alive(holder) for holder in jobs.active_holders(db)):
            from bench.jobs import queue  # slow to import

            queue.tend(db, store)


Value = TypeVar("Value")
KEPT = 64


class Library:
    """Threads may share one. What it gives out is shared too, and so is never changed."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or store_path()
        self._kept: dict[Hashable, Any] = {}
        self._lock = Lock()
        self._thread = local()
        self._last_erasure: str | None = None

    @contextmanager
    def open(self) -> Iterator[Database]:
        """Connecting is dear, so a block within another shares its connection."""
        if (held := getattr(self._thread, "db", None)) is not None:
            with explained(self.path):
                yield held
            return
        with open_store(self.path) as db:
            recover_jobs(db, self.path)
            self._thread.db = db
            try:
                self._catch_up(db)
                yield db
            finally:
                self._thread.db = None

    def _catch_up(self, db: Database) -> None:
        """Finishes an upgrade, and empties the cache if any process has erased text."""
        if key_values.recall(db, LEFTOVERS) is not None:
            from bench.service.erasure import erase_leftovers  # slow to import, and needed once

            with suppress(StoreError):  # a store that cannot be written can still be read
                erase_leftovers(self)
        if (latest := erasure.last_erasure(db)) != self._last_erasure:
            with self._lock:
                self._kept, self._last_erasure = {}, latest

    def remember(self, key: Hashable, work_out: Callable[[], Value]) -> Value:
        """`key` must change when the result would: by a run's stamp, or the store's revision."""
        with self._lock:
            if key in self._kept:
                self._kept[key] = self._kept.pop(key)  # to the end, as the last used
                known: Value = self._kept[key]
                return known
            kept = self._kept  # if an erasure replaces it meanwhile, this value goes with it
        value = work_out()
        with self._lock:
            kept[key] = value
            if len(kept) > KEPT:
                del kept[next(iter(kept))]
        return value

    def revision(self) -> str:
        with self.open() as db:
            return runs.revision(db)

    def runs(self) -> dict[str, Run]:
        """Without their steps: the user's own, newest first, then the built-in ones."""
        with self.open() as db:
            key = ("runs", runs.revision(db))
            return self.remember(key, lambda: {run.id: run for run in runs.list_runs(db)})

    def has_run(self, run_id: str) -> bool:
        with self.open() as db:
            return runs.has_run(db, run_id)

    def load(self, run_id: str) -> Run:
        return self.load_all([run_id])[0]

    def load_all(self, run_ids: Sequence[str]) -> list[Run]:
        """Each is read once, and so keeps its analysis."""

        def load(db: Database, run_id: str) -> Run:
            key = ("run", run_id, runs.stamp_of(db, run_id))
            return self.remember(key, lambda: runs.load_run(db, run_id))

        with self.open() as db:
            return [load(db, run_id) for run_id in run_ids]

    def peers_of(self, compared: Sequence[Run]) -> tuple[Run, ...]:
        with self.open() as db:
            key = ("peers", runs.revision(db), *(run.id for run in compared))
            return self.remember(key, lambda: runs.peers_of(db, compared))

    def evaluations(self) -> dict[str, Evaluation]:
        """Without their answers: the user's own, newest first, then the built-in ones."""
        with self.open() as db:
            key = ("evaluations", runs.revision(db))
            return self.remember(key, lambda: {x.id: x for x in evaluations.list_evaluations(db)})

    def score(self, evaluation_id: str) -> Score:
        def work_out() -> Score:
            evaluation = evaluations.load_evaluation(db, evaluation_id)
            return score_of(evaluation, evaluations.load_answers(db, evaluation_id))

        with self.open() as db:
            key = ("score", evaluation_id, evaluations.stamp_of(db, evaluation_id))
            return self.remember(key, work_out)

    def whole(self, evaluation_id: str) -> EvaluationWithAnswers:
        """Its items are empty where the store lacks them."""

        def load() -> EvaluationWithAnswers:
            return EvaluationWithAnswers(
                evaluation, evaluations.load_answers(db, evaluation_id), items
            )

        with self.open() as db:
            evaluation = evaluations.load_evaluation(db, evaluation_id)
            items = self.items(evaluation.task.digest)
            stamp = evaluations.stamp_of(db, evaluation_id)
            return self.remember(("whole", evaluation_id, stamp, bool(items)), load)

    def items(self, digest: str) -> tuple[Item, ...]:
        with self.open() as db:
            key = ("items", digest, evaluations.has_items(db, digest))
            return self.remember(key, lambda: evaluations.load_items(db, digest))

    def book(self) -> PriceBook:
        with self.open() as db:
            return prices.load_book(db)
