"""Draws the forms that choose a task, and that show and change how it is asked and marked."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.core.errors import InputError
from bench.core.task import JUDGED, Task
from bench.core.workload import Upload, Workload
from bench.evaluate import task_preview
from bench.formats.task_columns import JOINER, Columns, ColumnsError
from bench.formats.tasks import ParsedTask
from bench.service import saved_inputs, task_choice, tasks
from bench.service.task_choice import TaskChoice
from bench.ui import fields, show
from bench.ui.server import library
from bench.ui.state import Workspace

FILE_HELP = "CSV, .xlsx or JSON lines, with an input and its expected answer in each row."
LIMIT_HELP = "Each model gets the same random sample. Any other answered items count too."
EDITING = "task-is-being-edited"
JUDGE_FIELDS = {
    "judge": ("Judge model", "its name at the endpoint"),
    "judge_endpoint": ("Judge's endpoint", "the base URL"),
    "judge_api_key_env": ("Variable that holds its key", "if it needs one"),
}


def picker(workspace: Workspace) -> None:
    """Shows the popover for uploading a task or picking a stored one."""

    def choose(choice: TaskChoice) -> None:
        workspace.set_task(choice)
        st.session_state["task-picker"] = False

    def on_upload(file: Any) -> None:
        choose(task_choice.of_file(library(), file.name, file.getvalue()))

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
    if not expander.open:
        return
    with expander:
        with show.catch_input_errors():
            _form(workspace, workspace.task_choice())
        with st.container(horizontal=True):
            if task and library().items(task.digest):
                _workload_button(workspace, task)
            st.button("Remove the task", on_click=workspace.set_task, args=[None])


def _form(workspace: Workspace, choice: TaskChoice) -> None:
    """Shows the task's columns and options, beside a preview of its first request."""
    try:
        loaded = task_choice.read(library(), choice)
    except ColumnsError as error:
        _columns(workspace, choice, error.headers, choice.columns)
        raise InputError(error.problem) from error
    if not task_choice.can_be_asked(loaded):
        return show.line("Its marks came from elsewhere, so it cannot be changed or asked here.")
    left, right = st.columns(2, gap="medium")
    with left:
        if choice.is_a_file:
            _columns(workspace, choice, loaded.headers, loaded.columns)
        _options(workspace, choice, loaded)
    with right, show.catch_input_errors():
        task = task_choice.task_of(library(), choice)
        show.note(" ".join(task_preview.preview(task, loaded.items)))
        show.line("The first item's request, exactly:")
        request = task_preview.first_request(task, loaded.items)
        st.code(request[:20_000], language="json", wrap_lines=True, height=180)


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
    """Shows the scorer, the number of items, the instruction, and the scorer's own settings."""
    current, draft = task_choice.options_of(choice, loaded.task), workspace.draft

    def change(name: str, value: Any) -> None:
        _edit(workspace, choice.with_option(name, value))

    def change_limit(value: float | None) -> None:
        limit = fields.to_integer(value, "The limit")
        replace(loaded.task, limit=limit)  # raises if the limit is out of range
        change("limit", limit or (loaded.task.limit and loaded.task.size))

    def bind(name: str, default: str = "") -> Mapping[str, Any]:
        text = current.chosen().get(name, default)
        return fields.bind(draft, f"task-{name}", text, partial(change, name))

    scorer_column, limit_column = st.columns(2)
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
    help_text = "It opens each item's first message. After a change, every item is asked again."
    st.text_area("Instruction", help=help_text, **bind("instruction", loaded.task.instruction))
    if current.scorer == "json":
        st.text_area("JSON Schema that an answer must meet", placeholder="none", **bind("schema"))
    if current.scorer in JUDGED:
        for (name, (label, hint)), column in zip(JUDGE_FIELDS.items(), st.columns(3), strict=True):
            column.text_input(label, placeholder=hint, autocomplete="off", **bind(name))
        st.text_area("Rubric", placeholder="the usual one", **bind("rubric"))


def _edit(workspace: Workspace, choice: TaskChoice) -> None:
    """Applies an edit to the task, and to the workload too if that was made from the task.

    Otherwise the costs would still be those of the earlier prompt.
    """
    before = workspace.task()
    was_the_workload = before is not None and workspace.workload == _as_workload(before)[0]
    st.session_state[EDITING] = True
    workspace.set_task(choice)
    if was_the_workload and (task := workspace.task()):
        _use_as_workload(workspace, task)


def _as_workload(task: Task) -> tuple[Workload, Upload]:
    """Returns the task's requests as a workload, with the upload that holds them."""

    def build() -> tuple[Workload, Upload]:
        return tasks.as_workload(task, library().items(task.digest))

    return library().remember(("task as workload", task), build)


def _use_as_workload(workspace: Workspace, task: Task) -> None:
    workload, upload = _as_workload(task)
    saved_inputs.store_upload(library(), upload)
    workspace.set_workload(workload)


def _workload_button(workspace: Workspace, task: Task) -> None:
    if workspace.workload != _as_workload(task)[0]:
        help_text = "Speed and cost are then for these requests, and each model's own answers."
        st.button(
            "Use it as the workload too",
            help=help_text,
            on_click=_use_as_workload,
            args=[workspace, task],
        )
