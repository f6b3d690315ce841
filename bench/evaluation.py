"""One candidate's answers to a task, with their marks."""

from collections.abc import Sequence
from datetime import datetime
from statistics import fmean
from typing import Literal, NamedTuple

from msgspec import Struct

from bench.run import RunState
from bench.setups import Setup
from bench.task import Item, Scorer, Task

Outcome = Literal["correct", "wrong", "unreadable", "cut_off", "failed"]
"""Unreadable and cut-off answers are not correct. A failed item has no mark at all."""
LETTERS: dict[Outcome, str] = {
    "correct": "1",
    "wrong": "0",
    "unreadable": "u",
    "cut_off": "c",
    "failed": "-",
}


class Reply(Struct, frozen=True, omit_defaults=True):
    text: str = ""
    """The whole answer, as it came. Thinking that the server sent apart is not in it."""
    cut_off: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    """Thinking included."""
    error: str = ""
    """Why the item could not be asked."""
    had_room: bool = False
    """It was cut off although its limit had been raised to leave room for thinking."""


class Mark(Struct, frozen=True, omit_defaults=True):
    outcome: Outcome
    read_as: str = ""
    """What the scorer took the answer to be, or why it could not be marked."""
    parts: dict[str, bool] = {}
    """Whether each field or fact was right."""


class Marked(Struct, frozen=True, array_like=True):
    number: int
    reply: Reply
    mark: Mark


class Answered(NamedTuple):
    """With the digests under which its replies can be used again. A failure has none."""

    marked: Marked
    asked: str | None = None
    judge_asked: str | None = None
    judge_reply: Reply | None = None


class Evaluation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Without its answers, which the store gives when they are asked for."""

    id: str
    model: str
    task: Task
    source: Literal["measured", "imported"] = "measured"
    setup: Setup = Setup()
    state: RunState = "finished"
    created_at: datetime | None = None
    credit: str | None = None
    warnings: tuple[str, ...] = ()
    built_in: bool = False


class Whole(Struct, frozen=True):
    """An evaluation with all that it needs in another store."""

    evaluation: Evaluation
    answers: tuple[Marked, ...]
    items: tuple[Item, ...] = ()


class Score(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that a decision needs of an evaluation. It holds no item and no answer."""

    evaluation: str
    task: str
    task_key: str
    scorer: Scorer
    numbers: tuple[int, ...]
    marks: str
    """One of `LETTERS` for each of `numbers`."""
    judge: str | None = None
    source: Literal["measured", "imported"] = "measured"
    is_smoke_test: bool = False
    unasked: int = 0
    """Items that a stopped job did not come to."""
    sampled_from: int | None = None
    """The number of items in the task, where a limit left some out."""
    input_tokens: float | None = None
    output_tokens: float | None = None
    warnings: tuple[str, ...] = ()

    def count(self, outcome: Outcome) -> int:
        return self.marks.count(LETTERS[outcome])

    @property
    def marked(self) -> int:
        return len(self.marks) - self.count("failed")


def score_of(evaluation: Evaluation, answers: Sequence[Marked]) -> Score:
    def mean(field: str) -> float | None:
        known = [x for one in answers if (x := getattr(one.reply, field)) is not None]
        return fmean(known) if known else None

    task, judge = evaluation.task, evaluation.task.scoring.judge
    ordered = sorted(answers, key=lambda one: one.number)
    return Score(
        evaluation=evaluation.id,
        task=task.name,
        task_key=task.key,
        scorer=task.scoring.scorer,
        numbers=tuple(one.number for one in ordered),
        marks="".join(LETTERS[one.mark.outcome] for one in ordered),
        judge=judge.model if judge else None,
        source=evaluation.source,
        is_smoke_test=task.is_smoke_test,
        unasked=max(0, task.count - len(answers)),
        sampled_from=task.size if task.count < task.size else None,
        input_tokens=mean("input_tokens"),
        output_tokens=mean("output_tokens"),
        warnings=evaluation.warnings,
    )
