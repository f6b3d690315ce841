"""Converts traffic to request rates at one regular interval, the form that all profiles share."""

import itertools
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

import numpy as np

from bench import wording
from bench.core.assumptions import MAX_PROFILE_HOURS
from bench.core.errors import InputError
from bench.formats.cells import DAY_S
from bench.formats.text import check_rows

HOUR_S = 3600
MINUTE_S = 60
JITTER = 0.05
"""How far a step may stray, as a share of itself. A day of 23 hours is within it."""


class TrafficPoint(NamedTuple):
    """One value of a series, with its time and its place in the file."""

    where: str
    at_s: float
    value: float
    per_s: float | None
    """The time that the value is counted over. None if that is the interval between rows."""


@dataclass(frozen=True)
class Rates:
    """Requests a second, at intervals of `step_s`."""

    rps: Sequence[float]
    step_s: float
    window_s: float
    """The time that each rate is an average over."""
    notes: Sequence[str] = ()
    highest_rps: Sequence[float] = ()
    """For a log, the rate of the busiest window that opens within each interval."""


def check_span(name: str, span_s: float) -> None:
    """Raises an `InputError` if a profile covers more than a year."""
    if span_s > MAX_PROFILE_HOURS * HOUR_S:
        raise InputError(
            f"{name} is over the limit of {MAX_PROFILE_HOURS:,} hours, which is a year."
        )


def summed(name: str, series: Mapping[str, Sequence[TrafficPoint]], may_skip: bool) -> Rates:
    """Adds up several series, whose times must fall on one regular interval.

    With `may_skip`, missing times count as idle, since a monitoring system omits those at which it
    saw nothing. Without it they are an error.
    """
    ordered = [_in_order(points) for points in series.values()]
    places = {point.at_s: point.where for points in ordered for point in points}
    times = sorted(places)
    gaps = [after - before for before, after in itertools.pairwise(times)]
    step = round(median_low(gaps), 3) if gaps else HOUR_S
    slots = {times[0]: 0}
    for before, after in itertools.pairwise(times):
        steps = round((after - before) / step) if step else 0
        if (
            not steps
            or abs(after - before - steps * step) > JITTER * step
            or (steps > 1 and not may_skip)
        ):
            raise InputError(
                f"{places[after]}: this is {wording.duration(after - before)} after the time "
                f"before it, and others are {wording.duration(step)} apart. Give one row for "
                "every interval, with 0 for a quiet one."
            )
        slots[after] = slots[before] + steps
    count = slots[times[-1]] + 1
    check_span(name, count * step)
    check_rows(name, count)
    rps = [0.0] * count
    for point in itertools.chain(*ordered):
        rps[slots[point.at_s]] += point.value / (point.per_s or step)
    notes = (
        [f"These series were added up: {wording.some_names(list(series), 8)}."]
        if len(series) > 1
        else []
    )
    if count > len(times):
        notes.append(
            f"The file lacks {wording.count(count - len(times), 'interval')}, which count as idle."
        )
    return Rates(rps, step, step, notes)


def _in_order(points: Sequence[TrafficPoint]) -> list[TrafficPoint]:
    """Returns the points in order of time, and rejects a time that appears twice."""
    ordered = _without_clock_changes(sorted(points, key=lambda point: point.at_s))
    for before, after in itertools.pairwise(ordered):
        if before.at_s == after.at_s:
            raise InputError(
                f"{after.where}: this time is there twice. Give each row its own time (in UTC, "
                'if the clocks changed), or name its series in a column such as "region".'
            )
    return ordered


def _without_clock_changes(points: list[TrafficPoint]) -> list[TrafficPoint]:
    """Evenly spaces hourly local times that repeat or skip an hour when the clocks change."""
    gaps = [after.at_s - before.at_s for before, after in itertools.pairwise(points)]
    irregular = [n for n, gap in enumerate(gaps) if gap != HOUR_S]
    at_night = all(
        gaps[n] in (0, 2 * HOUR_S) and points[n].at_s % DAY_S <= 3 * HOUR_S for n in irregular
    )
    if len(points) < 23 or not 0 < len(irregular) <= 2 or not at_night:
        return points
    return [point._replace(at_s=points[0].at_s + n * HOUR_S) for n, point in enumerate(points)]


def check_not_a_counter(where: str, values: Sequence[float]) -> None:
    """Rejects values that look like a running total, for a series that does not say what it is."""
    rises = sum(before < after for before, after in itertools.pairwise(values))
    falls = [(before, after) for before, after in itertools.pairwise(values) if after < before]
    only_restarts = all(after < before / 2 for before, after in falls) and len(falls) <= rises / 10
    if rises >= 10 and only_restarts:
        raise InputError(
            f"{where} only rises or restarts, like a running total. Export rate() of it instead."
        )


def by_the_minute(name: str, times: Sequence[float]) -> Rates:
    """Returns the rate in each minute, from the time of each request in a log."""
    ordered = sorted(times)
    span = ordered[-1] - ordered[0]
    if span < MINUTE_S:
        raise InputError(f"{name} logs less than a minute, which is too short to show a peak.")
    check_span(name, span)
    gaps = {round(after - before) for before, after in itertools.pairwise(sorted(set(times)))}
    if len(gaps) == 1 and min(gaps) >= MINUTE_S and len(ordered) < 3 * len(set(times)):
        raise InputError(
            f"{name} has a row every {wording.duration(min(gaps))}, like totals and not like a "
            'log. Name the column that counts the requests "requests".'
        )
    counts = Counter(int((at - ordered[0]) // MINUTE_S) for at in ordered)
    minutes = [counts[minute] for minute in range(math.ceil(span / MINUTE_S))]
    # The log stops within its last minute, so that one is counted back from the end.
    minutes[-1] = max(minutes[-1], len(ordered) - bisect_right(ordered, ordered[-1] - MINUTE_S))
    # A burst may straddle two minutes of the clock, so every 60 seconds are looked at.
    since_s = np.array(ordered) - ordered[0]
    in_next_minute = np.searchsorted(since_s, since_s + MINUTE_S) - np.arange(len(since_s))
    highest = np.array(minutes)
    np.maximum.at(
        highest, np.minimum(since_s // MINUTE_S, len(minutes) - 1).astype(int), in_next_minute
    )
    rates = [count / MINUTE_S for count in minutes]
    return Rates(rates, MINUTE_S, MINUTE_S, highest_rps=(highest / MINUTE_S).tolist())
