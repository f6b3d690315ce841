"""The SQL for erasing text that nothing uses any more. `service.erasing` decides which that is."""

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
    """Anything that a job can make, with the task and the workload that it refers to."""

    kind: ResultKind
    id: str
    row: int
    """Tells apart two runs in the bin that have one id."""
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
    """None if it is damaged, which must not stop anything else from being erased."""
    with suppress(*GARBLED):
        return from_json(document, of_type)
    return None


def list_results(db: Database) -> list[Result]:
    """Of the runs in the bin, the last to be deleted is first."""
    found = []
    for row, name, document in db.execute("SELECT rowid, id, document FROM evaluations"):
        query = "SELECT job_id FROM job_evaluations WHERE evaluation_id = ?"
        job_ids = frozenset(job_id for (job_id,) in db.execute(query, [name]))
        result = Result("evaluation", name, row, job_ids)
        if evaluation := _decoded(document, Evaluation):
            result = result._replace(task=evaluation.task, built_in=evaluation.built_in)
        found.append(result)
    tables: dict[ResultKind, tuple[str, type]] = {
        "run": ("runs", Run),
        "run in the bin": ("deleted_runs", Run),
        "tuning": ("tunings", Tuning),
    }
    for kind, (table, of_type) in tables.items():
        query = f"SELECT rowid, id, job_id, document FROM {table} ORDER BY rowid DESC"
        for row, name, job_id, document in db.execute(query):
            result = Result(kind, name, row, frozenset([job_id] if job_id else []))
            if stored := _decoded(document, of_type):
                result = result._replace(workload=stored.workload)
            if isinstance(stored, Run) and stored.part_of and stored.is_trial:
                result = result._replace(trial_of=stored.part_of.tuning)
            found.append(result)
    return found


def list_jobs(db: Database) -> list[StoredJob]:
    rows = db.execute("SELECT id, state, document FROM jobs ORDER BY id")
    return [
        StoredJob(job_id, state, order)
        for job_id, state, document in rows
        if (order := _decoded(document, JobOrder))
    ]


def list_uploads(db: Database) -> list[str]:
    """The digests of everything in `uploads`, of whatever kind."""
    return [digest for (digest,) in db.execute("SELECT digest FROM uploads")]


def read_upload(db: Database, digest: str, of_type: Any) -> Any:
    """None if it is missing or damaged."""
    row = db.execute("SELECT document FROM uploads WHERE digest = ?", [digest]).fetchone()
    return _decoded(row[0], of_type) if row else None


def erase_upload(db: Database, digest: str) -> None:
    with writing(db):
        db.execute("DELETE FROM uploads WHERE digest = ?", [digest])


def erase_job(db: Database, job_id: int) -> None:
    """For an ended job that has no results left."""
    with writing(db):
        db.execute("DELETE FROM jobs WHERE id = ?", [job_id])


def erase_task_of_job(db: Database, job_id: int) -> None:
    """Leaves only the benchmark in its order. Its message goes too, as an error can quote items."""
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
    """A value that `outdate_caches` changes."""
    return key_values.recall(db, "last_erasure")


def wipe_free_space(db: Database) -> bool:
    """Removes deleted text from the store's files. False if a reader keeps some there for now.

    Call it outside any transaction.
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
