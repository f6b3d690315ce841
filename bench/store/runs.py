"""Stores runs, with their steps and per-request records.

A run that a job measures is stored with the job's id and a `side`, which is the index of its
candidate in the job's order.
"""

import difflib
import zlib
from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from sqlite_utils import Database

from bench.core.endpoint_access import EndpointAccess
from bench.core.errors import InputError, StoreError, check_range
from bench.core.matching import differences
from bench.core.request_records import Record, Records
from bench.core.run import Run, RunSize, RunState, from_json, to_json
from bench.core.step import Step
from bench.core.workload import Upload
from bench.stats.corrections import corrected
from bench.store.transaction import writing
from bench.store.uploads import save_upload

MAX_LABEL = 200
MAX_PEERS = 5
_COLUMNS = ", ".join(Record._fields)
_STILL_RUNNING = "json_extract(document, '$.state') = 'running'"
_NOT_A_TRIAL = "json_extract(document, '$.part_of.role') IS NOT 'trial'"
# Runs are ordered by rowid. A deleted run's rowid is not reused, so that it can be restored there.
_NEXT_ROWID = """SELECT 1 + max(place) FROM (
    SELECT max(rowid) AS place FROM runs UNION ALL SELECT max(place) FROM deleted_runs)"""


def add_run(db: Database, run: Run, job_id: int | None = None, index: int | None = None) -> None:
    """Stores a run with its steps, and links it to a job's candidate if one is given."""
    with writing(db):
        # A restored run may hold this place in the job, and gives way to the new run.
        query = "UPDATE runs SET job_id = NULL, side = NULL WHERE job_id = ? AND side = ?"
        db.execute(query, [job_id, index])
        db.execute(
            "INSERT INTO runs (rowid, id, built_in, job_id, side, document) "
            f"VALUES (({_NEXT_ROWID}), ?, ?, ?, ?, ?)",
            [run.id, run.built_in, job_id, index, to_json(replace(run, steps=()))],
        )
        for step in run.steps:
            _insert_step(db, run.id, step)


def add_step(db: Database, run_id: str, *steps: Step) -> None:
    """Adds steps to a run that is still running."""
    with writing(db):
        if not _is_open(db, run_id):
            raise StoreError(f"Run {run_id} has finished and cannot be changed.")
        for step in steps:
            _insert_step(db, run_id, step)


def _is_open(db: Database, run_id: str) -> bool:
    query = f"SELECT 1 FROM runs WHERE id = ? AND {_STILL_RUNNING}"
    return db.execute(query, [run_id]).fetchone() is not None


def _insert_step(db: Database, run_id: str, step: Step) -> None:
    document = to_json(replace(step, records=None))
    cursor = db.execute("INSERT INTO steps (run_id, document) VALUES (?, ?)", [run_id, document])
    rows = step.records.table.tolist() if step.records else []  # SQLite stores NaN as NULL
    db.conn.executemany(
        f"INSERT INTO requests (step_id, number, {_COLUMNS}) "
        f"VALUES (?, ?{', ?' * len(Record._fields)})",
        ((cursor.lastrowid, number, *row) for number, row in enumerate(rows)),
    )


def finish_run(db: Database, run_id: str) -> None:
    """Marks a run as finished, after which no step can be added."""
    _close(db, run_id, "finished")


def abandon_run(db: Database, run_id: str) -> None:
    """Marks a run as incomplete, if it is still running."""
    with writing(db):
        if _is_open(db, run_id):
            _close(db, run_id, "incomplete")


def withdraw_run(db: Database, job_id: int, index: int) -> None:
    """Closes the run of one of a job's candidates, if it has one, and unlinks it from the job."""
    with writing(db):
        if run_id := runs_of_job(db, job_id).get(index):
            abandon_run(db, run_id)
            db.execute("UPDATE runs SET job_id = NULL, side = NULL WHERE id = ?", [run_id])


def _close(db: Database, run_id: str, state: RunState) -> None:
    """Sets a run's final state. A run with no steps is deleted, since it holds no evidence."""
    with writing(db):
        query = "UPDATE runs SET document = json_set(document, '$.state', ?) WHERE id = ?"
        db.execute(query, [state, run_id])
        db.execute(
            "DELETE FROM runs WHERE id = ? AND id NOT IN (SELECT run_id FROM steps)", [run_id]
        )


def reopen_run(db: Database, run_id: str) -> None:
    """Marks an incomplete run as running again, so that its job can resume."""
    with writing(db):
        run = load_run(db, run_id, requests=False)
        if run.state == "finished":
            raise StoreError(f"Run {run_id} has finished and cannot be changed.")
        document = to_json(replace(run, steps=(), state="running"))
        db.execute("UPDATE runs SET document = ? WHERE id = ?", [document, run_id])


def revision(db: Database) -> str:
    """Returns a token that changes whenever any run or evaluation does."""
    return str(db.execute("SELECT value FROM meta WHERE key = 'revision'").fetchone()[0])


def stamps(db: Database) -> dict[str, str]:
    """Returns, for each run's id, a token that changes whenever that run does."""
    return dict(db.execute("SELECT id, stamp FROM runs").fetchall())


def stamp_of(db: Database, run_id: str) -> str | None:
    """Returns a token that changes whenever the run does, or None if there is no such run."""
    row = db.execute("SELECT stamp FROM runs WHERE id = ?", [run_id]).fetchone()
    return row[0] if row else None


def extents(db: Database, run_ids: Sequence[str]) -> dict[str, RunSize]:
    """Returns each run's number of steps and their total duration."""
    query = (
        "SELECT count(*), sum(json_extract(document, '$.duration_s')) FROM steps WHERE run_id = ?"
    )
    return {run_id: RunSize(*db.execute(query, [run_id]).fetchone()) for run_id in run_ids}


def list_runs(db: Database) -> list[Run]:
    """Returns the user's runs, newest first, and then the built-in ones, all without steps.

    A tuning's trials are left out, and so are never picked as evidence.
    """
    rows = db.execute(
        f"SELECT document FROM runs WHERE {_NOT_A_TRIAL} "
        "ORDER BY built_in, IIF(built_in, rowid, -rowid)"
    )
    return [from_json(document, Run) for (document,) in rows]


def own_closed_ids(db: Database) -> list[str]:
    """Returns the ids of the user's runs that are not running, newest first, even damaged ones."""
    query = f"""SELECT id FROM runs WHERE NOT built_in
        AND NOT IIF(json_valid(document), ({_STILL_RUNNING}) IS TRUE, 0) ORDER BY rowid DESC"""
    return [run_id for (run_id,) in db.execute(query)]


def runs_of_job(db: Database, job_id: int) -> dict[int, str]:
    """Returns the ids of a job's runs, by the index of their candidate."""
    rows = db.execute("SELECT side, id FROM runs WHERE job_id = ? ORDER BY side", [job_id])
    return dict(rows.fetchall())


def load_run(db: Database, run_id: str, requests: bool = True) -> Run:
    """Returns a run with its steps, and with their per-request records if `requests` is set."""
    row = db.execute("SELECT document FROM runs WHERE id = ?", [run_id]).fetchone()
    if row is None:
        check_not_deleted(db, run_id)
        known_ids = [known_id for (known_id,) in db.execute("SELECT id FROM runs")]
        close_ids = difflib.get_close_matches(run_id[:100], known_ids, n=1)
        hint = f"Did you mean {close_ids[0]}?" if close_ids else "`sizeup runs` lists them."
        raise InputError(f"There is no run {run_id[:100]!r}. {hint}")
    steps = db.execute("SELECT id, document FROM steps WHERE run_id = ? ORDER BY id", [run_id])
    run: Run = from_json(row[0], Run)
    return replace(
        run,
        steps=tuple(
            _load_step(db, step_id, document, requests) for step_id, document in steps.fetchall()
        ),
    )


def _load_step(db: Database, step_id: int, step_document: str, requests: bool) -> Step:
    step: Step = from_json(step_document, Step)
    records = requests_of(db, step_id) if requests else None
    return replace(step, records=records) if records else step


def requests_of(db: Database, step_id: int) -> Records:
    query = f"SELECT {_COLUMNS} FROM requests WHERE step_id = ? ORDER BY number"
    return Records.of(db.execute(query, [step_id]).fetchall())


def has_run(db: Database, run_id: str) -> bool:
    return db.execute("SELECT 1 FROM runs WHERE id = ?", [run_id]).fetchone() is not None


def is_deleted(db: Database, run_id: str) -> bool:
    return db.execute("SELECT 1 FROM deleted_runs WHERE id = ?", [run_id]).fetchone() is not None


def check_not_deleted(db: Database, run_id: str) -> None:
    """Raises an `InputError` that says how to restore the run, if it is among the deleted."""
    if is_deleted(db, run_id):
        raise InputError(f"Run {run_id} was deleted. `sizeup restore {run_id}` brings it back.")


def job_of_run(db: Database, run_id: str) -> int | None:
    row = db.execute("SELECT job_id FROM runs WHERE id = ?", [run_id]).fetchone()
    return row[0] if row else None


def merge_runs(db: Database, imported: Sequence[Run], uploads: Sequence[Upload] = ()) -> list[Run]:
    """Adds the imported runs that the store lacks, and returns those.

    If one differs from a stored run with the same id, it raises an `InputError` and adds nothing.
    """
    added = []
    with writing(db):
        for upload in uploads:
            save_upload(db, upload)
        for run in imported:
            if not has_run(db, run.id):
                # An imported file must not choose which environment variables or files are read.
                run = replace(run, api_key_env=None, access=EndpointAccess())
                added.append(replace(run, built_in=False))
                add_run(db, added[-1])
            elif not run.built_in and not _same_evidence(load_run(db, run.id), run):
                raise InputError(
                    f"The store has a different run named {run.id}, so nothing was imported. "
                    "Delete that one first, or import into another store."
                )
    return added


def _same_evidence(first: Run, second: Run) -> bool:
    """Returns whether two runs hold the same measurements of the same set-up.

    Fields that can name an endpoint, a folder or a host are ignored, as a bundle may hide those.
    """

    def evidence(run: Run) -> object:
        steps = [
            (step.valid, replace(step, host=None, warnings=(), invalid_reason=None))
            for step in run.steps
        ]
        return run.setup.gpu, replace(run.setup.settings, engine_args=()), steps

    return evidence(first) == evidence(second)


def _check_editable(db: Database, run_id: str) -> None:
    """Raises an `InputError` if the run is built in or is still being measured."""
    run = load_run(db, run_id, requests=False)
    if run.built_in:
        raise InputError(f"{run_id} is built in, and cannot be labelled or deleted.")
    if run.state == "running":
        raise InputError(f"{run_id} is still being measured. Wait for its job, or cancel it.")


def label_run(db: Database, run_id: str, label: str) -> None:
    check_range("A label's length", len(label), 0, MAX_LABEL)
    with writing(db):
        _check_editable(db, run_id)
        query = "UPDATE runs SET document = json_set(document, '$.label', ?) WHERE id = ?"
        db.execute(query, [" ".join(label.split()), run_id])


def delete_run(db: Database, run_id: str) -> None:
    """Moves a run to the deleted runs, from which `bench.store.deleted` can restore it.

    Share links are not affected, since they hold their own copy.
    """
    with writing(db):
        _check_editable(db, run_id)
        db.execute(
            """INSERT INTO deleted_runs (id, place, job_id, side, document, whole)
            SELECT id, rowid, job_id, side, document, ? FROM runs WHERE id = ?""",
            [zlib.compress(to_json(load_run(db, run_id)).encode(), 1), run_id],
        )
        db.execute("DELETE FROM runs WHERE id = ?", [run_id])


def runs_to_calibrate_on(db: Database, model: str) -> Iterator[Run]:
    """Yields the model's closed runs that were observed or have per-request records, except trials.

    The user's own come first, and benchmarks before observations. Then come the capacity searches,
    with a tuning's short checks last, and then the newest.
    """
    query = f"""SELECT id FROM runs WHERE json_extract(document, '$.model') = ?
        AND json_extract(document, '$.source') != 'predicted' AND ({_STILL_RUNNING}) IS NOT TRUE
        AND {_NOT_A_TRIAL}
        AND (json_extract(document, '$.source') = 'observed' OR EXISTS (
            SELECT 1 FROM steps JOIN requests ON step_id = steps.id WHERE run_id = runs.id))
        ORDER BY built_in, json_extract(document, '$.source') = 'observed',
            json_extract(document, '$.searched_sla') IS NULL,
            json_extract(document, '$.part_of') IS NOT NULL, rowid DESC"""
    for (run_id,) in db.execute(query, [model]).fetchall():
        yield corrected(load_run(db, run_id))


def peers_of(db: Database, compared: Sequence[Run]) -> tuple[Run, ...]:
    """Returns the latest runs of the same set-ups, to cross-check imported or reported figures."""
    query = """SELECT document FROM runs WHERE json_extract(document, '$.model') = ?
        AND json_extract(document, '$.source') != 'predicted' AND id != ? ORDER BY rowid"""
    ids = []
    for run in compared:
        if run.source not in ("imported", "reported"):
            continue
        others = (from_json(text, Run) for (text,) in db.execute(query, [run.model, run.id]))
        peers = [other for other in others if not differences(run.setup, run.workload, other)]
        ids += [peer.id for peer in peers[-MAX_PEERS:]]
    # Only summaries are compared, so a peer's requests stay in the store.
    return tuple(corrected(load_run(db, run_id, requests=False)) for run_id in dict.fromkeys(ids))
