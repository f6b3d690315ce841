"""The one button that benchmarks what is missing."""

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
    space: Workspace,
    plan: BenchmarkPlan,
    places: Sequence[int],
    keys: Mapping[str, str] | None = None,
    task: Task | None = None,
) -> None:
    """The question becomes the one that the job will answer, so its result shows by itself."""
    order = plan.order(places, space.draft.given.sla, set_up.budget_s(space))
    limit = default_token_limit(space.task(), order.workload)
    job_id = actions.start_job(replace(order, task=task, task_token_limit=limit), typed_keys=keys)
    space.ask_of_evidence(plan.result)
    space.await_job(job_id)


def is_running(plan: BenchmarkPlan) -> bool:
    """Whether all that the button would start is under way."""
    places = plan.missing or list(plan.sides)
    busy = jobs.under_way(library(), plan.order(places, Sla(), 1)) if places else {}
    return bool(places) and all(plan.sides[place] in busy for place in places)


def button(
    space: Workspace, plan: BenchmarkPlan, running: bool, unevaluated: Collection[int] = ()
) -> Mapping[str, str]:
    """Gives the API keys that were typed for it, and for the places that are `unevaluated`."""
    if not plan.sides:
        return {}
    places = plan.missing or list(plan.sides)
    task = space.task() if set(plan.missing) & set(unevaluated) else None
    asked = [plan.sides[place] for place in (*([] if running else places), *unevaluated)]
    with st.container(horizontal=True):
        keys = key_fields(asked, "benchmark")
    shown = {evidence.id for evidence in space.evidence()}
    unseen = not plan.missing and not any(x and x.run.id in shown for x in plan.closest.values())
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if unseen and space.selection != plan.result:
            show_them = {"on_click": space.ask_of_evidence, "args": [plan.result]}
            st.button("Show your measurements", type="primary", **show_them)  # type: ignore[arg-type]
            show.line("You have benchmarked these on this workload.")
            return keys
        # Not by a callback, whose arguments would miss a key typed just before the click.
        clicked = st.button(
            "Benchmarking…"
            if running
            else _label(space, plan, "Benchmark and evaluate" if task else "Benchmark"),
            key="benchmark",
            type="primary" if plan.missing else "secondary",
            disabled=running or bool(plan.problem),
        )
        if not running:
            show.line(about(space, plan))
    if plan.hardware and not jobs.active(library()) and (taken := _card_is_taken(plan)):
        show.note(taken, "warning")
    if spending := hosted_apis.spending_warning(plan.sides[place] for place in plan.missing):
        show.note(spending, "warning")
    if clicked and not running:
        with show.bad_input():
            start(space, plan, places, keys, task)
            st.rerun()
    return keys


def _label(space: Workspace, plan: BenchmarkPlan, do: str) -> str:
    everyone = {1: "it", 2: "both"}.get(len(plan.sides), "all")
    if not plan.missing:
        return f"{do} {everyone} again"
    if len(plan.missing) == 1:
        return show.plain(f"{do} {space.models[plan.missing[0]].rpartition('/')[2][:30]}")
    if len(plan.missing) == len(plan.sides):
        return f"{do} {everyone}"
    return f"{do} the {len(plan.missing)} missing"


def about(space: Workspace, plan: BenchmarkPlan) -> str:
    if plan.problem:
        return f"{plan.problem.partition('. ')[0].removesuffix('.')}. The Set-up tab says more."
    takes = f"about {wording.duration(len(plan.missing) * set_up.budget_s(space))}"
    if not plan.missing:
        ages = (wording.age(match.run.created_at) for match in plan.closest.values() if match)
        return f"Loaded from the cache, measured {wording.listed(list(dict.fromkeys(ages)))}."
    if plan.on_cluster:
        each = wording.duration(set_up.budget_s(space))
        return f"Each takes about {each}, on a host of its own in the cluster ({plan.hardware})."
    if plan.hardware in (None, UNKNOWN_GPU):
        return f"It takes {takes}."
    other = "" if plan.hardware == space.gpu else f", and not on the {space.gpu}"
    return f"It takes {takes}, on this machine's {plan.hardware}{other}."


def _card_is_taken(plan: BenchmarkPlan) -> str | None:
    count = max(side.settings.tensor_parallel_size for side in plan.sides.values())
    is_here = plan.missing and not plan.on_cluster
    return gpu.busy_warning(gpu.visible_cards()[:count]) if is_here else None
