"""Draws the "My own cards" popover, where the user says which GPUs they already have."""

from typing import Any

import streamlit as st
from msgspec.structs import replace

from bench.core import hardware
from bench.core.hardware import UNKNOWN_GPU
from bench.formats import list_prices
from bench.service import layouts, selections
from bench.service.resolver import Selection
from bench.ui import address, fields, show
from bench.ui.server import library
from bench.ui.state import Workspace

NO_CARDS = "none"
USUAL_COUNTS = (1, 2, 3, 4, 8)


def own_cards(workspace: Workspace) -> None:
    owned = workspace.draft.assumptions.own_cards
    popover = st.popover("My own cards", type="tertiary", key="own-cards", on_change="rerun")
    if not popover.open:
        return
    with popover:
        own_cards_box(workspace, width=320)
        if owned and hardware.read(owned).count > 1:
            _layout_buttons(workspace, owned)


def own_cards_box(workspace: Workspace, **settings: Any) -> None:
    owned = workspace.draft.assumptions.own_cards
    card = hardware.read(owned or workspace.gpu)
    counts = () if workspace.gpu == UNKNOWN_GPU else USUAL_COUNTS
    names = [*(card.with_count(count).name for count in counts), *filter(None, [owned])]
    fields.select(
        workspace.draft,
        "own_cards",
        "Cards that you own",
        {NO_CARDS: "None"} | {name: name for name in names},
        owned or NO_CARDS,
        lambda name: _set_own_cards(workspace, name),
        accept_new_options=True,
        help="Pick or type them, as in 2x RTX 4090. The answer says if they are enough.",
        **settings,
    )
    fields.show_error(workspace.draft, "own_cards")


def _set_own_cards(workspace: Workspace, name: str) -> None:
    """Records the cards that the user owns, and moves the comparison onto them."""
    owned = None if name == NO_CARDS else address.checked_gpu(name)
    workspace.draft.enter(own_cards=owned)
    if owned:
        card = hardware.read(owned).card_name
        workspace.select(
            on_own_cards(workspace, selections.on_gpu(workspace.selection, library().runs(), card))
        )


def on_own_cards(workspace: Workspace, selection: Selection) -> Selection:
    """Returns the selection with each model on the fewest of the user's cards that hold it.

    A selection that is for another GPU is returned unchanged.
    """
    owned, sla = workspace.draft.assumptions.own_cards, workspace.draft.assumptions.sla
    if not owned or selection.gpu != hardware.read(owned).card_name:
        return selection
    specs = layouts.on_own_cards(library(), selection.specs, owned, workspace.workload, sla)
    # A model on the selection's own GPU need not name it.
    placed_specs = (
        replace(spec, gpu=None) if spec.gpu == selection.gpu and not spec.endpoint else spec
        for spec in specs
    )
    return selection._replace(specs=tuple(placed_specs))


def _layout_buttons(workspace: Workspace, owned: str) -> None:
    """Shows a button for each model that compares the ways to spread it over the cards."""
    selection = selections.unpinned(workspace.selection, library().runs())
    models = {
        spec.model: spec
        for spec in selection.specs
        if not (spec.endpoint or list_prices.names_an_api(spec.model))
    }

    def compare(name: str) -> None:
        workspace.select(selection._replace(specs=tuple(layouts.layouts(models[name], owned))))
        st.session_state["own-cards"] = False

    show.line("Compare replicas with one server across the cards, for:")
    for name in models:
        st.button(show.escape_label(name), f"layouts-{name}", on_click=compare, args=(name,))
