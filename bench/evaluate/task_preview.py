"""What a task will ask and how it will be marked, to be read before anything runs."""

import json
from collections.abc import Sequence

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
    scoring = task.scoring
    size = f"{task.name} has {count(task.size, 'item')}."
    if task.count < task.size:
        size += f" A random {task.count:,} are asked (seed {task.seed}), the same for every model."
    said = [size, *task.notes, f"Scorer: {scoring.scorer}, so {MARKED_BY[scoring.scorer]}."]
    if scoring.labels:
        said.append(f"{count(len(scoring.labels), 'label')}: {some_names(scoring.labels, 12)}.")
    if scoring.scorer != "contains" and (several := sum(len(x.expected) > 1 for x in items)):
        said.append(f"Any one of several expected answers counts, in {count(several, 'item')}.")
    if scoring.schema:
        said.append("An answer must also meet the schema.")
    if scoring.judge:
        said.append(f"The marks are model-judged, by {scoring.judge.model}.")
    if scoring.rubric:
        said.append(f"Rubric: {scoring.rubric}")
    more = "" if task.max_tokens_given else " A model that thinks is given more."
    said.append(f"Answers stop at {task.max_tokens:,} tokens, unless an item sets a limit.{more}")
    return [*said, SMOKE_TEST] if task.is_smoke_test else said


def first_request(task: Task, items: Sequence[Item]) -> str:
    """For the file's first item among those that are asked."""
    first = min(task.sample(items), key=lambda item: item.number)
    return json.dumps(task.request(first), indent=2, ensure_ascii=False)
