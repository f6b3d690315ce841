"""A field for each endpoint's API key."""

from collections.abc import Sequence

import streamlit as st

from bench.core import catalogue
from bench.core.candidate import CandidateSpec
from bench.core.endpoint_access import EndpointAccess
from bench.measure.address import parse_address
from bench.ui import show


def key_fields(sides: Sequence[CandidateSpec], form: str) -> dict[str, str]:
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
            show.line(_where_it_goes(side.endpoint, side.access))
    return typed


def _where_it_goes(endpoint: str, access: EndpointAccess) -> str:
    address = parse_address(endpoint)
    if not address.is_unencrypted:
        return f"Sent only to {endpoint}, and never stored."
    if access.typed_http:
        return f"Sent only to {endpoint}, unencrypted, and never stored."
    return (
        f"To send a key to {address.authority}, write its endpoint with https://, or with http:// "
        "if you trust that network."
    )
