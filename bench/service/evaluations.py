"""Stored evaluations: listing them and deleting them."""

from collections.abc import Sequence

from sqlite_utils import Database

from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Score, score_of
from bench.service import erasure, evaluation_lookup
from bench.service.library import Library
from bench.store import evaluations

Scored = tuple[Evaluation, Score]


def listed(library: Library) -> list[Scored]:
    with library.open():
        return [(one, library.score(one.id)) for one in library.evaluations().values()]


def scored(wholes: Sequence[EvaluationWithAnswers]) -> list[Scored]:
    return [(x.evaluation, score_of(x.evaluation, x.answers)) for x in wholes]


def consequences(library: Library, evaluation_id: str) -> list[str]:
    """Sentences on what `delete` would do with its text, to be shown first."""
    return erasure.consequences(library, evaluation_id, "evaluation")


def delete(library: Library, evaluation_id: str) -> list[str]:
    """Erases it for good, with any text that nothing else uses. Says what became of that text."""

    def remove(db: Database) -> None:
        one = evaluations.load_evaluation(db, evaluation_id)
        evaluations.delete_evaluation(db, evaluation_id)
        evaluations.note_deletion(db, evaluation_lookup.identity(one.model, one.setup, one.task))

    return erasure.erase(library, remove)
