"""Sets several models' answers side by side, and picks the items that a user wants to read.

All of this is the user's own data.
"""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from bench.core.evaluation import EvaluationWithAnswers, Mark, MarkedReply, MarkOutcome
from bench.core.task import Item

View = Literal["all", "disagreements", "none_correct"] | MarkOutcome
"""Which items to list. An outcome stands for the items on which any model got that mark."""
OUTCOME_NAMES: dict[MarkOutcome, str] = {
    "correct": "Correct",
    "wrong": "Wrong",
    "unreadable": "Unreadable",
    "cut_off": "Cut off",
    "failed": "Failed",
}


class AnsweredItem(NamedTuple):
    """An item with each model's answer. Its texts are empty if only the marks are stored."""

    number: int
    input: str
    expected: str
    answers: list[MarkedReply | None]
    """None where a model was not asked this item."""


class AnswerList:
    """The answers of one or more evaluations of a task, indexed by item."""

    def __init__(self, names: Sequence[str], evaluations: Sequence[EvaluationWithAnswers]) -> None:
        self.names, self.evaluations = list(names), list(evaluations)
        self.task = evaluations[0].evaluation.task
        self._answers = [{x.number: x for x in each.answers} for each in evaluations]
        self._items = {item.number: item for each in evaluations for item in each.items}

    @cached_property
    def views(self) -> dict[View, list[int]]:
        """The numbers of the items in each view, in the file's order."""

        def marked(outcome: MarkOutcome) -> set[int]:
            answers = (answer for each in self.evaluations for answer in each.answers)
            return {answer.number for answer in answers if answer.mark.outcome == outcome}

        by_outcome = {outcome: marked(outcome) for outcome in OUTCOME_NAMES}
        # A failed item has no mark, so it neither agrees nor disagrees.
        missed = by_outcome["wrong"] | by_outcome["unreadable"] | by_outcome["cut_off"]
        views: dict[View, set[int]] = {}
        if len(self.evaluations) > 1:
            views["disagreements"] = missed & by_outcome["correct"]
            views["none_correct"] = missed - by_outcome["correct"]
        views["all"] = set().union(*by_outcome.values())
        for outcome, numbers in by_outcome.items():
            views[outcome] = numbers
        return {view: sorted(numbers) for view, numbers in views.items()}

    @cached_property
    def has_texts(self) -> bool:
        """Whether it holds more than marks, which is all that a bundle has by default."""
        answers = (answer for each in self.evaluations for answer in each.answers)
        return bool(self._items) or any(answer.reply.text for answer in answers)

    @property
    def parts_name(self) -> str:
        """What to call the parts of an answer that failed."""
        return "Missing facts" if self.task.scoring.scorer == "contains" else "Wrong fields"

    def item(self, number: int) -> AnsweredItem:
        answers = [by_number.get(number) for by_number in self._answers]
        if (item := self._items.get(number)) is None:
            return AnsweredItem(number, "", "", answers)
        return AnsweredItem(number, _input_of(item), " | ".join(item.expected), answers)


def failed_parts(mark: Mark) -> list[str]:
    """Returns the fields that an answer got wrong, or the facts that it lacks."""
    return [name for name, is_right in mark.parts.items() if not is_right]


def shortened(text: str, longest: int) -> str:
    """Shortens long text in the middle, since a question or a result often comes last."""
    text, half = text.strip(), longest // 2
    return text if len(text) <= longest else f"{text[:half]} … {text[-half:]}"


def _input_of(item: Item) -> str:
    """Returns the text of an item's last user message."""
    messages = json.loads(item.request).get("messages", [])
    content = next((x.get("content") for x in reversed(messages) if x.get("role") == "user"), "")
    if isinstance(content, list):
        content = " ".join(map(_content_part_text, content))
    return str(content or "").encode(errors="replace").decode()  # JSON allows lone surrogates


def _content_part_text(part: object) -> str:
    if not isinstance(part, dict):
        return str(part)
    return f"[{part.get('type')}]" if part.get("text") is None else str(part["text"])
