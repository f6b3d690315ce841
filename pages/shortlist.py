"""What to try on a card: the catalogue, every stored set-up, and any model's memory."""

import streamlit as st

from bench.ui import extras, nav
from bench.ui.fit_form import will_it_fit
from bench.ui.leaderboard import leaderboard
from bench.ui.question_bar import question_bar
from bench.ui.shortlist import shortlist

TABS = {"On your GPU": shortlist, "Every stored set-up": leaderboard, "Will it fit": will_it_fit}

space = nav.begin("Shortlist")
with st.container(gap="xsmall"):
    question_bar(space, with_models=False)
title, tab = extras.tabs(space, "shortlist_tab", list(TABS))
with tab:
    TABS[title](space)
