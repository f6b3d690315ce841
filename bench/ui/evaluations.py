"""The Library's evaluations: a table of all, and the one that is open."""

from functools import partial

import streamlit as st

from bench import wording
from bench.core.evaluation import Evaluation, EvaluationWithAnswers
from bench.evaluate import accuracy_wording, report
from bench.formats.bundle import SUFFIX
from bench.service import evaluations
from bench.ui import actions, extras, fields, show
from bench.ui.server import library
from bench.ui.state import Workspace

PAGE = 50
ALL_OUTCOMES = "all"
WITH_LOCATIONS = "Include endpoints, folder paths and host names"
NONE_YET = (
    "There are no evaluations yet. Score the answers from Compare or with `sizeup evaluate`, or "
    "import a log of lm-evaluation-harness or Inspect."
)


def stored_evaluations(space: Workspace) -> None:
    scored = evaluations.listed(library())
    if not scored:
        return show.note(NONE_YET)
    rows = [report.row(*pair) for pair in scored]
    st.dataframe(rows, hide_index=True, height=min(212, 37 + 35 * len(rows)))
    stored = {one.id: one for one, _ in scored}
    # Kept, so that one that a job finishes meanwhile does not take the open one's place.
    opened = space.extras.setdefault("evaluation", next(iter(stored)))
    offered = {one.id: report.label(one) for one in stored.values()}
    current, change = (
        opened if opened in stored else None,
        partial(extras.keep, space, "evaluation"),
    )
    fields.select(space.draft, "evaluation", "Open an evaluation", offered, current, change)
    if opened in stored:
        _show(stored[opened])
    else:  # no other takes its place, where a second click could reach it
        show.note(f"Evaluation {opened[:100]} is no longer in the store. Open another.")


def _show(evaluation: Evaluation) -> None:
    score = library().score(evaluation.id)
    show.line(f"{report.model_of(evaluation)}: {accuracy_wording.figure(score)}", "headline")
    items = wording.count(score.marked, "marked item")
    show.line(f"Accuracy on {items} of {score.task}, with its 95% interval.", "reason")
    if remarks := report.remarks(evaluation, score):
        show.line(" ".join(remarks))
    if evaluation.warnings:
        show.note("\n".join(evaluation.warnings), "warning")
    show.table(report.counts(score))
    _buttons(evaluation)
    _answers(library().whole(evaluation.id))


def _buttons(evaluation: Evaluation) -> None:
    """Every key holds the id, so that a click can never pass to another evaluation."""
    if evaluation.state == "running":
        return
    key = evaluation.id
    with st.container(horizontal=True):
        with st.popover("Download", key=f"download-{key}"):
            with_texts = st.checkbox("Include the items and answers", key=f"texts-{key}")
            with_locations = st.checkbox(WITH_LOCATIONS, key=f"locations-{key}")
            bundle = actions.bundler([key], with_texts, with_locations)
            st.download_button(
                "Download the bundle", bundle, f"evaluation{SUFFIX}", key=f"bundle-{key}"
            )
        if evaluation.built_in:
            return
        dialog = st.popover("Delete", key=f"delete-{key}", on_change="rerun")
        if not dialog.open:  # finding what else uses its text takes a while
            return
        with dialog:
            show.line(f"Delete {report.label(evaluation)}?", "title")
            st.caption("Its answers go too, and this cannot be undone.")
            for sentence in evaluations.consequences(library(), key):
                show.line(sentence)
            st.button(
                "Delete this evaluation",
                type="primary",
                key=f"sure-{key}",
                on_click=actions.delete_evaluation,
                args=[key],
            )


def _answers(whole: EvaluationWithAnswers) -> None:
    key = whole.evaluation.id
    if not any(one.reply.text for one in whole.answers):
        show.note("Only the marks are here. A bundle holds the answers if its maker chose so.")
    present = {one.mark.outcome for one in whole.answers}
    labels = {ALL_OUTCOMES: "All"}
    labels |= {outcome: label for outcome, label in report.OUTCOMES.items() if outcome in present}
    left, right = st.columns(2)
    wanted = left.selectbox(
        "Answers", list(labels), format_func=labels.__getitem__, key=f"marks-of-{key}"
    )
    found = [answer for answer in whole.answers if wanted in (ALL_OUTCOMES, answer.mark.outcome)]
    start = right.selectbox(
        "Page",
        range(0, len(found), PAGE),
        format_func=lambda at: f"{at + 1:,} to {min(at + PAGE, len(found)):,} of {len(found):,}",
        key=f"page-of-{key}-{labels[wanted]}",
    )
    table = report.answers(whole, found[start or 0 :][:PAGE])
    # A grid shows every cell as plain text, and a long one in full when it is opened.
    rows = [dict(zip(table.headers, x, strict=True)) for x in table.rows]
    st.container(key="answer-grid").dataframe(rows, hide_index=True)
