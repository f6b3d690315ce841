"""Defines a capacity: its figure, its range, and how well it is known."""

import math
from typing import Literal

from msgspec import Struct

from bench.stats.percentiles import requests_needed

KNEE_NOT_REACHED = "No load tried broke the SLA, so capacity may be higher."
HIDDEN_PACE = "TPOT is unknown, since its answers did not come a token at a time."

Kind = Literal[
    "estimate",  # the knee lies within the measured loads
    "at_least",  # every load tried met the SLA
    "tested",  # the best passing load of a summary-only curve
    "ceiling",  # a reported point or a closed loop: optimistic
    "typed",  # given by the user
    "predicted",  # simulated: low and high are its band
    "missed",  # every load tried missed; lower loads are unknown
    "none",  # even a lone request misses, or too many do at any load
    "unknown",  # the evidence cannot answer this SLA
]


class Capacity(Struct, frozen=True, kw_only=True):
    """One server's capacity in requests a second or in users, with any 95% interval."""

    kind: Kind
    value: float | None = None
    low: float | None = None
    high: float | None = None
    below: float | None = None
    """Where there is no interval: the next rate that missed, or the top of a closed loop's noise.
    """
    binding: str | None = None
    """The part of the SLA that limits the capacity."""
    note: str = ""

    @property
    def for_budget(self) -> float | None:
        """The figure that servers are counted from.

        A measurement gives the cautious end of its interval, and an estimate its central figure.
        """
        return (self.value or None) if self.kind == "predicted" else self.at_worst

    @property
    def at_worst(self) -> float | None:
        """The least that the evidence allows. It is None if that may be nothing at all."""
        return (self.value if self.low is None else self.low) or None

    @property
    def is_only_an_upper_bound(self) -> bool:
        """Whether it is a closed loop's throughput, which random arrivals would not reach."""
        return self.kind == "ceiling" and self.low == 0

    @property
    def at_best(self) -> float | None:
        """The most that the evidence allows; infinite where it sets no bound."""
        if self.kind == "none":
            return 0.0
        if self.high is not None or self.value is None:
            return self.high
        if self.below is not None:
            return max(self.value, self.below * (1 - 1e-6))
        return math.inf if self.kind in ("estimate", "at_least", "predicted") else self.value


def too_few_requests(rank: float, count: int) -> Capacity:
    note = (
        f"Not enough requests for p{rank:g}: it takes at least {requests_needed(rank):,} and "
        f"there are {count:,}. Measure longer, or limit a lower percentile."
    )
    return Capacity(kind="unknown", note=note)
