"""Draws the Library's Tunings tab: a form to tune one model, a table, and the open tuning."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

from bench.core.candidate import CandidateSpec
from bench.core.document import Table
from bench.core.tuning import Tuning
from bench.formats.bundle import SUFFIX
from bench.service import benchmark_plan, jobs, selections, tuning
from bench.service.resolver import Selection
from bench.tune import report
from bench.ui import actions, address, extras, fields, job_panel, nav, show, tabs
from bench.ui import tuning as tune_tab
from bench.ui.evaluations import WITH_LOCATIONS_LABEL
from bench.ui.question_bar import question_bar
from bench.ui.server import library
from bench.ui.state import Workspace

OPEN, MODEL = "tuning", "tune_model"
"""The query parameters for the open tuning, and for the model in the form."""
STARTED_JOB, OPENED_JOB = "tuning-job", "tuning-job-opened"
ABOUT = (
    "Tuning tries a few of vLLM's settings, to carry more within this SLA. To start from another "
    "precision or settings of your own, use the Set-up and Tune tabs of Compare."
)


def stored_tunings(workspace: Workspace) -> None:
    stored = tuning.stored(library())
    form = st.expander("Tune a model", not stored, key="tune-a-model", on_change="rerun")
    if form.open:
        with form, show.catch_input_errors():
            _form(workspace)
    with st.container():
        job_panel.active_jobs()
    _follow_started_job(workspace)
    if not stored:
        return show.note("There are no tunings yet.")
    listed = report.list_table(stored)  # without its first column, as the picker has the ids
    show.listing(Table(listed.headers[1:], [row[1:] for row in listed.rows]))
    # The default is saved, or a tuning that starts meanwhile would replace the open one.
    open_id = workspace.extras.setdefault(OPEN, next(iter(stored)))
    offered = {each.id: report.label(each) for each in stored.values()}
    current = open_id if open_id in stored else None
    change = partial(extras.set_value, workspace, OPEN)
    fields.select(workspace.draft, OPEN, "Open a tuning", offered, current, change)
    if open_id in stored:
        _buttons(workspace, stored[open_id])
        tune_tab.show_result(workspace, stored[open_id])
    else:  # opening another in its place would let a double click delete that one too
        show.note(f"Tuning {open_id[:100]} is no longer in the store. Open another.")


def _form(workspace: Workspace) -> None:
    """Shows the form that tunes one model, on the workload and SLA that all the pages share."""
    show.line(ABOUT)
    models = {name: name for name in selections.choices(library()).models}
    name = extras.select(
        workspace,
        MODEL,
        "Model to tune",
        models,
        accept_new_options=True,
        help="Pick one, or type a Hugging Face id or a folder.",
        width=350,
    )
    question_bar(workspace, with_models=False)
    spec = CandidateSpec(model=address.checked_name(name))
    plan = benchmark_plan.plan(library(), Selection((spec,), workspace.gpu, workspace.workload))
    if job_id := tune_tab.form(workspace, plan):
        st.session_state[STARTED_JOB] = job_id
        st.rerun()


def _follow_started_job(workspace: Workspace) -> None:
    """Opens the tuning that the form started, once, or says why its job failed."""
    job_id = st.session_state.get(STARTED_JOB)
    if job_id is None:
        return
    if st.session_state.get(OPENED_JOB) != job_id and (begun := tuning.of_job(library(), job_id)):
        workspace.extras[OPEN], st.session_state[OPENED_JOB] = begun[0].id, job_id
    job = next((job for job in jobs.ended(library(), -1) if job.id == job_id), None)
    if job:
        del st.session_state[STARTED_JOB]
        if job.state == "failed":
            show.note(f"Job {job.id} failed. {job.message}", "error")


def _buttons(workspace: Workspace, opened: Tuning) -> None:
    """Shows a tuning's buttons. Their keys hold its id, so no click reaches another tuning."""
    key, runs = opened.id, library().runs()
    with st.container(horizontal=True):
        if opened.best and opened.best in runs:
            run = runs[tuning.run_to_serve(library(), opened, opened.best)]
            if opened.meets_the_sla and st.button(
                "Use these settings in Compare", key=f"use-{key}", type="primary"
            ):
                selection = selections.with_run(workspace.selection, runs, run)
                workspace.select_from_evidence(selection, opened.sla)
                nav.switch(workspace, nav.COMPARE)
            pair = tuning.runs_to_compare(library(), opened)
            if pair and st.button("Compare with its baseline", key=f"pair-{key}"):
                workspace.compare(pair, opened.sla)
                nav.switch(workspace, nav.COMPARE)
            parameters = {tabs.LIBRARY_PARAMETER: tabs.RUNS.key, "run": run.id}
            st.button(
                "Open its run", f"run-{key}", on_click=workspace.extras.update, args=[parameters]
            )
            _download(opened, runs)
        elif not opened.is_finished:
            parameters = {tabs.LIBRARY_PARAMETER: tabs.JOBS.key}
            st.button(
                "Go to its job", f"job-{key}", on_click=workspace.extras.update, args=[parameters]
            )
        _delete(opened)


def _download(opened: Tuning, runs: Mapping[str, object]) -> None:
    key = opened.id
    with st.popover("Download", key=f"download-{key}"):
        with_prompts = st.checkbox(
            "Include uploaded prompts, and this model's task items and answers", key=f"texts-{key}"
        )
        with_locations = st.checkbox(WITH_LOCATIONS_LABEL, key=f"locations-{key}")
        run_ids = [x for x in dict.fromkeys((opened.baseline, opened.best)) if x and x in runs]
        bundle = actions.bundler(run_ids, with_prompts, with_locations)
        st.download_button("Download the bundle", bundle, f"tuning{SUFFIX}", key=f"bundle-{key}")


def _delete(opened: Tuning) -> None:
    key = opened.id
    dialog = st.popover("Delete", key=f"delete-{key}", on_change="rerun")
    if not dialog.open:  # finding what else uses its text takes a while
        return
    with dialog:
        show.line(f"Delete {report.label(opened)}?", "title")
        st.caption("This erases its trials, and cannot be undone. Its baseline and best run stay.")
        for sentence in tuning.consequences(library(), key):
            show.line(sentence)
        st.button(
            "Delete this tuning",
            type="primary",
            key=f"sure-{key}",
            on_click=actions.delete_tuning,
            args=[key],
        )
