"""Holds what running servers reported to an SLA, and keeps their capacity in line with that."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.core.observation import SeenPeriod
from bench.core.run import Run
from bench.core.sla import Limit, Sla
from bench.stats import predicted_band
from bench.stats.capacity_result import Capacity
from bench.stats.percentiles import requests_needed

JUST_UNDER = 0.95
"""The most that a capacity can be, as a share of a load at which the SLA was missed."""


class SeenLimit(NamedTuple):
    """One limit of an SLA, and the edges of the histogram's bucket that holds its percentile."""

    limit: Limit
    low_ms: float = 0.0
    high_ms: float = math.inf

    @property
    def is_met(self) -> bool | None:
        """None if the limit is inside the bucket, or if too few requests were seen."""
        if self.high_ms <= self.limit.ms:
            return True
        return False if self.low_ms >= self.limit.ms else None


def seen_limits(periods: Sequence[SeenPeriod], sla: Sla) -> list[SeenLimit]:
    """Returns each limit with its latency in the period in which that was the highest."""

    def seen(limit: Limit) -> SeenLimit:
        histograms = (period.latency_ms.get(limit.metric) for period in periods)
        enough = (x for x in histograms if x and x.count >= requests_needed(limit.percentile))
        return SeenLimit(limit, *max((x.bounds(limit.percentile) for x in enough), default=()))

    return list(map(seen, sla.limits))


def failure_rate(periods: Sequence[SeenPeriod]) -> float:
    return max(period.failed / max(1, period.requests) for period in periods)


def is_sla_met(periods: Sequence[SeenPeriod], sla: Sla) -> bool | None:
    """Tells whether the servers met the SLA. It is None if their metrics cannot tell."""
    met = [each.is_met for each in seen_limits(periods, sla)]
    if False in met or failure_rate(periods) > sla.max_failure_rate:
        return False
    return None if None in met else True


def observed_capacity(run: Run, sla: Sla, simulated: Capacity) -> Capacity:
    """Corrects an observed run's simulated capacity, wherever the real servers contradict it.

    A load that met the SLA is within the capacity, and one that missed it is not. The range is as
    wide as the distance from the highest load that was seen to this SLA's capacity calls for.
    """
    seen = run.observation
    assert seen is not None
    busiest, value = seen.periods[-1], simulated.value or 0.0
    error = predicted_band.with_unseen_load(seen.fit_error, seen.highest_rps_each / (value or 1e-9))
    limits, slowdown, least, most = seen_limits([busiest], sla), 1.0, 0.0, math.inf
    if all(each.is_met for each in limits) and limits:
        least = busiest.rps_each
    if missed := [each for each in limits if each.is_met is False]:
        most = JUST_UNDER * seen.peak_rps_each
        if value > most:
            slowdown = max(
                _slowdown_to_be_as_seen(run, each, seen.peak_rps_each) for each in missed
            )
    low, value, high = (
        min(most, max(least, predicted_band.capacity_rps(run, sla, slowdown * factor)))
        for factor in (error, 1, 1 / error)
    )
    if not value:
        return replace(simulated, kind="none", value=0.0, low=0.0, high=high)
    binding = missed[0].limit.name if slowdown > 1 else simulated.binding
    return Capacity(kind="predicted", value=value, low=low, high=high, binding=binding)


def _slowdown_to_be_as_seen(run: Run, seen: SeenLimit, load_rps: float) -> float:
    """Returns how much slower the simulated server must be, to miss a limit by as much."""
    only_just = replace(seen.limit, ms=seen.low_ms)
    return max(1.0, predicted_band.slowdown_for(run, Sla((only_just,)), load_rps))
