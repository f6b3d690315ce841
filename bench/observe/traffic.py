"""Turns the request rates that servers reported into a traffic profile with a peak and growth."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bench import wording
from bench.core.request_records import Floats
from bench.formats.series import MINUTE_S, Rates
from bench.formats.traffic import Traffic, traffic_of
from bench.observe.history import History
from bench.stats.growth import WEEK_S, growth_of

PEAK_WINDOWS_S = (3600, 900, 300, 120, 60)
CHANCE = 4.5
"""The standard deviations by which random arrivals can lift one of many minutes."""
NOTABLY_HIGHER = 1.4
CLEARLY_UNEVEN = 1.15
REQUESTS_TO_SHOW_BUNCHING, FEWEST_COUNTS = 10, 15
CLEARLY_BUNCHED, MOST_BUNCHING = 1.2, 10


class ObservedTraffic(NamedTuple):
    profile: Traffic
    """The last week, with the growth of the whole history."""
    peak_s: float
    """The time of its peak."""
    remarks: list[str]
    """Sentences on whatever makes that peak or the growth a poor guide."""


def observed_traffic(history: History, burstiness: float = 1.0) -> ObservedTraffic:
    """Returns the profile of a history that has some traffic. A gap counts at the average rate."""
    step_s, seen = history.traffic_step_s, history.traffic_rps
    week = max(1, round(WEEK_S / step_s))
    rps = np.where(np.isnan(seen), np.nanmean(seen[-week:]), seen)
    steady = steady_rates(rps, step_s, burstiness)
    # Bursts within a window are in the workload's arrivals, so the peak needs no allowance.
    rates = Rates(rps[-week:].tolist(), step_s, MINUTE_S, (), steady[-week:].tolist())
    hourly_requests, detail = traffic_of(rates, growth_of(seen, step_s))
    return ObservedTraffic(
        Traffic(hourly_requests, replace(detail, is_observed=True)),
        _time_of_peak(history, steady[-week:]),
        list(_remarks(history, rps, steady, week)),
    )


def _time_of_peak(history: History, rps: Floats, later_steps: int = 0) -> float:
    return history.ended_s - history.traffic_step_s * (int(rps[::-1].argmax()) + later_steps)


def _remarks(history: History, rps: Floats, steady: Floats, week: int) -> Iterator[str]:
    def described(part: Floats, later_steps: int = 0) -> str:
        when = datetime.fromtimestamp(_time_of_peak(history, part, later_steps), UTC)
        return f"{wording.number(float(part.max()))} req/s on {wording.day(when)}"

    day, peak = max(1, week // 7), steady[-week:].max()
    if len(rps) < 3 * day:
        return
    if len(rps) > week and steady[:-week].max() > NOTABLY_HIGHER * peak:
        yield (
            f"Traffic reached {described(steady[:-week], week)}. The answer is for the last "
            "week's peak, so if that may happen again, give it as your peak."
        )
    # The day on either side of the peak is left out, as a busy spell may cross midnight.
    others, place = steady[-week:].copy(), int(steady[-week:].argmax())
    others[max(0, place - day // 2) : place + day // 2 + 1] = 0
    if peak > NOTABLY_HIGHER * others.max() > 0:
        yield (
            f"The peak of {described(steady[-week:])} stands alone: no other day of that week "
            f"passed {wording.number(float(others.max()))} req/s. If it will not recur, give that "
            "as your peak."
        )
    week_before = rps[-week - 2 * day : -week]
    if (
        len(week_before) == 2 * day
        and rps[-2 * day :].sum() > NOTABLY_HIGHER * week_before.sum() > 0
    ):
        times = wording.number(float(rps[-2 * day :].sum() / week_before.sum()), 2)
        yield (
            f"The last two days had {times} times the traffic of the same days a week before. The "
            "peak includes that jump, but the growth may not."
        )


def steady_rates(rps: Floats, step_s: float, burstiness: float = 1.0) -> Floats:
    """Returns the rate at each moment, without the ups and downs of random arrivals.

    A capacity already allows for those, so the busiest minute would count them twice. Each moment
    takes the average of the hour around it, unless a shorter window is busier by more than chance.
    So a real burst keeps its full height, and steady traffic gets its average.
    """
    totals, places = np.cumsum([0, *rps]), np.arange(len(rps))

    def means(size: int) -> Floats:
        starts = (places - size // 2).clip(0, len(rps) - size)
        rates: Floats = np.maximum(0, totals[starts + size] - totals[starts]) / size
        return rates

    longest, *shorter = (min(len(rps), math.ceil(seconds / step_s)) for seconds in PEAK_WINDOWS_S)
    steady = means(longest)
    for size in shorter:
        # The square root of a random count has a standard deviation of a half.
        by_chance = burstiness * CHANCE / 2 / math.sqrt(size * step_s)
        steady = np.where(np.sqrt(means(size)) > np.sqrt(steady) + by_chance, means(size), steady)
    return steady


def bunching(history: History) -> float:
    """Returns how much more a replica's count of requests varies than under random arrivals.

    It is a ratio of standard deviations, as a workload's burstiness is, and 1 unless it is clearly
    more. Second differences take out any rise or fall of the rate itself.
    """
    started = np.where(history.is_sound, history.counts["started"], np.nan)
    size = math.ceil(REQUESTS_TO_SHOW_BUNCHING / np.nanmean(started))
    whole = started[:, : started.shape[1] // size * size]
    counts = whole.reshape(len(started), -1, size).sum(axis=2)
    jumps, means = (
        np.diff(counts, 2) ** 2 / 6,
        (counts[:, :-2] + counts[:, 1:-1] + counts[:, 2:]) / 3,
    )
    ratios = jumps[means > 0] / means[means > 0]
    if len(ratios) < FEWEST_COUNTS:
        return 1.0
    # The rarest jumps are the peak's business. Leaving them out takes 12% off a normal variance.
    variance = ratios[ratios <= np.quantile(ratios, 0.98)].mean() / 0.88
    is_clear = variance > CLEARLY_BUNCHED + 4 / math.sqrt(len(ratios))
    return round(min(MOST_BUNCHING, math.sqrt(variance)), 1) if is_clear else 1.0


def unevenness(history: History, burstiness: float) -> float:
    """Returns the busiest replica's load ÷ the mean in the busiest period, if that is clear."""
    started = history.counts["started"][:, history.periods[-1].windows]
    counts = np.nanmean(started[np.isnan(started).mean(axis=1) < 0.5], axis=1) * started.shape[1]
    if len(counts) < 2 or not counts.sum():
        return 1.0
    surely = (counts.max() - 3 * burstiness * math.sqrt(counts.max())) / counts.mean()
    return round(float(counts.max() / counts.mean()), 2) if surely > CLEARLY_UNEVEN else 1.0
