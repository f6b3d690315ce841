"""Finds why a plan does not use the cards that the user owns, though they come close."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare import cost
from bench.compare.assessment import Assessment
from bench.compare.servers import peaks_by_month, servers_for
from bench.core.assumptions import Assumptions


class NearMiss(NamedTuple):
    """A model that the user's own cards carry today, but not with a spare or not for a year."""

    model: str
    monthly: float
    """Its cost today, on only the user's own cards."""
    full_in_month: int
    """The first month, counted from 1, that needs another card. It is 1 if the spare does."""


def on_own_cards_alone(assumptions: Assumptions) -> Assumptions:
    """Returns the assumptions under which the user's own cards are the most likely to do."""
    return replace(assumptions, pay="own", spares=0, growth_pct=0)


def _first_month_short(server: Assessment, assumptions: Assumptions) -> int | None:
    """Returns the month of the first year that first needs more servers than the user owns."""
    capacity_rps, owned = server.capacity.for_budget, server.replicas or 0
    for month, peak in enumerate(peaks_by_month(assumptions, 12), 1):
        if not capacity_rps or servers_for(peak, capacity_rps, assumptions, server.fleet) > owned:
            return month
    return None


def near_miss(servers: Sequence[Assessment], assumptions: Assumptions) -> NearMiss | None:
    """Returns the set-up that lasts longest, if each one would need a card that has no price."""
    alone, misses = on_own_cards_alone(assumptions), []
    for server in (each for each in servers if each.replicas):
        if cost.yearly_cost(server, assumptions, "own") is not None:
            return None
        month = _first_month_short(server, assumptions)
        if month and (monthly := cost.bill(server, alone, "own").monthly):
            misses.append(NearMiss(server.evidence.model, monthly, month))
    return min(misses, key=lambda miss: (-miss.full_in_month, miss.monthly), default=None)
