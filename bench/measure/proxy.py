"""Reaches https endpoints through the proxy that HTTPS_PROXY names, by a CONNECT tunnel."""

import asyncio
import base64
import ipaddress
import re
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from urllib import request
from urllib.parse import unquote, urlsplit

from bench.core.errors import InputError

MAX_HEAD_BYTES = 65_536
_END_OF_HEAD = b"\r\n\r\n"
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})\b")


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    authorization: str | None = field(default=None, repr=False)

    def connect_request(self, target: str) -> bytes:
        lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}", "User-Agent: sizeup"]
        if self.authorization:
            lines.append(f"Proxy-Authorization: {self.authorization}")
        return "\r\n".join(lines).encode() + _END_OF_HEAD


def proxy_for(host: str, port: int) -> Proxy | None:
    """Gives the environment's proxy for an https host, or None if NO_PROXY exempts the host."""
    settings = request.getproxies_environment()
    url = settings.get("https", "").strip()
    if not url or _is_exempt(host, port, settings.get("no", "")):
        return None
    return _parse(url)


def _is_exempt(host: str, port: int, no_proxy: str) -> bool:
    """The standard library matches names, but not the address ranges that NO_PROXY often holds."""
    entries = no_proxy.replace(",", " ").split()
    for entry in entries:
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
    names = {"no": ",".join(entry.removeprefix("*") for entry in entries)}
    return "*" in entries or request.proxy_bypass_environment(f"{host}:{port}", names)  # type: ignore[attr-defined]


def _parse(url: str) -> Proxy:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port or 80
    except ValueError:
        host = ""
    # The URL is not repeated, since it may hold a password.
    if not host or parts.scheme != "http" or parts.path.strip("/") or parts.query or parts.fragment:
        raise InputError(
            "HTTPS_PROXY must be an HTTP proxy, written like http://proxy.example:3128 or "
            "http://USER:PASSWORD@proxy.example:3128, with any / ? or # in the password "
            "percent-encoded. To connect directly, add the endpoint's host to NO_PROXY."
        )
    if parts.username is None:
        return Proxy(host, port)
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    return Proxy(host, port, f"Basic {base64.b64encode(login.encode()).decode()}")


def _is_open(reply: bytes, data: bytes) -> bool:
    """Says whether the proxy's reply so far opens the tunnel, and raises if it never will.

    `data` is the latest part of the reply, which is empty once the proxy has hung up.
    """
    if data and _END_OF_HEAD not in reply and len(reply) < MAX_HEAD_BYTES:
        return False
    status_line = _STATUS.match(reply) if _END_OF_HEAD in reply else None
    if status_line is None:
        raise OSError("the proxy gave no valid reply")
    # Only the status is reported, since the proxy's own words may repeat the credentials.
    status = int(status_line[1])
    if status == 407:
        raise OSError("the proxy wants a valid user name and password (http 407)")
    if not 200 <= status < 300:
        raise OSError(f"the proxy refused the connection (http {status})")
    return True


def open_tunnel(proxy: Proxy, target: str, timeout_s: float) -> socket.socket:
    """Gives a socket that leads to `target`, which is HOST:PORT. Only the proxy looks it up."""
    tunnel = socket.create_connection((proxy.host, proxy.port), timeout_s)
    try:
        tunnel.sendall(proxy.connect_request(target))
        reply = data = tunnel.recv(MAX_HEAD_BYTES)
        while not _is_open(reply, data):
            data = tunnel.recv(MAX_HEAD_BYTES)
            reply += data
    except BaseException:
        tunnel.close()
        raise
    return tunnel


class _TunnelOpener(asyncio.Protocol):
    def __init__(self) -> None:
        self.received: asyncio.Queue[bytes] = asyncio.Queue()

    def data_received(self, data: bytes) -> None:
        self.received.put_nowait(data)

    def connection_lost(self, error: Exception | None) -> None:
        self.received.put_nowait(b"")


async def open_async_tunnel(proxy: Proxy, target: str) -> asyncio.Transport:
    """Does the same as `open_tunnel` on the running event loop."""
    loop = asyncio.get_running_loop()
    tunnel, opener = await loop.create_connection(_TunnelOpener, proxy.host, proxy.port)
    try:
        tunnel.write(proxy.connect_request(target))
        reply = data = await opener.received.get()
        while not _is_open(reply, data):
            data = await opener.received.get()
            reply += data
    except BaseException:
        tunnel.abort()
        raise
    return tunnel
