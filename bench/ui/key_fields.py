"""A field for each endpoint's API key."""

from collections.abc import Sequence

import streamlit as st

from bench import catalogue
from bench.order import Side
from bench.ui import show


def key_fields(sides: Sequence[Side], form: str) -> dict[str, str]:
    """What was typed, by endpoint. A field is its endpoint's, so a new address starts empty."""
    typed: dict[str, str] = {}
    for side in sides:
        if side.endpoint is None or side.endpoint in typed:
            continue
        with st.container(gap="xsmall"):
            typed[side.endpoint] = st.text_input(
                show.plain(f"API key for {catalogue.display_name(side.model)}"),
                type="password",
                placeholder=f"from {side.api_key_env}" if side.api_key_env else "if it needs one",
                autocomplete="off",
                key=f"key-{form}-{side.endpoint}",
            )
            show.line(f"Sent only to {side.endpoint}, and never stored.")
    return typed
