"""Describes what a task will ask and how it will be marked, for the user to check beforehand."""

import json
from collections.abc import Sequence

from bench.core.answer_format import is_of_labels
from bench.core.request_body import LIMITS
from bench.core.task import Item, Scorer, Task
from bench.wording import count, some_names

SMOKE_TEST = "This generated task is a smoke test. Decide on your own data."
MARKED_BY: dict[Scorer, str] = {
    "label": "an answer must give the expected label",
    "exact": "an answer must be the expected text, in any case and punctuation",
    "number": "an answer's final number must be the expected one",
    "contains": "an answer must state every expected fact",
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
    sentences += _labels_left_out(task)
    if scoring.scorer != "contains" and (several := sum(len(item.expected) > 1 for item in items)):
        sentences.append(
            f"Any one of several expected answers counts, in {count(several, 'item')}."
        )
    if scoring.schema:
        sentences.append("An answer must also meet the schema.")
    if task.response_schema:
        form = "with a label" if is_of_labels(task.response_schema) else "in the JSON schema"
        sentences.append(
            f"Sizeup asks for structured output, so the server lets a model answer only {form}."
        )
    if scoring.judge:
        sentences.append(f"The marks are model-judged. The judge is “{scoring.judge.model}”.")
    if scoring.rubric:
        sentences.append(f"Rubric: {scoring.rubric}")
    more = "" if task.max_tokens_given else " A model that thinks is given more."
    sentences.append(f"An answer is cut off after {task.max_tokens:,} tokens.{more}")
    if any(f'"{name}":' in item.request for item in items for name in LIMITS):
        sentences.append("An item that sets a limit of its own keeps it.")
    return [*sentences, SMOKE_TEST] if task.is_smoke_test else sentences


def _labels_left_out(task: Task) -> list[str]:
    """Points out labels that the instruction lacks, if it lists most of the others."""
    labels, instruction = task.scoring.labels, task.instruction.casefold()
    missing = [label for label in labels if label.casefold() not in instruction]
    if not missing or 2 * len(missing) >= len(labels):
        return []
    return [f"The instruction lists other labels, but not {some_names(missing, 5)}."]


def first_request(task: Task, items: Sequence[Item]) -> str:
    """Returns the JSON that is sent for the file's first item among those that are asked."""
    first = min(task.sample(items), key=lambda item: item.number)
    return json.dumps(task.request(first), indent=2, ensure_ascii=False)
