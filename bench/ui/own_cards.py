"""The "I have several cards" box beside the question."""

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

NONE = "none"
USUAL_COUNTS = (1, 2, 3, 4, 8)


def own_cards(space: Workspace) -> None:
    owned = space.draft.given.own_cards
    box = st.popover("My own cards", type="tertiary", key="own-cards", on_change="rerun")
    if not box.open:
        return
    card = hardware.read(owned or space.gpu)
    counts = () if space.gpu == UNKNOWN_GPU else USUAL_COUNTS
    names = [*(card.with_count(count).name for count in counts), *filter(None, [owned])]
    with box:
        fields.select(
            space.draft,
            "own_cards",
            "Cards that you own",
            {NONE: "None"} | {name: name for name in names},
            owned or NONE,
            lambda name: _take(space, name),
            accept_new_options=True,
            help="Pick one, or type such as 2x RTX 4090. The verdict says if they are enough.",
            width=320,
        )
        fields.show_error(space.draft, "own_cards")
        if owned and card.count > 1:
            _layout_buttons(space, owned)


def _take(space: Workspace, name: str) -> None:
    owned = None if name == NONE else address.checked_gpu(name)
    space.draft.enter(own_cards=owned)
    if owned:
        card = hardware.read(owned).card_name
        space.ask(placed(space, selections.on_gpu(space.selection, library().runs(), card)))


def placed(space: Workspace, selection: Selection) -> Selection:
    """With each model on the fewest of the user's cards that hold it, if it is about those."""
    owned, sla = space.draft.given.own_cards, space.draft.given.sla
    if not owned or selection.gpu != hardware.read(owned).card_name:
        return selection
    specs = layouts.on_own_cards(library(), selection.specs, owned, space.workload, sla)
    own = (replace(x, gpu=None) if x.gpu == selection.gpu and not x.endpoint else x for x in specs)
    return selection._replace(specs=tuple(own))


def _layout_buttons(space: Workspace, owned: str) -> None:
    selection = selections.unpinned(space.selection, library().runs())
    models = {
        x.model: x for x in selection.specs if not (x.endpoint or list_prices.names_an_api(x.model))
    }

    def compare(name: str) -> None:
        space.ask(selection._replace(specs=tuple(layouts.layouts(models[name], owned))))
        st.session_state["own-cards"] = False

    show.line("Compare replicas with one server across the cards, for:")
    for name in models:
        st.button(show.plain(name), f"layouts-{name}", on_click=compare, args=(name,))
