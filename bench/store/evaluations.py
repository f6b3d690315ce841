"""Stores evaluations, their answers and the items of tasks.

Each answer is stored with the digest of its request, by which it can be found and marked again.
"""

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
    """Stores a task's items under their digest, unless they are there already."""
    digest = digest_of(items)
    if items and not has_items(db, digest):
        with writing(db):
            db.execute("INSERT OR IGNORE INTO uploads VALUES (?, ?)", [digest, to_json(items)])


def has_items(db: Database, digest: str) -> bool:
    return is_uploaded(db, digest)


def load_items(db: Database, digest: str) -> tuple[Item, ...]:
    """Returns the items with this digest, or none if the store lacks them.

    That happens after importing a bundle that left them out.
    """
    query = "SELECT CAST(document AS BLOB) FROM uploads WHERE digest = ? AND digest LIKE 'items-%'"
    row = db.execute(query, [digest]).fetchone()
    items: tuple[Item, ...] = from_json(row[0], tuple[Item, ...]) if row else ()
    return items


def items_of(db: Database, task: Task) -> tuple[Item, ...]:
    """Returns a task's items, and raises an `InputError` if the store lacks them."""
    if not (items := load_items(db, task.digest)):
        raise InputError(f"The items of {task.name} are not in this store. Give its file again.")
    return items


def list_evaluations(db: Database) -> list[Evaluation]:
    """Returns the user's own evaluations, newest first, and then the built-in ones."""
    query = "SELECT document FROM evaluations ORDER BY built_in, IIF(built_in, rowid, -rowid)"
    return [from_json(document, Evaluation) for (document,) in db.execute(query)]


def stamp_of(db: Database, evaluation_id: str) -> str | None:
    """Returns a token that changes with each batch of answers, or None for an unknown id.

    The store's revision does not change as answers arrive, only when the evaluation is saved.
    """
    row = db.execute("SELECT stamp FROM evaluations WHERE id = ?", [evaluation_id]).fetchone()
    return row[0] if row else None


def load_evaluation(db: Database, evaluation_id: str) -> Evaluation:
    row = db.execute("SELECT document FROM evaluations WHERE id = ?", [evaluation_id]).fetchone()
    if row is None:
        known_ids = [known_id for (known_id,) in db.execute("SELECT id FROM evaluations")]
        close_ids = difflib.get_close_matches(evaluation_id[:100], known_ids, n=1)
        hint = f" Did you mean {close_ids[0]}?" if close_ids else ""
        raise InputError(f"There is no evaluation {evaluation_id[:100]!r}.{hint}")
    evaluation: Evaluation = from_json(row[0], Evaluation)
    return evaluation


def load_answers(db: Database, evaluation_id: str) -> tuple[MarkedReply, ...]:
    """Returns an evaluation's answers, in the order of the task's file."""
    query = "SELECT document FROM answers WHERE evaluation_id = ? ORDER BY number"
    return tuple(from_json(text, MarkedReply) for (text,) in db.execute(query, [evaluation_id]))


def load_with_answers(db: Database, evaluation_id: str) -> EvaluationWithAnswers:
    """Returns an evaluation with its answers and its task's items."""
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
    """Stores answers. Each replaces any earlier answer to its item."""
    rows = (
        (evaluation_id, marked.number, to_json(marked), asked, judged, verdict and to_json(verdict))
        for marked, asked, judged, verdict in answers
    )
    with writing(db):
        db.conn.executemany("REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)", rows)
        query = "UPDATE evaluations SET stamp = hex(randomblob(8)) WHERE id = ?"
        db.execute(query, [evaluation_id])


def add_with_answers(db: Database, imported: EvaluationWithAnswers, built_in: bool = False) -> bool:
    """Stores an imported or built-in evaluation with its answers, and returns whether it is new.

    Its answers were obtained elsewhere, so they are never reused as cached replies.
    """
    evaluation, scoring = imported.evaluation, imported.evaluation.task.scoring
    if imported.items and digest_of(imported.items) != evaluation.task.digest:
        raise InputError(f"The items that came with {evaluation.id} are not those of its task.")
    # An imported file must not choose which environment variable is sent to its judge.
    scoring = replace(scoring, judge=scoring.judge and scoring.judge.without_access())
    state = "incomplete" if evaluation.state == "running" else evaluation.state
    task = replace(evaluation.task, scoring=scoring)
    with writing(db):
        save_items(db, imported.items)
        if stamp_of(db, evaluation.id) is not None:
            _check_same(db, imported)
            return False
        save_evaluation(db, replace(evaluation, task=task, state=state, built_in=built_in))
        add_answers(db, evaluation.id, map(ReplyToStore, imported.answers))
    return True


def _check_same(db: Database, imported: EvaluationWithAnswers) -> None:
    """Raises an `InputError` if the user's evaluation with this id has another task or marks."""

    def evidence(evaluation: Evaluation, answers: Sequence[MarkedReply]) -> object:
        # The model is not compared, since a bundle renames one that is a folder.
        return evaluation.task.key, {answer.number: answer.mark.outcome for answer in answers}

    stored = load_evaluation(db, imported.evaluation.id)
    stored_evidence = evidence(stored, load_answers(db, stored.id))
    if not stored.built_in and stored_evidence != evidence(imported.evaluation, imported.answers):
        raise InputError(
            f"The store has a different evaluation named {stored.id}, so nothing was imported. "
            "Delete that one first, or import into another store."
        )


def delete_evaluation(db: Database, evaluation_id: str) -> None:
    """Permanently deletes an evaluation and its answers."""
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
    """Returns whether `note_deletion` has recorded this digest."""
    query = "SELECT 1 FROM deleted_evaluations WHERE digest = ?"
    return db.execute(query, [digest]).fetchone() is not None


def cached_reply(db: Database, asked: str, only_in: str | None = None) -> Reply | None:
    """Returns the latest stored reply to the request whose digest is `asked`, if there is one.

    `only_in` limits the search to the evaluation with that id.
    """
    query = """SELECT document FROM answers INDEXED BY answers_by_request
        WHERE asked = ? AND evaluation_id = ifnull(?, evaluation_id) ORDER BY rowid DESC LIMIT 1"""
    row = db.conn.execute(query, [asked, only_in]).fetchone()
    return from_json(row[0], MarkedReply).reply if row else None


def cached_judgement(db: Database, asked: str, evaluation_id: str) -> Reply | None:
    """Returns the judge's stored reply to a request, from among those of one evaluation."""
    query = """SELECT judge_reply FROM answers INDEXED BY answers_by_judging
        WHERE judge_asked = ? AND evaluation_id = ? LIMIT 1"""
    row = db.conn.execute(query, [asked, evaluation_id]).fetchone()
    return from_json(row[0], Reply) if row else None


def request_digests(db: Database, evaluation_id: str) -> set[str]:
    """Returns the digests of the requests that an evaluation holds usable replies to."""
    query = "SELECT asked FROM answers WHERE evaluation_id = ? AND asked IS NOT NULL"
    return {asked for (asked,) in db.execute(query, [evaluation_id])}


def forget_judgements(db: Database, evaluation_id: str) -> None:
    """Drops the judge's replies, so that it is asked again if the evaluation is resumed."""
    query = "UPDATE answers SET judge_asked = NULL, judge_reply = NULL WHERE evaluation_id = ?"
    with writing(db):
        db.execute(query, [evaluation_id])


def withdraw_answers(db: Database, evaluation_id: str) -> None:
    """Keeps an evaluation's answers for reading, but lets no job use them or go on from them."""
    with writing(db):
        db.execute("UPDATE answers SET asked = NULL WHERE evaluation_id = ?", [evaluation_id])
        db.execute("DELETE FROM job_evaluations WHERE evaluation_id = ?", [evaluation_id])


def is_all_ours_and_marked(db: Database, evaluation_id: str) -> bool:
    """Returns whether every answer was requested from this store and was marked without failing."""
    query = """SELECT 1 FROM answers WHERE evaluation_id = ?
        AND (asked IS NULL OR json_extract(document, '$[2].outcome') = 'failed') LIMIT 1"""
    return db.execute(query, [evaluation_id]).fetchone() is None


def link_to_job(db: Database, evaluation_id: str, job_id: int, index: int) -> None:
    """Links an evaluation to one of a job's candidates.

    A job that finds its work already done shares the evaluation with the job that did it.
    """
    with writing(db):
        db.execute("REPLACE INTO job_evaluations VALUES (?, ?, ?)", [job_id, index, evaluation_id])


def evaluations_of_job(db: Database, job_id: int) -> dict[int, str]:
    """Returns the ids of a job's evaluations, by the index of their candidate."""
    query = "SELECT side, evaluation_id FROM job_evaluations WHERE job_id = ? ORDER BY side"
    return dict(db.execute(query, [job_id]).fetchall())


def abandon_evaluation(db: Database, evaluation_id: str) -> None:
    """Marks a running evaluation as incomplete, or deletes it if it has no successful reply."""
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
