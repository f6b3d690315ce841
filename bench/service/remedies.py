"""Turns the remedy for unreadable or cut-off answers into changes to a task's options."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from bench.core.evaluation import Score
from bench.core.task import Task
from bench.core.workload import MAX_TOKENS
from bench.evaluate.remedy import remedy_for
from bench.service import tasks
from bench.service.library import Library

LEAST_RAISED_LIMIT = 256
LONG_ANSWER_TOKENS = 2048
"""An answer that was cut off below this gets four times the tokens, and a longer one twice."""


def changes_for(library: Library, task: Task, scores: Sequence[Score]) -> dict[str, Any]:
    """Returns the options to change, by their names in `TaskOptions`. None may help."""
    if not (items := library.items(task.digest)):
        return {}
    remedy = remedy_for(scores, can_be_structured=bool(tasks.possible_schema(task, items)))
    changes: dict[str, Any] = {"scorer": "judge"} if remedy.judge else {}
    if remedy.structured_output:
        changes["structured_output"] = True
    if remedy.higher_limit:
        changes["max_tokens"] = _raised_limit(library, task, scores)
    return changes


def with_changes(library: Library, task: Task, changes: dict[str, Any]) -> Task:
    """Returns the task as `changes_for` would have it asked. A judge is the user's to name."""
    if changes.get("structured_output"):
        task = replace(
            task, response_schema=tasks.possible_schema(task, library.items(task.digest))
        )
    if limit := changes.get("max_tokens"):
        task = replace(task, max_tokens=limit, max_tokens_given=True)
    return task


def _raised_limit(library: Library, task: Task, scores: Sequence[Score]) -> int:
    """Goes by the longest answer that was cut off, since a model that thinks had extra tokens."""
    lengths = (
        answer.reply.output_tokens or 0
        for score in scores
        for answer in library.load_with_answers(score.evaluation).answers
        if answer.reply.cut_off
    )
    reached = max(task.max_tokens, *lengths, 0)
    factor = 4 if reached < LONG_ANSWER_TOKENS else 2
    return min(MAX_TOKENS, max(LEAST_RAISED_LIMIT, factor * reached))
