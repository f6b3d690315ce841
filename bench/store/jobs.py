"""Stores jobs as a queue, from which one job at a time is claimed and run."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlite_utils import Database

from bench.core.errors import InputError
from bench.core.job_order import JobOrder
from bench.core.run import from_json, to_json
from bench.store import evaluations, runs
from bench.store.evaluations import evaluations_of_job, is_all_ours_and_marked
from bench.store.transaction import writing

JobState = Literal["queued", "running", "finished", "failed", "cancelled"]
_ACTIVE = "state IN ('queued', 'running')"


@dataclass(frozen=True)
class Job:
    """A row of the jobs table: an order, and how far it has got."""

    id: int
    order: JobOrder
    state: JobState
    holder: str | None
    """The process that is running the job, or the only one that may run it."""
    mark: str
    """A random token for this attempt, by which the processes that it started are found."""
    stage: str
    progress: float
    left_s: float | None
    message: str
    cancel_requested: bool
    created_at: datetime
    attended: bool
    """Whether only its holder may run it, as when a command waits for it or it has an API key."""
    interruptions: int

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")


def _job_from_row(row: dict[str, Any]) -> Job:
    order = from_json(row.pop("document"), JobOrder)
    row["created_at"] = datetime.fromisoformat(row["created_at"])
    row |= {flag: bool(row[flag]) for flag in ("cancel_requested", "attended")}
    return Job(order=order, **row)


def _new_mark() -> str:
    return secrets.token_hex(8)


def add_job(db: Database, order: JobOrder, holder: str | None = None) -> int:
    """Queues an order and returns the job's id. If `holder` is given, only it may run the job."""
    with writing(db):
        cursor = db.execute(
            "INSERT INTO jobs (document, holder, attended, mark, created_at) "
            "VALUES (?, ?, ?, ?, ?)",
            [to_json(order), holder, bool(holder), _new_mark(), datetime.now(UTC).isoformat()],
        )
    assert cursor.lastrowid is not None
    return cursor.lastrowid


def requeue(db: Database, job_id: int, holder: str | None = None, interruptions: int = 0) -> int:
    """Puts a job back in the queue, and returns its id.

    It must have failed, been cancelled, or finished with items that got no mark. It gets a new
    mark, so that its next engine can be told from its last.
    """
    with writing(db):
        job = get_job(db, job_id)
        if job.state not in ("failed", "cancelled") and not _left_items_unmarked(db, job):
            raise InputError(f"Job {job_id} is {job.state}, so there is nothing to resume.")
        db.execute(
            """UPDATE jobs SET state = 'queued', holder = ?, attended = ?, mark = ?,
            interruptions = ?, cancel_requested = 0, stage = '', message = '' WHERE id = ?""",
            [holder, bool(holder), _new_mark(), interruptions, job_id],
        )
    return job_id


def _left_items_unmarked(db: Database, job: Job) -> bool:
    names = evaluations_of_job(db, job.id).values()
    is_done = job.state == "finished" and not job.order.tunes
    return is_done and not all(is_all_ours_and_marked(db, name) for name in names)


def cancelled_message(order: JobOrder) -> str:
    """Returns the message for a job that was cancelled while it ran."""
    return f"Cancelled. {what_is_kept(order)} are kept."


def what_is_kept(order: JobOrder) -> str:
    """Names the results that survive when this order stops early, to open a sentence."""
    if order.tunes:
        return "Finished trials and steps"
    if order.task is None:
        return "Steps that had finished"
    return "Finished steps and answers" if order.benchmarks else "The answers so far"


def change_order(db: Database, job_id: int, order: JobOrder) -> None:
    with writing(db):
        db.execute("UPDATE jobs SET document = ? WHERE id = ?", [to_json(order), job_id])


def key_variables(db: Database) -> set[str]:
    """Returns the name of every environment variable that a job has taken a key or header from."""
    query = """SELECT DISTINCT field.value
        FROM jobs, json_tree(IIF(json_valid(document), document, '{}')) AS field
        WHERE field.key = 'api_key_env'
            OR (field.key = 'variable' AND field.path LIKE '%.access.headers[%')"""
    return {name for (name,) in db.execute(query) if name}


def get_job(db: Database, job_id: int) -> Job:
    for row in db.query("SELECT * FROM jobs WHERE id = ?", [min(abs(job_id), 2**62)]):
        return _job_from_row(row)
    raise InputError(f"There is no job {job_id}.")


def active_jobs(db: Database) -> list[Job]:
    """Returns the running and queued jobs, in the order that they will run."""
    query = f"SELECT * FROM jobs WHERE {_ACTIVE} ORDER BY state != 'running', id"
    return [_job_from_row(row) for row in db.query(query)]


def active_holders(db: Database) -> list[str]:
    """Returns the processes that hold a queued or running job."""
    query = f"SELECT holder FROM jobs WHERE {_ACTIVE} AND holder IS NOT NULL"
    return [holder for (holder,) in db.execute(query)]


def ended_jobs(db: Database, limit: int = 10) -> list[Job]:
    """Returns the jobs that have ended, newest first. A `limit` of -1 returns them all."""
    query = f"SELECT * FROM jobs WHERE NOT {_ACTIVE} ORDER BY id DESC LIMIT ?"
    return [_job_from_row(row) for row in db.query(query, [limit])]


def latest_stopped(db: Database) -> int | None:
    """Returns the id of the newest job that failed or was cancelled, if there is one."""
    query = "SELECT max(id) FROM jobs WHERE state IN ('failed', 'cancelled')"
    job_id: int | None = db.execute(query).fetchone()[0]
    return job_id


def claim(db: Database, process: str, only_held: bool = False) -> Job | None:
    """Marks the job at the head of the queue as run by `process`, and returns it.

    It returns None if that job is already running, or is not this caller's to run. With
    `only_held`, the job must be held by `process`. Without it, the job must have no holder.
    """
    with writing(db):
        head = next(iter(active_jobs(db)), None)
        if (
            head is None
            or head.state != "queued"
            or head.holder != (process if only_held else None)
        ):
            return None
        db.execute("UPDATE jobs SET state = 'running', holder = ? WHERE id = ?", [process, head.id])
        return get_job(db, head.id)


def save_progress(
    db: Database, job_id: int, stage: str, progress: float, left_s: float | None, message: str
) -> None:
    """Saves a running job's progress."""
    with writing(db):
        db.execute(
            "UPDATE jobs SET stage = ?, progress = ?, left_s = ?, message = ? WHERE id = ?",
            [stage, progress, left_s, message, job_id],
        )


def request_cancel(db: Database, job_id: int) -> None:
    """Asks a running job to stop, or cancels a queued one at once."""
    with writing(db):
        db.execute(f"UPDATE jobs SET cancel_requested = 1 WHERE id = ? AND {_ACTIVE}", [job_id])
        if get_job(db, job_id).state == "queued":
            end_job(db, job_id, "cancelled", "Cancelled before it started.")


def end_job(db: Database, job_id: int, state: JobState, message: str = "") -> None:
    """Ends a job, and closes any run or evaluation that it left open. Finished steps are kept."""
    with writing(db):
        db.execute(
            f"UPDATE jobs SET state = ?, message = ?, left_s = NULL WHERE id = ? AND {_ACTIVE}",
            [state, message, job_id],
        )
        for run_id in runs.runs_of_job(db, job_id).values():
            runs.abandon_run(db, run_id)
        for evaluation_id in evaluations.evaluations_of_job(db, job_id).values():
            evaluations.abandon_evaluation(db, evaluation_id)
