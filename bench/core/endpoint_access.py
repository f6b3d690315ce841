"""Defines the custom headers and certificates that are needed to reach an endpoint.

These are stored, so they hold the names of environment variables and never a secret itself.
"""

import re

from msgspec import Struct

from bench.core.errors import InputError

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
HEADER_USAGE = (
    "--header takes a header's name and the environment variable that holds its value, such as "
    "X-Team-Token=TEAM_TOKEN, and never the value itself."
)
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,200}")
_RESERVED_HEADERS = {
    *("host", "content-length", "content-type", "content-encoding", "accept-encoding"),
    *("connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "expect"),
    *("proxy-authorization", "proxy-connection"),
}


class Header(Struct, frozen=True):
    """A custom HTTP header, whose value is read from an environment variable for each job."""

    name: str
    variable: str

    def __post_init__(self) -> None:
        # The text is not repeated, since it may be the secret itself.
        if not (_HEADER_NAME.fullmatch(self.name) and VARIABLE_NAME.fullmatch(self.variable)):
            raise InputError(HEADER_USAGE)
        if self.name.lower() in _RESERVED_HEADERS:
            raise InputError(f"--header cannot set {self.name}, because Sizeup controls it.")


class EndpointAccess(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The user's choices for one endpoint. Links, bundles and imports must clear all of them."""

    headers: tuple[Header, ...] = ()
    ca_file: str | None = None
    """The absolute path of certificates that are trusted as well as the system's."""
    typed_http: bool = False
    """The user wrote http:// for another machine, and so accepts that its key is unencrypted."""
