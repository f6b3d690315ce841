"""Draws the Library's Evaluations tab: a table of them all, and the open one's answers."""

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

ANSWERS_PER_PAGE = 50
ALL_OUTCOMES = "all"
WITH_LOCATIONS_LABEL = "Include endpoints, folder paths and host names"
NONE_YET = (
    "There are no evaluations yet. Score the answers from Compare or with `sizeup evaluate`, or "
    "import a log of lm-evaluation-harness or Inspect."
)


def stored_evaluations(workspace: Workspace) -> None:
    scored = evaluations.listed(library())
    if not scored:
        return show.note(NONE_YET)
    rows = [report.row(*pair) for pair in scored]
    st.dataframe(rows, hide_index=True, height=min(212, 37 + 35 * len(rows)))
    stored = {evaluation.id: evaluation for evaluation, _ in scored}
    # The default is saved, or an evaluation that finishes meanwhile would replace the open one.
    open_id = workspace.extras.setdefault("evaluation", next(iter(stored)))
    offered = {evaluation.id: report.label(evaluation) for evaluation in stored.values()}
    current = open_id if open_id in stored else None
    change = partial(extras.set_value, workspace, "evaluation")
    fields.select(workspace.draft, "evaluation", "Open an evaluation", offered, current, change)
    if open_id in stored:
        _show_evaluation(stored[open_id])
    else:  # opening another in its place would let a double click delete that one too
        show.note(f"Evaluation {open_id[:100]} is no longer in the store. Open another.")


def _show_evaluation(evaluation: Evaluation) -> None:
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
    _answer_grid(library().load_with_answers(evaluation.id))


def _buttons(evaluation: Evaluation) -> None:
    """Shows Download and Delete. Their keys hold the id, so no click reaches another evaluation."""
    if evaluation.state == "running":
        return
    key = evaluation.id
    with st.container(horizontal=True):
        with st.popover("Download", key=f"download-{key}"):
            with_texts = st.checkbox("Include the items and answers", key=f"texts-{key}")
            with_locations = st.checkbox(WITH_LOCATIONS_LABEL, key=f"locations-{key}")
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
            st.caption("This also deletes its answers, and cannot be undone.")
            for sentence in evaluations.consequences(library(), key):
                show.line(sentence)
            st.button(
                "Delete this evaluation",
                type="primary",
                key=f"sure-{key}",
                on_click=actions.delete_evaluation,
                args=[key],
            )


def _page_label(offset: int, total: int) -> str:
    return f"{offset + 1:,} to {min(offset + ANSWERS_PER_PAGE, total):,} of {total:,}"


def _answer_grid(with_answers: EvaluationWithAnswers) -> None:
    """Shows one page of the answers, filtered by how they were marked."""
    key = with_answers.evaluation.id
    if not any(answer.reply.text for answer in with_answers.answers):
        show.note("Only the marks are stored, as the answers were not exported with them.")
    present = {answer.mark.outcome for answer in with_answers.answers}
    labels = {ALL_OUTCOMES: "All"}
    labels |= {outcome: label for outcome, label in report.OUTCOMES.items() if outcome in present}
    left, right = st.columns(2)
    wanted = left.selectbox(
        "Answers", list(labels), format_func=labels.__getitem__, key=f"marks-of-{key}"
    )
    answers = [
        answer for answer in with_answers.answers if wanted in (ALL_OUTCOMES, answer.mark.outcome)
    ]
    start = right.selectbox(
        "Page",
        range(0, len(answers), ANSWERS_PER_PAGE),
        format_func=lambda offset: _page_label(offset, len(answers)),
        key=f"page-of-{key}-{labels[wanted]}",
    )
    table = report.answers(with_answers, answers[start or 0 :][:ANSWERS_PER_PAGE])
    # A grid shows every cell as plain text, and a long one in full when it is opened.
    rows = [dict(zip(table.headers, row, strict=True)) for row in table.rows]
    st.container(key="answer-grid").dataframe(rows, hide_index=True)
