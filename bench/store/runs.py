"""Runs, their steps and requests, and the uploads that workloads refer to."""

import difflib
import zlib
from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from sqlite_utils import Database

from bench.core.endpoint_access import EndpointAccess
from bench.core.errors import InputError, StoreError, check_range
from bench.core.matching import differences
from bench.core.request_records import Record, Records
from bench.core.run import Extent, Run, RunState, from_json, to_json
from bench.core.step import Step
from bench.core.workload import Upload
from bench.store.transaction import writing
from bench.store.uploads import save_upload

MAX_LABEL = 200
MAX_PEERS = 5
RESUMED = "It was interrupted, and went on from its last step after a new warm-up."
_COLUMNS = ", ".join(Record._fields)
_STILL_RUNNING = "json_extract(document, '$.state') = 'running'"
_NO_TRIAL = "json_extract(document, '$.part_of.role') IS NOT 'trial'"
# Runs are ordered by rowid, and a deleted run's stays free for it to come back to.
_NEXT_PLACE = """SELECT 1 + max(place) FROM (
    SELECT max(rowid) AS place FROM runs UNION ALL SELECT max(place) FROM deleted_runs)"""


def add_run(db: Database, run: Run, job_id: int | None = None, side: int | None = None) -> None:
    with writing(db):
        # A run that was restored while its job measured it afresh gives way to the new one.
        query = "UPDATE runs SET job_id = NULL, side = NULL WHERE job_id = ? AND side = ?"
        db.execute(query, [job_id, side])
        db.execute(
            "INSERT INTO runs (rowid, id, built_in, job_id, side, document) "
            f"VALUES (({_NEXT_PLACE}), ?, ?, ?, ?, ?)",
            [run.id, run.built_in, job_id, side, to_json(replace(run, steps=()))],
        )
        for step in run.steps:
            _insert_step(db, run.id, step)


def add_step(db: Database, run_id: str, *steps: Step) -> None:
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
    """After this the run never changes."""
    _close(db, run_id, "finished")


def abandon_run(db: Database, run_id: str) -> None:
    """Marks it incomplete, unless it had finished."""
    with writing(db):
        if _is_open(db, run_id):
            _close(db, run_id, "incomplete")


def withdraw_run(db: Database, job_id: int, side: int) -> None:
    """Closes the job's run at that place, if it has one, and leaves the place free."""
    with writing(db):
        if run_id := runs_of_job(db, job_id).get(side):
            abandon_run(db, run_id)
            db.execute("UPDATE runs SET job_id = NULL, side = NULL WHERE id = ?", [run_id])


def _close(db: Database, run_id: str, state: RunState) -> None:
    """One with no step is dropped: it holds no evidence."""
    with writing(db):
        query = "UPDATE runs SET document = json_set(document, '$.state', ?) WHERE id = ?"
        db.execute(query, [state, run_id])
        db.execute(
            "DELETE FROM runs WHERE id = ? AND id NOT IN (SELECT run_id FROM steps)", [run_id]
        )


def reopen_run(db: Database, run_id: str) -> None:
    """For the job that left it incomplete."""
    with writing(db):
        run = load_run(db, run_id, requests=False)
        if run.state == "finished":
            raise StoreError(f"Run {run_id} has finished and cannot be changed.")
        warnings = tuple(dict.fromkeys((*run.warnings, RESUMED)))
        document = to_json(replace(run, steps=(), state="running", warnings=warnings))
        db.execute("UPDATE runs SET document = ? WHERE id = ?", [document, run_id])


def revision(db: Database) -> str:
    """Changes whenever any run or evaluation does."""
    return str(db.execute("SELECT value FROM meta WHERE key = 'revision'").fetchone()[0])


def stamps(db: Database) -> dict[str, str]:
    """For each run, a value that changes whenever it does."""
    return dict(db.execute("SELECT id, stamp FROM runs").fetchall())


def stamp_of(db: Database, run_id: str) -> str | None:
    row = db.execute("SELECT stamp FROM runs WHERE id = ?", [run_id]).fetchone()
    return row[0] if row else None


def extents(db: Database, run_ids: Sequence[str]) -> dict[str, Extent]:
    query = (
        "SELECT count(*), sum(json_extract(document, '$.duration_s')) FROM steps WHERE run_id = ?"
    )
    return {run_id: Extent(*db.execute(query, [run_id]).fetchone()) for run_id in run_ids}


def list_runs(db: Database) -> list[Run]:
    """The user's runs, newest first, then the built-in ones. Steps are left to `load_run`.

    A tuning's trials are left out, and so are never picked as evidence.
    """
    rows = db.execute(
        f"SELECT document FROM runs WHERE {_NO_TRIAL} "
        "ORDER BY built_in, IIF(built_in, rowid, -rowid)"
    )
    return [from_json(document, Run) for (document,) in rows]


def own_closed_ids(db: Database) -> list[str]:
    """Newest first. A damaged run does not stop the others from being found."""
    query = f"""SELECT id FROM runs WHERE NOT built_in
        AND NOT IIF(json_valid(document), ({_STILL_RUNNING}) IS TRUE, 0) ORDER BY rowid DESC"""
    return [run_id for (run_id,) in db.execute(query)]


def runs_of_job(db: Database, job_id: int) -> dict[int, str]:
    """Run ids by side."""
    rows = db.execute("SELECT side, id FROM runs WHERE job_id = ? ORDER BY side", [job_id])
    return dict(rows.fetchall())


def load_run(db: Database, run_id: str, requests: bool = True) -> Run:
    row = db.execute("SELECT document FROM runs WHERE id = ?", [run_id]).fetchone()
    if row is None:
        check_not_deleted(db, run_id)
        known = [known_id for (known_id,) in db.execute("SELECT id FROM runs")]
        close = difflib.get_close_matches(run_id[:100], known, n=1)
        hint = f"Did you mean {close[0]}?" if close else "`sizeup runs` lists them."
        raise InputError(f"There is no run {run_id[:100]!r}. {hint}")
    steps = db.execute("SELECT id, document FROM steps WHERE run_id = ? ORDER BY id", [run_id])
    run: Run = from_json(row[0], Run)
    return replace(
        run, steps=tuple(_load_step(db, n, text, requests) for n, text in steps.fetchall())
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
    """For an id that no run has, says so if it is in the bin."""
    if is_deleted(db, run_id):
        raise InputError(f"Run {run_id} was deleted. `sizeup restore {run_id}` brings it back.")


def job_of_run(db: Database, run_id: str) -> int | None:
    row = db.execute("SELECT job_id FROM runs WHERE id = ?", [run_id]).fetchone()
    return row[0] if row else None


def merge_runs(db: Database, arriving: Sequence[Run], uploads: Sequence[Upload] = ()) -> list[Run]:
    """Adds, all or nothing, the runs that are not here yet, and gives those."""
    added = []
    with writing(db):
        for upload in uploads:
            save_upload(db, upload)
        for run in arriving:
            if not has_run(db, run.id):
                # Another's file must not choose which of our variables or files are used.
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
    """Leaves out all that can name an endpoint, a folder or a host, as a bundle may hide those."""

    def evidence(run: Run) -> object:
        steps = [
            (step.valid, replace(step, host=None, warnings=(), invalid_reason=None))
            for step in run.steps
        ]
        return run.setup.gpu, replace(run.setup.settings, engine_args=()), steps

    return evidence(first) == evidence(second)


def _check_own(db: Database, run_id: str) -> None:
    run = load_run(db, run_id, requests=False)
    if run.built_in:
        raise InputError(f"{run_id} is built in, and cannot be labelled or deleted.")
    if run.state == "running":
        raise InputError(f"{run_id} is still being measured. Wait for its job, or cancel it.")


def label_run(db: Database, run_id: str, label: str) -> None:
    check_range("A label's length", len(label), 0, MAX_LABEL)
    with writing(db):
        _check_own(db, run_id)
        query = "UPDATE runs SET document = json_set(document, '$.label', ?) WHERE id = ?"
        db.execute(query, [" ".join(label.split()), run_id])


def delete_run(db: Database, run_id: str) -> None:
    """`store.deleted` can bring it back. Links keep their own copy of it."""
    with writing(db):
        _check_own(db, run_id)
        db.execute(
            """INSERT INTO deleted_runs (id, place, job_id, side, document, whole)
            SELECT id, rowid, job_id, side, document, ? FROM runs WHERE id = ?""",
            [zlib.compress(to_json(load_run(db, run_id)).encode(), 1), run_id],
        )
        db.execute("DELETE FROM runs WHERE id = ?", [run_id])


def with_requests(db: Database, model: str) -> Iterator[Run]:
    """The model's closed runs that have per-request rows: the user's own, newest first."""
    query = f"""SELECT id FROM runs WHERE json_extract(document, '$.model') = ?
        AND json_extract(document, '$.source') != 'predicted' AND ({_STILL_RUNNING}) IS NOT TRUE
        AND {_NO_TRIAL}
        AND EXISTS (SELECT 1 FROM steps JOIN requests ON step_id = steps.id WHERE run_id = runs.id)
        ORDER BY built_in, json_extract(document, '$.searched_sla') IS NULL, rowid DESC"""
    for (run_id,) in db.execute(query, [model]).fetchall():
        yield load_run(db, run_id)


def peers_of(db: Database, compared: Sequence[Run]) -> tuple[Run, ...]:
    """The latest runs of the same set-ups, against which second-hand figures are cross-checked."""
    query = """SELECT document FROM runs WHERE json_extract(document, '$.model') = ?
        AND json_extract(document, '$.source') != 'predicted' AND id != ? ORDER BY rowid"""
    ids = []
    for run in (run for run in compared if run.source in ("imported", "reported")):
        others = (from_json(text, Run) for (text,) in db.execute(query, [run.model, run.id]))
        ids += [x.id for x in others if not differences(run.setup, run.workload, x)][-MAX_PEERS:]
    # Only summaries are compared, so a peer's requests stay in the store.
    return tuple(load_run(db, run_id, requests=False) for run_id in dict.fromkeys(ids))
