"""Draws the "What if" tab, which predicts the comparison under other traffic or settings.

It also simulates a single step, which the user can then measure to test the prediction.
"""

from collections.abc import Sequence

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.compare.decision import Decision
from bench.compare.report import comparison, cost_charts
from bench.compare.report.summary import summary
from bench.compare.report.what_if import before_and_after
from bench.core.arrivals import StepPlan
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.core.evidence import HostedApi, is_bare_claim
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.trace_peaks import peak_of
from bench.core.workload import TraceRow, Upload
from bench.predict.basis import Basis
from bench.predict.query import PredictionQuery, workload_for
from bench.predict.report import point_section, timeline
from bench.report.load_charts import before_beside_after
from bench.service import benchmark_plan, estimates, jobs, selections
from bench.service import what_if as service
from bench.service.bases import basis_of
from bench.service.predictions import order_to_test
from bench.service.resolver import Selection
from bench.stats.predicted_band import saturation_rps
from bench.stats.users import user_capacity
from bench.ui import actions, show, tabs
from bench.ui.key_fields import key_fields
from bench.ui.server import library
from bench.ui.state import Workspace
from bench.ui.what_if_form import WhatIfScenario, question_form


def what_if(workspace: Workspace, evidence: Decision) -> None:
    """Draws the tab. `evidence` is the decision on the real runs."""
    if any(isinstance(each.evidence, HostedApi) for each in evidence.assessments):
        return show.note("A hosted API cannot be simulated. Take it out of the comparison first.")
    if not evidence.question.runs:
        return show.note("There is nothing to simulate, because no model fits its GPU.")
    with show.catch_input_errors():
        with st.spinner("Calibrating"):
            bases = [basis_of(library(), run) for run in evidence.question.runs]
            unchanged = service.what_if(library(), evidence.question, PredictionQuery()).before
        workloads = [workload_for(basis, PredictionQuery()) for basis in bases]
        if len({workload.has_sessions for workload in workloads}) > 1:
            return show.note("Only some of these runs were sent in sessions. Choose one workload.")
        scenario = question_form(
            workspace, workloads[0], min(map(_half_load, unchanged.question.runs))
        )
        if scenario:
            runs, settings = evidence.question.runs, scenario.settings
            with st.spinner("Calibrating"):
                bases = [service.basis_with(library(), run, settings) for run in runs]
            if settings or scenario.change != PredictionQuery():
                _before_and_after(workspace, evidence, bases, scenario)
            else:
                show.note("Change any of these to see what that would do to the bill.")
            _single_step(workspace, evidence, bases, *scenario.one_step())
    models = [candidate.evidence.model for candidate in evidence.assessments]
    _tested_predictions(models, evidence.question.assumptions.sla)


def _half_load(curve: Run) -> float:
    """Returns half of the load that keeps a server busy, in users or in req/s."""
    if curve.workload.has_sessions:
        return (user_capacity(curve, Sla()).value or 1) / 2
    return float(f"{saturation_rps(curve) / 2:.2g}")


def _before_and_after(
    workspace: Workspace, evidence: Decision, bases: Sequence[Basis], scenario: WhatIfScenario
) -> None:
    """Shows the verdict, table and charts before and after the change."""
    change = scenario.change
    with st.spinner("Simulating"):
        before, after, uploads = service.what_if(
            library(), evidence.question, change, scenario.settings, workspace.question_about
        )
    assumptions, report = after.question.assumptions, summary(after)
    show.line(f"{report.headline} {report.reason}", "reason")
    show.sections([before_and_after(evidence, before, after)])
    if report.caveats:
        show.note("\n".join(report.caveats), "warning")
    # A claim that was scaled must not go on to pass for an estimate.
    if not any(map(is_bare_claim, evidence.question.runs)):
        with st.container(horizontal=True, vertical_alignment="center"):
            ids = "-".join(run.id for run in after.question.runs)
            if st.button("Use these predictions", key=f"use-{ids}"):
                _use_predictions(workspace, after, uploads, change.trace)
            show.line("The verdict, the budget and new links will then use them.")
    earlier = [
        curve._replace(name=f"{curve.name}, before") for curve in comparison.runs_to_chart(before)
    ]
    charts = before_beside_after(earlier, comparison.runs_to_chart(after), assumptions.sla)
    staircase = cost_charts.staircase(after.assessments, assumptions)
    show.charts([*charts, staircase], "what-if")
    show.line(" ".join(dict.fromkeys(basis.credit for basis in bases)))


def _use_predictions(
    workspace: Workspace,
    after: Decision,
    uploads: Sequence[Upload],
    new_trace: tuple[TraceRow, ...],
) -> None:
    """Stores the predicted runs and compares them.

    The form is reset, since the runs already include its change.
    """
    actions.import_runs(after.question.runs, uploads)
    if new_trace:
        workspace.set_peak(peak_of(new_trace))
    selection = selections.with_gpu_and_workload(workspace.selection, library().runs())
    if len(after.question.runs) == len(selection.specs):
        selection = Selection(selection.specs)  # the runs bring their own GPU and workload
    for place, candidate in enumerate(after.question.candidates):
        if candidate.run:
            selection = selection.with_spec(place, CandidateSpec(model=candidate.run.id))
    workspace.select_from_evidence(selection, after.question.assumptions.sla)
    for name in list(workspace.extras):
        if name.startswith("if_") or name == tabs.COMPARE_PARAMETER:
            del workspace.extras[name]
    st.rerun()


def _single_step(
    workspace: Workspace,
    before: Decision,
    bases: Sequence[Basis],
    question: PredictionQuery,
    plan: StepPlan,
) -> None:
    """Simulates one step for each model at this load, and offers to measure it."""
    points = [estimates.point(library(), basis, question, plan) for basis in bases]
    st.subheader("Test the simulator at one load")
    if not question.trace:
        show.line(
            f"This is one brief test of {plan.requests:,} requests, the same that a real benchmark "
            "would send. By chance, its percentiles can differ from those of a long, steady load."
        )
    if question.trace:
        shown = [
            curve._replace(run=run)
            for curve, run in zip(comparison.runs_to_chart(before), points, strict=True)
        ]
        show.charts(timeline(shown, before.question.assumptions.sla), "replay")
    letters = [each.letter for each in before.assessments if each.run]
    for column, letter, point in zip(show.grid(len(points)), letters, points, strict=True):
        with column:
            show.sections(
                [replace(point_section(point, sla=workspace.draft.assumptions.sla), owner=letter)]
            )
            _measure_button(workspace, point, question, letter, point.steps[0].duration_s or 0)


def _measure_button(
    workspace: Workspace, point: Run, question: PredictionQuery, letter: str, seconds: float
) -> None:
    """Shows the button that stores a predicted step and starts a job to measure the same load."""
    try:
        order = order_to_test(library(), point)
    except InputError as error:
        return show.line(str(error))
    typed_keys = key_fields(order.candidates, f"check-{letter}")
    ready = bool(point.setup.endpoint) or benchmark_plan.engine_problem() is None
    if st.button("Measure this point", key=f"check-{letter}-{point.id}", disabled=not ready):
        actions.import_runs([point])
        job_id = actions.start_job(order, Upload(trace=question.trace), typed_keys=typed_keys)
        workspace.await_job(job_id)
        st.rerun()
    if order.candidates[0] in jobs.under_way(library(), order):
        return show.note("It is being measured. Its progress is at the top of the page.")
    help_text = (
        f"It sends this load for {wording.duration(seconds)}, and shows the simulator's error."
    )
    show.line(help_text if ready else "This needs vLLM.")


def _tested_predictions(models: Sequence[str], sla: Sla) -> None:
    """Shows up to four of these models' predictions that were then measured, beside the result."""
    stored = library().runs()
    tests = [run for run in stored.values() if run.checks in stored and run.state == "finished"]
    tests = [run for run in tests if stored[run.checks or ""].model in models][:4]
    if tests:
        st.subheader("Predictions that were then measured")
    for run in tests:
        predicted, measured = library().load_all([run.checks or "", run.id])
        show.sections([point_section(predicted, measured, sla)])
