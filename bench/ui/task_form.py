"""Choosing a task, and seeing and changing how it will be asked and marked."""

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
from bench.formats.tasks import ReadTask
from bench.service import saved_inputs, task_choice, tasks
from bench.service.task_choice import TaskChoice
from bench.ui import fields, show
from bench.ui.server import library
from bench.ui.state import Workspace

FILE_HELP = "CSV, .xlsx or JSON lines, with an input and its expected answer in each row."
LIMIT_HELP = "At random, and the same for each model. Where more have been answered, all count."
EDITING = "task-is-being-edited"
JUDGE_FIELDS = {
    "judge": ("Judge model", "its name at the endpoint"),
    "judge_endpoint": ("Judge's endpoint", "the base URL"),
    "judge_api_key_env": ("Variable that holds its key", "if it needs one"),
}


def picker(space: Workspace) -> None:
    def take(choice: TaskChoice) -> None:
        space.take_task(choice)
        st.session_state["task-picker"] = False

    def take_file(file: Any) -> None:
        take(task_choice.of_file(library(), file.name, file.getvalue()))

    label = "Another task" if space.has_task else "Score the answers"
    box = st.popover(label, type="tertiary", key="task-picker", on_change="rerun")
    if not box.open:
        return
    with box:
        fields.upload(space.draft, "task-file", "Your labelled items", take_file, help=FILE_HELP)
        offered, label = task_choice.offered(library()), "Or a task that is here already"
        fields.select(space.draft, "task", label, offered, None, lambda x: take(TaskChoice(x)))


def details(space: Workspace, is_evaluated: bool) -> None:
    """Open until there are answers, so that nothing is asked unseen, and through an edit."""
    task = space.task()
    title = f"Task: {task.name}, {wording.count(task.count, 'item')}" if task else "Task"
    opened = not (task and is_evaluated) or st.session_state.get(EDITING, False)
    box = st.expander(show.plain(title), opened, key=f"task-details-{opened}", on_change="rerun")
    if not box.open:
        return
    with box:
        with show.bad_input():
            _form(space, space.task_choice())
        with st.container(horizontal=True):
            if task and library().items(task.digest):
                _workload_button(space, task)
            st.button("Remove the task", on_click=space.take_task, args=[None])


def _form(space: Workspace, choice: TaskChoice) -> None:
    try:
        found = task_choice.read(library(), choice)
    except ColumnsError as error:
        _columns(space, choice, error.headers, choice.columns)
        raise InputError(error.problem) from error
    if not task_choice.can_be_asked(found):
        return show.line("Its marks came from elsewhere, so it cannot be changed or asked here.")
    left, right = st.columns(2, gap="medium")
    with left:
        if choice.is_a_file:
            _columns(space, choice, found.headers, found.columns)
        _options(space, choice, found)
    with right, show.bad_input():
        task = task_choice.task_of(library(), choice)
        show.note(" ".join(task_preview.preview(task, found.items)))
        show.line("The first item's request, exactly:")
        request = task_preview.first_request(task, found.items)
        st.code(request[:20_000], language="json", wrap_lines=True, height=180)


def _columns(space: Workspace, choice: TaskChoice, headers: Sequence[str], used: Columns) -> None:
    def change(end: str, chosen: Sequence[str]) -> None:
        now = {"input": used.input, "expected": used.expected} | {end: JOINER.join(chosen) or None}
        _edit(space, replace(choice, columns=Columns(**now)))

    ends = {"input": "Input columns", "expected": "Expected answer"}
    for (end, label), column in zip(ends.items(), st.columns(2), strict=True):
        named = getattr(used, end) or ""
        value = [named] if named in headers else [x for x in named.split(JOINER) if x in headers]
        tie = fields.bound(space.draft, f"task-{end}", value, partial(change, end))
        column.multiselect(label, headers, **tie)


def _options(space: Workspace, choice: TaskChoice, found: ReadTask) -> None:
    now, draft = task_choice.options_of(choice, found.task), space.draft

    def change(name: str, value: Any) -> None:
        _edit(space, choice.with_option(name, value))

    def change_limit(value: float | None) -> None:
        limit = fields.whole(value, "The limit")
        replace(found.task, limit=limit)  # which refuses a bad one
        change("limit", limit or (found.task.limit and found.task.size))

    def tie(name: str, usual: str = "") -> Mapping[str, Any]:
        text = now.chosen().get(name, usual)
        return fields.bound(draft, f"task-{name}", text, partial(change, name))

    scorers, limits = st.columns(2)
    with scorers:
        options = {name: name for name in tasks.SCORERS}
        keep, about = partial(change, "scorer"), "Another scorer marks the answers that are kept."
        fields.select(draft, "task-scorer", "Scorer", options, now.scorer, keep, help=about)
    with limits:
        limit, about = now.limit or found.task.limit, LIMIT_HELP
        settings = {"placeholder": "all", "help": about}
        fields.value_box(draft, "task-limit", "Items to ask", limit, change_limit, **settings)
    about = "It opens each item's first message. After a change, every item is asked again."
    st.text_area("Instruction", help=about, **tie("instruction", found.task.instruction))
    if now.scorer == "json":
        st.text_area("JSON Schema that an answer must meet", placeholder="none", **tie("schema"))
    if now.scorer in JUDGED:
        for (name, (label, hint)), column in zip(JUDGE_FIELDS.items(), st.columns(3), strict=True):
            column.text_input(label, placeholder=hint, autocomplete="off", **tie(name))
        st.text_area("Rubric", placeholder="the usual one", **tie("rubric"))


def _edit(space: Workspace, choice: TaskChoice) -> None:
    """A workload that was the task's stays so, or costs would be those of the earlier prompt."""
    before = space.task()
    was_the_workload = before is not None and space.workload == _as_workload(before)[0]
    st.session_state[EDITING] = True
    space.take_task(choice)
    if was_the_workload and (task := space.task()):
        _take_as_workload(space, task)


def _as_workload(task: Task) -> tuple[Workload, Upload]:
    def work_out() -> tuple[Workload, Upload]:
        return tasks.as_workload(task, library().items(task.digest))

    return library().remember(("task as workload", task), work_out)


def _take_as_workload(space: Workspace, task: Task) -> None:
    workload, upload = _as_workload(task)
    saved_inputs.keep_upload(library(), upload)
    space.take_workload(workload)


def _workload_button(space: Workspace, task: Task) -> None:
    if space.workload != _as_workload(task)[0]:
        about = "So that speed and cost are for these very requests, and each model's own answers."
        st.button(
            "Use it as the workload too", help=about, on_click=_take_as_workload, args=[space, task]
        )
