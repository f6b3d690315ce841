"""Lists, restores and erases deleted runs, which the store keeps in full until they are erased."""

import zlib

from sqlite_utils import Database

from bench.core.errors import InputError
from bench.core.run import Run, from_json
from bench.store import runs
from bench.store.transaction import writing


def list_deleted(db: Database) -> list[Run]:
    """Returns the deleted runs without their steps, the most recently deleted first."""
    rows = db.execute("SELECT document FROM deleted_runs ORDER BY number DESC")
    return [from_json(document, Run) for (document,) in rows]


def restore_run(db: Database, run_id: str) -> None:
    """Puts a deleted run back in its old place among the runs, and links it to its job again."""
    with writing(db):
        query = "SELECT place, job_id, side, whole FROM deleted_runs WHERE number = ?"
        number = _last_deleted(db, run_id)
        position, job_id, side, compressed_run = db.execute(query, [number]).fetchone()
        if runs.has_run(db, run_id):
            raise InputError(
                f"The store has a run named {run_id} again. To have the deleted one instead, "
                f"first run `sizeup delete {run_id} --for-good`."
            )
        if side in runs.runs_of_job(db, job_id):  # the job was resumed and has a newer run
            job_id = side = None
        runs.add_run(db, from_json(zlib.decompress(compressed_run), Run), job_id, side)
        db.execute("UPDATE OR IGNORE runs SET rowid = ? WHERE id = ?", [position, run_id])
        db.execute("DELETE FROM deleted_runs WHERE number = ?", [number])


def erase_run(db: Database, run_id: str) -> None:
    """Removes a deleted run for good."""
    with writing(db):
        db.execute("DELETE FROM deleted_runs WHERE number = ?", [_last_deleted(db, run_id)])


def _last_deleted(db: Database, run_id: str) -> int:
    """Returns the row number of the most recently deleted run that has this id.

    An import can bring an id back, so one id may have been deleted more than once.
    """
    query = "SELECT max(number) FROM deleted_runs WHERE id = ?"
    number: int | None = db.execute(query, [run_id]).fetchone()[0]
    if number is None:
        raise InputError(
            f"There is no deleted run {run_id[:100]!r}. `sizeup runs --deleted` lists them."
        )
    return number
