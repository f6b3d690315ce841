"""Shows one run in detail, with buttons to compare, extend, label or delete it."""

import streamlit as st

from bench.core.assumptions import LETTERS
from bench.core.candidate import CandidateSpec
from bench.core.default_sla import default_sla
from bench.core.document import Owner, Section
from bench.core.run import Run
from bench.core.sla import METRIC_NAMES, Sla, parse_sla
from bench.formats.aliases import why_not_repeatable
from bench.predict.report import point_section
from bench.report import capacity_sentences, step_details
from bench.report.load_charts import ChartedRun, load_charts, speed_trade_off
from bench.report.run_list import run_label
from bench.service import jobs, runs, selections
from bench.service.orders import order_to_extend, spec_of
from bench.service.run_tasks import repeat_command
from bench.service.tuning import stored as stored_tunings
from bench.ui import actions, job_panel, nav, show, tabs, tuning
from bench.ui.key_fields import key_fields
from bench.ui.server import library
from bench.ui.set_up import time_budget
from bench.ui.sla_controls import TYPED_HELP
from bench.ui.state import Workspace


def show_run(run: Run, workspace: Workspace) -> None:
    sla = workspace.draft.assumptions.sla
    compared = [spec.model for spec in workspace.selection.specs]
    owner: Owner = LETTERS[compared.index(run.id)] if run.id in compared else "a"
    show.line(f"{run.model}: {capacity_sentences.figure(run, sla)}", "headline")
    show.line(f"Capacity at {sla.describe()}. {capacity_sentences.explained(run, sla)}", "reason")
    if reason := capacity_sentences.what_limits(run, sla):
        show.note(f"Why it saturates: {reason}")
    if warnings := run.all_warnings():
        show.note("\n".join(warnings), "warning")
    if run.is_simulated:
        show.note(f"Predicted, not measured. {run.credit}", "warning")
    if run.checks and run.checks in library().runs():
        show.sections([point_section(library().load(run.checks), run, sla)])
    _buttons(run, workspace)
    if run.part_of and (its_tuning := stored_tunings(library()).get(run.part_of.tuning)):
        with st.expander("Its tuning", key="tuning-of-run"):
            tuning.show_result(workspace, its_tuning)
    shown = [ChartedRun(owner, run.model, run)]
    show.charts([*load_charts(shown, sla), speed_trade_off(shown)], "run")
    show.sections([Section(title="Steps", table=step_details.steps_table(run, sla))])
    if any(step.records for step in run.steps):
        _step_details(run, owner, sla)
    show.sections([Section(title="Set-up", table=step_details.environment_table(run))])
    if command := repeat_command(library(), run):
        st.caption("To repeat it:" if run.source == "measured" else "To measure it yourself:")
        st.code(command, language=None, wrap_lines=True)
    if job_id := jobs.job_of(library(), run.id):
        job_panel.engine_log(job_id)


def _buttons(run: Run, workspace: Workspace) -> None:
    """Shows the run's buttons. Every key holds the run's id, so no click can reach another run."""
    with st.container(horizontal=True):
        if run.observation and st.button("Show its headroom", key=f"headroom-{run.id}"):
            workspace.show_observed(run.id)
            nav.switch(workspace, nav.COMPARE)
        # The run takes the place of the model that it is not compared with.
        for place, rival in zip((1, 0), workspace.models, strict=False):
            button_label = show.escape_label(f"Compare with {rival}")
            is_duplicate = place == 0 and rival == workspace.models[0]
            if not is_duplicate and st.button(button_label, key=f"compare-{place}-{run.id}"):
                selection = selections.with_gpu_and_workload(workspace.selection, library().runs())
                workspace.select_from_evidence(
                    selection.with_spec(place, CandidateSpec(model=run.id))
                )
                nav.switch(workspace, nav.COMPARE)
        if run.built_in or run.state == "running":
            return
        if run.source == "measured":
            with st.popover("Measure longer", key=f"longer-{run.id}"):
                _measure_longer(run, workspace)
        with st.popover("Label", key=f"labelling-{run.id}"):
            key = f"label-{run.id}"

            def save_label() -> None:
                workspace.extras["run"] = run.id
                actions.label_run(run.id, st.session_state[key])

            st.text_input(
                "Your label", run.label, max_chars=runs.MAX_LABEL, key=key, on_change=save_label
            )
        with st.popover("Delete", key=f"delete-{run.id}"):
            show.line(f"Delete {run_label(run)}?", "title")
            st.caption("It stays in the bin until you erase it. Links made from it keep working.")
            st.button(
                "Delete this run",
                type="primary",
                key=f"sure-{run.id}",
                on_click=_delete,
                args=[workspace, run.id],
            )


def _delete(workspace: Workspace, run_id: str) -> None:
    workspace.extras["run"] = run_id  # so that a reload still offers Undo
    actions.delete_run(run_id)


def _measure_longer(run: Run, workspace: Workspace) -> None:
    """Shows the form that starts a job to add steps to a copy of this run."""
    if why_not := why_not_repeatable(run):
        return show.note(why_not)
    st.caption("Makes a new run that holds this one's evidence and more.")
    budget_s = time_budget(workspace, run.workload)
    run_sla = default_sla([run])
    text = st.text_input(
        "Search for this SLA",
        str(run_sla),
        help=show.escape_label(TYPED_HELP),
        key=f"sla-of-{run.id}",
    )
    typed_keys = key_fields([spec_of(run)], run.id)
    with show.catch_input_errors():
        sla = parse_sla(text)
        heading = "The run's own SLA" if sla == run_sla else "Not the run's own SLA"
        show.line(f"{heading}: {sla.describe()}.")
        if st.button("Start", type="primary", key=f"start-{run.id}"):
            actions.start_job(order_to_extend(run, sla, budget_s), typed_keys=typed_keys)
            workspace.extras[tabs.LIBRARY_PARAMETER] = tabs.JOBS.key
            st.rerun()


def _step_details(run: Run, owner: Owner, sla: Sla) -> None:
    """Shows the charts and telemetry of one step: by default the one with the most requests."""
    st.subheader("Inside a step")
    left, right = st.columns(2)
    number = left.selectbox(
        "Step",
        range(len(run.steps)),
        max(range(len(run.steps)), key=lambda index: run.steps[index].requests or 0),
        format_func=lambda index: f"{index + 1}: {run.steps[index].describe_load()}",
        key=f"step-of-{run.id}",
    )
    metrics = list(METRIC_NAMES)
    first = metrics.index(sla.limits[0].metric) if sla.limits else 0
    metric = right.selectbox("Latency", metrics, first, format_func=METRIC_NAMES.__getitem__)
    step = run.steps[number]
    if step.invalid_reason:
        show.note(
            f"This step is invalid and left out of capacity. {step.invalid_reason}", "warning"
        )
    show.charts(step_details.step_charts(step, owner, metric, sla), "step")
    show.table(step_details.telemetry_table(step))
