"""Draws "My server" on Compare: the form that observes running servers, and what may be cheaper."""

import streamlit as st
from msgspec.structs import replace

from bench.compare.decision import Decision
from bench.core import catalogue, hardware
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.core.option_groups import AssumptionOptions
from bench.observe import report
from bench.observe.request import USUAL_SECONDS, ObserveRequest
from bench.service import plans
from bench.service.cheaper_set_ups import cheaper_than
from bench.service.resolver import Selection
from bench.ui import actions, fields, show
from bench.ui.server import library
from bench.ui.state import Workspace

IS_OPEN = "my-server-is-open"
PROMETHEUS, WATCH = "Read Prometheus's history", "Watch the servers now"
SECONDS = {30: "30 seconds", USUAL_SECONDS: "2 minutes", 600: "10 minutes"}
ABOUT = (
    "Sizeup reads the metrics of vLLM servers that you already run, and says how much room they "
    "have. It sends them no load, and stores neither their addresses nor a password."
)


def button() -> None:
    def toggle() -> None:
        st.session_state[IS_OPEN] = not st.session_state.get(IS_OPEN)

    st.button("My server", key="my-server", type="tertiary", on_click=toggle)


def form(workspace: Workspace) -> None:
    """Shows the form if it is open. What is typed here stays out of the page's address."""
    if not st.session_state.get(IS_OPEN):
        return
    with st.container(border=True, gap="xsmall"):
        show.line(ABOUT)
        source = st.radio(
            "Source", (PROMETHEUS, WATCH), horizontal=True, label_visibility="collapsed"
        )
        with st.form("my-server-form", border=False):
            request, secret = _fields(workspace, source == PROMETHEUS)
            clicked = st.form_submit_button("Read the metrics", type="primary")
        if clicked:
            with show.catch_input_errors():
                _observe(workspace, request, secret)
        _earlier_runs(workspace)


def _fields(workspace: Workspace, has_history: bool) -> tuple[ObserveRequest, str]:
    """Shows the form's fields. Returns what they ask, and the token or password."""
    sla = str(workspace.draft.assumptions.sla) if "sla" in workspace.draft.entered else None
    request = ObserveRequest(assumptions=AssumptionOptions(sla=sla))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if has_history:
            url = st.text_input("Prometheus's address", placeholder="http://prometheus:9090")
            labels = st.text_input("Only these labels", placeholder="such as namespace=prod")
            request = replace(request, prometheus=url.strip(), labels=_words(labels))
        else:
            urls = st.text_input("Each server's address", placeholder="gpu1:8000 gpu2:8000")
            seconds = st.selectbox("Watch for", SECONDS, index=1, format_func=SECONDS.__getitem__)
            request = replace(request, urls=_words(urls), seconds=seconds)
        secret = st.text_input(
            "Token, or USER:PASSWORD",
            type="password",
            placeholder="if it needs one",
            autocomplete="off",
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        gpu = st.selectbox(
            "The cards of one replica",
            [gpu.name for gpu in hardware.gpus()],
            index=None,
            accept_new_options=True,
            placeholder="Needed for costs",
        )
        model = st.text_input("Served name", placeholder="if there are several models")
        checkpoint = st.selectbox(
            "The model behind it",
            [model.name for model in catalogue.models().values()],
            index=None,
            accept_new_options=True,
            placeholder="If its name does not say",
        )
    return replace(request, gpu=gpu, model=model.strip() or None, checkpoint=checkpoint), secret


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _observe(workspace: Workspace, request: ObserveRequest, secret: str) -> None:
    if not (request.urls or request.prometheus):
        raise InputError("Give the address to read the metrics from.")
    bar = st.empty()

    def progress(done_s: float, total_s: float) -> None:
        left = f"{total_s - done_s:.0f} s left. Using the page meanwhile cancels it."
        bar.progress(done_s / total_s, f"Watching: {left}")

    with st.spinner("Reading the metrics"):
        observed = actions.observe(request, progress, secret)
    bar.empty()
    if observed.run is None:
        return show.note(report.too_idle(observed.history), "warning")
    _open(workspace, observed.run.id)
    st.rerun()


def _open(workspace: Workspace, run_id: str) -> None:
    workspace.show_observed(run_id)
    st.session_state[IS_OPEN] = False


def _earlier_runs(workspace: Workspace) -> None:
    """Offers the latest observations, including those that `sizeup observe` made."""
    latest = [run for run in library().runs().values() if run.observation][:3]
    with st.container(horizontal=True):
        for run in latest:
            label = show.escape_label(
                f"Open {run.model}, observed {run.created_at:%Y-%m-%d %H:%M} UTC"
            )
            st.button(
                label, f"open-{run.id}", on_click=_open, args=(workspace, run.id), type="tertiary"
            )


def own_peak(workspace: Workspace) -> None:
    """Offers a box for another peak, while the traffic is the observed one."""

    def change(peak_rps: float | None) -> None:
        if peak_rps is not None:
            workspace.draft.enter(traffic_by="peak", peak_rps=peak_rps)

    if workspace.observation and workspace.draft.assumptions.has_profile:
        fields.number_box(workspace.draft, "own_peak", "Or your own peak (req/s)", None, change)


def cheaper(workspace: Workspace, decision: Decision) -> None:
    """Says whether another card or model would cost less, and offers to compare them."""
    (own,), assumptions = decision.assessments, decision.question.assumptions
    key = ("cheaper", library().revision(), repr(library().price_book()), own.evidence.id)
    with st.spinner("Searching other cards and models"):
        options = library().remember(
            (*key, repr(assumptions), own.price), lambda: cheaper_than(library(), decision)
        )
    if options is None:
        return show.line("To search for a cheaper card, Sizeup needs the model's name and a price.")
    show.line(report.cheaper_set_ups(own, assumptions, options), "reason")
    if options:
        rivals = (
            replace(x, model=catalogue.display_name(x.model)) for x in map(plans.spec_of, options)
        )
        selection = Selection((CandidateSpec(model=own.evidence.id), *rivals))
        st.button("Compare them", type="primary", on_click=workspace.select, args=(selection,))
