"""Evaluations, their answers, and the items of tasks. The answers are also the cache."""

import difflib
from collections.abc import Iterable, Sequence

from msgspec.structs import replace
from sqlite_utils import Database

from bench.core.errors import InputError
from bench.core.evaluation import (
    Evaluation,
    EvaluationWithAnswers,
    MarkedReply,
    Reply,
    ReplyToStore,
)
from bench.core.run import from_json, to_json
from bench.core.task import Item, Task, digest_of
from bench.store.transaction import writing
from bench.store.uploads import is_uploaded

_STILL_RUNNING = "json_extract(document, '$.state') = 'running'"


def save_items(db: Database, items: Sequence[Item]) -> None:
    digest = digest_of(items)
    if items and not has_items(db, digest):
        with writing(db):
            db.execute("INSERT OR IGNORE INTO uploads VALUES (?, ?)", [digest, to_json(items)])


def has_items(db: Database, digest: str) -> bool:
    return is_uploaded(db, digest)


def load_items(db: Database, digest: str) -> tuple[Item, ...]:
    """Empty where the store lacks them, as after a bundle that left them out."""
    query = "SELECT CAST(document AS BLOB) FROM uploads WHERE digest = ? AND digest LIKE 'items-%'"
    row = db.execute(query, [digest]).fetchone()
    items: tuple[Item, ...] = from_json(row[0], tuple[Item, ...]) if row else ()
    return items


def items_of(db: Database, task: Task) -> tuple[Item, ...]:
    if not (items := load_items(db, task.digest)):
        raise InputError(f"The items of {task.name} are not in this store. Give its file again.")
    return items


def list_evaluations(db: Database) -> list[Evaluation]:
    """The user's own, newest first, then the built-in ones."""
    query = "SELECT document FROM evaluations ORDER BY built_in, IIF(built_in, rowid, -rowid)"
    return [from_json(document, Evaluation) for (document,) in db.execute(query)]


def stamp_of(db: Database, evaluation_id: str) -> str | None:
    """Changes with each batch of answers. The store's revision waits for the last."""
    row = db.execute("SELECT stamp FROM evaluations WHERE id = ?", [evaluation_id]).fetchone()
    return row[0] if row else None


def load_evaluation(db: Database, evaluation_id: str) -> Evaluation:
    row = db.execute("SELECT document FROM evaluations WHERE id = ?", [evaluation_id]).fetchone()
    if row is None:
        known = [known_id for (known_id,) in db.execute("SELECT id FROM evaluations")]
        close = difflib.get_close_matches(evaluation_id[:100], known, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"There is no evaluation {evaluation_id[:100]!r}.{hint}")
    evaluation: Evaluation = from_json(row[0], Evaluation)
    return evaluation


def load_answers(db: Database, evaluation_id: str) -> tuple[MarkedReply, ...]:
    """In the file's order."""
    query = "SELECT document FROM answers WHERE evaluation_id = ? ORDER BY number"
    return tuple(from_json(text, MarkedReply) for (text,) in db.execute(query, [evaluation_id]))


def load_whole(db: Database, evaluation_id: str) -> EvaluationWithAnswers:
    evaluation = load_evaluation(db, evaluation_id)
    items = load_items(db, evaluation.task.digest)
    return EvaluationWithAnswers(evaluation, load_answers(db, evaluation_id), items)


def save_evaluation(db: Database, evaluation: Evaluation) -> None:
    with writing(db):
        db.execute(
            """INSERT INTO evaluations (id, built_in, document) VALUES (?, ?, ?) ON CONFLICT
            DO UPDATE SET document = excluded.document, stamp = excluded.stamp""",
            [evaluation.id, evaluation.built_in, to_json(evaluation)],
        )


def add_answers(db: Database, evaluation_id: str, answers: Iterable[ReplyToStore]) -> None:
    """Each replaces any earlier answer to its item."""
    rows = (
        (evaluation_id, marked.number, to_json(marked), asked, judged, verdict and to_json(verdict))
        for marked, asked, judged, verdict in answers
    )
    with writing(db):
        db.conn.executemany("REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)", rows)
        query = "UPDATE evaluations SET stamp = hex(randomblob(8)) WHERE id = ?"
        db.execute(query, [evaluation_id])


def add_whole(db: Database, whole: EvaluationWithAnswers, built_in: bool = False) -> bool:
    """Whether it was new. Its answers are another's, so they are never reused as ours."""
    evaluation, scoring = whole.evaluation, whole.evaluation.task.scoring
    if whole.items and digest_of(whole.items) != evaluation.task.digest:
        raise InputError(f"The items that came with {evaluation.id} are not those of its task.")
    # Another's file must not choose which of our variables goes to its judge.
    scoring = replace(scoring, judge=scoring.judge and scoring.judge.without_access())
    state = "incomplete" if evaluation.state == "running" else evaluation.state
    task = replace(evaluation.task, scoring=scoring)
    with writing(db):
        save_items(db, whole.items)
        if stamp_of(db, evaluation.id) is not None:
            _check_same(db, whole)
            return False
        save_evaluation(db, replace(evaluation, task=task, state=state, built_in=built_in))
        add_answers(db, evaluation.id, map(ReplyToStore, whole.answers))
    return True


def _check_same(db: Database, arriving: EvaluationWithAnswers) -> None:
    def evidence(one: Evaluation, answers: Sequence[MarkedReply]) -> object:
        # Not its model, which a bundle renames if it is a folder.
        return one.task.key, {x.number: x.mark.outcome for x in answers}

    had = load_evaluation(db, arriving.evaluation.id)
    ours = evidence(had, load_answers(db, had.id))
    if not had.built_in and ours != evidence(arriving.evaluation, arriving.answers):
        raise InputError(
            f"The store has a different evaluation named {had.id}, so nothing was imported. "
            "Delete that one first, or import into another store."
        )


def delete_evaluation(db: Database, evaluation_id: str) -> None:
    """For good, with its answers."""
    with writing(db):
        evaluation = load_evaluation(db, evaluation_id)
        if evaluation.built_in:
            raise InputError(f"{evaluation_id} is built in, and cannot be deleted.")
        if evaluation.state == "running":
            raise InputError(f"{evaluation_id} is still running. Wait for its job, or cancel it.")
        db.execute("DELETE FROM evaluations WHERE id = ?", [evaluation_id])


def note_deletion(db: Database, digest: str) -> None:
    """Records that the user deleted the evaluation that this digest stands for."""
    with writing(db):
        db.execute("INSERT OR IGNORE INTO deleted_evaluations VALUES (?)", [digest])


def was_deleted(db: Database, digest: str) -> bool:
    query = "SELECT 1 FROM deleted_evaluations WHERE digest = ?"
    return db.execute(query, [digest]).fetchone() is not None


def kept_reply(db: Database, asked: str, only_in: str | None = None) -> Reply | None:
    """The latest answer to a request, from any evaluation or from one."""
    query = """SELECT document FROM answers INDEXED BY answers_by_request
        WHERE asked = ? AND evaluation_id = ifnull(?, evaluation_id) ORDER BY rowid DESC LIMIT 1"""
    row = db.conn.execute(query, [asked, only_in]).fetchone()
    return from_json(row[0], MarkedReply).reply if row else None


def kept_judgement(db: Database, asked: str, only_in: str | None = None) -> Reply | None:
    query = """SELECT judge_reply FROM answers INDEXED BY answers_by_judging WHERE judge_asked = ?
        AND evaluation_id = ifnull(?, evaluation_id) ORDER BY rowid DESC LIMIT 1"""
    row = db.conn.execute(query, [asked, only_in]).fetchone()
    return from_json(row[0], Reply) if row else None


def is_all_ours_and_marked(db: Database, evaluation_id: str) -> bool:
    query = """SELECT 1 FROM answers WHERE evaluation_id = ?
        AND (asked IS NULL OR json_extract(document, '$[2].outcome') = 'failed') LIMIT 1"""
    return db.execute(query, [evaluation_id]).fetchone() is None


def give_to_job(db: Database, evaluation_id: str, job_id: int, side: int) -> None:
    """A job that finds its work done shares the evaluation with the job that did it."""
    with writing(db):
        db.execute("REPLACE INTO job_evaluations VALUES (?, ?, ?)", [job_id, side, evaluation_id])


def evaluations_of_job(db: Database, job_id: int) -> dict[int, str]:
    """Their ids, by side."""
    query = "SELECT side, evaluation_id FROM job_evaluations WHERE job_id = ? ORDER BY side"
    return dict(db.execute(query, [job_id]).fetchall())


def abandon_evaluation(db: Database, evaluation_id: str) -> None:
    """Marks it incomplete, unless it had finished. One with no answer is dropped."""
    with writing(db):
        db.execute(
            f"""DELETE FROM evaluations WHERE id = ?1 AND {_STILL_RUNNING} AND NOT EXISTS
            (SELECT 1 FROM answers WHERE evaluation_id = ?1 AND asked IS NOT NULL)""",
            [evaluation_id],
        )
        db.execute(
            f"""UPDATE evaluations SET document = json_set(document, '$.state', 'incomplete'),
            stamp = hex(randomblob(8)) WHERE id = ? AND {_STILL_RUNNING}""",
            [evaluation_id],
        )
