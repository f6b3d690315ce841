"""Draws the "Should we self-host?" tab: the answer, its costs, and every model's best set-up."""

import streamlit as st
from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.plan import report
from bench.plan.decision import Plan
from bench.plan.options import PlanOption
from bench.service import plans
from bench.service.plans import PlanSearch
from bench.service.resolver import Selection
from bench.ui import extras, nav, plan_form, show, task_form
from bench.ui.server import library
from bench.ui.share_form import share_form
from bench.ui.state import Workspace

INVITATION = (
    "Pick the workload above that is most like your requests, and give your traffic and your API "
    "bill. Sizeup searches every model on every card that has a price."
)


def plan_tab(workspace: Workspace) -> None:
    try:
        search = plan_form.search_of(workspace)
    except InputError as error:
        workspace.extras.pop(plan_form.THINKING, None)
        return show.note(f"Ignored in the address: {error}", "warning")
    plan_form.main_inputs(workspace, search)
    more_inputs, answer, found = st.container(gap="xsmall"), st.container(), None
    with answer, show.catch_input_errors():
        if workspace.has_own_traffic:
            found = _found(search)
            _show_plan(workspace, search, found)
        else:
            show.line(report.TITLE, "headline")
            show.line(INVITATION, "reason")
    lead = found.lead if found else None
    with more_inputs:
        card = hardware.read(lead.assessed.hardware or "").card_name if lead else None
        plan_form.more_inputs(workspace, search, card)


def _found(search: PlanSearch) -> Plan:
    """Searches with a progress bar, unless nothing has changed since the last rerun."""
    bar = st.empty()

    def progress(done: int, total: int) -> None:
        bar.progress(done / total, f"Searching each model's set-ups: {done} of {total}")

    key = ("plan", library().revision(), repr(library().price_book()), repr(search))
    found = library().remember(key, lambda: plans.find_plan(library(), search, progress))
    bar.empty()
    return found


def _show_plan(workspace: Workspace, search: PlanSearch, plan: Plan) -> None:
    left, right = st.columns([7, 5], gap="medium")
    with left:
        show.answer(report.summary(plan))
    with right:
        if plan.lead:
            show.chart(report.cumulative_chart(plan, plan.lead), "cumulative")
        with st.container(horizontal=True, vertical_alignment="center"):
            sharing = st.popover(
                "Share", icon=":material/link:", key="share-plan", on_change="rerun"
            )
            task_form.picker(workspace)
        if sharing.open:
            with sharing:
                share_form(workspace, plan.question, report.TITLE, plan.not_costed)
    if plan.lead:
        _open_in_compare(workspace, search, plan, plan.lead)
    show.sections(
        [
            report.options_section(plan) if plan.options else None,
            *report.cost_sections(plan),
            report.left_out_section(plan),
            report.other_notes_section(plan),
            report.assumptions_section(plan),
        ]
    )


def _open_in_compare(
    workspace: Workspace, search: PlanSearch, plan: Plan, lead: PlanOption
) -> None:
    """Offers each option on the Compare page, where it can be benchmarked and scored."""
    by_model = {option.model: option for option in plan.options}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        names = {name: name for name in by_model}
        label = "Benchmark an option, or score its answers"
        option = by_model[
            extras.select(workspace, "plan_open", label, names, lead.model, width=320)
        ]
        if not st.button("Open in Compare", type="primary"):
            return
    own = plans.spec_of(option)
    specs = [replace(own, model=catalogue.display_name(own.model), gpu=None)]
    if search.api:
        specs.append(CandidateSpec(model=search.api))
    assumptions = option.assumptions
    workspace.select_from_evidence(
        Selection(tuple(specs), own.gpu, search.workload), assumptions.sla
    )
    workspace.draft.enter(pay=assumptions.pay, spares=assumptions.spares)
    nav.switch(workspace, nav.COMPARE)
