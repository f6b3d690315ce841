"""Defines the result of one health check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """What was checked, how it turned out, and what the user can do about it."""

    subject: str
    state: Literal["ok", "note", "problem"]
    """A note limits what Sizeup can do here; a problem is something broken."""
    detail: str
    fix: str = ""
