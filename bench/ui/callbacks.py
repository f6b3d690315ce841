"""Turns an error in any widget's callback into a message on the page.

Streamlit runs callbacks before the page's script, and skips the script if one of them raises. It
has no hook for this, so the one method that calls them is wrapped.
"""

import logging

import streamlit as st
from streamlit.runtime.state.session_state import WStates

from bench.core.errors import SizeupError
from bench.ui import server, show

_call_callback = WStates.call_callback


def catch_errors() -> None:
    """Wraps Streamlit's calling of callbacks. Call it once, before the app starts."""
    WStates.call_callback = _call_and_catch  # type: ignore[method-assign]


def _call_and_catch(self: WStates, widget_id: str) -> None:
    try:
        _call_callback(self, widget_id)
    except Exception as error:
        if not isinstance(error, SizeupError):
            logging.getLogger(__name__).exception("A widget's callback failed.")
        show.note_later(server.message_for(error), "error")
        if self.widget_metadata[widget_id].fragment_id:
            st.rerun()  # or only the fragment would be drawn again, without the message
