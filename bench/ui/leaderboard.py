"""Draws the leaderboard tab, which ranks every stored run of the workload on any hardware."""

from typing import cast

import streamlit as st

from bench.compare.leaderboard import leading_group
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
    draft = workspace.draft
    left, right = st.columns([8, 4], gap="medium")
    with right:
        rank_by = cast(RankBy, extras.select(workspace, "rank_by", "Rank by", RANKINGS))
        controls.traffic_volume(draft)
        controls.licence(draft)
    with left, st.spinner("Working out capacities"):
        board = ranking.rank(
            library(), workspace.workload, draft.assumptions, rank_by, draft.price_book
        )
    assumptions = board.assumptions
    entries, candidates = board.entries, [entry.assessment for entry in board.entries]
    with right:
        targets = prices.hardware_targets(candidates)
        prices.server_prices(draft, sorted(targets, key=lambda target: target.key)[:ROWS_SHOWN])
    with left:
        if not entries:
            return show.note(f"The store has no run of {workspace.workload.label} yet.")
        headline, caveats = leaderboard_table.board_summary(entries, rank_by)
        show.line(headline, "headline")
        show.line("This ranks every set-up that has a stored run of this workload.", "reason")
        if caveats:
            show.note("\n".join(caveats), "warning")
        with st.container(horizontal=True):
            leaders = [entry.assessment for entry in leading_group(entries)]
            counts = sorted({2, min(len(leaders), MAX_CANDIDATES)}) if len(leaders) >= 2 else []
            for count in counts:
                top = [leaders[:count]]
                if st.button(
                    f"Compare the top {count}", on_click=workspace.compare_ranked, args=top
                ):
                    nav.switch(workspace, nav.COMPARE)
    show.table(leaderboard_table.board_table(entries[:ROWS_SHOWN], assumptions, rank_by))
    if footnote := leaderboard_table.board_footnote(entries[:ROWS_SHOWN], assumptions):
        show.line(footnote)
    if len(entries) > ROWS_SHOWN:
        show.line(f"The first {ROWS_SHOWN} of {len(entries):,}. `sizeup rank` lists them all.")
    show.charts([leaderboard_table.pareto_chart(entries, assumptions)], "board")
