"""Draws the Library's Evaluations tab: a table of them all, and the open one in full."""

from functools import partial

import streamlit as st

from bench import wording
from bench.core.document import Section, Table
from bench.core.evaluation import Evaluation
from bench.core.namesakes import DIFFERS_BY
from bench.evaluate import accuracy_wording, report, settings_report
from bench.formats.bundle import SUFFIX
from bench.service import evaluations
from bench.ui import actions, answers, extras, fields, show
from bench.ui.server import library
from bench.ui.state import Workspace

COLUMNS = (
    "Model",
    "Task",
    DIFFERS_BY,
    "Accuracy (95% interval)",
    "Items",
    "Scorer",
    "Source",
    "Date",
    "Evaluation",
)
WITH_LOCATIONS_LABEL = "Include endpoints, folder paths and host names"
NONE_YET = (
    "There are no evaluations yet. Score the answers from Compare or with `sizeup evaluate`, or "
    "import a log of lm-evaluation-harness or Inspect."
)


def stored_evaluations(workspace: Workspace) -> None:
    scored = evaluations.listed(library())
    if not scored:
        return show.note(NONE_YET)
    rows = report.rows(scored)
    columns = [name for name in COLUMNS if name in rows[0]]
    with st.container(key="evaluation-list"):
        show.listing(Table(columns, [[row[name] for name in columns] for row in rows]))
    stored = {evaluation.id: evaluation for evaluation, _ in scored}
    # The default is saved, or an evaluation that finishes meanwhile would replace the open one.
    open_id = workspace.extras.setdefault("evaluation", next(iter(stored)))
    offered = {
        evaluation.id: report.label(evaluation, row.get(DIFFERS_BY, ""))
        for evaluation, row in zip(stored.values(), rows, strict=True)
    }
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
    with st.container(key="evaluation-settings"):
        show.sections([Section(title="Settings", table=settings_report.table(evaluation))])
    show.sections([Section(title="Answers")])
    answers.browse([evaluation.model], [evaluation.id])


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
