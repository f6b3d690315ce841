"""Starts Sizeup's web app: `streamlit run app.py`."""

import streamlit as st

from bench.ui import callbacks, nav, server, show


def main() -> None:
    """Draws the page that the address names. Streamlit calls it on every rerun."""
    st.set_page_config(page_title="Sizeup", layout="wide")
    show.style()
    page = nav.chosen_page()
    with server.library().open():  # one connection for the whole rerun
        page.run()


callbacks.catch_errors()
# `main` is passed as a callable. With a script, a deep link would run its page and skip `main`.
app = st.App(
    main,
    lifespan=server.lifespan,
    routes=server.ROUTES,
    middleware=server.MIDDLEWARE,
    on_script_error=server.on_error,
)
