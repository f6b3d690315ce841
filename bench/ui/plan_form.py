"""Draws the inputs of the "Should we self-host?" tab, and turns them into a search."""

from typing import cast

import streamlit as st
from msgspec.structs import replace

from bench.core import catalogue, hardware, list_rents
from bench.core.assumptions import PAYMENT_METHODS, PaymentMethod
from bench.core.setups import THINKING_TOKENS, EngineSettings
from bench.formats import list_prices
from bench.plan.decision import with_usual_terms
from bench.plan.request import TOLERATED_LOSS_PTS
from bench.service import selections
from bench.service.plans import PlanSearch
from bench.ui import controls, extras, fields, prices, show, task_form
from bench.ui.own_cards import own_cards_box
from bench.ui.server import library
from bench.ui.state import Workspace

API, MODELS, GPUS, PAY, CARD, THINKING = (
    f"plan_{name}" for name in ("api", "models", "gpus", "pay", "card", "thinking")
)
"""The tab's query parameters."""
NO_API, ANY_WAY = "none", "any"
_WAYS: dict[str, str] = {ANY_WAY: "Whichever costs least", **cast(dict[str, str], PAYMENT_METHODS)}


def _apis() -> dict[str, str]:
    return {NO_API: "None"} | {name: name for name in list_prices.all_listed()}


def _gpus() -> list[str]:
    return list(dict.fromkeys([*list_rents.listed_cards(), *(x.name for x in hardware.gpus())]))


def search_of(workspace: Workspace) -> PlanSearch:
    """Returns what the tab asks. Names in the address that it does not offer are passed over."""
    draft, task = workspace.draft, workspace.task()
    assumptions = with_usual_terms(draft.assumptions, "spares" in draft.entered, task is not None)
    api = extras.selected_option(workspace, API, _apis()) if API in workspace.extras else NO_API
    if api != NO_API:
        assumptions = replace(assumptions, api_spend=None)
    way, models = (
        extras.selected_option(workspace, PAY, _WAYS),
        selections.choices(library()).models,
    )
    tokens = workspace.extras.get(THINKING, "")
    return PlanSearch(
        workload=workspace.workload,
        assumptions=assumptions,
        api=None if api == NO_API else list_prices.PREFIX + api,
        models=tuple(name for name in extras.get_list(workspace, MODELS) if name in models),
        gpus=tuple(name for name in extras.get_list(workspace, GPUS) if name in _gpus()),
        pay=None if way == ANY_WAY else cast(PaymentMethod, way),
        settings=EngineSettings(thinking_tokens=int(tokens) if tokens.isdecimal() else None),
        task=task,
    )


def main_inputs(workspace: Workspace, search: PlanSearch) -> None:
    """Shows the traffic and the API, which a first answer needs, and the cost of staff time."""
    draft = workspace.draft
    traffic, spend, api, staff = st.columns(4, vertical_alignment="top")
    with traffic:
        _traffic_box(workspace)
    with spend:
        if search.api:
            st.text_input("Your API bill", disabled=True, placeholder="from the model's prices")
        else:
            controls.api_spend(draft)
    with api:
        help_text = "Its list price, or the price that you saved for it, replaces your bill."
        extras.select(workspace, API, "Or the hosted model", _apis(), help=help_text)
    with staff:
        controls.staff_cost(draft)


def _traffic_box(workspace: Workspace) -> None:
    """Asks for requests a day, or for users, unless the traffic was given in another form."""
    draft = workspace.draft
    form = draft.assumptions.traffic_by
    if workspace.has_own_traffic and form in ("peak", "profile"):
        return controls.traffic_volume(draft)
    field, label = (
        ("users", "Users at once") if form == "users" else ("requests_per_day", "Requests a day")
    )

    def change(amount: float | None) -> None:
        draft.enter(**{field: amount}, traffic_by="users" if form == "users" else "day")

    value = getattr(draft.assumptions, field) if workspace.has_own_traffic else None
    fields.number_box(draft, field, label, value, change)


def more_inputs(workspace: Workspace, search: PlanSearch, usual_card: str | None) -> None:
    """Shows the rest, folded. `usual_card` is the one whose prices are offered first."""
    if workspace.has_task:
        task_form.details(workspace, is_evaluated=True)
        _accuracy_boxes(workspace)
    fold = st.expander(
        "Change the prices, the costs or the search", key="plan-more", on_change="rerun"
    )
    if not fold.open:
        return
    draft = workspace.draft
    demand, money, owning, scope = fold.columns(4, gap="medium")
    with demand:
        show.line("Traffic and spares", "title")
        fields.assumption_box(draft, "growth_pct", "Growth a month (%)")
        if not draft.assumptions.follows_profile:
            fields.assumption_box(
                draft, "peak_factor", "Peak factor", help="Peak ÷ average traffic."
            )
        fields.number_box(
            draft,
            "spares",
            "Spare servers",
            search.assumptions.spares,
            lambda spares: draft.enter(spares=fields.to_integer(spares, "Spare servers") or 0),
            help="Kept idle, in case one fails.",
        )
        controls.currency(draft)
    with money:
        show.line("Your prices", "title")
        cards = {name: name for name in _gpus()}
        default = usual_card if usual_card in cards else ""
        prices.card_prices(
            draft, extras.select(workspace, CARD, "For this card", cards, default or "")
        )
        extras.select(workspace, PAY, "Way to pay", _WAYS)
        own_cards_box(workspace)
    with owning:
        show.line("If you buy", "title")
        controls.ownership(draft)
    with scope:
        show.line("What to search", "title")
        extras.multiselect(
            workspace, MODELS, "Models", [x.name for x in catalogue.models().values()]
        )
        extras.multiselect(workspace, GPUS, "Cards", _gpus())
        controls.licence(draft)
        help_text = "Models that always think are left out until you say for how long."
        extras.integer_box(
            workspace,
            THINKING,
            "Thinking tokens an answer",
            1,
            int(THINKING_TOKENS.high),
            help=help_text,
        )


def _accuracy_boxes(workspace: Workspace) -> None:
    draft = workspace.draft
    usual = "not set" if draft.assumptions.min_accuracy_pct else f"{TOLERATED_LOSS_PTS:g}"
    with st.container(horizontal=True):
        fields.assumption_box(draft, "min_accuracy_pct", "Minimum accuracy (%)", optional=True)
        fields.assumption_box(
            draft, "tolerated_loss_pts", "Tolerated loss (points)", optional=True, placeholder=usual
        )
