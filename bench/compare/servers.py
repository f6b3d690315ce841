"""Counts the servers that traffic needs. docs/cost.md gives the formulas.

A `Fleet` says what several servers carry behind their balancer. Where there is none, they carry one
server's capacity multiplied by their number.
"""

import math

import numpy as np

from bench.compare.assessment import Assessment
from bench.core.assumptions import Assumptions, PaymentMethod
from bench.core.fleet import Fleet

DIGITS = 9
"""Ratios are rounded to this many decimals first, so that float error never adds a server."""


def round_up(value: float) -> int:
    """Rounds up to a whole number of at least 1, ignoring floating-point error."""
    return max(1, math.ceil(value - 0.5 * 10**-DIGITS))


def carried_by(servers: int, fleet: Fleet | None) -> float:
    """Returns what so many servers carry, as a multiple of one server's capacity."""
    return fleet.load_of(servers) if fleet else servers


def servers_for(
    peak_rps: float, capacity_rps: float, assumptions: Assumptions, fleet: Fleet | None = None
) -> int:
    """Returns the servers that carry a peak at the target utilisation, with the spares."""
    load = peak_rps / (capacity_rps * assumptions.utilisation)
    return round_up(fleet.servers_for(load) if fleet else load) + assumptions.spares


def multiplied_servers(candidate: Assessment, assumptions: Assumptions) -> int | None:
    """Returns the servers that the peak would need if each one added a lone server's capacity.

    It is None for a simulated trace, which was never replayed through a lone server.
    """
    if candidate.is_by_a_traces_peak and candidate.has_simulated_fleet:
        return None
    capacity, peak = candidate.capacity.for_budget, assumptions.peak
    if candidate.is_billed_by_token or not (capacity and peak):
        return None
    return servers_for(peak, capacity, assumptions)


def highest_peak(candidate: Assessment, active_servers: int, assumptions: Assumptions) -> float:
    """Returns the highest peak that so many servers carry at the target utilisation."""
    each_rps = (candidate.capacity.for_budget or 0) * assumptions.utilisation
    return each_rps * carried_by(active_servers, candidate.fleet)


def scales(assumptions: Assumptions, way: PaymentMethod) -> bool:
    """Tells whether the fleet shrinks when traffic is low."""
    return assumptions.autoscale and way == "hourly"


def billed_servers(
    peak_rps: float,
    capacity_rps: float,
    assumptions: Assumptions,
    way: PaymentMethod,
    fleet: Fleet | None = None,
) -> float:
    """Returns the average number of servers that are paid for.

    A fleet stays up at its full size, unless it is rented by the hour and the user says that it
    scales. It then grows and shrinks with the traffic, down to one server.
    """
    at_peak = servers_for(peak_rps, capacity_rps, assumptions, fleet)
    if not scales(assumptions, way):
        return at_peak
    if assumptions.follows_profile:
        peaks = np.array(assumptions.hourly_peaks)
        needed = peaks / peaks.max() * peak_rps / (capacity_rps * assumptions.utilisation)
        if fleet:  # as `Fleet.servers_for` does, but for every hour at once
            within = np.interp(needed, (0, *fleet.loads), (0, *fleet.servers))
            beyond = needed * fleet.servers[-1] / fleet.loads[-1]
            needed = np.where(needed < fleet.loads[-1], within, beyond)
        whole = np.maximum(1, np.ceil(np.round(needed, DIGITS)))
        return float(whole.mean()) + assumptions.spares
    # With no profile, traffic is taken to be at its peak for part of the day and idle for the rest.
    return at_peak * assumptions.average_share + (1 + assumptions.spares) * (
        1 - assumptions.average_share
    )


def average_servers(candidate: Assessment, assumptions: Assumptions) -> float | None:
    """Returns the average size of a fleet that scales. It is None for one that stays up."""
    capacity, peak = candidate.capacity.for_budget, assumptions.peak
    if candidate.is_billed_by_token or not (
        scales(assumptions, assumptions.pay) and capacity and peak
    ):
        return None
    if candidate.bill.servers_low and not candidate.bill.servers:  # only a minimum is known
        return None
    return billed_servers(peak, capacity, assumptions, assumptions.pay, candidate.fleet)


def peaks_by_month(assumptions: Assumptions, months: int) -> list[float]:
    """Returns the peak rate of each month as traffic grows. The first month is today's traffic."""
    growth = 1 + assumptions.growth_pct / 100
    return [assumptions.peak * growth**month for month in range(months)] if assumptions.peak else []


def next_server_month(candidate: Assessment, assumptions: Assumptions) -> int | None:
    """Returns the first month, counted from 1, in which growth calls for another server."""
    capacity = candidate.capacity.for_budget
    if not capacity or candidate.is_billed_by_token:
        return None
    sizes = [
        servers_for(peak, capacity, assumptions, candidate.fleet)
        for peak in peaks_by_month(assumptions, assumptions.months)
    ]
    return next((month for month, size in enumerate(sizes, 1) if size > sizes[0]), None)
