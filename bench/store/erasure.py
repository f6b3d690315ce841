"""Holds the SQL that finds and erases a user's text once nothing refers to it.

`bench.service.erasure` decides what to erase.
"""

import sqlite3
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from sqlite_utils import Database

from bench.core.evaluation import Evaluation
from bench.core.job_order import JobOrder
from bench.core.run import Run, from_json
from bench.core.task import Task
from bench.core.tuning import Tuning
from bench.core.workload import Workload
from bench.store import key_values
from bench.store.database import BUSY_TIMEOUT_S, GARBLED
from bench.store.transaction import writing

READERS_WAIT_S = 5
ResultKind = Literal["evaluation", "run", "run in the bin", "tuning"]


class Result(NamedTuple):
    """A run, evaluation or tuning, with the task and the workload that it refers to."""

    kind: ResultKind
    id: str
    row: int
    """Its SQLite rowid, which tells apart two deleted runs that have the same id."""
    job_ids: frozenset[int]
    task: Task | None = None
    workload: Workload | None = None
    trial_of: str | None = None
    built_in: bool = False


class StoredJob(NamedTuple):
    id: int
    state: str
    order: JobOrder


def _decoded(document: str, of_type: Any) -> Any:
    """Decodes a document. A damaged one gives None, so that the rest can still be erased."""
    with suppress(*GARBLED):
        return from_json(document, of_type)
    return None


def list_results(db: Database) -> list[Result]:
    """Returns every evaluation, run, deleted run and tuning.

    Among the deleted runs, the most recently deleted comes first.
    """
    results = []
    for row, result_id, document in db.execute("SELECT rowid, id, document FROM evaluations"):
        query = "SELECT job_id FROM job_evaluations WHERE evaluation_id = ?"
        job_ids = frozenset(job_id for (job_id,) in db.execute(query, [result_id]))
        result = Result("evaluation", result_id, row, job_ids)
        if evaluation := _decoded(document, Evaluation):
            result = result._replace(task=evaluation.task, built_in=evaluation.built_in)
        results.append(result)
    tables: dict[ResultKind, tuple[str, type]] = {
        "run": ("runs", Run),
        "run in the bin": ("deleted_runs", Run),
        "tuning": ("tunings", Tuning),
    }
    for kind, (table, of_type) in tables.items():
        query = f"SELECT rowid, id, job_id, document FROM {table} ORDER BY rowid DESC"
        for row, result_id, job_id, document in db.execute(query):
            result = Result(kind, result_id, row, frozenset([job_id] if job_id else []))
            if stored := _decoded(document, of_type):
                result = result._replace(workload=stored.workload)
            if isinstance(stored, Run) and stored.part_of and stored.is_trial:
                result = result._replace(trial_of=stored.part_of.tuning)
            results.append(result)
    return results


def list_jobs(db: Database) -> list[StoredJob]:
    """Returns every job whose order can be read, oldest first."""
    rows = db.execute("SELECT id, state, document FROM jobs ORDER BY id")
    return [
        StoredJob(job_id, state, order)
        for job_id, state, document in rows
        if (order := _decoded(document, JobOrder))
    ]


def list_uploads(db: Database) -> list[str]:
    """Returns the digest of every upload, of whatever kind."""
    return [digest for (digest,) in db.execute("SELECT digest FROM uploads")]


def read_upload(db: Database, digest: str, of_type: Any) -> Any:
    """Returns an upload decoded as `of_type`, or None if it is missing or damaged."""
    row = db.execute("SELECT document FROM uploads WHERE digest = ?", [digest]).fetchone()
    return _decoded(row[0], of_type) if row else None


def erase_upload(db: Database, digest: str) -> None:
    with writing(db):
        db.execute("DELETE FROM uploads WHERE digest = ?", [digest])


def erase_job(db: Database, job_id: int) -> None:
    """Deletes a job. It must have ended, and have no results left."""
    with writing(db):
        db.execute("DELETE FROM jobs WHERE id = ?", [job_id])


def erase_task_of_job(db: Database, job_id: int) -> None:
    """Removes the task from a job's order, which leaves only the benchmark.

    The job's message is cleared too, since an error can quote the task's items.
    """
    with writing(db):
        db.execute(
            "UPDATE jobs SET document = json_remove(document, '$.task'), message = '' WHERE id = ?",
            [job_id],
        )


def outdate_caches(db: Database) -> None:
    """Makes every process drop what it has read from the store, so that none writes it back."""
    with writing(db):
        db.execute("REPLACE INTO meta VALUES ('last_erasure', hex(randomblob(8)))")


def last_erasure(db: Database) -> str | None:
    """Returns a token that changes each time `outdate_caches` is called."""
    return key_values.recall(db, "last_erasure")


def wipe_free_space(db: Database) -> bool:
    """Removes deleted text from the store's files. Call it outside any transaction.

    It returns False if another reader keeps some of that text in the write-ahead log for now.
    """
    # secure_delete has zeroed the rows. VACUUM also drops the stray copies that SQLite leaves when
    # it moves rows, but it would hold up a job's writes, and it needs room on the disk.
    if not db.execute("SELECT 1 FROM jobs WHERE state = 'running'").fetchall():
        with suppress(sqlite3.OperationalError):
            db.execute("VACUUM")
    db.execute(f"PRAGMA busy_timeout = {READERS_WAIT_S * 1000}")
    try:
        ((is_blocked, _, _),) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        db.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_S * 1000}")
    return not is_blocked
