"""A task from a file or by name, with the user's options, and as a workload."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from bench import body
from bench.errors import InputError
from bench.formats import generated_tasks
from bench.formats.conversations import plain_prompt
from bench.formats.task_answers import MAX_LABELS, labels_of
from bench.formats.task_columns import Columns
from bench.formats.tasks import ReadTask, read_task
from bench.formats.text import read_file
from bench.measure.address import parse_address
from bench.scoring import marking
from bench.service.options import Given, refuse, those_given
from bench.task import JUDGED, Item, Judge, Scorer, Scoring, Task
from bench.workload import Original, Upload, Workload, with_upload

BUILT_IN = {name: recipe.about for name, recipe in generated_tasks.RECIPES.items()}
SCORERS: tuple[Scorer, ...] = tuple(x for x in get_args(Scorer) if x != "imported")
USUAL_RUBRIC = (
    "An answer is correct if it says what the expected answer says, in any words, and nothing "
    "that contradicts it."
)
JUDGE_OPTIONS = ("judge", "judge_endpoint", "judge_api_key_env", "rubric")


def built_in(name: str) -> ReadTask:
    if name not in BUILT_IN:
        raise InputError(f"There is no built-in task {name!r}. Choose from {', '.join(BUILT_IN)}.")
    return ReadTask(*generated_tasks.generate(name))


def task_from(name_or_path: str, given: Given) -> tuple[Task, tuple[Item, ...]]:
    path = Path(name_or_path).expanduser()
    if name_or_path in BUILT_IN:
        refuse(those_given(given), ("input_column", "expected_column"), "with a built-in task")
        read = built_in(name_or_path)
    elif path.suffix or path.exists():
        columns = Columns(given.get("input_column"), given.get("expected_column"))
        read = read_task(path.name, read_file(path), columns)
    else:
        raise InputError(
            f"{name_or_path!r} is neither a file nor a built-in task ({', '.join(BUILT_IN)})."
        )
    return with_options(read, given), read.items


def with_options(read: ReadTask, given: Given) -> Task:
    """An empty instruction takes the default one away. Any other empty text is not given."""
    given = {k: x for k, x in those_given(given).items() if x != "" or k == "instruction"}
    fields: Given = {name: given[name] for name in ("limit", "seed", "max_tokens") if name in given}
    fields["max_tokens_given"] = "max_tokens" in given
    if "instruction" in given:
        fields["instruction"] = given["instruction"].replace("\r\n", "\n").strip()
    if "extra_body" in given:
        fields["extra_body"] = body.checked_extra(given["extra_body"])
    scoring = _scoring(read, given)
    marking.check(scoring, read.items)
    task = replace(read.task, scoring=scoring, **fields)
    # A key that came in a bundle stands only for the options that it came with.
    keys = {replace(one, stated_key="", max_tokens_given=False).key for one in (task, read.task)}
    return task if len(keys) == 1 else replace(task, stated_key="")


def _scoring(read: ReadTask, given: Given) -> Scoring:
    scorer = given.get("scorer", read.task.scoring.scorer)
    if scorer not in SCORERS:
        raise InputError(f"There is no scorer {scorer!r}. Choose from {', '.join(SCORERS)}.")
    if scorer not in JUDGED:
        refuse(given, JUDGE_OPTIONS, f"with the {scorer} scorer, only with --scorer judge")
    if scorer != "json":
        refuse(given, ["schema"], f"with the {scorer} scorer, only with --scorer json")
    labels = labels_of([item.expected for item in read.items]) if scorer == "label" else ()
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"{read.task.name} has {len(labels):,} different answers, and the label scorer takes "
            f"up to {MAX_LABELS}. Use the exact scorer."
        )
    judge = None
    if scorer in JUDGED:
        if not ("judge" in given and "judge_endpoint" in given):
            other = " Or choose another scorer, such as contains." * (scorer == "judge")
            raise InputError(
                f"The answers to {read.task.name} are marked by a judge model. Name it (--judge) "
                f"and its endpoint (--judge-endpoint).{other}"
            )
        parse_address(given["judge_endpoint"])  # refuses one with a password, before it is stored
        judge = Judge(given["judge"], given["judge_endpoint"], given.get("judge_api_key_env"))
    return Scoring(
        scorer=scorer,
        labels=labels,
        schema=given.get("schema", "").strip(),
        rubric=given.get("rubric", "").strip() or (USUAL_RUBRIC if scorer == "judge" else ""),
        judge=judge,
    )


def as_workload(task: Task, items: Sequence[Item]) -> tuple[Workload, Upload]:
    """The very requests that are scored, so that each model is as verbose as it really is."""
    requests = [body.as_text(task.request(item)) for item in task.sample(items)]
    pairs = [(plain_prompt(json.loads(text)["messages"], None), text) for text in requests]
    upload = Upload(
        prompts=tuple(prompt for prompt, _ in pairs if prompt),
        original=Original(tuple(text for prompt, text in pairs if prompt)),
    )
    return with_upload(task.name, upload, Workload(name=task.name, as_written=True), None, None)
