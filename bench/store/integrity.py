"""Checks a store for damage."""

from sqlite_utils import Database

from bench.store import jobs, runs
from bench.store.database import GARBLED


def unreadable_runs(db: Database) -> list[str]:
    """Returns the ids of the runs whose documents cannot be decoded."""

    def is_readable(run_id: str) -> bool:
        try:
            runs.load_run(db, run_id, requests=False)
        except GARBLED:
            return False
        return True

    return [run_id for run_id in runs.stamps(db) if not is_readable(run_id)]


def first_fault(db: Database) -> str | None:
    """Describes the first damage found in the store, or returns None if there is none.

    SQLite checks only the file's structure, so the runs and jobs are decoded as well.
    """
    (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        return str(verdict)
    if unreadable := unreadable_runs(db):
        return f"run {unreadable[0]} cannot be read"
    try:
        jobs.active_jobs(db)
        jobs.ended_jobs(db, limit=-1)
    except GARBLED:
        return "a job cannot be read"
    return None
