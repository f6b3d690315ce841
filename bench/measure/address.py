"""Parses the address of an OpenAI-compatible server, and sends simple GET requests to it."""

import http.client
import ipaddress
import json
import re
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import quote, urlsplit

from msgspec import Struct

from bench.core.errors import InputError
from bench.measure.proxy import Proxy, open_tunnel, proxy_for

MAX_REPLY_BYTES = 20_000_000
KEY_PLACES = (
    "in its API key field, as SIZEUP_API_KEY, or as in "
    "`sizeup measure MODEL --endpoint URL --api-key-env NAME`"
)
SHORTEST_REAL_SECRET = 12
"""A shorter secret, such as the placeholder EMPTY, may be an ordinary word or part of one."""
HEADER_ADVICE = (
    "If it needs a header of its own, give one, as in "
    "`sizeup measure MODEL --endpoint URL --header NAME=VARIABLE`."
)
USUAL_VERSION = "/v1"
CHAT_ROUTE = "/chat/completions"
_WHOLE_BASE = re.compile(r"/v\d+([a-z]+\d*)?(/|$)|/openai/deployments/")
"""Matches a path that needs no /v1: it has a version (Gemini, DeepInfra) or none (Azure)."""
_API_VERSION = re.compile(r"api-version=[\w.-]{1,40}", re.ASCII)


class Credentials(Struct, frozen=True, kw_only=True):
    """One endpoint's key, headers and CA file. It holds secrets, so is only ever kept in memory."""

    api_key: str | None = None
    headers: tuple[tuple[str, str], ...] = ()
    """Each custom header's name and value."""
    ca_file: str | None = None

    def __repr__(self) -> str:
        return "Credentials(...)"


@dataclass(frozen=True)
class Address:
    """A server's parsed base URL, with the credentials and proxy that requests to it use."""

    host: str
    port: int
    tls: bool
    prefix: str
    """The path before /v1, where a gateway has one."""
    api_key: str | None = field(default=None, repr=False)
    version: str = USUAL_VERSION
    """The part of the path between the prefix and the API's routes, usually /v1."""
    query: str = ""
    custom_headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    ca_file: str | None = None
    proxy: Proxy | None = None

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        """The host and port as a Host header gives them, without a default port."""
        return self.host_and_port.removesuffix(":443" if self.tls else ":80")

    @property
    def origin(self) -> str:
        """The scheme, host and port, which together decide who receives a request."""
        return f"{'https' if self.tls else 'http'}://{self.authority}"

    @property
    def is_on_this_machine(self) -> bool:
        """Whether the host is loopback in any spelling, such as 127.1 or 0.0.0.0."""
        host = self.host.removeprefix("::ffff:")
        with suppress(OSError, ValueError):
            host = socket.inet_ntoa(socket.inet_aton(host))
        return is_loopback(host.removesuffix(".")) or host in ("0.0.0.0", "::")

    @property
    def is_unencrypted(self) -> bool:
        """Whether its requests cross the network as plain HTTP."""
        return not (self.tls or self.is_on_this_machine)

    @property
    def url(self) -> str:
        """The shortest spelling that `parse_address` reads as this address."""
        looks_complete = bool(_WHOLE_BASE.search(self.prefix))
        # The ending is spelt out only where parsing the prefix alone would guess wrongly.
        if self.version:
            ending = self.version if looks_complete else ""
        else:
            ending = "" if looks_complete else CHAT_ROUTE
        return f"{self.origin}{self.prefix}{ending}{self.query}"

    @property
    def is_azure(self) -> bool:
        return bool(self.query) or self.host.endswith((".azure.com", ".azure-api.net"))

    def route(self, name: str) -> str:
        """Returns the path of one of the API's routes, such as /models, after the prefix."""
        return f"{self.version}{name}{self.query}"

    def with_other_version(self) -> "Address":
        """Adds /v1 or removes it, since a base URL does not always show whether it needs one."""
        return replace(self, version="" if self.version else USUAL_VERSION)

    def headers(self) -> dict[str, str]:
        """Returns the headers of every request. A custom header replaces a standard one."""
        headers = {"Host": self.authority, "User-Agent": "sizeup", "Accept-Encoding": "identity"}
        if self.api_key:
            headers["Authorization"] = f"Bearer {self.api_key}"
        if self.api_key and self.is_azure:  # Azure takes only its sign-in tokens as a bearer
            headers["api-key"] = self.api_key
        replaced = {name.lower() for name, _ in self.custom_headers}
        kept = {name: value for name, value in headers.items() if name.lower() not in replaced}
        return kept | dict(self.custom_headers)

    def secrets(self) -> list[str]:
        """Lists the ways that the key or a header's value may be written, longest first."""
        values = [value for _, value in self.custom_headers]
        spellings = {self.api_key or "", *values}
        spellings |= {
            value.partition(" ")[2].strip() for value in values
        }  # after "Bearer" or "Basic"
        in_json = {json.dumps(secret)[1:-1] for secret in spellings}
        spellings |= in_json | {secret.replace("/", "\\/") for secret in in_json}
        return sorted(spellings - {""}, key=len, reverse=True)

    def redact(self, text: str) -> str:
        """Removes the key and the headers' values, which servers sometimes repeat in errors."""
        for secret in self.secrets():
            if secret == self.api_key or len(secret) >= SHORTEST_REAL_SECRET:
                text = text.replace(secret, "[key]")
            else:
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[key]", text)
        return text

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self.ca_file:
            context.load_verify_locations(self.ca_file)
        return context

    def unreachable(self, error: OSError) -> str:
        """Words the error for a connection that failed, with what to do about it."""
        place = self.url
        advice = "Check the address, and that the server is running."
        if self.proxy:
            place += f" through the proxy {self.proxy.host}:{self.proxy.port}"
            advice = "Check the address, HTTPS_PROXY and NO_PROXY."
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"Cannot reach {place}: its certificate is not trusted "
                f"({error.verify_message.rstrip('.')}). If a private certificate authority signed "
                "it, give that authority's certificate, as in "
                "`sizeup measure MODEL --endpoint URL --ca-file FILE`."
            )
        return f"Cannot reach {place}: {error.strerror or error}. {advice}"

    def get(self, path: str, timeout_s: float = 10) -> tuple[int, bytes]:
        """Sends a GET request. It follows no redirect, so the key goes nowhere else."""
        connection = http.client.HTTPConnection(self.host, self.port, timeout=timeout_s)
        try:
            if self.proxy:
                connection.sock = open_tunnel(self.proxy, self.host_and_port, timeout_s)
            else:
                connection.connect()
            if self.tls:
                context = self.tls_context()
                connection.sock = context.wrap_socket(connection.sock, server_hostname=self.host)
            connection.request("GET", self.prefix + path, headers=self.headers())
            reply = connection.getresponse()
            return reply.status, reply.read(MAX_REPLY_BYTES)
        except http.client.HTTPException as error:
            raise OSError(f"the reply is not HTTP ({type(error).__name__})") from error
        finally:
            connection.close()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_address(url: str, api_key: str | None = None) -> Address:
    """Parses a base URL as its provider gives it, with or without /v1 and the route."""
    url, _, query = url.strip().partition("?")
    if "@" in url or (query and not _API_VERSION.fullmatch(query)):
        raise InputError(
            "The endpoint holds credentials or a query, which would be stored with the run. Give "
            f"the base URL alone, and the key apart ({KEY_PLACES})."
        )
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        host = ""
    if not host or parts.scheme not in ("http", "https") or len(url.split()) != 1:
        raise InputError(f"{url[:80]!r} is not an endpoint. Write it like http://localhost:8000.")
    api_key = (api_key or "").strip() or None
    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise InputError("The API key holds a line break or a non-ASCII character. Paste it again.")
    prefix, version = _split_path(quote(parts.path.rstrip("/"), safe="/%:"))
    tls = parts.scheme == "https"
    port = port or (443 if tls else 80)
    return Address(host, port, tls, prefix, api_key, version, f"?{query}" if query else "")


def address_with(url: str, credentials: Credentials | None) -> Address:
    """Gives the address to send requests to, with its credentials and any proxy."""
    credentials = credentials or Credentials()
    address = parse_address(url, credentials.api_key)
    may_use_proxy = address.tls and not address.is_on_this_machine
    return replace(
        address,
        custom_headers=credentials.headers,
        ca_file=credentials.ca_file,
        proxy=proxy_for(address.host, address.port) if may_use_proxy else None,
    )


def is_typed_as_http(text: str) -> bool:
    """Says whether the user wrote http:// for another machine, rather than only HOST:PORT."""
    return text.strip().lower().startswith("http://") and parse_address(text).is_unencrypted


def check_ca_file(path: str) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError as error:
        raise InputError(f"The CA file {path} holds no certificate in PEM format.") from error
    except OSError as error:
        raise InputError(f"The CA file {path} cannot be read: {error.strerror}.") from error


def _split_path(path: str) -> tuple[str, str]:
    """Splits a URL's path into the prefix and the version."""
    base = path.removesuffix(CHAT_ROUTE).removesuffix("/completions")
    if base.endswith(USUAL_VERSION):
        return base.removesuffix(USUAL_VERSION), USUAL_VERSION
    had_route = base != path
    if had_route or _WHOLE_BASE.search(base):
        return base, ""
    return base, USUAL_VERSION
