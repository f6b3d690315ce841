"""Keeps the store's built-in runs and evaluations equal to the files in `data/library/`."""

import hashlib
from functools import cache

from sqlite_utils import Database

from bench.core.evaluation import EvaluationWithAnswers
from bench.core.paths import DATA
from bench.core.run import Run, from_json
from bench.store import evaluations, runs
from bench.store.transaction import writing

RUN_FILES, EVALUATION_FILES = "*.json", "evaluations/*.json"


def _read_files(pattern: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted((DATA / "library").glob(pattern))]


@cache
def _digest() -> str:
    """Returns a hash of the library's files, which changes when any of them does."""
    return hashlib.sha256(
        b"".join(_read_files(RUN_FILES) + _read_files(EVALUATION_FILES))
    ).hexdigest()


def built_in_runs() -> list[Run]:
    return [run for text in _read_files(RUN_FILES) for run in from_json(text, list[Run])]


def built_in_evaluations() -> list[EvaluationWithAnswers]:
    return [
        evaluation
        for text in _read_files(EVALUATION_FILES)
        for evaluation in from_json(text, list[EvaluationWithAnswers])
    ]


def is_installed(db: Database) -> bool:
    """Returns whether the store holds this release's built-in library."""
    query = "SELECT 1 FROM meta WHERE key = 'library' AND value = ?"
    return db.execute(query, [_digest()]).fetchone() is not None


def install(db: Database) -> None:
    """Replaces the store's built-in runs and evaluations, unless they are up to date."""
    with writing(db):
        if is_installed(db):
            return
        db.execute("DELETE FROM runs WHERE built_in")
        for run in built_in_runs():
            runs.add_run(db, run)
        db.execute("DELETE FROM evaluations WHERE built_in")
        for evaluation in built_in_evaluations():
            evaluations.add_with_answers(db, evaluation, built_in=True)
        db.execute("REPLACE INTO meta VALUES ('library', ?)", [_digest()])
