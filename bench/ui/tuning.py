"""Draws the Tune tab: the button that starts tuning, and what each model's tuning found."""

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.compare.decision import Decision, decide
from bench.core import catalogue
from bench.core.assumptions import LETTERS
from bench.core.candidate import Candidate
from bench.core.candidate_names import names_of
from bench.core.evidence import evidence_from
from bench.core.hardware import UNKNOWN_GPU
from bench.core.matching import workload_differences
from bench.core.tuning import DEFAULT_BUDGET_S, Tuning, TuningScope
from bench.service import benchmark_plan, jobs, pricing, selections, tuning
from bench.service.benchmark_plan import BenchmarkPlan
from bench.tune import report
from bench.ui import actions, extras, show
from bench.ui.server import library
from bench.ui.state import Workspace

MAX_MINUTES = 1440
ABOUT = (
    "Tuning tries a few of vLLM's settings for each model, to carry more within this SLA. It then "
    "measures the best afresh, against the settings under Set-up."
)


def tab(workspace: Workspace, plan: BenchmarkPlan) -> None:
    show.line(ABOUT, "reason")
    chosen = _chosen_plan(workspace, plan)
    if job_id := form(workspace, chosen):
        # The page moves to the card that the tuning runs on, so that its result shows by itself.
        result = plan.result
        if chosen is not plan and chosen.result.gpu:
            result = selections.on_gpu(result, library().runs(), chosen.result.gpu)
        workspace.select_from_evidence(result, workspace.draft.assumptions.sla)
        workspace.await_job(job_id)
        st.rerun()
    for model_tuning in _relevant_tunings(workspace):
        with st.container(border=True):
            show_result(workspace, model_tuning)


def _chosen_plan(workspace: Workspace, plan: BenchmarkPlan) -> BenchmarkPlan:
    """Shows the box that picks all the models or one, and returns the plan for that choice."""
    places = [place for place, spec in plan.candidates.items() if not spec.endpoint]
    if len(places) < 2:
        return plan
    names = names_of(workspace.evidence())
    options = {"all": "Both" if len(places) == 2 else "All"}
    options |= {LETTERS[place]: f"Only {names[place]}" for place in places}
    chosen = extras.select(workspace, "tune_only", "Models to tune", options, width=350)
    if chosen == "all":
        return plan
    selection = selections.unpinned(workspace.selection, library().runs())
    spec = selection.specs[LETTERS.index(chosen)]
    return benchmark_plan.plan(library(), selection._replace(specs=(spec,)))


def form(workspace: Workspace, plan: BenchmarkPlan) -> int | None:
    """Shows the time limit, the option of an 8-bit KV cache, and the Tune button.

    Returns the job's id if the button has just started one.
    """
    places = [place for place, spec in plan.candidates.items() if not spec.endpoint]
    if not places:
        show.note("Only a model that Sizeup starts can be tuned, and not an endpoint.")
        return None
    if why_not := tuning.why_not_tunable(plan.workload):
        show.note(why_not)
        return None
    task, assumptions = workspace.task(), workspace.draft.assumptions
    with st.container(horizontal=True, vertical_alignment="bottom"):
        default_minutes, label = (
            f"{DEFAULT_BUDGET_S / 60:.0f}",
            "Minutes for each model" if len(places) > 1 else "Minutes",
        )
        minutes = extras.number_box(
            workspace,
            "tune_minutes",
            label,
            0.1,
            MAX_MINUTES,
            placeholder=default_minutes,
            width=200,
        )
        help_text = "It can change answers. With a task, it is dropped if it costs accuracy."
        may_change_answers = extras.checkbox(
            workspace, "tune_kv", "Also try an 8-bit KV cache", help=help_text
        )
    if not (may_change_answers and task and library().items(task.digest)):
        task = None  # it is only used to check a setting that can change answers
    scope = TuningScope(
        may_change_answers=may_change_answers, tolerated_loss_pts=assumptions.tolerated_loss_pts
    )
    budget_s = 60 * minutes if minutes else DEFAULT_BUDGET_S
    order = tuning.as_tuning(
        replace(plan.order(places, assumptions.sla, budget_s), task=task), scope
    )
    busy = jobs.under_way(library(), order)
    running = all(spec in busy for spec in order.candidates)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        name = catalogue.display_name(order.candidates[0].model).rpartition("/")[2][:30]
        who = {1: show.escape_label(name), 2: "both"}.get(len(order.candidates), "all")
        label = "Tuning…" if running else f"Tune {who}"
        clicked = st.button(
            label, key="tune", type="primary", disabled=running or bool(plan.problem)
        )
        longest = wording.duration(budget_s * len(order.candidates))
        where = "" if plan.hardware == UNKNOWN_GPU else f" on {plan.hardware}"
        show.line(plan.problem or f"Takes up to {longest}{where}.")
    if clicked and not running:
        with show.catch_input_errors():
            return actions.start_job(order)
    return None


def _relevant_tunings(workspace: Workspace) -> list[Tuning]:
    """Returns the tuning behind each candidate's evidence, or its newest on this workload."""
    stored, by_id = tuning.stored(library()), {}
    for candidate in workspace.candidates():
        part = candidate.run.part_of if candidate.run else None
        of_this_model = (
            model_tuning
            for model_tuning in stored.values()
            if model_tuning.model == candidate.evidence.model and model_tuning.trials
            if not workload_differences(model_tuning.workload, workspace.workload)
        )
        if model_tuning := (stored.get(part.tuning) if part else None) or next(of_this_model, None):
            by_id[model_tuning.id] = model_tuning
    return list(by_id.values())


def show_result(workspace: Workspace, model_tuning: Tuning) -> None:
    """Shows what a tuning gained, which settings mattered, and its trials."""
    show.line(report.title(model_tuning), "title")
    decision = _tuned_against_baseline(workspace, model_tuning)
    show.line(
        f"{report.headline(model_tuning)} {report.saving(decision) if decision else ''}".strip(),
        "reason",
    )
    show.sections([report.what_mattered(model_tuning), report.trials_section(model_tuning)])


def _tuned_against_baseline(workspace: Workspace, model_tuning: Tuning) -> Decision | None:
    """Compares the tuned run with its baseline, or returns None if the tuning lacks either.

    It uses the tuning's own SLA, with the page's traffic and prices.
    """
    runs, draft = (
        library().load_all(tuning.runs_to_compare(library(), model_tuning)),
        workspace.draft,
    )
    if not runs:
        return None
    assumptions = replace(
        draft.assumptions, sla=model_tuning.sla, min_accuracy_pct=None, tolerated_loss_pts=None
    )
    if assumptions.traffic_by == "users" and not runs[0].workload.has_sessions:
        assumptions = replace(assumptions, traffic_by="peak", peak_rps=None)
    candidates = [Candidate(evidence_from(run)) for run in runs]
    return decide(pricing.question_of(library(), candidates, assumptions, draft.price_book))
