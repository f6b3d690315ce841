"""The catalogue on the user's card, with a tick box for each model and precision."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from bench import wording
from bench.compare.examples import PLACEHOLDERS
from bench.compare.report import shortlist as report
from bench.compare.report.shortlist import Row
from bench.core.assumptions import MAX_CANDIDATES
from bench.core.candidate import CandidateSpec
from bench.core.setups import EngineSettings
from bench.export.markup import render_macro
from bench.service import benchmark_plan, shortlists
from bench.service.resolver import Selection
from bench.ui import benchmark, controls, extras, fields, nav, prices, show
from bench.ui.server import library
from bench.ui.state import Workspace


def shortlist(space: Workspace) -> None:
    given, waiting = space.draft.given, st.empty()

    def progress(done: int, total: int) -> None:
        waiting.progress(done / total, f"Estimating each model, once: {done} of {total}")

    rows = shortlists.shortlist(library(), space.gpu, space.workload, given, PLACEHOLDERS, progress)
    waiting.empty()
    headline, reason, caveats = report.summary(rows, space.gpu, given)
    left, right = st.columns([7, 5], gap="medium")
    with left:
        show.line(headline, "headline")
        show.line(reason, "reason")
        if caveats:
            show.note("\n".join(caveats), "warning")
    with right:
        sides = [row.entry.assessment for row in rows if row.entry]
        controls.traffic_volume(space.draft)
        things = prices.hardware_of(sides)
        prices.servers(space.draft, things)
    ticked = extras.listed(space, "ticked")
    _buttons(space, [row for key in ticked for row in rows if row.key == key])
    with st.container(gap="xsmall"):
        for row, line in zip(rows, report.lines(rows, given), strict=True):
            with st.container(horizontal=True, wrap=False, gap="xsmall"):
                tick = partial(_tick, space, row.key)
                tie = fields.bound(space.draft, f"tick-{row.key}", row.key in ticked, tick)
                too_big = bool(row.fit and not row.fit.fits) and row.key not in ticked
                st.checkbox(row.name, label_visibility="collapsed", disabled=too_big, **tie)
                st.html(render_macro("shortlisted", line))


def _tick(space: Workspace, key: str, ticked: bool) -> None:
    others = [other for other in extras.listed(space, "ticked") if other != key]
    extras.keep_list(space, "ticked", others + [key] * ticked)


def _buttons(space: Workspace, ticked: Sequence[Row]) -> None:
    specs = (
        CandidateSpec(model=x.model.name, settings=EngineSettings(precision=x.precision))
        for x in ticked
    )
    selection = Selection(tuple(specs), space.gpu, space.workload)
    ready = 2 <= len(ticked) <= MAX_CANDIDATES
    plan = benchmark_plan.plan(library(), selection) if ready else None
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Compare them", type="primary", disabled=not ready):
            space.ask_of_evidence(selection)
            nav.switch(space, nav.COMPARE)
        can_start = plan and plan.missing and not plan.problem
        if st.button("Benchmark them", disabled=not can_start) and plan and can_start:
            with show.bad_input():
                benchmark.start(space, plan, plan.missing)
                nav.switch(space, nav.COMPARE)
        if plan is None:
            show.line(f"Tick 2 to {MAX_CANDIDATES} of them; {len(ticked)} so far.")
        else:
            names = wording.listed([row.name_in_a_list for row in ticked])
            show.line(f"{names}. {plan.problem or benchmark.about(space, plan)}")
