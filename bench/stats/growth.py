"""Estimates how fast traffic is growing, apart from its daily and weekly cycles."""

import math

import numpy as np
from numpy.typing import NDArray

from bench.core.assumptions import Growth
from bench.core.prices import HOURS_A_MONTH
from bench.core.request_records import Floats

Places = NDArray[np.intp]
DAY_S = 86_400
WEEK_S = 7 * DAY_S
DAYS_A_MONTH = HOURS_A_MONTH / 24
LEAST_DAYS = 12
"""Growth shows only between the same days of different weeks, and needs several such pairs."""
MOST_DAYS = 84
"""Older traffic says little about the growth to come."""
LEAST_LONG_ROWS = 6
LEAST_SHARE_SEEN = 0.5
"""A day is left out if gaps hide more than this share of its usual traffic."""
UNUSUAL_DAY = 3.5
"""A day that is so many standard deviations off the trend, such as a holiday, is left out."""
LEAST_JUMP, CLEAR_JUMP, MOST_JUMPS = 1.25, 6, 3
"""A jump is a lasting change by this factor, which is so many standard errors from none."""
RECENT_DAYS, CLEAR_CHANGE = 14, 1.5
"""The recent trend replaces the long one if they differ by so many times its margin of error."""
LEAST_NOISE = 0.005
WANDER = 0.01
"""How much one whole week differs from another by chance, which a few weeks cannot show. It is a
judgement."""


def growth_of(rps: Floats, step_s: float) -> Growth | None:
    """Fits steady growth to rates at a regular interval, in which NaN is a gap.

    It regresses the logarithm of each day's traffic on the date and the day of the week. It returns
    None if the rates cover too little time.
    """
    is_daily = step_s <= DAY_S
    if is_daily:
        levels, days_apart, least = _daily_levels(rps, step_s), 1.0, LEAST_DAYS
    else:
        days_apart, least = step_s / DAY_S, LEAST_LONG_ROWS
        levels = rps[-max(least, round(MOST_DAYS / days_apart)) :]
    if len(levels) < least:
        return None
    places = np.flatnonzero(levels > 0)
    weekdays = places % 7 if is_daily else np.zeros(len(places), int)
    days, logs = places.astype(float) * days_apart, np.log(levels[places])
    groups = weekdays + 7 * _jumps_before(days, logs, weekdays)
    if (whole := _fit(days, logs, groups)) is None:
        return None
    is_recent = days > days[-1] - RECENT_DAYS
    recent = _fit(days[is_recent], logs[is_recent], groups[is_recent])
    has_changed = recent and abs(recent[0] - whole[0]) > CLEAR_CHANGE * recent[1]
    slope, margin = recent if recent and has_changed else whole
    monthly = np.clip(np.array([slope, slope - margin, slope + margin]) * DAYS_A_MONTH, -20, 20)
    return Growth(*(round(100 * math.expm1(each), 1) + 0.0 for each in monthly))


def _daily_levels(rps: Floats, step_s: float) -> Floats:
    """Returns each whole day's traffic ÷ the usual traffic at the times of day that were seen."""
    per_day = max(1, min(24, round(DAY_S / step_s)))
    back = ((len(rps) - 0.5 - np.arange(len(rps))) * step_s / DAY_S * per_day).astype(int)
    days = min(MOST_DAYS, int(len(rps) * step_s / DAY_S + 0.02))
    counted = (back < days * per_day) & ~np.isnan(rps)
    totals, seen = (
        np.bincount(back[counted], weights, days * per_day)[::-1].reshape(days, per_day)
        for weights in (rps[counted], np.ones(counted.sum()))
    )
    usual = totals.sum(axis=0) / np.maximum(1, seen.sum(axis=0))
    expected = (seen * usual).sum(axis=1)
    is_seen = expected > LEAST_SHARE_SEEN * expected.max(initial=0)
    return np.where(is_seen, totals.sum(axis=1) / np.where(is_seen, expected, 1), np.nan)


def _jumps_before(days: Floats, logs: Floats, weekdays: Places) -> Places:
    """Returns how many sudden jumps, such as a launch, came before each day. They are no trend."""
    columns = [days, *(weekdays == day for day in np.unique(weekdays))]
    jumps = np.zeros(len(days), np.intp)

    def fitted(*more: NDArray[np.bool_]) -> tuple[float, float]:
        """Returns the sum of the squared errors, and the last column's coefficient."""
        design = np.column_stack([*columns, *more])
        found = np.linalg.lstsq(design, logs)[0]
        return float(np.sum((logs - design @ found) ** 2)), float(found[-1])

    for _ in range(MOST_JUMPS):
        if (freedom := len(days) - len(columns) - 1) < 2:
            break
        (error, size), day = min((fitted(days >= day), day) for day in days[1:])
        noise = max(error / freedom, LEAST_NOISE**2)
        if abs(size) < math.log(LEAST_JUMP) or fitted()[0] - error < CLEAR_JUMP**2 * noise:
            break
        columns.append(days >= day)
        jumps += days >= day
    return jumps


def _fit(days: Floats, logs: Floats, groups: Places) -> tuple[float, float] | None:
    """Returns the trend within groups of like days, and its margin. None if they are too few."""
    if (usual := _usual_days(days, logs, groups)) is None:
        return None
    slope, margin = _trend(days[usual], logs[usual], groups[usual])
    return (slope, margin) if math.isfinite(margin) else None


def _usual_days(days: Floats, logs: Floats, groups: Places) -> Places | None:
    """Returns the places of the days that follow a trend of medians, or None if too few pair up."""
    first, second = np.nonzero((groups[:, None] == groups) & (days[:, None] < days))
    if len(first) < 3:
        return None
    slopes = (logs[second] - logs[first]) / (days[second] - days[first])
    level = logs - np.median(slopes) * days
    # The differences within pairs show the noise even where each weekday was seen only twice.
    spread = 1.4826 * np.median(np.abs(level[second] - level[first])) / math.sqrt(2)
    off = [
        abs(each - np.median(level[groups == group]))
        for each, group in zip(level, groups, strict=True)
    ]
    return np.flatnonzero(np.array(off) <= UNUSUAL_DAY * max(spread, 4 * LEAST_NOISE))


def _trend(days: Floats, logs: Floats, groups: Places) -> tuple[float, float]:
    """Returns the slope for each day, and half the width of its 95% interval."""
    from scipy.special import stdtrit  # slow to import

    def within_groups(values: Floats) -> Floats:
        means: Floats = np.array([values[groups == group].mean() for group in groups])
        return values - means

    freedom = len(days) - len(set(groups.tolist())) - 1
    if freedom < 2:
        return 0.0, math.inf
    x, y = within_groups(days), within_groups(logs)
    slope = float(x @ y / (x @ x))
    misses = y - slope * x
    noise = max(LEAST_NOISE, math.sqrt(misses @ misses / freedom))
    # A busy day is often followed by another, so the days are fewer than they seem.
    alike = np.clip(misses[1:] @ misses[:-1] / (misses @ misses + 1e-12), 0, 0.8)
    daily_variance = noise**2 * (1 + alike) / (1 - alike) / (x @ x)
    weekly_variance = WANDER**2 * 7 / (x @ x)
    margin = math.sqrt(stdtrit(freedom, 0.975) ** 2 * daily_variance + 4 * weekly_variance)
    return slope, margin
