"""Builds the workbook's formulas for servers and money, which mirror `bench.compare.cost`.

In a formula, a name in braces stands for an earlier row: see `bench.export.sheet`. Each `peak` is a
formula for the traffic, in the same unit as {capacity}.
"""

from typing import NamedTuple

from bench.compare.assessment import Assessment, Bill
from bench.compare.cost import SECONDS_A_MONTH, bill
from bench.compare.servers import DIGITS
from bench.core.assumptions import Assumptions
from bench.core.prices import HOURS_A_MONTH
from bench.export.fleet_sheet import servers_formula


class Column(NamedTuple):
    """A self-hosted candidate, with the assumptions that hold its own way to pay."""

    server: Assessment
    assumptions: Assumptions

    @property
    def bill(self) -> Bill:
        return bill(self.server, self.assumptions, self.assumptions.pay)


def by_way(monthly: str, hourly: str, own: str) -> str:
    """Chooses among three formulas by the way to pay."""
    rented = f'IF({{way}}="hourly",{hourly},IF({{way}}="monthly",{monthly},NA()))'
    return f'IF({{way}}="own",{own},{rented})'


def a_month_of(per_million_requests: str) -> str:
    """Returns an API's bill for a month, from the price of a million requests."""
    return f"({per_million_requests})/1000000*{{peak}}/{{factor}}*{SECONDS_A_MONTH}"


def grown(month: int) -> str:
    """Returns the traffic of a month, counted from zero."""
    return f"({{traffic}}*(1+{{growth}}/100)^{month})"


def rounded_up(value: str) -> str:
    """Rounds up to a whole number, ignoring floating-point error."""
    return f"ROUNDUP(ROUND({value},{DIGITS}),0)"


def _servers_needed(load: str) -> str:
    """Returns the servers that a load needs, without spares."""
    lone_servers = f"{load}/({{capacity}}*{{use}})"
    return rounded_up(servers_formula(lone_servers))


def _active_servers(peak: str) -> str:
    return f"MAX(1,{_servers_needed(peak)})"


def fleet_size(peak: str) -> str:
    """Returns the whole fleet at a peak: at least one server, and the spares."""
    return f"({_active_servers(peak)}+{{spares}})"


def average_servers(peak: str, assumptions: Assumptions) -> str:
    """Returns the servers that are paid for by the hour."""
    if assumptions.follows_profile:
        needed = _servers_needed(f"{{shares}}*{peak}")
        scaling = f"SUMPRODUCT({needed}+({needed}=0))/{len(assumptions.hourly_requests)}+{{spares}}"
    else:
        scaling = f"{_active_servers(peak)}/{{factor}}+1-1/{{factor}}+{{spares}}"
    return f'IF({{scales}}="yes",{scaling},IF({{scales}}="no",{fleet_size(peak)},NA()))'


def price_to_buy(servers: str) -> str:
    """Returns the price of a server with its host. A fleet that is all owned needs none."""
    return f"IF(ISNUMBER({{own}}),{{own}}+{{host_price}},IF({servers}<={{have}}+0,0,NA()))"


def purchases(servers: str) -> str:
    """Returns the cash for those of a fleet's servers that are not owned yet."""
    return f"{price_to_buy(servers)}*MAX(0,{servers}-{{have}})"


def write_off(servers: str) -> str:
    return f"{purchases(servers)}/{{months}}"


def electricity(peak: str, active: str) -> str:
    """Returns a month's electricity for so many working servers, and the spares."""
    each = f"{peak}/{{factor}}/{active}"
    has_a_request = f"1-EXP(-{each}*{{peak}}/{{traffic}}*N({{request}}))"
    busy = f"{active}*MIN(1,MAX({has_a_request},{each}/{{capacity}}))"
    when_idle = f"({active}+{{spares}})*({{card}}*{{idle}}/100+{{host}})"
    watts = f"({when_idle}+{busy}*{{card}}*(1-{{idle}}/100))"
    return f"{watts}/1000*{HOURS_A_MONTH}*{{kwh}}"


def owning(peak: str, active: str | None = None) -> str:
    """Returns a month of owning, without staff. `active` is the working servers, if it is known."""
    active = active or _active_servers(peak)
    costs = f"{write_off(f'({active}+{{spares}})')}+{electricity(peak, active)}"
    return f"({costs})*(1+{{overhead}}/100)"


def monthly_cost(peak: str, assumptions: Assumptions, active: str | None = None) -> str:
    """Returns the whole cost of a month, by whichever way to pay is chosen."""
    servers = f"({active}+{{spares}})" if active else fleet_size(peak)
    hourly = f"{{hourly}}*{HOURS_A_MONTH}*{average_servers(peak, assumptions)}"
    return f"({by_way(f'{{monthly}}*{servers}', hourly, owning(peak, active))}+{{staff}})"


def cash_in_month(month: int, assumptions: Assumptions) -> str:
    """Returns the cash that is paid in a month, counted from zero, with any servers bought."""
    servers = fleet_size(grown(month))
    bought = purchases(servers)
    if month:
        bought = f"{bought}-{purchases(fleet_size(grown(month - 1)))}"
    # The month's cost counts a write-off, where cash counts the purchases.
    correction = f'IF({{way}}="own",{bought}-{write_off(servers)},0)'
    return f"({monthly_cost(grown(month), assumptions)}+{correction})"
