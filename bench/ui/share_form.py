"""Draws the Share tab, which takes a title and a note and gives a link or a file."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st

from bench.compare.snapshot import MAX_NOTE, MAX_TITLE, freeze
from bench.core import hardware
from bench.core.evidence import TypedIn
from bench.core.question import Question
from bench.plan.decision import LeftOut
from bench.plan.snapshot import freeze_plan
from bench.service import saved_inputs
from bench.service.runs import uploaded_prompts
from bench.ui import accuracy, actions, extras, fields, sharing, show
from bench.ui.server import library
from bench.ui.state import Workspace
from bench.web import urls

SHARE_PARAMETERS = ("title", "note", "with_prompts", "with_answers")


def share_form(
    workspace: Workspace, question: Question, default_title: str, left_out: Sequence[LeftOut] = ()
) -> None:
    """Shares a comparison, or a plan with the models that it `left_out`."""
    is_typed = any(isinstance(evidence, TypedIn) for evidence in question.evidence)
    if workspace.draft.assumptions.capacity_from == "typed" and not (
        is_typed or question.is_a_plan
    ):
        show.note("This shares the evidence. To share the capacities that you typed, go to Budget.")
    title, note, with_prompts, with_answers = _share_options(workspace, question, default_title)
    prompts = uploaded_prompts(library(), question.runs) if with_prompts else ()
    answers = accuracy.answer_sections(question) if with_answers else []
    snapshot = partial(freeze, question, title, note, prompts, answers=answers)
    if question.is_a_plan:
        snapshot = partial(freeze_plan, question, left_out, title, note)
    candidates = [
        (
            candidate.evidence if is_typed else candidate.evidence.id,
            candidate.prices,
            candidate.quality,
            candidate.score,
            candidate.safety,
        )
        for candidate in question.candidates
    ]
    contents = (
        title,
        note,
        with_prompts,
        with_answers,
        question.assumptions,
        question.ways_to_pay,
        candidates,
    )
    # Links are remembered by their contents, so that a second click does not make another.
    link_ids = st.session_state.setdefault("links-made", {})
    key = repr(contents)
    if key in link_ids and not sharing.is_open(link_ids[key]):
        del link_ids[key]
    if st.button("Make a link", type="primary") and key not in link_ids:
        link_ids[key] = actions.make_link(snapshot())
    if key in link_ids:
        message = (
            "Anyone with this link sees today's figures, frozen, until you revoke it in Library."
        )
        show.note(message, "success")
        st.code(urls.link_url(sharing.base_url(), link_ids[key]), language=None, wrap_lines=True)
    if urls.works_only_here(sharing.base_url()):
        show.note(urls.ONLY_HERE)
    sharing.download_buttons(snapshot)


def _share_options(
    workspace: Workspace, question: Question, default_title: str
) -> tuple[str, str, bool, bool]:
    """Shows the title, note and two tick boxes, and returns their values.

    They are tied to a digest of the models, hardware, workloads and task, so that text written for
    one comparison never appears with another.
    """
    setups = [
        (evidence.model, hardware.name_of(evidence.setup), evidence.workload.label)
        for evidence in question.evidence
    ]
    if question.is_a_plan:  # its set-ups change with every price, while its text should stay
        setups = [("a plan", None, workspace.workload.label)]
    tasks = [candidate.score.task_key for candidate in question.candidates if candidate.score]
    digest = hashlib.sha256(repr(sorted([*setups, *tasks], key=repr)).encode()).hexdigest()[:8]
    saved = workspace.extras if workspace.extras.get("about") == digest else {}

    def change(name: str, value: str | bool) -> None:
        if workspace.extras.get("about") != digest:
            for old in SHARE_PARAMETERS:
                workspace.extras.pop(old, None)
        if name == "note" and value:  # too long for an address, which gets its digest
            value = saved_inputs.save_input(library(), "note", value)
        extras.set_value(workspace, name, value)
        workspace.extras["about"] = digest

    def bind(name: str, value: str | bool) -> dict[str, Any]:
        return fields.bind(workspace.draft, name, value, partial(change, name))

    title, note = saved.get("title", "")[:MAX_TITLE], ""
    with show.catch_input_errors():
        note = (
            saved_inputs.load_input(library(), "note", saved["note"], str)
            if "note" in saved
            else ""
        )
    st.text_input("Title", max_chars=MAX_TITLE, placeholder=default_title, **bind("title", title))
    st.text_area(
        "Note for readers", max_chars=MAX_NOTE, placeholder="optional", **bind("note", note)
    )
    if question.is_a_plan:
        return title, note, False, False
    with_prompts = "with_prompts" in saved
    if uploaded_prompts(library(), question.runs):
        st.checkbox(
            "Include a sample of the uploaded prompts", **bind("with_prompts", with_prompts)
        )
    with_answers = "with_answers" in saved
    if any(candidate.score for candidate in question.candidates):
        label = "Include the task's classes, and items and answers where the models disagree"
        st.checkbox(label, **bind("with_answers", with_answers))
    return title, note, with_prompts, with_answers
