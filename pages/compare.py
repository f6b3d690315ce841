"""Shows the Compare page: the question, its verdict, and ways to get better evidence."""

from collections.abc import Mapping

import streamlit as st

from bench.compare.decision import decide
from bench.compare.report import comparison
from bench.compare.report.summary import summary
from bench.compare.sensitivity import tipping_points
from bench.report.load_charts import speed_trade_off
from bench.service import benchmark_plan
from bench.ui import (
    accuracy,
    benchmark,
    controls,
    extras,
    job_panel,
    missing,
    my_server,
    nav,
    prices,
    show,
    tabs,
    task_form,
    tuning,
)
from bench.ui.deploy import deploy_tab
from bench.ui.question_bar import question_bar
from bench.ui.server import library
from bench.ui.set_up import set_up
from bench.ui.share_form import share_form
from bench.ui.what_if import what_if

workspace = nav.begin(nav.COMPARE)
task_form.follow_answer_format(workspace)
with st.container(gap="xsmall"):
    question_bar(workspace, with_examples=True)
task_details = st.container()
left, right = st.columns([7, 5], gap="medium")
with left, st.spinner("Estimating"):
    question = None if workspace.missing() else workspace.question()
decision = decide(question) if question else None
candidates = decision.assessments if decision else []
plan = benchmark_plan.plan(library(), workspace.selection)
task, unevaluated = workspace.task(), accuracy.unevaluated(workspace, plan)
if workspace.has_task:
    with task_details:
        task_form.details(workspace, is_evaluated=not unevaluated)

with left:
    if decision:
        report = summary(decision)
        show.answer(report)
    else:
        show.line("No verdict yet.", "headline")
        missing.explain(workspace)
        if task:
            accuracy.scores_without_verdict(workspace, task)
with right:
    with st.container(gap="xsmall"):
        running = benchmark.is_running(plan)
        if decision and decision.outlook and not task:
            entered_api_keys: Mapping[str, str] = {}
            my_server.cheaper(workspace, decision)
        else:
            entered_api_keys = benchmark.button(workspace, plan, running, unevaluated)
        if task and unevaluated:
            accuracy.evaluate_button(workspace, task, unevaluated, entered_api_keys)
        elif task:
            accuracy.remedies_for_marks(workspace, task, plan, decision, entered_api_keys)
        if task and question:
            accuracy.evaluate_api_forms(workspace, task, question)
        job_panel.awaited_outcome(workspace, entered_api_keys)
        job_panel.active_jobs()
        controls.traffic_volume(workspace.draft)
        my_server.own_peak(workspace)
    with st.container():
        top_charts = comparison.charts_under_load(decision)[:1] if decision and not running else []
        for chart in top_charts:
            show.chart(chart, "first")
    with st.container(gap="xsmall"):
        if question:
            prices.server_prices(workspace.draft, prices.hardware_targets(candidates))

if decision:
    offered_tabs = [tabs.RECOMMENDATION]
    if task:
        offered_tabs.append(tabs.ACCURACY)
    offered_tabs += [tabs.CHARTS, tabs.SET_UP, tabs.WHAT_IF, tabs.TUNE, tabs.DEPLOY, tabs.SHARE]
else:
    offered_tabs = [tabs.SET_UP, tabs.ACCURACY, tabs.TUNE] if task else [tabs.SET_UP, tabs.TUNE]
open_tab, tab_body = extras.tab_bar(workspace, tabs.COMPARE_PARAMETER, offered_tabs)
with tab_body:
    if open_tab == tabs.ACCURACY and task and not unevaluated:
        accuracy.ask_endpoints_again(workspace, task, plan, entered_api_keys)
    if open_tab == tabs.TUNE:
        tuning.tab(workspace, plan)
    elif open_tab == tabs.ACCURACY and task and not decision:
        accuracy.tab_without_verdict(workspace, task)
    elif open_tab == tabs.SET_UP or not (question and decision):
        set_up(workspace, plan)
    elif open_tab == tabs.ACCURACY:
        accuracy.tab(workspace, question, decision)
    elif open_tab == tabs.CHARTS:
        charts = comparison.charts(decision)[len(top_charts) :]
        show.charts([*charts, speed_trade_off(comparison.runs_to_chart(decision))], "compare")
    elif open_tab == tabs.RECOMMENDATION:
        with st.expander("Priorities", key="priorities", on_change="rerun") as priorities:
            if priorities.open:
                controls.priorities(workspace.draft)
                prices.quality_scores(workspace.draft, candidates)
        changes = st.expander(comparison.CHANGES_TITLE, on_change="rerun")
        if changes.open:
            with changes:
                show.note(
                    "\n".join(tipping_points(decision))
                    or "No small change in traffic, the SLA or a price would change the answer."
                )
        show.sections(comparison.sections(decision, with_changes=False))
    elif open_tab == tabs.WHAT_IF:
        what_if(workspace, decision)
    elif open_tab == tabs.DEPLOY:
        deploy_tab(workspace, decision)
    else:
        share_form(workspace, question, report.title)
