"""Defines the app's pages and their paths, and draws the navigation bar."""

from typing import NamedTuple, NoReturn

import streamlit as st
from streamlit.navigation.page import Page

from bench.ui import show, state, tabs
from bench.ui.server import is_signed_in
from bench.ui.state import Workspace


class AppPage(NamedTuple):
    """A page of the app. Only its title can be reworded without changing behaviour."""

    key: str
    """Names its script, its path in the address, and its link's container in the bar."""
    title: str

    @property
    def script(self) -> str:
        return f"pages/{self.key.lower()}.py"


COMPARE = AppPage(key="Compare", title="Compare")
BUDGET = AppPage(key="Budget", title="Budget")
SHORTLIST = AppPage(key="Shortlist", title="Shortlist")
LIBRARY = AppPage(key="Library", title="Library")
REPORT = AppPage(key="Report", title="Report")
PAGES_IN_BAR = (COMPARE, BUDGET, SHORTLIST, LIBRARY)
PATH_ALIASES = {
    "measure": (COMPARE, tabs.SET_UP),
    "share": (COMPARE, tabs.SHARE),
    "leaderboard": (SHORTLIST, tabs.LEADERBOARD),
    "fit": (SHORTLIST, tabs.WILL_IT_FIT),
    "import": (LIBRARY, tabs.IMPORT),
}
"""Paths that bookmarks from earlier releases use. Each opens a page on one of its tabs."""


def _streamlit_page(page: AppPage) -> Page:
    return st.Page(page.script, title=page.title, default=page == COMPARE)


def chosen_page() -> Page:
    """Registers every path with Streamlit, and returns the page that the address names."""
    pages = [_streamlit_page(page) for page in (*PAGES_IN_BAR, REPORT)]
    for path, (page, _) in PATH_ALIASES.items():
        pages.append(st.Page(page.script, title=page.title, url_path=path))
    chosen = st.navigation(pages, position="hidden")
    st.session_state.path = chosen.url_path
    return chosen


def opening_tab() -> tabs.Tab | None:
    """Returns the tab that the current path opens, if that path is an alias."""
    if st.session_state.path not in PATH_ALIASES:
        return None
    _, tab = PATH_ALIASES[st.session_state.path]
    return tab


def begin(current: AppPage) -> Workspace:
    """Starts an operator's page: syncs the address, draws the bar, and returns the workspace.

    Streamlit has already run the widgets' callbacks, so the workspace holds their edits.
    """
    workspace = state.current_workspace()
    query = workspace.query()
    if query != st.query_params.to_dict():
        st.query_params.from_dict(query)
        workspace.update_awaited_address(query)
    with st.container(key="bar", horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.html('<span class="su-product">Sizeup</span>', width="content")
        for page in PAGES_IN_BAR:
            prefix = "here" if page == current else "to"
            with st.container(key=f"{prefix}-{page.key}", width="content"):
                # With the query in the link, a click adds one history step and works in a new tab.
                st.page_link(_streamlit_page(page), query_params=query)
        if is_signed_in():
            st.html('<a href="sign-out" target="_self">Sign out</a>', width="content")
    show.pending_notes(workspace.draft)
    with st.container(), st.spinner("Estimating"):
        workspace.settle_sla()
    return workspace


def switch(workspace: Workspace, page: AppPage) -> NoReturn:
    """Goes to another page, taking the workspace along in the address."""
    st.switch_page(_streamlit_page(page), query_params=workspace.query())
