"""Draws the leaderboard tab, which ranks every stored run of the workload on any hardware."""

from typing import cast

import streamlit as st

from bench.compare.report import leaderboard_table
from bench.compare.request import RankBy
from bench.core.assumptions import MAX_CANDIDATES
from bench.service import ranking
from bench.ui import controls, extras, nav, prices, show
from bench.ui.server import library
from bench.ui.state import Workspace

ROWS_SHOWN = 100
RANKINGS = {"cost": "Cost", "capacity": "Capacity", "tokens": "Tokens/s"}


def leaderboard(workspace: Workspace) -> None:
    draft, assumptions = workspace.draft, workspace.draft.assumptions
    left, right = st.columns([8, 4], gap="medium")
    with right:
        rank_by = cast(RankBy, extras.select(workspace, "rank_by", "Rank by", RANKINGS))
        controls.traffic_volume(draft)
    with left, st.spinner("Working out capacities"):
        board = ranking.rank(library(), workspace.workload, assumptions, rank_by, draft.price_book)
    entries, candidates = board.entries, [entry.assessment for entry in board.entries]
    with right:
        targets = prices.hardware_targets(candidates)
        prices.server_prices(draft, sorted(targets, key=lambda target: target.key)[:ROWS_SHOWN])
    with left:
        if not entries:
            return show.note(f"No run is of {workspace.workload.label} yet. Pick another workload.")
        headline, caveats = leaderboard_table.board_summary(entries, rank_by)
        show.line(headline, "headline")
        show.line("Every stored run of this workload, on any hardware.", "reason")
        if caveats:
            show.note("\n".join(caveats), "warning")
        with st.container(horizontal=True):
            counts = (
                sorted({2, min(len(candidates), MAX_CANDIDATES)}) if len(candidates) >= 2 else []
            )
            for count in counts:
                top = [candidates[:count]]
                if st.button(
                    f"Compare the top {count}", on_click=workspace.compare_ranked, args=top
                ):
                    nav.switch(workspace, nav.COMPARE)
    show.table(leaderboard_table.board_table(entries[:ROWS_SHOWN], assumptions, rank_by))
    if len(entries) > ROWS_SHOWN:
        show.line(f"The first {ROWS_SHOWN} of {len(entries):,}. `sizeup rank` lists them all.")
    show.charts([leaderboard_table.pareto_chart(entries, assumptions)], "board")
