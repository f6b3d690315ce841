"""Saves each run's analysis, so that a ranking need not read the run's requests.

Small results, such as a capacity, are kept as one document for each run. Each step's latencies are
kept as packed arrays, from which any percentile comes far faster than from a row for each request.
"""

import hashlib
import inspect
import pkgutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import force_setattr, replace
from sqlite_utils import Database

from bench import stats
from bench.core.request_records import Records
from bench.core.run import Run, from_json
from bench.core.run_analysis import Analysis
from bench.core.step import Step
from bench.stats.corrections import corrected
from bench.stats.precomputation import precompute
from bench.store import runs
from bench.store.transaction import writing

MAX_UNSAVED_ARRAYS = 3000
"""Arrays are saved in batches of about this many, so a large ranking never holds them all."""

_Document = tuple[list[int], dict[str, bytes]]
"""The number of requests in each step, and the saved results."""


def source_files() -> list[str]:
    """Returns the files of the code that saved results come from.

    They are found through imports, so moving one is an error here and never a silent omission.
    """
    names = [module.name for module in pkgutil.iter_modules(stats.__path__, f"{stats.__name__}.")]
    files = [inspect.getfile(import_module(name)) for name in sorted(names)]
    files += [inspect.getfile(kind) for kind in (Analysis, Records, Step)]
    if inspect.getfile(precompute) not in files:
        raise RuntimeError(f"The statistics' code is not in {stats.__name__}.")
    return files


@cache
def code_digest() -> str:
    """Returns a hash of `source_files`. Results saved under another hash are computed again."""
    source = b"".join(Path(name).read_bytes() for name in source_files())
    return hashlib.sha256(source).hexdigest()[:16]


class _StepArrays:
    """Loads and saves one step's arrays. New ones wait in `unsaved` until `Reader` writes them."""

    def __init__(self, db: Database, step_id: int) -> None:
        self.db, self.step_id = db, step_id
        self.unsaved: dict[str, bytes] = {}

    def load(self, key: str) -> bytes | None:
        query = "SELECT data FROM step_arrays WHERE step_id = ? AND name = ? AND method = ?"
        row = self.db.conn.execute(query, (self.step_id, key, code_digest())).fetchone()
        return row[0] if row else None

    def save(self, key: str, data: bytes) -> None:
        self.unsaved[key] = data


class Reader:
    """Loads runs whose requests are read only when needed, and saves what is computed from them."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._unsaved_documents: list[tuple[bytes, str, str | None]] = []
        self._unsaved_arrays: list[tuple[int, str, bytes, str, str | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._save()

    @contextmanager
    def run(self, listed: Run) -> Iterator[Run]:
        """Yields a listed run with its corrected steps. It can be used only within the block."""
        stamp = runs.stamp_of(self.db, listed.id)
        query = "SELECT id, document FROM steps WHERE run_id = ? ORDER BY id"
        rows = self.db.execute(query, [listed.id]).fetchall()
        request_counts, saved = self._load_document(listed.id, len(rows)) or (
            self._request_counts(rows),
            {},
        )
        steps = [
            self._step(step_id, document, count)
            for (step_id, document), count in zip(rows, request_counts, strict=True)
        ]
        run, results_before = replace(listed, steps=tuple(steps)), len(saved)
        run.analysis.saved = saved
        arrays = [_StepArrays(self.db, step_id) for step_id, _ in rows]
        for number, step in enumerate(steps):
            if step.records:
                step.records.analysis = run.analysis.for_step(number, arrays[number])
        run = corrected(run)
        run.analysis.saved = saved
        yield run
        if any(request_counts) and len(saved) > results_before:
            document = msgspec.msgpack.encode((request_counts, saved))
            self._unsaved_documents.append((document, listed.id, stamp))
        for step_arrays in arrays:
            for key, data in step_arrays.unsaved.items():
                self._unsaved_arrays.append((step_arrays.step_id, key, data, listed.id, stamp))
        if len(self._unsaved_arrays) >= MAX_UNSAVED_ARRAYS:
            self._save()

    def _save(self) -> None:
        documents, self._unsaved_documents = self._unsaved_documents, []
        arrays, self._unsaved_arrays = self._unsaved_arrays, []
        if not (documents or arrays):
            return
        # A run that changed after it was read is skipped. A read-only store saves nothing.
        if_unchanged = "FROM runs WHERE id = ? AND stamp = ?"
        with suppress(sqlite3.OperationalError), writing(self.db):
            self.db.conn.executemany(
                f"REPLACE INTO analyses SELECT id, ?, ? {if_unchanged}",
                ((code_digest(), *row) for row in documents),
            )
            self.db.conn.executemany(
                "REPLACE INTO step_arrays (method, step_id, name, data) "
                f"SELECT ?, ?, ?, ? {if_unchanged}",
                ((code_digest(), *row) for row in arrays),
            )

    def _load_document(self, run_id: str, step_count: int) -> _Document | None:
        """Returns the run's saved analysis, or None if it has none that is up to date."""
        query = "SELECT document FROM analyses WHERE run_id = ? AND method = ?"
        row = self.db.execute(query, [run_id, code_digest()]).fetchone()
        if row is None:
            return None
        counts, saved = msgspec.msgpack.decode(row[0], type=_Document)
        return (counts, saved) if len(counts) == step_count else None

    def _request_counts(self, steps: list[tuple[int, str]]) -> list[int]:
        query = "SELECT count(*) FROM requests WHERE step_id = ?"
        return [self.db.execute(query, [step_id]).fetchone()[0] for step_id, _ in steps]

    def _step(self, step_id: int, document: str, count: int) -> Step:
        step: Step = from_json(document, Step)
        if count:  # in place, since `replace` would check all its figures a second time
            records = Records.lazy(count, partial(runs.requests_of, self.db, step_id))
            force_setattr(step, "records", records)
        return step


def analyse(db: Database, run_id: str) -> None:
    """Computes and saves what rankings usually ask of a run. Call it when the run is closed."""
    if runs.has_run(db, run_id):
        listed = runs.load_run(db, run_id, requests=False)
        with Reader(db) as reader, reader.run(listed) as run:
            precompute(run)
