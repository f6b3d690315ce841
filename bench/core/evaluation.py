"""Defines an evaluation: one candidate's answers to a task, with the mark that each got."""

from datetime import datetime
from statistics import fmean
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bench.core.answer_format import FallbackCause
from bench.core.run import RunState
from bench.core.setups import Setup
from bench.core.task import Item, Scorer, Task

MarkOutcome = Literal["correct", "wrong", "unreadable", "cut_off", "failed"]
"""Unreadable and cut-off answers are not correct. A failed item has no mark at all."""
LETTERS: dict[MarkOutcome, str] = {
    "correct": "1",
    "wrong": "0",
    "unreadable": "u",
    "cut_off": "c",
    "failed": "-",
}
_UNREAD_AS_CORRECT = str.maketrans(
    dict.fromkeys((LETTERS["unreadable"], LETTERS["cut_off"]), LETTERS["correct"])
)


class Reply(Struct, frozen=True, omit_defaults=True):
    """What a server answered to one item, or why it could not be asked."""

    text: str = ""
    """The whole answer as received. It excludes thinking that the server sent in a separate field.
    """
    cut_off: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    """This count includes any thinking."""
    error: str = ""
    """Why the item could not be asked."""
    had_room: bool = False
    """Whether it was cut off even though its limit had been raised to leave room for thinking."""
    model: str = ""
    """The model that the server says answered. It is stored once, on the evaluation."""


class Mark(Struct, frozen=True, omit_defaults=True):
    """A scorer's or a judge's verdict on one reply."""

    outcome: MarkOutcome
    read_as: str = ""
    """What the scorer took the answer to be, or why it could not be marked."""
    parts: dict[str, bool] = {}
    """Whether each field or fact was right."""
    judge_was_unclear: bool = False
    """Whether the item has no mark because the judge's reply held no verdict that can be read."""


class MarkedReply(Struct, frozen=True, array_like=True):
    """One item's reply and its mark, with the item's number."""

    number: int
    reply: Reply
    mark: Mark


class ReplyToStore(NamedTuple):
    """A marked reply, with the digests under which it and its judgement can be used again.

    A reply or a judgement that failed has no digest, so that it is asked for again.
    """

    marked: MarkedReply
    request_digest: str | None = None
    judge_request_digest: str | None = None
    judge_reply: Reply | None = None


class Evaluation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Says which model answered which task, and how. The store gives its answers on request."""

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
    answered_by: str = ""
    """The model that the server's replies named."""
    answers_from: str = ""
    """The evaluation whose answers this one marks again. It is empty if the model was asked."""
    fallback_cause: FallbackCause | None = None
    """Why this model's own server was asked for free text instead of structured output."""
    repeats: tuple[int, ...] = ()
    """The result of `repeated_items`, in a bundle that leaves out the items themselves."""


class EvaluationWithAnswers(Struct, frozen=True):
    """An evaluation with its answers and its task's items: all that another store needs."""

    evaluation: Evaluation
    answers: tuple[MarkedReply, ...]
    items: tuple[Item, ...] = ()


class Score(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The marks of an evaluation: all that a decision needs. It holds no item and no answer."""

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
    """The number of items that were never asked, because the job was stopped."""
    sampled_from: int | None = None
    """The number of items in the task, where a limit left some out."""
    input_tokens: float | None = None
    output_tokens: float | None = None
    warnings: tuple[str, ...] = ()
    is_structured: bool = False
    """Whether the server was asked for structured output."""
    fell_back: bool = False
    """Whether it is in free text because its own server cannot give structured output."""
    unclear_verdicts: int = 0
    """The number of failed items whose judge gave no verdict that can be read."""
    is_of_a_newer_model: bool = False
    """Whether its endpoint first named this model after the candidate's speed was measured."""

    def count(self, outcome: MarkOutcome) -> int:
        return self.marks.count(LETTERS[outcome])

    @property
    def marked(self) -> int:
        """The number of items that have a mark, right or not."""
        return len(self.marks) - self.count("failed")

    @property
    def unread(self) -> int:
        """The number of answers that were unreadable or cut off, and so may really be correct."""
        return self.count("unreadable") + self.count("cut_off")

    def at_best(self) -> "Score":
        """Returns the score that it would be if every unreadable or cut-off answer were correct."""
        return replace(self, marks=self.marks.translate(_UNREAD_AS_CORRECT))


def score_of(evaluated: EvaluationWithAnswers) -> Score:
    """Reduces an evaluation and its answers to a score, in which a repeated item counts once."""
    evaluation, answers = evaluated.evaluation, evaluated.answers

    def mean(field: str) -> float | None:
        counts = (getattr(answer.reply, field) for answer in answers)
        known = [count for count in counts if count is not None]
        return fmean(known) if known else None

    task, judge = evaluation.task, evaluation.task.scoring.judge
    repeats = repeated_items(evaluated)
    counted = (answer for answer in answers if answer.number not in repeats)
    ordered = sorted(counted, key=lambda answer: answer.number)
    return Score(
        evaluation=evaluation.id,
        task=task.name,
        task_key=task.key,
        scorer=task.scoring.scorer,
        numbers=tuple(answer.number for answer in ordered),
        marks="".join(LETTERS[answer.mark.outcome] for answer in ordered),
        judge=judge.model if judge else None,
        source=evaluation.source,
        is_smoke_test=task.is_smoke_test,
        unasked=max(0, task.count - len(answers)),
        sampled_from=task.size if task.count < task.size else None,
        input_tokens=mean("input_tokens"),
        output_tokens=mean("output_tokens"),
        warnings=evaluation.warnings,
        is_structured=bool(task.response_schema),
        fell_back=evaluation.fallback_cause is not None,
        unclear_verdicts=sum(answer.mark.judge_was_unclear for answer in ordered),
    )


def repeated_items(evaluated: EvaluationWithAnswers) -> set[int]:
    """Returns the numbers of the answered items that only repeat an earlier answered one."""
    answered = {answer.number for answer in evaluated.answers}
    first_numbers: dict[object, int] = {}
    for item in evaluated.items:
        if item.number in answered:
            first_numbers.setdefault((item.request, item.expected), item.number)
    # Another tool's log may hold no prompts, which makes its items look alike.
    has_no_prompts = (
        evaluated.evaluation.source == "imported"
        and len({item.request for item in evaluated.items}) == 1
    )
    if not first_numbers or has_no_prompts:
        return set(evaluated.evaluation.repeats)
    return (answered & {item.number for item in evaluated.items}) - set(first_numbers.values())
