"""The four pages, the addresses that they had before, and the bar that leads to them."""

from typing import NoReturn

import streamlit as st
from streamlit.navigation.page import Page

from bench.ui import show, state
from bench.ui.server import is_signed_in
from bench.ui.state import Workspace

PAGES = ("Compare", "Budget", "Shortlist", "Library")
FORMER = {
    "measure": ("Compare", "Set-up"),
    "share": ("Compare", "Share"),
    "leaderboard": ("Shortlist", "Every stored set-up"),
    "fit": ("Shortlist", "Will it fit"),
    "import": ("Library", "Import"),
}
"""Each former address is a page that opens on one of its tabs."""


def _script(name: str) -> str:
    return f"pages/{name.lower()}.py"


def _page(name: str) -> Page:
    return st.Page(_script(name), title=name, default=name == PAGES[0])


def chosen_page() -> Page:
    former = [st.Page(_script(x), title=x, url_path=path) for path, (x, _) in FORMER.items()]
    page = st.navigation([*map(_page, (*PAGES, "Report")), *former], position="hidden")
    st.session_state.path = page.url_path
    return page


def opening_tab() -> str | None:
    return FORMER.get(st.session_state.path, (None, None))[1]


def begin(name: str) -> Workspace:
    """The start of every operator's page. Callbacks have made their edits by now."""
    space = state.workspace()
    query = space.query()
    if query != st.query_params.to_dict():
        st.query_params.from_dict(query)
        space.keep_awaited_fresh(query)
    with st.container(key="bar", horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.html('<span class="su-product">Sizeup</span>', width="content")
        for other in PAGES:
            with st.container(key=f"{'here' if other == name else 'to'}-{other}", width="content"):
                # A link that carries the address makes one step of history, and opens in a new tab.
                st.page_link(_page(other), query_params=query)
        if is_signed_in():
            st.html('<a href="sign-out" target="_self">Sign out</a>', width="content")
    show.problems(space.draft)
    return space


def switch(space: Workspace, name: str) -> NoReturn:
    st.switch_page(_page(name), query_params=space.query())
