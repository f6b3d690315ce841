"""Draws the forms that choose a task, and that show and change how it is asked and marked."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.core.errors import InputError, check_range
from bench.core.task import JUDGED, Task
from bench.core.workload import MAX_TOKENS
from bench.evaluate import task_preview
from bench.evaluate.accuracy_wording import answer_format
from bench.formats.task_columns import JOINER, Columns, ColumnsError
from bench.formats.tasks import ParsedTask
from bench.service import saved_inputs, scores, task_choice, task_workload, tasks
from bench.service.task_choice import TaskChoice
from bench.ui import fields, show
from bench.ui.server import library
from bench.ui.state import Workspace

FILE_HELP = "CSV, .xlsx or JSON lines, with an input and its expected answer in each row."
LIMIT_HELP = "Each model gets the same random sample. Any other answered items count too."
TOKENS_LABEL = "Token limit for answers"
TOKENS_HELP = (
    "An answer that reaches it is cut off. A limit that you set includes any thinking. After a "
    "change, every item is asked again."
)
FORMAT_HELP = (
    "With structured output, the server holds each answer to one of the labels or to the JSON "
    "schema. It is the default unless you write your own instruction."
)
EDITING = "task-is-being-edited"
WAITING_WORKLOAD = "task_workload"
"""The query parameter with the digest of a workload that follows the task once that is valid."""
SETTING_NAMES = {
    "instruction": "instruction",
    "scorer": "scorer",
    "schema": "schema",
    "rubric": "rubric",
    "judge": "judge",
    "structured_output": "answer format",
    "max_tokens": "token limit",
    "limit": "number of items",
    "extra_body": "extra request fields",
}
JUDGE_FIELDS = {
    "judge": ("Judge model", "its name at the endpoint"),
    "judge_endpoint": ("Judge's endpoint", "the base URL"),
    "judge_api_key_env": ("Variable that holds its key", "if it needs one"),
}


def picker(workspace: Workspace) -> None:
    """Shows the popover for uploading a task or picking a stored one."""

    def choose(choice: TaskChoice) -> None:
        _set_task(workspace, choice)
        st.session_state["task-picker"] = False

    def on_upload(file: Any) -> None:
        earlier = workspace.task_choice() if workspace.has_task else None
        choice = task_choice.of_file(library(), file.name, file.getvalue(), earlier)
        choose(choice)
        if names := _own_settings(choice):
            st.session_state[EDITING] = True
            show.note_later(f"Kept for {file.name}: your {wording.listed(names)}.")

    label = "Another task" if workspace.has_task else "Score the answers"
    popover = st.popover(label, type="tertiary", key="task-picker", on_change="rerun")
    if not popover.open:
        return
    with popover:
        fields.upload(
            workspace.draft, "task-file", "Your labelled items", on_upload, help=FILE_HELP
        )
        offered, label = task_choice.offered(library()), "Or a task that is here already"
        fields.select(
            workspace.draft, "task", label, offered, None, lambda name: choose(TaskChoice(name))
        )


def follow_answer_format(workspace: Workspace) -> None:
    """Turns the task to free text, if that is how its models have had to be asked."""
    if not (task := workspace.task()):
        return
    choice = workspace.task_choice()
    is_chosen = bool(choice.options.get("structured_output"))
    if scores.needs_free_text(library(), task, workspace.evidence(), is_chosen):
        _set_task(workspace, choice.with_option("structured_output", False))
        if is_chosen:
            show.note_later("A model's server cannot give structured output, so all use free text.")
        st.rerun()  # so that the address follows


def change_options(workspace: Workspace, changes: Mapping[str, Any]) -> None:
    """Changes some of the task's options, as the form would."""
    choice = workspace.task_choice()
    _edit(workspace, replace(choice, options=choice.options | dict(changes)))


def _own_settings(choice: TaskChoice) -> list[str]:
    """Names the settings that the user has chosen."""
    names = [label for name, label in SETTING_NAMES.items() if name in choice.options]
    return names if choice.columns == Columns() else ["columns", *names]


def details(workspace: Workspace, is_evaluated: bool) -> None:
    """Shows the task's settings in an expander.

    It is open until there are answers, so that nothing is sent unseen, and stays open after an
    edit.
    """
    task = workspace.task()
    title = f"Task: {task.name}, {wording.count(task.count, 'item')}" if task else "Task"
    starts_open = not (task and is_evaluated) or st.session_state.get(EDITING, False)
    expander = st.expander(
        show.escape_label(title), starts_open, key=f"task-details-{starts_open}", on_change="rerun"
    )
    is_costed = task is None or _check_costs(workspace, task)
    if not expander.open:
        return
    with expander:
        with show.catch_input_errors():
            _form(workspace, workspace.task_choice())
        with st.container(horizontal=True):
            if task and is_costed and library().items(task.digest):
                _workload_button(workspace, task)
            with suppress(InputError):  # the form has shown it
                _reset_button(workspace, workspace.task_choice())
            st.button("Remove the task", on_click=_remove, args=[workspace])


def _check_costs(workspace: Workspace, task: Task) -> bool:
    """Returns whether every model may be scored. If not, it says why and offers the remedy."""
    names = [
        name
        for name, evidence in zip(workspace.models, workspace.evidence(), strict=True)
        if task_workload.is_another_version(library(), evidence.workload, task)
    ]
    if names:
        show.note(
            f"Not scored: {wording.listed(list(dict.fromkeys(names)))}. The speed and cost below "
            f"are for another version of {task.name}, whose instruction, inputs or token limit "
            "differ from those in the form.",
            "warning",
        )
        st.button(
            "Use this version as the workload", on_click=_use_as_workload, args=[workspace, task]
        )
    return not names


def _reset_button(workspace: Workspace, choice: TaskChoice) -> None:
    if _own_settings(choice):
        st.button(
            "Reset the settings",
            help="Go back to the settings that the task came with.",
            on_click=_edit,
            args=[workspace, TaskChoice(choice.source)],
        )


def _remove(workspace: Workspace) -> None:
    workspace.extras.pop(WAITING_WORKLOAD, None)
    workspace.set_task(None)


def _form(workspace: Workspace, choice: TaskChoice) -> None:
    """Shows the task's columns and options, beside a preview of its first request."""
    try:
        loaded = task_choice.read(library(), choice)
    except ColumnsError as error:
        _columns(workspace, choice, error.headers, choice.columns)
        others = _own_settings(replace(choice, columns=Columns()))
        kept = f" Sizeup has kept your {wording.listed(others)}." if others else ""
        raise InputError(f"{error.problem} Choose the columns above.{kept}") from error
    if not task_choice.can_be_asked(loaded):
        return show.line("Its marks came from elsewhere, so it cannot be changed or asked here.")
    left, right = st.columns(2, gap="medium")
    with left:
        if choice.is_a_file:
            _columns(workspace, choice, loaded.headers, loaded.columns)
        _options(workspace, choice, loaded)
    current = task_choice.options_of(choice, loaded.task)
    if current.scorer in JUDGED and not (current.judge and current.judge_endpoint):
        with right:
            return show.note("Give the judge's model and endpoint, and it will read the answers.")
    with right, show.catch_input_errors():
        task = task_choice.task_of(library(), choice)
        show.note("\n".join(task_preview.preview(task, loaded.items)))
        show.line("The first item's request, exactly:")
        request = task_preview.first_request(task, loaded.items)
        st.code(request[:20_000], language="json", wrap_lines=True, height=220)


def _columns(
    workspace: Workspace, choice: TaskChoice, headers: Sequence[str], used: Columns
) -> None:
    """Shows the boxes that pick the file's columns for the input and the expected answer."""

    def change(role: str, chosen: Sequence[str]) -> None:
        columns = {"input": used.input, "expected": used.expected} | {
            role: JOINER.join(chosen) or None
        }
        _edit(workspace, replace(choice, columns=Columns(**columns)))

    labels = {"input": "Input columns", "expected": "Expected answer"}
    for (role, label), column in zip(labels.items(), st.columns(2), strict=True):
        joined_names = getattr(used, role) or ""
        value = (
            [joined_names]
            if joined_names in headers
            else [header for header in joined_names.split(JOINER) if header in headers]
        )
        binding = fields.bind(workspace.draft, f"task-{role}", value, partial(change, role))
        column.multiselect(label, headers, **binding)


def _options(workspace: Workspace, choice: TaskChoice, loaded: ParsedTask) -> None:
    """Shows the scorer and its settings, the limits on items and tokens, and the instruction."""
    current, draft = task_choice.options_of(choice, loaded.task), workspace.draft

    def change(name: str, value: Any) -> None:
        if name == "instruction" and value.strip() == loaded.task.instruction:
            value = None  # so that it follows the labels of a corrected file
        _edit(workspace, choice.with_option(name, value))

    def change_tokens(value: float | None) -> None:
        check_range("The token limit", value, 1, MAX_TOKENS)
        change("max_tokens", fields.to_integer(value, "The token limit"))

    def change_limit(value: float | None) -> None:
        limit = fields.to_integer(value, "The limit")
        replace(loaded.task, limit=limit)  # raises if the limit is out of range
        change("limit", limit or (loaded.task.limit and loaded.task.size))

    def bind(name: str, default: str = "") -> Mapping[str, Any]:
        text = current.chosen().get(name, default)
        return fields.bind(draft, f"task-{name}", text, partial(change, name))

    scorer_column, limit_column, tokens_column = st.columns([2, 2, 3])
    with scorer_column:
        options = {name: name for name in tasks.SCORERS}
        change_scorer, help_text = (
            partial(change, "scorer"),
            "A new scorer marks the stored answers again.",
        )
        fields.select(
            draft, "task-scorer", "Scorer", options, current.scorer, change_scorer, help=help_text
        )
    with limit_column:
        limit = current.limit or loaded.task.limit
        fields.number_box(
            draft,
            "task-limit",
            "Items to ask",
            limit,
            change_limit,
            placeholder="all",
            help=LIMIT_HELP,
        )
    with tokens_column:
        fields.number_box(
            draft,
            "task-max_tokens",
            TOKENS_LABEL,
            current.max_tokens,
            change_tokens,
            placeholder=f"{loaded.task.max_tokens:,} (more if it thinks)",
            help=TOKENS_HELP,
        )
    help_text = "It opens each item's first message. After a change, every item is asked again."
    st.text_area("Instruction", help=help_text, **bind("instruction", loaded.task.instruction))
    task = workspace.task()
    is_structured = bool(task.response_schema if task else current.structured_output)
    if is_structured or current.scorer in ("label", "json"):
        formats = {choice: answer_format(choice) for choice in (True, False)}
        change_format = partial(change, "structured_output")
        fields.select(
            draft, "task-format", "Ask for", formats, is_structured, change_format, help=FORMAT_HELP
        )
    if current.scorer == "json":
        st.text_area("JSON Schema that an answer must meet", placeholder="none", **bind("schema"))
    if current.scorer in JUDGED:
        for (name, (label, hint)), column in zip(JUDGE_FIELDS.items(), st.columns(3), strict=True):
            column.text_input(label, placeholder=hint, autocomplete="off", **bind(name))
        st.text_area("Rubric", placeholder="the usual one", **bind("rubric"))


def _edit(workspace: Workspace, choice: TaskChoice) -> None:
    """Applies an edit to the task, and keeps the form open."""
    st.session_state[EDITING] = True
    _set_task(workspace, choice)


def _set_task(workspace: Workspace, choice: TaskChoice) -> None:
    """Sets the task, and the workload too if that was made from the task before.

    Otherwise the costs would still be those of the earlier prompt.
    """
    before, workload = workspace.task(), workspace.workload
    waiting = workspace.extras.pop(WAITING_WORKLOAD, None)
    was_the_workload = (
        task_workload.is_this_version(library(), workload, before)
        if before
        else waiting is not None and waiting == workload.upload
    )
    workspace.set_task(choice)
    if not was_the_workload:
        return
    if (task := workspace.task()) is None:
        workspace.extras[WAITING_WORKLOAD] = workload.upload or ""
    elif library().items(task.digest) and task.scoring.scorer != "imported":
        # Another scorer sends the same requests, so runs of a sample of them still hold.
        has_same_sample = before and (before.name, before.count) == (task.name, task.count)
        if not (has_same_sample and task_workload.is_this_version(library(), workload, task)):
            _use_as_workload(workspace, task)


def _use_as_workload(workspace: Workspace, task: Task) -> None:
    workload, upload = task_workload.of_task(library(), task)
    saved_inputs.store_upload(library(), upload)
    if workspace.workload.as_written and workspace.workload.arrival != "trace":
        workload = task_workload.in_place_of(library(), task, workspace.workload)
    workspace.set_workload(workload)


def _workload_button(workspace: Workspace, task: Task) -> None:
    if not task_workload.is_this_version(library(), workspace.workload, task):
        help_text = "Speed and cost are then for these requests, and each model's own answers."
        st.button(
            "Use it as the workload too",
            help=help_text,
            on_click=_use_as_workload,
            args=[workspace, task],
        )
