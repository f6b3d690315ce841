"""Decides who is an operator, and which Host headers the app answers to.

An operator may use every page. Anyone else can only open a shared link. `guard.py` and
`bench.ui.server` enforce these rules.
"""

import hmac
import ipaddress
import os
import secrets
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from bench.core.errors import InputError
from bench.measure.address import is_loopback
from bench.web import sessions

COOKIE = "sizeup_operator"
MIN_TOKEN_LENGTH = 16
_PROXY_HEADERS = (
    "forwarded",
    "via",
    "x-real-ip",
    "x-client-ip",
    "cf-connecting-ip",
    "true-client-ip",
)


@dataclass(frozen=True)
class Exposure:
    """The address that the app listens on, its public URL if any, and its operator token."""

    bound_to: str
    public_url: str | None
    token: str = field(repr=False)

    @property
    def is_private(self) -> bool:
        """Whether the app is meant to be reached from this machine only."""
        return is_loopback(self.bound_to) and self.public_url is None


def public_url() -> str | None:
    """Returns SIZEUP_PUBLIC_URL without a trailing slash, or None if it is not set."""
    url = os.environ.get("SIZEUP_PUBLIC_URL", "").strip().rstrip("/")
    if not url:
        return None
    if not url.startswith(("http://", "https://")) or not host_of(url) or set(url) & set("?#@ "):
        raise InputError(
            f"The public URL should look like https://sizeup.example.com, not {url!r}."
        )
    return url


def token_is_set() -> bool:
    return bool(os.environ.get("SIZEUP_OPERATOR_TOKEN", "").strip())


def operator_token() -> str:
    """Returns SIZEUP_OPERATOR_TOKEN, or a new random token if it is not set."""
    token = os.environ.get("SIZEUP_OPERATOR_TOKEN", "").strip()
    if token and len(token) < MIN_TOKEN_LENGTH:
        raise InputError(f"SIZEUP_OPERATOR_TOKEN must have at least {MIN_TOKEN_LENGTH} characters.")
    return token or secrets.token_urlsafe(24)


def host_of(url_or_authority: str) -> str:
    """Returns the host name, or "" if the text is malformed or holds a user name."""
    text = url_or_authority if "://" in url_or_authority else f"//{url_or_authority}"
    try:
        return "" if "@" in text else (urlsplit(text).hostname or "").rstrip(".")
    except ValueError:
        return ""


def is_our_host(header: str, exposure: Exposure) -> bool:
    """Returns whether the app should answer a request that has this Host header.

    Refusing other names stops DNS rebinding, in which a web page reaches a local app through a
    foreign name that resolves to it.
    """
    host = host_of(header)
    names = [exposure.public_url or "", *os.environ.get("SIZEUP_ALLOWED_HOSTS", "").split(",")]
    if host and (is_loopback(host) or host in (host_of(name.strip()) for name in names)):
        return True
    if is_loopback(exposure.bound_to):
        return False
    try:
        ipaddress.ip_address(host)  # an address cannot be rebound
    except ValueError:
        machine = socket.gethostname().lower()
        return bool(host) and host in (exposure.bound_to.lower(), machine, f"{machine}.local")
    return True


def is_local(headers: Mapping[str, str], client_ip: str | None, exposure: Exposure) -> bool:
    """Returns whether a request to a private app comes straight from a browser on this machine.

    A proxy on this machine also connects from loopback, so the headers must look local too.
    """
    headers = {name.lower(): value for name, value in headers.items()}
    host = headers.get("host", "")
    proxied = any(name in _PROXY_HEADERS or name.startswith("x-forwarded") for name in headers)
    return (
        exposure.is_private
        and not proxied
        and (client_ip is None or is_loopback(client_ip))
        and is_loopback(host_of(host))
        and headers.get("origin", "").partition("://")[2] == host
    )


def same_secret(submitted: str, expected: str) -> bool:
    """Compares two secrets in constant time."""
    return hmac.compare_digest(submitted.encode(errors="replace"), expected.encode())


def is_signed_in(cookies: Mapping[str, str], exposure: Exposure) -> bool:
    return sessions.is_open(exposure.token, cookies.get(COOKIE, ""))


def is_operator(
    headers: Mapping[str, str],
    cookies: Mapping[str, str],
    client_ip: str | None,
    exposure: Exposure,
) -> bool:
    """Returns whether the visitor is signed in or local.

    The arguments are those of the request that opened the page's WebSocket, on which browsers
    always send an Origin header.
    """
    return is_signed_in(cookies, exposure) or is_local(headers, client_ip, exposure)
