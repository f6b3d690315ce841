"""Stores tunings. Their trials are stored as runs, which `runs.list_runs` leaves out."""

from sqlite_utils import Database

from bench.core.errors import InputError
from bench.core.run import from_json, to_json
from bench.core.tuning import Tuning
from bench.store import evaluations, runs
from bench.store.transaction import writing


def add_tuning(
    db: Database, tuning: Tuning, job_id: int | None = None, index: int | None = None
) -> None:
    """Stores a new tuning. If one with its id is already stored, that one is left as it is."""
    with writing(db):
        query = "INSERT OR IGNORE INTO tunings (id, job_id, side, document) VALUES (?, ?, ?, ?)"
        db.execute(query, [tuning.id, job_id, index, to_json(tuning)])


def save_tuning(db: Database, tuning: Tuning) -> None:
    """Updates a tuning that is already stored."""
    with writing(db):
        db.execute("UPDATE tunings SET document = ? WHERE id = ?", [to_json(tuning), tuning.id])


def list_tunings(db: Database) -> dict[str, Tuning]:
    """Returns every tuning by its id, newest first."""
    rows = db.execute("SELECT id, document FROM tunings ORDER BY rowid DESC")
    return {tuning_id: from_json(document, Tuning) for tuning_id, document in rows}


def tunings_of_job(db: Database, job_id: int) -> dict[int, Tuning]:
    """Returns a job's tunings, by the index of their candidate."""
    rows = db.execute("SELECT side, document FROM tunings WHERE job_id = ? ORDER BY side", [job_id])
    return {side: from_json(document, Tuning) for side, document in rows}


def why_not_resumable(db: Database, tuning: Tuning) -> str | None:
    """Explains why a tuning cannot be resumed, if a run or evaluation of its has been deleted."""
    trials = (*tuning.trials, *tuning.checks)
    missing_runs = [trial.run for trial in trials if trial.run and not runs.has_run(db, trial.run)]
    erased = [f"run {name}" for name in missing_runs if not runs.is_deleted(db, name)]
    for name in (trial.evaluation for trial in trials if trial.evaluation):
        if evaluations.stamp_of(db, name) is None:
            erased.append(f"evaluation {name}")
    if erased:
        return (
            f"{tuning.id} cannot go on, because its result depends on {erased[0]}, which was "
            "erased. Start a new tuning with `sizeup tune`."
        )
    if missing_runs:
        commands = " and ".join(f"`sizeup restore {name}`" for name in missing_runs)
        return (
            f"{tuning.id} cannot go on, because its result depends on runs that were deleted. "
            f"Run {commands}, and then resume it."
        )
    return None


def delete_tuning(db: Database, tuning_id: str) -> None:
    """Permanently deletes a tuning and its trials. Its baseline run and its best run are kept."""
    with writing(db):
        query = """SELECT 1 FROM tunings JOIN jobs ON jobs.id = job_id
            WHERE tunings.id = ? AND state IN ('queued', 'running')"""
        if db.execute(query, [tuning_id]).fetchone():
            raise InputError(f"{tuning_id} is still going. Wait for its job, or cancel it.")
        db.execute("DELETE FROM tunings WHERE id = ?", [tuning_id])
        for table in ("runs", "deleted_runs"):
            db.execute(
                f"""DELETE FROM {table} WHERE json_extract(document, '$.part_of.tuning') = ?
                AND json_extract(document, '$.part_of.role') = 'trial'""",
                [tuning_id],
            )
