"""Reads a task from a file or by name, applies the user's options, and makes it a workload."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from bench.core import answer_format, catalogue, request_body
from bench.core.errors import InputError
from bench.core.option_groups import TaskOptions
from bench.core.task import JUDGED, Item, Judge, Scorer, Scoring, Task
from bench.core.workload import OriginalRequests, Upload, Workload, with_upload
from bench.formats import generated_tasks
from bench.formats.answer_schema import plain_schema
from bench.formats.conversations import plain_prompt
from bench.formats.task_answers import MAX_LABELS, labels_of, response_schema
from bench.formats.task_columns import Columns
from bench.formats.tasks import ParsedTask, read_task, set_their_own_format
from bench.formats.text import read_file
from bench.scoring import marking

BUILT_IN = {name: recipe.about for name, recipe in generated_tasks.RECIPES.items()}
SCORERS: tuple[Scorer, ...] = tuple(name for name in get_args(Scorer) if name != "imported")
USUAL_RUBRIC = (
    "An answer is correct if it says what the expected answer says, in any words, and nothing "
    "that contradicts it."
)
JUDGE_OPTIONS = ("judge", "judge_endpoint", "judge_api_key_env", "rubric")


def built_in(name: str) -> ParsedTask:
    """Generates one of the built-in tasks."""
    if name not in BUILT_IN:
        raise InputError(f"There is no built-in task {name!r}. Choose from {', '.join(BUILT_IN)}.")
    return ParsedTask(*generated_tasks.generate(name))


def task_from(options: TaskOptions) -> tuple[Task, tuple[Item, ...]]:
    """Returns the built-in task or the file that the options name, and its items."""
    name = options.name or ""
    path = Path(name).expanduser()
    if name in BUILT_IN:
        options.refuse(("input_column", "expected_column"), "with a built-in task")
        read = built_in(name)
    elif path.suffix or path.exists():
        columns = Columns(options.input_column, options.expected_column)
        read = read_task(path.name, read_file(path), columns)
    else:
        raise InputError(f"{name!r} is neither a file nor a built-in task ({', '.join(BUILT_IN)}).")
    return with_options(read, options), read.items


def with_options(read: ParsedTask, options: TaskOptions) -> Task:
    """Returns the task as the options would have it asked and marked."""
    options = _without_blanks(options)
    task = replace(read.task, max_tokens_given=options.max_tokens is not None)
    if options.instruction is not None:
        task = replace(task, instruction=options.instruction.replace("\r\n", "\n").strip())
    if options.extra_body is not None:
        task = replace(task, extra_body=request_body.checked_extra(options.extra_body))
    scoring = _scoring(read, options)
    marking.check(scoring, read.items)
    task = replace(
        task,
        scoring=scoring,
        limit=task.limit if options.limit is None else options.limit,
        seed=task.seed if options.seed is None else options.seed,
        max_tokens=task.max_tokens if options.max_tokens is None else options.max_tokens,
    )
    task = replace(task, response_schema=_response_schema(read, task, options.structured_output))
    # A key that came in a bundle stands only for the options that it came with.
    return task if _own_key(task) == _own_key(read.task) else replace(task, stated_key="")


def _response_schema(read: ParsedTask, task: Task, is_wanted: bool | None) -> str:
    """Returns the schema to ask for answers in, which is empty for free text.

    Unless the user chooses, there is one only while the instruction is the task's own.
    """
    usual = read.task.response_schema if task.instruction == read.task.instruction else ""
    if is_wanted is None and usual and not _extra_body_sets_a_format(task):
        return task.scoring.schema or usual
    if not is_wanted:
        return ""
    if schema := possible_schema(replace(task, response_schema=usual), read.items):
        return schema
    raise InputError(
        f"{task.name} can only be asked in free text. Structured output needs labels, or JSON "
        "answers of one shape, and requests that set no tools or format of their own."
    )


def possible_schema(task: Task, items: Sequence[Item]) -> str:
    """Returns the schema that the task's answers can be asked in, or "" if there is none."""
    if _extra_body_sets_a_format(task) or set_their_own_format(items):
        return ""
    answers, scoring = [item.expected for item in items], task.scoring
    return scoring.schema or task.response_schema or response_schema(scoring.scorer, answers)


def _extra_body_sets_a_format(task: Task) -> bool:
    return answer_format.sets_its_own(json.loads(task.extra_body or "{}"))


def _without_blanks(options: TaskOptions) -> TaskOptions:
    """Unsets each option that is empty text. An empty instruction stays, and means none."""
    filled = {name: value for name, value in options.chosen().items() if value != ""}
    return replace(TaskOptions.from_values(**filled), instruction=options.instruction)


def _own_key(task: Task) -> str:
    return replace(task, stated_key="", max_tokens_given=False).key


def _scoring(read: ParsedTask, options: TaskOptions) -> Scoring:
    name = options.scorer or read.task.scoring.scorer
    scorer = next((known for known in SCORERS if known == name), None)
    if scorer is None:
        raise InputError(f"There is no scorer {name!r}. Choose from {', '.join(SCORERS)}.")
    if scorer not in JUDGED:
        options.refuse(JUDGE_OPTIONS, f"with the {scorer} scorer, only with --scorer judge")
    if scorer != "json":
        options.refuse(["schema"], f"with the {scorer} scorer, only with --scorer json")
    labels = labels_of([item.expected for item in read.items]) if scorer == "label" else ()
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"{read.task.name} has {len(labels):,} different answers, and the label scorer takes "
            f"up to {MAX_LABELS}. Use the exact scorer."
        )
    schema = (options.schema or "").strip()
    if schema != read.task.scoring.schema:  # a stored task keeps the one that marked its answers
        schema = plain_schema(schema)
    usual_rubric = USUAL_RUBRIC if scorer == "judge" else ""
    return Scoring(
        scorer=scorer,
        labels=labels,
        schema=schema,
        rubric=(options.rubric or "").strip() or usual_rubric,
        judge=_judge(read.task, scorer, options) if scorer in JUDGED else None,
    )


def _judge(task: Task, scorer: Scorer, options: TaskOptions) -> Judge:
    if options.judge is None or options.judge_endpoint is None:
        other = " Or choose another scorer, such as contains." if scorer == "judge" else ""
        raise InputError(
            f"The answers to {task.name} are marked by a judge model. Give its name and "
            "its endpoint, as in "
            f"`sizeup evaluate MODEL --task TASK --judge NAME --judge-endpoint URL`.{other}"
        )
    from bench.measure.address import parse_address  # slow to import

    parse_address(options.judge_endpoint)  # refuses one with a password, before it is stored
    return Judge(options.judge, options.judge_endpoint, options.judge_api_key_env)


def as_workload(task: Task, items: Sequence[Item]) -> tuple[Workload, Upload]:
    """Returns a workload of the very requests that are scored.

    Each model is then timed at the lengths that its answers really have.
    """
    requests = [request_body.as_text(task.request(item)) for item in task.sample(items)]
    pairs = [(plain_prompt(json.loads(text)["messages"], None), text) for text in requests]
    upload = Upload(
        prompts=tuple(prompt for prompt, _ in pairs if prompt),
        original=OriginalRequests(tuple(text for prompt, text in pairs if prompt)),
    )
    base = Workload(name=task.name, as_written=True, sla=catalogue.workloads()["rag"].sla)
    return with_upload(task.name, upload, base, None, None)
