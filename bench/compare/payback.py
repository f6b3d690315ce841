"""Holds self-hosting against a hosted API over volume and time: its break-even and its payback.

docs/cost.md gives the formulas, with worked examples.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

from bench.compare import cost
from bench.compare.assessment import Assessment
from bench.compare.servers import peaks_by_month, servers_for
from bench.core.assumptions import Assumptions

FAR_PEAK_RPS = 1e7
"""A peak at which a fleet's cost for each request has stopped falling."""
MOST_ROUNDS = 10_000


def alternative_api(candidates: Sequence[Assessment], assumptions: Assumptions) -> float | None:
    """Returns the price of one request at the API that self-hosting is held against.

    That is the cheapest API among the candidates, or else the one in the assumptions.
    """
    apis = [each for each in candidates if each.is_billed_by_token]
    if not apis:
        return cost.api_request_cost(candidates, assumptions)
    prices = (cost.bill(api, assumptions, assumptions.pay).per_1000_requests for api in apis)
    return min((per_1000 / 1000 for per_1000 in prices if per_1000), default=None)


def api_bills(per_request: float, assumptions: Assumptions, months: int) -> list[float]:
    """Returns an API's bill for each month, as traffic grows."""
    for_each_rps = per_request * assumptions.average_share * cost.SECONDS_A_MONTH
    return [for_each_rps * peak for peak in peaks_by_month(assumptions, months)]


def same_money_buys(
    server: Assessment, assumptions: Assumptions, per_request: float, peak: float
) -> float | None:
    """Returns the traffic that the API would serve for what self-hosting costs at this peak."""
    monthly = cost.monthly_cost(server, assumptions, assumptions.pay, peak)
    return monthly and monthly / (per_request * assumptions.average_share * cost.SECONDS_A_MONTH)


def stays_dearer(server: Assessment, assumptions: Assumptions, per_request: float) -> bool:
    """Tells whether self-hosting costs more than the API both today and with a very large fleet."""
    return all(
        (same_money_buys(server, assumptions, per_request, peak) or 0) > peak
        for peak in (assumptions.peak or 0, FAR_PEAK_RPS)
    )


def break_even_peak(
    server: Assessment, assumptions: Assumptions, per_request: float
) -> float | None:
    """Returns the peak, nearest to today's, at which self-hosting and the API cost the same.

    Self-hosting is dearer just below it, and cheaper just above. It is None if self-hosting stays
    dearer, or if a cost is unknown.

    The bill ÷ the API's price is the traffic that the same money would buy there. That traffic may
    need another number of servers, so the step is repeated until the traffic stays the same.
    """
    if not (peak := assumptions.peak) or stays_dearer(server, assumptions, per_request):
        return None
    for _ in range(MOST_ROUNDS):
        bought = same_money_buys(server, assumptions, per_request, peak)
        if not bought or math.isclose(bought, peak):
            return bought
        peak = bought
    return None


def cash_by_month(server: Assessment, assumptions: Assumptions, months: int) -> list[float]:
    """Returns the cash that is paid in each month: running costs, and any servers bought.

    The list ends before the first month whose cost is unknown.
    """
    way, capacity_rps = assumptions.pay, server.capacity.for_budget
    payments: list[float] = []
    spent_on_servers = 0.0
    for peak in peaks_by_month(assumptions, months):
        items = capacity_rps and cost.month_items(server, assumptions, way, peak, capacity_rps)
        if not (capacity_rps and items):
            break
        servers = servers_for(peak, capacity_rps, assumptions, server.fleet)
        purchases = cost.purchase_cost(server, assumptions, way, servers) or 0.0
        payments.append(items.cash + purchases - spent_on_servers)
        spent_on_servers = purchases
    return payments


def first_year_cash(server: Assessment, assumptions: Assumptions) -> float | None:
    """Returns all the cash that is paid in the next 12 months, with any purchase."""
    if server.is_billed_by_token:
        return cost.bill(server, assumptions, assumptions.pay).yearly
    payments = cash_by_month(server, assumptions, 12)
    return sum(payments) if len(payments) == 12 else None


def payback_months(server: Assessment, assumptions: Assumptions, per_request: float) -> int | None:
    """Returns the first month by whose end self-hosting has taken no more cash than the API.

    It is 0 if nothing is bought and the first month already saves. It is None if that month does
    not come within the write-off period, after which the servers would have to be bought again.
    """
    months = assumptions.write_off_months
    own = accumulate(cash_by_month(server, assumptions, months))
    hosted = accumulate(api_bills(per_request, assumptions, months))
    for month, (own_so_far, hosted_so_far) in enumerate(zip(own, hosted, strict=False), 1):
        if round(own_so_far, 2) <= round(hosted_so_far, 2):
            needs_no_cash = not cost.bill(server, assumptions, assumptions.pay).upfront
            return 0 if month == 1 and needs_no_cash else month
    return None
