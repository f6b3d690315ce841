"""Defines a latency at some load, with its range."""

from msgspec import Struct

STEP_NOISE = 1.03
"""Two steps on one server differ by about this much, however many requests they hold."""


class Latency(Struct, frozen=True):
    """A latency in ms. `value` is None if only bounds are known; an unknown bound is infinite."""

    value: float | None
    low: float
    high: float
    where: str
    """The load that it applies to, in words."""
