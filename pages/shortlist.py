"""Shows the Shortlist page: whether to self-host, models for a GPU, a leaderboard, and a fit."""

import streamlit as st

from bench.ui import extras, nav, tabs
from bench.ui.fit_form import will_it_fit
from bench.ui.leaderboard import leaderboard
from bench.ui.plan import plan_tab
from bench.ui.question_bar import question_bar
from bench.ui.shortlist import shortlist

DRAW_TAB = {
    tabs.PLAN: plan_tab,
    tabs.ON_YOUR_GPU: shortlist,
    tabs.LEADERBOARD: leaderboard,
    tabs.WILL_IT_FIT: will_it_fit,
}

workspace = nav.begin(nav.SHORTLIST)
searches_every_gpu = (
    extras.open_tab(workspace, tabs.SHORTLIST_PARAMETER, list(DRAW_TAB)) == tabs.PLAN
)
with st.container(gap="xsmall"):
    question_bar(workspace, with_models=False, with_gpu=not searches_every_gpu)
open_tab, tab_body = extras.tab_bar(workspace, tabs.SHORTLIST_PARAMETER, list(DRAW_TAB))
with tab_body:
    DRAW_TAB[open_tab](workspace)
