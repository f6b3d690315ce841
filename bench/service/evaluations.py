"""Lists and deletes stored evaluations."""

from collections.abc import Sequence

from sqlite_utils import Database

from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Score, score_of
from bench.service import erasure, evaluation_lookup
from bench.service.library import Library
from bench.store import evaluations

Scored = tuple[Evaluation, Score]


def listed(library: Library) -> list[Scored]:
    """Returns every evaluation with its score."""
    with library.open():
        return [(each, library.score(each.id)) for each in library.evaluations().values()]


def scored(evaluated: Sequence[EvaluationWithAnswers]) -> list[Scored]:
    return [(each.evaluation, score_of(each)) for each in evaluated]


def consequences(library: Library, evaluation_id: str) -> list[str]:
    """Says what `delete` would do with the evaluation's text, so that the user can confirm it."""
    return erasure.consequences(library, evaluation_id, "evaluation")


def delete(library: Library, evaluation_id: str) -> list[str]:
    """Erases an evaluation for good, with any text that nothing else uses. Returns what it did."""

    def remove(db: Database) -> None:
        evaluation = evaluations.load_evaluation(db, evaluation_id)
        evaluations.delete_evaluation(db, evaluation_id)
        evaluations.note_deletion(
            db, evaluation_lookup.identity(evaluation.model, evaluation.setup, evaluation.task)
        )

    return erasure.erase(library, remove)
