"""Sizeup's entry point: `streamlit run app.py`."""

import streamlit as st

from bench.ui import callbacks, nav, server, show


def main() -> None:
    st.set_page_config(page_title="Sizeup", layout="wide")
    show.style()
    page = nav.chosen_page()
    with server.library().open():  # one connection for the whole rerun
        page.run()


callbacks.catch_errors()
# A callable and not a script, or a deep link would run its page without passing through here.
app = st.App(
    main,
    lifespan=server.lifespan,
    routes=server.ROUTES,
    middleware=server.MIDDLEWARE,
    on_script_error=server.on_error,
)
