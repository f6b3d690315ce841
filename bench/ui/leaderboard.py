"""Every set-up that has a run of the workload, on any hardware, ranked."""

from typing import cast

import streamlit as st

from bench.compare.examples import PLACEHOLDERS
from bench.compare.leaderboard import Ranking
from bench.compare.report import leaderboard_table
from bench.service import ranking
from bench.ui import controls, extras, nav, prices, show
from bench.ui.server import library
from bench.ui.state import Workspace

ROWS_SHOWN = 100
RANKINGS = {"cost": "Cost", "capacity": "Capacity", "tokens": "Tokens/s"}


def leaderboard(space: Workspace) -> None:
    draft, given = space.draft, space.draft.given
    left, right = st.columns([8, 4], gap="medium")
    with right:
        by = cast(Ranking, extras.choice(space, "rank_by", "Rank by", RANKINGS))
        controls.traffic_volume(draft)
    with left, st.spinner("Working out capacities"):
        found = ranking.rank(library(), space.workload, given, by, draft.own, PLACEHOLDERS)
    entries, sides = found.entries, [entry.assessment for entry in found.entries]
    with right:
        things = prices.hardware_of(sides)
        prices.servers(draft, sorted(things, key=lambda thing: thing.key)[:ROWS_SHOWN])
    with left:
        if not entries:
            return show.note(f"No run is of {space.workload.label} yet. Pick another workload.")
        headline, caveats = leaderboard_table.board_summary(entries, by)
        show.line(headline, "headline")
        show.line("Every stored run of this workload, on any hardware.", "reason")
        if caveats:
            show.note("\n".join(caveats), "warning")
        with st.container(horizontal=True):
            for count in dict.fromkeys(n for n in (2, min(len(sides), 8)) if 2 <= n <= len(sides)):
                top = [sides[:count]]
                if st.button(f"Compare the top {count}", on_click=space.compare_ranked, args=top):
                    nav.switch(space, nav.COMPARE)
    show.table(leaderboard_table.board_table(entries[:ROWS_SHOWN], given, by))
    if entries[ROWS_SHOWN:]:
        show.line(f"The first {ROWS_SHOWN} of {len(entries):,}. `sizeup rank` lists them all.")
    show.charts([leaderboard_table.pareto_chart(entries, given)], "board")
