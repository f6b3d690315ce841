"""Works out how much room the user's running servers have, and until when."""

import math
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from bench.compare.assessment import Assessment
from bench.compare.servers import carried_by, servers_for
from bench.core.assumptions import Assumptions, Growth
from bench.core.observation import Observation
from bench.core.step import KEPT_UP
from bench.stats.growth import DAY_S, DAYS_A_MONTH, WEEK_S
from bench.stats.observed_latency import is_sla_met

FURTHEST_DAYS = 3 * 365
TOO_LIGHT, SETTLING_LOAD = 0.15, 0.5
"""Shares of the capacity. A server that was never seen above the first gets only a range."""


class Outlook(NamedTuple):
    """The answer for the replicas that there are. Each `_low` and `_high` is the end of a range."""

    replicas: int
    meets_sla: bool | None
    """Whether they met it while they were observed. None if their metrics cannot tell."""
    is_as_observed: bool
    """Whether the answer is for the observed traffic, and not for the user's own figure."""
    has_seen_a_week: bool
    """Whether the peak can be trusted: the user gave it, or it comes from a whole week."""
    headroom_pct: float | None = None
    """The share of their capacity that the peak leaves. It is negative if they are too few."""
    headroom_pct_low: float | None = None
    headroom_pct_high: float | None = None
    full_on: date | None = None
    """The day on which the peak reaches their capacity. None if growth does not take it there."""
    full_on_earliest: date | None = None
    full_on_latest: date | None = None
    add_by: date | None = None
    """The day on which the peak passes the target utilisation."""
    to_add: int | None = None
    """None if even a light load may miss the SLA, as no number of replicas is then sure to do."""
    is_overloaded: bool = False
    """Whether they were seen only falling behind, so that `to_add` is just a minimum."""
    to_add_in_3_months: int | None = None
    to_remove: int | None = None
    """How many are not needed for three months, even at the low end of the capacity and the high
    end of the growth. None if the peak is in doubt."""
    load_to_settle_rps: float | None = None
    """If they were seen too lightly loaded, the load on one replica that would narrow the range."""


def outlook_alone(assessments: Sequence[Assessment], assumptions: Assumptions) -> Outlook | None:
    """Returns the outlook of an observed candidate that has no rival, or else None."""
    return outlook_of(assessments[0], assumptions) if len(assessments) == 1 else None


def outlook_of(assessed: Assessment, assumptions: Assumptions) -> Outlook | None:
    """Returns the outlook of an observed candidate, or None for any other."""
    if (seen := assessed.observation) is None:
        return None
    is_as_seen = assumptions.has_profile and assumptions.hourly_requests == seen.hourly_requests
    is_a_week = seen.seconds >= 0.95 * WEEK_S and seen.seen_s >= 6 * DAY_S
    outlook = Outlook(
        replicas=seen.replicas,
        meets_sla=is_sla_met(seen.current_periods, assumptions.sla),
        is_as_observed=is_as_seen,
        has_seen_a_week=not is_as_seen or is_a_week,
    )
    capacity, peak = assessed.capacity, assumptions.peak
    if is_as_seen and not capacity.low and (to_add := _to_keep_up(assessed, seen, assumptions)):
        return outlook._replace(is_overloaded=True, to_add=to_add)
    if not (capacity.value and peak and assessed.bill.servers):
        return outlook
    lone_servers = carried_by(max(1, seen.replicas - assumptions.spares), assessed.fleet)
    low, value, high = (
        lone_servers * (rps or 0) for rps in (capacity.low, capacity.value, capacity.high)
    )
    # Traffic has a weekly cycle, so growth counts from the last week's peak, and not from today.
    since = seen.peak_at if is_as_seen else seen.ended_at
    growth = growth_in_use(assumptions)
    if (found := seen.profile_detail.growth) and not (growth.pct or found.low > 0):
        growth = Growth(0, 0, found.high)  # it is not clear, but neither is it ruled out

    def reached_on(rps: float, growth_pct: float) -> date | None:
        day = day_of(rps / peak, growth_pct, since)
        return day and max(day, seen.ended_at.date())

    def headroom_pct(rps: float) -> float | None:
        return 100 * (1 - peak / rps) if rps else None

    def more_in_3_months(each_rps: float, growth_pct: float) -> int:
        later_peak = peak * (1 + max(0, growth_pct) / 100) ** 3
        return servers_for(later_peak, each_rps, assumptions, assessed.fleet) - seen.replicas

    to_remove = 0 if outlook.has_seen_a_week else None
    if outlook.has_seen_a_week and outlook.meets_sla is not False and capacity.low:
        to_remove = max(0, -more_in_3_months(capacity.low, growth.high))
    is_too_light = seen.highest_rps_each < TOO_LIGHT * capacity.value
    return outlook._replace(
        headroom_pct=headroom_pct(value),
        headroom_pct_low=headroom_pct(low),
        headroom_pct_high=headroom_pct(high),
        full_on=reached_on(value, growth.pct),
        full_on_earliest=reached_on(low, growth.high),
        full_on_latest=reached_on(high, growth.low),
        add_by=reached_on(value * assumptions.utilisation, growth.pct),
        to_add=max(0, assessed.bill.servers - seen.replicas) if capacity.low else None,
        to_add_in_3_months=max(0, more_in_3_months(capacity.value, growth.pct))
        if capacity.low
        else None,
        to_remove=to_remove,
        load_to_settle_rps=SETTLING_LOAD * capacity.value if is_too_light else None,
    )


def _to_keep_up(assessed: Assessment, seen: Observation, assumptions: Assumptions) -> int:
    """Returns the replicas to add just to complete the peak, if those that there are cannot."""
    peak, most_rps = assumptions.peak, assessed.flat_out_rps
    if not (peak and most_rps) or peak < KEPT_UP * most_rps * seen.replicas:
        return 0
    needed = max(servers_for(peak, most_rps, assumptions), assessed.bill.servers_low or 0)
    return max(1, needed - seen.replicas)


def growth_in_use(assumptions: Assumptions) -> Growth:
    """Returns the profile's growth with its interval, unless the user has set another figure."""
    pct = assumptions.growth_pct
    return assumptions.estimated_growth or Growth(pct, pct, pct)


def day_of(multiple: float, growth_pct: float, since: datetime) -> date | None:
    """Returns the day on which traffic has grown to a multiple of what it was."""
    if multiple <= 1:
        return since.date()
    if growth_pct <= 0:
        return None
    days = DAYS_A_MONTH * math.log(multiple) / math.log1p(growth_pct / 100)
    return (since + timedelta(days=days)).date() if days <= FURTHEST_DAYS else None
