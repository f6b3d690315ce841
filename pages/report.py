"""Shows a shared link's frozen report, and lets the reader try other numbers on a copy."""

from functools import partial

import streamlit as st

from bench import wording
from bench.compare.assess import assess_servers
from bench.compare.pricing import repriced
from bench.compare.snapshot import Snapshot
from bench.core.errors import InputError
from bench.core.money import Currency
from bench.export.markup import DETAILS_TITLE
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

st.set_page_config(page_title=original.report.title)
question = original.question
original_assumptions, draft_name = question.assumptions, f"copy-{link_id}"
if draft_name not in st.session_state or state.is_history_navigation():
    query = st.query_params.to_dict()
    new_draft = draft_from(query, original_assumptions, draft_name)
    st.session_state[draft_name] = new_draft
    # An address from release 0.1.0 names a price's currency only if the reader changed it.
    currencies: dict[str, Currency] = {
        candidate.letter: price.money.currency
        for candidate in original.frozen_servers()
        for price in candidate.prices.values()
    }
    new_draft.read_price_book(query, question.evidence, by_run=True, currencies=currencies)
draft: Draft = st.session_state[draft_name]
show.pending_notes(draft)


def snapshot_if_still_shared() -> Snapshot:
    """Returns the snapshot for a download, or raises if the link has since been revoked.

    Streamlit makes a download outside the page's run, perhaps long after it.
    """
    open_link(library(), link_id)
    return snapshot


def go_back() -> None:
    """Discards the reader's changes."""
    st.session_state[draft_name] = Draft(original_assumptions, draft_name)


changes = to_query(draft.assumptions, original_assumptions)
changes |= draft.price_book_query(question.evidence)
changed_question = repriced(question.assuming(draft.assumptions), draft.price_book)
snapshot = sharing.as_copy(original, changed_question) if changes else original
with st.container():
    if changes:
        show.note("This is a copy with other assumptions. To share it, send this page's address.")
        st.button("Back to the original", on_click=go_back)
report = snapshot.report
if report.brief:
    show.brief(report)
else:
    show.summary(report)
with st.expander("Try other numbers, on a copy"):
    if question.is_a_plan:
        show.line(f"A copy chooses among {wording.count(len(original.ways_paid), 'set-up')} only.")
    if original_assumptions.batch_requests:
        controls.batch(draft)
    controls.traffic_volume(draft)
    if original_assumptions.peak:
        controls.growth(draft)
    if original_assumptions.api_spend:
        controls.original_api_spend(draft)
    price_targets = prices.hardware_targets(assess_servers(changed_question))
    prices.server_prices(draft, price_targets, save=partial(prices.save_in_draft, draft))
    controls.fleet(draft)
    controls.staff_cost(draft)
    if any(candidate.score for candidate in question.candidates):
        with st.container(horizontal=True):
            fields.assumption_box(draft, "min_accuracy_pct", "Minimum accuracy (%)", optional=True)
            fields.assumption_box(
                draft, "tolerated_loss_pts", "Tolerated loss (points)", optional=True
            )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        sla_controls.limits(draft)
    sla_controls.errors(draft)
with st.expander(DETAILS_TITLE) if report.brief else st.container():
    if report.brief:
        show.behind_the_brief(report)
    show.charts(report.charts, "report")
    show.sections(report.sections)
show.line(f"Made with Sizeup on {original.created_at:%Y-%m-%d}.")
sharing.download_buttons(snapshot_if_still_shared)
if st.query_params.to_dict() != {"link": link_id, **changes}:
    st.query_params.from_dict({"link": link_id, **changes})
