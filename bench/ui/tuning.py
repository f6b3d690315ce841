"""The Tune tab: its button, and what each model's tuning found."""

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.compare.decision import Decision, decide
from bench.compare.examples import PLACEHOLDERS
from bench.core import catalogue
from bench.core.candidate import Candidate
from bench.core.evidence import evidence_from
from bench.core.matching import workload_differences
from bench.core.tuning import DEFAULT_BUDGET_S, Tuning, TuningScope
from bench.service import jobs, pricing, tuning
from bench.service.benchmark_plan import BenchmarkPlan
from bench.tune import report
from bench.ui import actions, extras, show
from bench.ui.server import library
from bench.ui.state import Workspace

MOST_MINUTES = 1440
ABOUT = (
    "Tuning tries a few of vLLM's settings for each model, to carry more within this SLA. It then "
    "measures the best afresh, against the settings under Set-up."
)


def tab(space: Workspace, plan: BenchmarkPlan) -> None:
    show.line(ABOUT, "reason")
    _form(space, plan)
    for one in _relevant(space):
        with st.container(border=True):
            result(space, one)


def _form(space: Workspace, plan: BenchmarkPlan) -> None:
    places = [place for place, side in plan.sides.items() if not side.endpoint]
    if not places:
        return show.note("Only a model that Sizeup starts can be tuned, and not an endpoint.")
    task, given = space.task(), space.draft.given
    with st.container(horizontal=True, vertical_alignment="bottom"):
        usual, label = f"{DEFAULT_BUDGET_S / 60:.0f}", "Minutes for each model"
        minutes = extras.number(
            space, "tune_minutes", label, 0.1, MOST_MINUTES, placeholder=usual, width=200
        )
        about = "It can change answers. With a task, it is dropped if it costs accuracy."
        may_change = extras.switch(space, "tune_kv", "Also try an 8-bit KV cache", help=about)
    task = task if may_change and task and library().items(task.digest) else None
    remit = TuningScope(may_change_answers=may_change, tolerated_loss_pts=given.tolerated_loss_pts)
    budget_s = 60 * minutes if minutes else DEFAULT_BUDGET_S
    order = tuning.as_tuning(replace(plan.order(places, given.sla, budget_s), task=task), remit)
    busy = jobs.under_way(library(), order)
    running = all(side in busy for side in order.sides)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        name = catalogue.display_name(order.sides[0].model).rpartition("/")[2][:30]
        who = {1: show.plain(name), 2: "both"}.get(len(order.sides), "all")
        label, stopped = "Tuning…" if running else f"Tune {who}", running or bool(plan.problem)
        clicked = st.button(label, key="tune", type="primary", disabled=stopped)
        most = wording.duration(budget_s * len(order.sides))
        show.line(plan.problem or f"Takes up to {most} on {plan.hardware}.")
    if clicked and not running:
        with show.bad_input():
            job_id = actions.start_job(order)
            space.ask_of_evidence(plan.result)
            space.await_job(job_id)
            st.rerun()


def _relevant(space: Workspace) -> list[Tuning]:
    """For each model, the tuning that its evidence came from, or else its newest of this work."""
    stored, found = tuning.stored(library()), {}
    for candidate in space.candidates():
        part = candidate.run.part_of if candidate.run else None
        own = (
            one
            for one in stored.values()
            if one.model == candidate.evidence.model and one.trials
            if not workload_differences(one.workload, space.workload)
        )
        if one := (stored.get(part.tuning) if part else None) or next(own, None):
            found[one.id] = one
    return list(found.values())


def result(space: Workspace, one: Tuning) -> None:
    show.line(report.title(one), "title")
    pair = _pair(space, one)
    show.line(f"{report.headline(one)} {report.saving(pair) if pair else ''}".strip(), "reason")
    show.sections([report.what_mattered(one), report.trials_section(one)])


def _pair(space: Workspace, one: Tuning) -> Decision | None:
    """At the tuning's own SLA, and the page's traffic and prices."""
    runs, draft = list(tuning.runs_of(library(), one).values()), space.draft
    if len(runs) < 2:
        return None
    given = replace(draft.given, sla=one.sla, min_accuracy_pct=None, tolerated_loss_pts=None)
    candidates = [Candidate(evidence_from(run)) for run in runs]
    return decide(pricing.question_of(library(), candidates, given, draft.own, PLACEHOLDERS))
