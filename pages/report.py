"""A shared link: the frozen report, and a copy whose sliders the reader can move."""

from functools import partial

import streamlit as st

from bench.compare.assess import assess_servers
from bench.compare.pricing import repriced
from bench.compare.snapshot import Snapshot
from bench.core.errors import InputError
from bench.formats.query import to_query
from bench.service.links import open_link
from bench.ui import controls, fields, prices, sharing, show, sla_controls, state
from bench.ui.draft import Draft, draft_from
from bench.ui.server import library

link_id = st.query_params.get("link", "")
try:
    original = open_link(library(), link_id)
except InputError as error:
    show.line("This link does not open", "headline")
    show.note(str(error), "warning")
    st.stop()

asked = original.question
frozen, name = asked.assumptions, f"copy-{link_id}"
if name not in st.session_state or state.came_back():
    st.session_state[name] = draft_from(st.query_params.to_dict(), frozen, name)
    # The address of a copy that 0.1.0 made names a price's currency only if the reader changed it.
    currencies = {
        one.side: price.money.currency
        for one in original.frozen_servers()
        for price in one.prices.values()
    }
    st.session_state[name].read_places(st.query_params.to_dict(), asked.evidence, True, currencies)
draft: Draft = st.session_state[name]
show.problems(draft)


def while_it_is_shared() -> Snapshot:
    """A download is made outside the page's run, perhaps long after it."""
    open_link(library(), link_id)
    return snapshot


def go_back() -> None:
    st.session_state[name] = Draft(frozen, name)


changes = to_query(draft.given, frozen) | draft.by_place(asked.evidence)
copy = repriced(asked.assuming(draft.given), draft.own)
snapshot = sharing.as_copy(original, copy) if changes else original
with st.container():
    if changes:
        show.note("You are looking at a copy with other assumptions. Its address passes it on.")
        st.button("Back to the original", on_click=go_back)
show.summary(snapshot.report)
with st.expander("Try other numbers, on a copy"):
    controls.traffic_volume(draft)
    things = prices.hardware_of(assess_servers(copy))
    prices.servers(draft, things, keep=partial(prices.in_the_copy, draft))
    controls.fleet(draft)
    if any(one.score for one in asked.candidates):
        with st.container(horizontal=True):
            fields.number(draft, "min_accuracy_pct", "Minimum accuracy (%)", optional=True)
            fields.number(draft, "tolerated_loss_pts", "Tolerated loss (points)", optional=True)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        sla_controls.limits(draft)
    sla_controls.errors(draft)
show.charts(snapshot.report.charts, "report")
show.sections(snapshot.report.sections)
show.line(f"Shared with Sizeup on {original.created_at:%Y-%m-%d}.")
sharing.download_buttons(while_it_is_shared)
if st.query_params.to_dict() != {"link": link_id, **changes}:
    st.query_params.from_dict({"link": link_id, **changes})
