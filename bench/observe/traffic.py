"""Turns the request rates that servers reported into a traffic profile with a peak and growth."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bench.core.request_records import Floats
from bench.formats.series import MINUTE_S, Rates
from bench.formats.traffic import Traffic, traffic_of
from bench.observe.history import History
from bench.stats.growth import growth_of

PEAK_WINDOWS_S = (60, 120, 300, 900, 3600)
CHANCE = 4.5
"""The standard deviations by which random arrivals can lift one of many minutes."""
CLEARLY_UNEVEN = 1.15


class ObservedTraffic(NamedTuple):
    profile: Traffic
    peak_s: float
    """The time of the peak."""


def observed_traffic(history: History) -> ObservedTraffic:
    """Returns the profile of a history that has some traffic. A gap counts at the average rate."""
    step_s, seen = history.traffic_step_s, history.traffic_rps
    rps = np.where(np.isnan(seen), np.nanmean(seen), seen)
    steady = steady_rates(rps, step_s)
    rates = Rates(rps.tolist(), step_s, max(step_s, MINUTE_S), history.notes, steady.tolist())
    hourly_requests, detail = traffic_of(rates, growth_of(seen, step_s))
    return ObservedTraffic(
        Traffic(hourly_requests, replace(detail, is_observed=True)),
        history.ended_s - step_s * int(steady[::-1].argmax()),
    )


def steady_rates(rps: Floats, step_s: float) -> Floats:
    """Returns the rate at each moment, without the ups and downs of random arrivals.

    A capacity already allows for those, so the busiest minute would count them twice. Each moment
    takes the window around it, of a minute to an hour, whose rate is the highest beyond chance. So
    a real burst keeps its full height, and steady traffic gets its average.
    """
    totals, places = np.cumsum([0, *rps]), np.arange(len(rps))
    sizes = sorted({min(len(rps), math.ceil(seconds / step_s)) for seconds in PEAK_WINDOWS_S})
    means, floors = [], []
    for size in sizes:
        starts = (places - size // 2).clip(0, len(rps) - size)
        means.append(np.maximum(0, totals[starts + size] - totals[starts]) / size)
        floors.append(np.sqrt(means[-1]) - CHANCE / 2 / math.sqrt(size * step_s))
    steady: Floats = np.array(means)[np.argmax(floors, axis=0), places]
    return steady


def unevenness(history: History) -> float:
    """Returns the busiest replica's load ÷ the mean in the busiest period, if that is clear."""
    started = history.counts["started"][:, history.periods[-1].windows]
    counts = np.nanmean(started[np.isnan(started).mean(axis=1) < 0.5], axis=1) * started.shape[1]
    if len(counts) < 2 or not counts.sum():
        return 1.0
    surely = (counts.max() - 3 * math.sqrt(counts.max())) / counts.mean()
    return round(float(counts.max() / counts.mean()), 2) if surely > CLEARLY_UNEVEN else 1.0
