"""The Share tab: a title and a note, then a link or a file."""

import hashlib
from functools import partial
from typing import Any

import streamlit as st

from bench.compare.snapshot import MAX_NOTE, MAX_TITLE, freeze
from bench.core import hardware
from bench.core.question import Question
from bench.service import saved_inputs
from bench.service.runs import uploaded_prompts
from bench.ui import accuracy, actions, extras, fields, sharing, show
from bench.ui.server import library
from bench.ui.state import Workspace
from bench.web import urls

REMARKS = ("title", "note", "with_prompts", "with_answers")


def share_form(space: Workspace, question: Question, usual_title: str) -> None:
    if space.draft.given.capacity_from == "typed":
        show.note("This shares the evidence. A typed-in budget has its own download under Budget.")
    title, note, with_prompts, with_answers = _remarks(space, question, usual_title)
    prompts = uploaded_prompts(library(), question.runs) if with_prompts else ()
    answers = accuracy.of_answers(question) if with_answers else []
    snapshot = partial(freeze, question, title, note, prompts, answers=answers)
    candidates = [
        (x.evidence.id, x.prices, x.quality, x.score, x.safety) for x in question.candidates
    ]
    contents = (title, note, with_prompts, with_answers, question.assumptions, candidates)
    made = st.session_state.setdefault("links-made", {})
    key = repr(contents)
    if key in made and not sharing.is_open(made[key]):
        del made[key]
    if st.button("Make a link", type="primary") and key not in made:  # or it was clicked twice
        made[key] = actions.make_link(snapshot())
    if key in made:
        said = "Anyone with this link sees today's figures, frozen, until you revoke it in Library."
        show.note(said, "success")
        st.code(urls.link_url(sharing.base_url(), made[key]), language=None, wrap_lines=True)
    if urls.works_only_here(sharing.base_url()):
        show.note(urls.ONLY_HERE)
    sharing.download_buttons(snapshot)


def _remarks(space: Workspace, question: Question, usual_title: str) -> tuple[str, str, bool, bool]:
    """They belong to the decision that they were written for, and show only beside it."""
    things = [(x.model, hardware.name_of(x.setup), x.workload.label) for x in question.evidence]
    tasks = [x.score.task_key for x in question.candidates if x.score]
    about = hashlib.sha256(repr(sorted([*things, *tasks], key=repr)).encode()).hexdigest()[:8]
    kept = space.extras if space.extras.get("about") == about else {}

    def change(name: str, value: str | bool) -> None:
        if space.extras.get("about") != about:
            for old in REMARKS:
                space.extras.pop(old, None)
        is_long = name == "note" and value
        extras.keep(space, name, saved_inputs.keep(library(), "note", value) if is_long else value)
        space.extras["about"] = about

    def tie(name: str, value: str | bool) -> dict[str, Any]:
        return fields.bound(space.draft, name, value, partial(change, name))

    title, note = kept.get("title", "")[:MAX_TITLE], ""
    with show.bad_input():
        note = saved_inputs.kept(library(), "note", kept["note"], str) if "note" in kept else ""
    st.text_input("Title", max_chars=MAX_TITLE, placeholder=usual_title, **tie("title", title))
    st.text_area(
        "Note for readers", max_chars=MAX_NOTE, placeholder="optional", **tie("note", note)
    )
    with_prompts = "with_prompts" in kept
    if uploaded_prompts(library(), question.runs):
        st.checkbox("Include a sample of the uploaded prompts", **tie("with_prompts", with_prompts))
    with_answers = "with_answers" in kept
    if any(entrant.score for entrant in question.candidates):
        label = "Include the task's classes, and items and answers where the models disagree"
        st.checkbox(label, **tie("with_answers", with_answers))
    return title, note, with_prompts, with_answers
