"""What `evaluate` returns."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bench.core.evaluation import EvaluationWithAnswers
from bench.evaluate import accuracy_wording, report
from bench.evaluate.report import NamedEvaluation
from bench.export import answers
from bench.export.markup import notebook_html
from bench.service.library import Library
from bench.stats.accuracy import Accuracy, AccuracyDifference, accuracy, difference


@dataclass(frozen=True)
class Evaluation:
    """One model's result on a task, under the names of `--json`."""

    id: str
    model: str
    name: str
    items: int
    correct: int
    unreadable: int
    cut_off: int
    failed: int
    accuracy: Accuracy | None
    """Its share of right answers, among the items that did not fail."""
    structured_output: bool
    """Whether its server held the answers to a schema."""
    model_judged: bool
    warnings: list[str]

    @classmethod
    def of(cls, scored: NamedEvaluation) -> "Evaluation":
        figures: dict[str, Any] = report.evaluation_json(scored) | {
            "accuracy": accuracy(scored.score)
        }
        return cls(**{name: figures[name] for name in cls.__dataclass_fields__})


class Evaluations(list[Evaluation]):
    """A list of each model's result on one task."""

    def __init__(self, library: Library, scored: Iterable[NamedEvaluation]) -> None:
        self._library, self._scored = library, list(scored)
        super().__init__(map(Evaluation.of, self._scored))

    @property
    def evaluations(self) -> list[Evaluation]:
        return list(self)

    @property
    def differences(self) -> list[AccuracyDifference | None]:
        """The first model's accuracy less each other's, on the items that both had marked."""
        return [difference(self._scored[0].score, other.score) for other in self._scored[1:]]

    def to_dict(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        return report.evaluations_json(self._scored)

    def to_frame(self) -> pd.DataFrame:
        """Returns a row for each model."""
        return pd.json_normalize(self.to_dict()["evaluations"], sep="_")

    def answers(self) -> pd.DataFrame:
        """Returns a row for each model's answer to each item."""
        return pd.DataFrame(answers.rows(*self._names_and_answers()), columns=list(answers.COLUMNS))

    def write_answers(self, path: str | os.PathLike[str]) -> None:
        """Writes every answer to a .csv or .jsonl file."""
        answers.write_answers(Path(path), *self._names_and_answers())

    def _names_and_answers(self) -> tuple[list[str], list[EvaluationWithAnswers]]:
        names = [evaluation.name for evaluation in self]
        return names, [self._library.load_with_answers(evaluation.id) for evaluation in self]

    def __repr__(self) -> str:
        if not self._scored:
            return "[]"
        section = report.section(self._scored)
        figures = (f"{each.name}: {accuracy_wording.figure(each.score)}" for each in self._scored)
        return "\n".join([section.title, *figures, *section.points])

    def _repr_html_(self) -> str:
        if not self._scored:
            return ""
        section = report.section(self._scored)
        notes = [("line", point, "") for point in section.points]
        return notebook_html(("line", section.title, "title"), ("table", section.table), *notes)
