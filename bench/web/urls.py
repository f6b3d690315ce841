"""Builds the URLs of shared links."""

from sqlite_utils import Database

from bench.measure.address import is_loopback
from bench.store import key_values
from bench.web.access import host_of, public_url

DEFAULT_PORT = 8501
ONLY_HERE = (
    "This link works only on this machine. To reach others, send them the HTML report, or start "
    "the app with `sizeup serve --public-url URL`."
)


def base_url(db: Database) -> str:
    """Returns the public URL, or else the URL at which the app was last started."""
    return public_url() or key_values.last_base_url(db) or f"http://localhost:{DEFAULT_PORT}"


def link_url(base: str, link_id: str) -> str:
    return f"{base}/report?link={link_id}"


def works_only_here(base: str) -> bool:
    return is_loopback(host_of(base))
