"""Draws a password field for each endpoint's API key."""

from collections.abc import Sequence

import streamlit as st

from bench.core import catalogue
from bench.core.candidate import CandidateSpec
from bench.core.endpoint_access import EndpointAccess
from bench.measure.address import parse_address
from bench.ui import show


def key_fields(specs: Sequence[CandidateSpec], form: str) -> dict[str, str]:
    """Shows a field for each distinct endpoint, and returns what was typed, by endpoint.

    A field's widget key holds its endpoint, so a key typed for one address is never sent to
    another. `form` keeps apart the fields of different forms.
    """
    typed: dict[str, str] = {}
    for spec in specs:
        if spec.endpoint is None or spec.endpoint in typed:
            continue
        with st.container(gap="xsmall"):
            typed[spec.endpoint] = st.text_input(
                show.escape_label(f"API key for {catalogue.display_name(spec.model)}"),
                type="password",
                placeholder=f"from {spec.api_key_env}" if spec.api_key_env else "if it needs one",
                autocomplete="off",
                key=f"key-{form}-{spec.endpoint}",
            )
            show.line(_where_it_goes(spec.endpoint, spec.access))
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
