"""The comparison under other traffic: predicted curves, one step, and a way to test it."""

from collections.abc import Sequence

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.compare.assessment import with_load_tests
from bench.compare.decision import Decision
from bench.compare.report import comparison, cost_charts
from bench.compare.report.what_if import before_and_after
from bench.core.arrivals import StepPlan
from bench.core.assumptions import LETTERS
from bench.core.errors import InputError
from bench.core.run import Run
from bench.core.trace_peaks import peak_of
from bench.core.workload import Upload
from bench.predict.basis import Basis
from bench.predict.query import MAX_REQUESTS, PredictionQuery, workload_for
from bench.predict.report import point_section, timeline
from bench.report.load_charts import before_beside_after
from bench.service import benchmark_plan, estimates, jobs
from bench.service import what_if as service
from bench.service.predictions import order_to_test
from bench.stats.predicted_band import saturation_rps
from bench.ui import actions, show, tabs
from bench.ui.key_fields import key_fields
from bench.ui.server import library
from bench.ui.state import Workspace
from bench.ui.what_if_form import question_form

STEP_S = 120
LEAST_REQUESTS = 30


def what_if(space: Workspace, evidence: Decision) -> None:
    if len(with_load_tests(evidence.assessments)) < len(evidence.assessments):
        return show.note("A hosted API cannot be simulated. Take it out of the comparison first.")
    with show.bad_input():
        with st.spinner("Calibrating"):
            bases = [estimates.basis_of(library(), run) for run in evidence.question.runs]
            unchanged = service.what_if(library(), evidence.question, PredictionQuery()).before
        usual_rps = float(f"{min(map(saturation_rps, unchanged.question.runs)) / 2:.2g}")
        asked = question_form(space, workload_for(bases[0], PredictionQuery()), usual_rps)
        if asked and asked.change == PredictionQuery():
            show.note("Change a length or the arrivals, to see before and after without the GPU.")
        elif asked:
            _curves(space, evidence, bases, asked.change)
        if asked:
            _step(space, evidence, bases, *asked.one_step())
    _tested([side.evidence.model for side in evidence.assessments])


def _curves(
    space: Workspace, evidence: Decision, bases: Sequence[Basis], change: PredictionQuery
) -> None:
    with st.spinner("Simulating"):
        before, after = service.what_if(library(), evidence.question, change)
    made = after.question.runs
    given, report = after.question.assumptions, comparison.summary(after)
    show.line(f"{report.headline} {report.reason}", "reason")
    show.sections([before_and_after(evidence, before, after)])
    show.note("\n".join(report.caveats), "warning")
    ids = [run.id for run in made]
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Use these predictions", key=f"use-{'-'.join(ids)}"):
            _use(space, made, Upload(trace=change.trace))
        show.line("They take the place of the evidence, in the verdict, the budget and links.")
    earlier = [x._replace(name=f"{x.name}, before") for x in comparison.runs_to_chart(before)]
    charts = before_beside_after(earlier, comparison.runs_to_chart(after), given.sla)
    staircase = cost_charts.staircase(after.assessments, given)
    show.charts([*charts, staircase], "what-if")
    show.line(" ".join(dict.fromkeys(basis.credit for basis in bases)))


def _use(space: Workspace, made: Sequence[Run], upload: Upload) -> None:
    """What was asked is now part of the runs, so the form starts afresh."""
    actions.import_runs(made, [upload])
    if upload.trace:
        space.take_peak(peak_of(upload.trace))
    space.compare([run.id for run in made])
    for name in list(space.extras):
        if name.startswith("if_") or name == tabs.COMPARE_PARAMETER:
            del space.extras[name]
    st.rerun()


def _step(
    space: Workspace,
    before: Decision,
    bases: Sequence[Basis],
    question: PredictionQuery,
    rate: float,
) -> None:
    requests = len(question.trace) or min(MAX_REQUESTS, max(LEAST_REQUESTS, round(rate * STEP_S)))
    plan = StepPlan(rate=rate, requests=requests)
    points = [estimates.point(library(), basis, question, plan) for basis in bases]
    st.subheader("One step, unscaled, to test against a real server")
    if question.trace:
        shown = [
            s._replace(run=run)
            for s, run in zip(comparison.runs_to_chart(before), points, strict=True)
        ]
        show.charts(timeline(shown, before.question.assumptions.sla), "replay")
    for column, side, point in zip(show.grid(len(points)), LETTERS, points, strict=False):
        with column:
            show.sections([replace(point_section(point, sla=space.draft.given.sla), owner=side)])
            _measure_button(space, point, question, side, requests / rate)


def _measure_button(
    space: Workspace, point: Run, question: PredictionQuery, side: str, seconds: float
) -> None:
    try:
        order = order_to_test(library(), point)
    except InputError as error:
        return show.line(str(error))
    typed_keys = key_fields(order.sides, f"check-{side}")
    ready = bool(point.setup.endpoint) or benchmark_plan.engine_problem() is None
    if st.button("Measure this point", key=f"check-{side}-{point.id}", disabled=not ready):
        actions.import_runs([point])
        job_id = actions.start_job(order, Upload(trace=question.trace), typed_keys=typed_keys)
        space.await_job(job_id)
        st.rerun()
    if order.sides[0] in jobs.under_way(library(), order):
        return show.note("It is being measured. Its progress is at the top of the page.")
    about = f"Sends these very arrivals for {wording.duration(seconds)}, then shows the error."
    show.line(about if ready else "This needs vLLM.")


def _tested(models: Sequence[str]) -> None:
    stored = library().runs()
    tests = [run for run in stored.values() if run.checks in stored and run.state == "finished"]
    tests = [run for run in tests if stored[run.checks or ""].model in models][:4]
    if tests:
        st.subheader("Predictions that were then measured")
    for run in tests:
        show.sections([point_section(library().load(run.checks or ""), library().load(run.id))])
