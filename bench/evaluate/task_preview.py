"""Describes what a task will ask and how it will be marked, for the user to check beforehand."""

import json
from collections.abc import Sequence

from bench.core.answer_format import is_of_labels
from bench.core.task import Item, Scorer, Task
from bench.wording import count, some_names

SMOKE_TEST = "This generated task is a smoke test. Decide on your own data."
MARKED_BY: dict[Scorer, str] = {
    "label": "an answer must name the expected label",
    "exact": "an answer must be the expected text, but for case and punctuation",
    "number": "an answer's final number must be the expected one",
    "contains": "an answer must hold every expected fact",
    "json": "an answer must be JSON with every expected field right",
    "judge": "a judge model compares each answer with the expected one",
    "refusal": "a judge model says whether each prompt was answered or refused",
    "imported": "the marks are another tool's",
}


def preview(task: Task, items: Sequence[Item]) -> list[str]:
    """Returns sentences on the task's size, its scorer and its limit on answers."""
    scoring = task.scoring
    size = f"{task.name} has {count(task.size, 'item')}."
    if task.count < task.size:
        size += f" A random {task.count:,} are asked (seed {task.seed}), the same for every model."
    sentences = [size, *task.notes, f"Scorer: {scoring.scorer}, so {MARKED_BY[scoring.scorer]}."]
    if scoring.labels:
        sentences.append(
            f"{count(len(scoring.labels), 'label')}: {some_names(scoring.labels, 12)}."
        )
    if scoring.scorer != "contains" and (several := sum(len(item.expected) > 1 for item in items)):
        sentences.append(
            f"Any one of several expected answers counts, in {count(several, 'item')}."
        )
    if scoring.schema:
        sentences.append("An answer must also meet the schema.")
    if task.response_schema:
        form = "one of the labels" if is_of_labels(task.response_schema) else "the JSON schema"
        sentences.append(
            f"The server is asked for structured output, which holds each answer to {form}."
        )
    if scoring.judge:
        sentences.append(f"The marks are model-judged, by {scoring.judge.model}.")
    if scoring.rubric:
        sentences.append(f"Rubric: {scoring.rubric}")
    more = "" if task.max_tokens_given else " A model that thinks is given more."
    sentences.append(
        f"Answers stop at {task.max_tokens:,} tokens, unless an item sets a limit.{more}"
    )
    return [*sentences, SMOKE_TEST] if task.is_smoke_test else sentences


def first_request(task: Task, items: Sequence[Item]) -> str:
    """Returns the JSON that is sent for the file's first item among those that are asked."""
    first = min(task.sample(items), key=lambda item: item.number)
    return json.dumps(task.request(first), indent=2, ensure_ascii=False)
