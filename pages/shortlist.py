"""Shows the Shortlist page: models to try on a GPU, a leaderboard, and a memory check."""

import streamlit as st

from bench.ui import extras, nav, tabs
from bench.ui.fit_form import will_it_fit
from bench.ui.leaderboard import leaderboard
from bench.ui.question_bar import question_bar
from bench.ui.shortlist import shortlist

DRAW_TAB = {
    tabs.ON_YOUR_GPU: shortlist,
    tabs.LEADERBOARD: leaderboard,
    tabs.WILL_IT_FIT: will_it_fit,
}

workspace = nav.begin(nav.SHORTLIST)
with st.container(gap="xsmall"):
    question_bar(workspace, with_models=False)
open_tab, tab_body = extras.tab_bar(workspace, tabs.SHORTLIST_PARAMETER, list(DRAW_TAB))
with tab_body:
    DRAW_TAB[open_tab](workspace)
