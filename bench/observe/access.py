"""Gives the addresses that are observed their credentials, which are never stored."""

import base64
import os
import re
from collections.abc import Sequence
from dataclasses import replace

from bench.core.endpoint_access import EndpointAccess, Header
from bench.core.errors import InputError
from bench.measure.address import Address, address_with, is_typed_as_http
from bench.measure.keys import credentials_for

HOW_TO_SIGN_IN = (
    "Give a token, or USER:PASSWORD, in its field or in an environment variable, as in "
    "`sizeup observe … --auth-env VARIABLE`."
)
_PAGES = re.compile(r"/(metrics|graph|query|api/v1(/query(_range)?)?)/?$")
"""What may follow the base address in a URL that was copied from a browser or a data source."""


def secret_in(variable: str | None) -> str | None:
    """Returns the value of the variable that --auth-env names."""
    if variable is None:
        return None
    if secret := os.environ.get(variable, "").strip():
        return secret
    # The name is not repeated, as it may be the secret itself, given by mistake.
    raise InputError(
        "The variable that --auth-env names is not set. Export it. Give the variable's name, and "
        "never the secret itself."
    )


def address_to_read(
    url: str, secret: str | None, headers: Sequence[Header], ca_file: str | None
) -> Address:
    """Parses a server's or Prometheus's address. `secret` is a token, or USER:PASSWORD."""
    if "@" in url:
        raise InputError(f"Leave the password out of the address. {HOW_TO_SIGN_IN}")
    url = _PAGES.sub("", url.strip().partition("?")[0])
    access = EndpointAccess(
        headers=tuple(headers), ca_file=ca_file, typed_http=is_typed_as_http(url)
    )
    address = address_with(url, credentials_for(url, access, secret))
    if not (secret and ":" in secret):
        return address
    basic = ("Authorization", f"Basic {base64.b64encode(secret.encode()).decode()}")
    return replace(address, custom_headers=(*address.custom_headers, basic))


def without_repeats(addresses: Sequence[Address]) -> list[Address]:
    """Keeps one address for each server, as a server that is named twice would count twice."""

    def server(address: Address) -> tuple[str, int, str]:
        is_localhost = address.host in ("localhost", "127.0.0.1", "::1", "0.0.0.0")
        return "localhost" if is_localhost else address.host, address.port, address.prefix

    return list({server(address): address for address in addresses}.values())


def refusal(place: str, status: int, advice: str) -> str:
    """Words the error for an HTTP status. `advice` is for one that is not about signing in."""
    if status in (401, 403):
        return f"{place} refused access (HTTP {status}). {HOW_TO_SIGN_IN}"
    if 300 <= status < 400:
        return (
            f"{place} redirects (HTTP {status}), which Sizeup does not follow. Give the final "
            f"address. If that is a sign-in page: {HOW_TO_SIGN_IN}"
        )
    return f"{place} answered HTTP {status}. {advice}"
