"""Draws the button that benchmarks the models that have no matching run yet."""

from collections.abc import Collection, Mapping, Sequence

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.core.hardware import UNKNOWN_GPU
from bench.core.job_order import default_token_limit
from bench.core.sla import Sla
from bench.core.task import Task
from bench.measure import gpu
from bench.service import hosted_apis, jobs
from bench.service.benchmark_plan import BenchmarkPlan
from bench.ui import actions, set_up, show
from bench.ui.key_fields import key_fields
from bench.ui.server import library
from bench.ui.state import Workspace


def start(
    workspace: Workspace,
    plan: BenchmarkPlan,
    places: Sequence[int],
    api_keys: Mapping[str, str] | None = None,
    task: Task | None = None,
) -> None:
    """Starts benchmarking the candidates at these places, and evaluating them if given a task.

    The page switches to the comparison that the job will answer, so the result shows by itself.
    """
    order = plan.order(places, workspace.draft.assumptions.sla, set_up.budget_s(workspace))
    token_limit = default_token_limit(workspace.task(), order.workload)
    job_id = actions.start_job(
        replace(order, task=task, task_token_limit=token_limit), typed_keys=api_keys
    )
    workspace.select_from_evidence(plan.result, order.sla)
    workspace.await_job(job_id)


def is_running(plan: BenchmarkPlan) -> bool:
    """Returns whether everything that the button would start is already under way."""
    places = plan.missing or list(plan.candidates)
    if not places:
        return False
    busy = jobs.under_way(library(), plan.order(places, Sla(), 1))
    return all(plan.candidates[place] in busy for place in places)


def button(
    workspace: Workspace, plan: BenchmarkPlan, running: bool, unevaluated: Collection[int] = ()
) -> Mapping[str, str]:
    """Shows the Benchmark button and its API key fields, and returns the keys by endpoint.

    The `unevaluated` places get key fields too, for the Evaluate button below.
    """
    if not plan.candidates:
        return {}
    places = plan.missing or list(plan.candidates)
    task = workspace.task() if set(plan.missing) & set(unevaluated) else None
    places_needing_keys = [*unevaluated] if running else [*places, *unevaluated]
    with st.container(horizontal=True):
        api_keys = key_fields(
            [plan.candidates[place] for place in places_needing_keys], "benchmark"
        )
    shown_ids = {evidence.id for evidence in workspace.evidence()}
    shows_own_run = any(match and match.run.id in shown_ids for match in plan.closest.values())
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if not plan.missing and not shows_own_run and workspace.selection != plan.result:
            st.button(
                "Show your measurements",
                type="primary",
                on_click=workspace.select_from_evidence,
                args=[plan.result],
            )
            show.line("You have benchmarked these on this workload.")
            return api_keys
        verb = "Benchmark and evaluate" if task else "Benchmark"
        # No callback here, since its arguments would miss a key typed just before the click.
        clicked = st.button(
            "Benchmarking…" if running else _label(workspace, plan, verb),
            key="benchmark",
            type="primary" if plan.missing else "secondary",
            disabled=running or bool(plan.problem),
        )
        if not running:
            show.line(caption(workspace, plan))
    if plan.hardware and not jobs.active(library()) and (busy_warning := _busy_gpu_warning(plan)):
        show.note(busy_warning, "warning")
    if spending := hosted_apis.spending_warning(plan.candidates[place] for place in plan.missing):
        show.note(spending, "warning")
    if clicked and not running:
        with show.catch_input_errors():
            start(workspace, plan, places, api_keys, task)
            st.rerun()
    return api_keys


def _label(workspace: Workspace, plan: BenchmarkPlan, verb: str) -> str:
    everyone = {1: "it", 2: "both"}.get(len(plan.candidates), "all")
    if not plan.missing:
        return f"{verb} {everyone} again"
    if len(plan.missing) == 1:
        return show.escape_label(
            f"{verb} {workspace.models[plan.missing[0]].rpartition('/')[2][:30]}"
        )
    if len(plan.missing) == len(plan.candidates):
        return f"{verb} {everyone}"
    return f"{verb} the {len(plan.missing)} missing"


def caption(workspace: Workspace, plan: BenchmarkPlan) -> str:
    """Says how long the benchmark takes and where, or why it cannot or need not run."""
    if plan.problem:
        return f"{plan.problem.partition('. ')[0].removesuffix('.')}. The Set-up tab says more."
    total_time = f"about {wording.duration(len(plan.missing) * set_up.budget_s(workspace))}"
    if not plan.missing:
        ages = (wording.age(match.run.created_at) for match in plan.closest.values() if match)
        return f"Loaded from the cache, measured {wording.listed(list(dict.fromkeys(ages)))}."
    if plan.on_cluster:
        time_each = wording.duration(set_up.budget_s(workspace))
        return (
            f"Each takes about {time_each}, on a host of its own in the cluster ({plan.hardware})."
        )
    if plan.hardware in (None, UNKNOWN_GPU):
        return f"It takes {total_time}."
    other_gpu = "" if plan.hardware == workspace.gpu else f", and not on the {workspace.gpu}"
    return f"It takes {total_time}, on this machine's {plan.hardware}{other_gpu}."


def _busy_gpu_warning(plan: BenchmarkPlan) -> str | None:
    """Warns if something else is using the cards of this machine that the benchmark needs."""
    if not plan.missing or plan.on_cluster:
        return None
    count = max(spec.settings.tensor_parallel_size for spec in plan.candidates.values())
    return gpu.busy_warning(gpu.visible_cards()[:count])
