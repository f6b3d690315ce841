"""Defines what was learnt about running servers from their own metrics."""

from bisect import bisect_left
from datetime import datetime
from math import inf
from typing import Literal

from msgspec import Struct

from bench.core.assumptions import ProfileDetail
from bench.core.errors import InputError, check_range
from bench.core.sla import Metric

MAX_REPLICAS = 100_000


class Histogram(Struct, frozen=True, omit_defaults=True):
    """How many values were at or below each edge, as vLLM counts them."""

    edges: tuple[float, ...]
    at_or_below: tuple[float, ...]
    count: float
    is_upper_bound: bool = False
    """Whether it counts single gaps between tokens, whose tail is longer than that of TPOT."""

    def __post_init__(self) -> None:
        if len(self.edges) != len(self.at_or_below):
            raise InputError("A histogram needs one count for each of its edges.")

    def bounds(self, percentile: float) -> tuple[float, float]:
        """Returns the two edges between which a percentile lies."""
        place = bisect_left(self.at_or_below, self.count * percentile / 100 * (1 - 1e-9))
        low, high = (0.0, *self.edges, inf)[place : place + 2]
        return (0.0 if self.is_upper_bound else low), high


class SeenPeriod(Struct, frozen=True, kw_only=True):
    """The latency that the servers reported over one period."""

    seconds: float
    requests: float
    failed: float
    rps_each: float
    """The mean load on one replica."""
    latency_ms: dict[Metric, Histogram]


class FittedServer(Struct, frozen=True, kw_only=True):
    """The simulated server that behaves as one replica was seen to."""

    timing_s: dict[str, float]
    """The fields of the simulator's `Timing`, by name."""
    batch_tokens: int
    sequences: int
    sequences_from: Literal["given", "seen", "default"]
    kv_tokens: int | None
    plans_ahead: bool


class Observation(Struct, frozen=True, kw_only=True):
    """The traffic, replicas and latency of one model's servers. It holds no address."""

    ended_at: datetime
    seconds: float
    """The length of the whole history. The profile has only its last week."""
    seen_s: float
    """How much of the last week has metrics."""
    replicas: int
    unevenness: float
    """The busiest replica's load ÷ the mean. It is 1 unless the difference is clear."""
    hourly_requests: tuple[float, ...]
    profile_detail: ProfileDetail
    peak_at: datetime
    peak_rps_each: float
    """The load on the busiest replica, in the busiest minute of the busiest period."""
    periods: tuple[SeenPeriod, ...]
    """The time that the simulator was fitted to and, if that is long, its busiest hour."""
    latest: SeenPeriod | None
    """The last day, or the time since replicas were added. None if the servers were watched."""
    mean_ms: dict[Metric, float]
    prefix_cache_hit_rate: float | None
    preemptions: float | None
    highest_rps_each: float
    """The highest load on one replica that the simulator was fitted to."""
    fit_error: float
    """The factor by which the real server may be slower or quicker at the loads that were seen."""
    server: FittedServer

    def __post_init__(self) -> None:
        check_range("The number of replicas", self.replicas, 1, MAX_REPLICAS)
        check_range("The error of the fit", self.fit_error, 1, 100)
        check_range("The highest load in req/s", self.highest_rps_each, 1e-9, 1e9)
        check_range("The unevenness of the replicas' load", self.unevenness, 1, MAX_REPLICAS)

    @property
    def current_periods(self) -> tuple[SeenPeriod, ...]:
        """The periods that speak for the replicas that there are. A peak on fewer does not."""
        if self.latest is None:
            return self.periods
        busiest = self.periods[-1]
        had_fewer = busiest.requests < (self.replicas - 0.5) * busiest.rps_each * busiest.seconds
        return (self.latest,) if had_fewer else (*self.periods, self.latest)
