"""Computes what a candidate's servers cost, and what a hosted API would.

docs/cost.md gives each formula with a worked example. Money is in the currency that the user chose,
and a cost that cannot be worked out is None.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bench.compare.assessment import Assessment, Bill, CostItems
from bench.compare.servers import billed_servers, peaks_by_month, round_up, servers_for
from bench.compare.token_prices import cached_share
from bench.core.assumptions import Assumptions, PaymentMethod
from bench.core.money import Money
from bench.core.prices import HOURS_A_MONTH, PER_TOKEN, Price, Prices
from bench.stats.accuracy import accuracy

SECONDS_A_MONTH = HOURS_A_MONTH * 3600
OVERNIGHT_HOURS = 8
_PRECEDENCE = ("yours", "stated", "list")


class Batch(Struct, frozen=True, kw_only=True):
    """The time and cost of a batch of requests.

    It runs on the number of servers that the user gave, or else on as many as the deadline needs.
    """

    hours_on_one_server: float
    servers: int
    hours: float
    cost: float | None
    fits_overnight: bool
    servers_for_overnight: int
    servers_for_deadline: int = 1
    cost_by_the_hour: float | None = None

    @property
    def meets_deadline(self) -> bool:
        return self.servers >= self.servers_for_deadline


def server_watts(candidate: Assessment, assumptions: Assumptions) -> float | None:
    """Returns the power that one server draws: its cards and its host."""
    return candidate.card_watts and candidate.card_watts + assumptions.host_watts


def quoted_way(prices: Prices, way: PaymentMethod) -> PaymentMethod:
    """Returns which of a server's prices is used for a way to pay.

    A monthly and an hourly rent stand in for each other, at 730 hours a month. So the user's price
    for either one comes before a source's or a list price for the other.
    """
    if way == "own":
        return way
    other_way: PaymentMethod = "hourly" if way == "monthly" else "monthly"
    price, other = prices.get(way), prices.get(other_way)
    if other is None or other.is_placeholder or (price and price.is_placeholder):
        return way
    if price is None or _PRECEDENCE.index(other.origin) < _PRECEDENCE.index(price.origin):
        return other_way
    return way


def price_of(candidate: Assessment, way: PaymentMethod) -> Price | None:
    """Returns the price of one server: by the month, by the hour or to buy."""
    if candidate.is_billed_by_token:
        return None
    quoted = quoted_way(candidate.prices, way)
    price = candidate.prices.get(quoted)
    if price is None or quoted == way:
        return price
    if price.origin == "yours" and not price.source:
        price = replace(price, source=f"your {quoted} price, at {HOURS_A_MONTH} hours a month")
    return price.times(HOURS_A_MONTH if way == "monthly" else 1 / HOURS_A_MONTH)


def price_in_use(candidate: Assessment, assumptions: Assumptions) -> Price | None:
    """Returns the price that the candidate's bill is computed from."""
    if candidate.is_billed_by_token:
        return candidate.prices["output"]
    return price_of(candidate, assumptions.pay)


def has_real_price(candidate: Assessment, assumptions: Assumptions) -> bool:
    price = price_in_use(candidate, assumptions)
    return price is not None and not price.is_placeholder


def purchase_price(candidate: Assessment, assumptions: Assumptions) -> float | None:
    """Returns what it costs to buy one server, with its host."""
    if (price := price_of(candidate, "own")) is None:
        return None
    return sum(map(assumptions.in_result_currency, (price.money, assumptions.host_price)))


def servers_to_buy(candidate: Assessment, servers: int) -> int:
    """Returns how many of a fleet's servers the user does not own yet."""
    return max(0, servers - (candidate.replicas or 0))


def purchase_cost(
    candidate: Assessment, assumptions: Assumptions, way: PaymentMethod, servers: int
) -> float | None:
    """Returns the cash that it takes to have so many servers. Renting them takes none."""
    if way != "own" or not (to_buy := servers_to_buy(candidate, servers)):
        return 0.0
    each = purchase_price(candidate, assumptions)
    return each and each * to_buy


def kwh_price(assumptions: Assumptions) -> float:
    return assumptions.in_result_currency(
        Money(assumptions.electricity_price, assumptions.electricity_currency)
    )


def server_month(
    candidate: Assessment, assumptions: Assumptions, way: PaymentMethod
) -> float | None:
    """Returns what one server costs for a month. An owned one is taken to be busy throughout."""
    if way == "own":
        watts = server_watts(candidate, assumptions)
        if watts is None or purchase_cost(candidate, assumptions, way, 1) is None:
            return None
        write_off = (purchase_price(candidate, assumptions) or 0) / assumptions.write_off_months
        electricity = watts / 1000 * HOURS_A_MONTH * kwh_price(assumptions)
        return (write_off + electricity) * (1 + assumptions.overhead_pct / 100)
    if (price := price_of(candidate, way)) is None:
        return None
    return assumptions.in_result_currency(price.money) * (HOURS_A_MONTH if way == "hourly" else 1)


def fleet_watts(
    candidate: Assessment, assumptions: Assumptions, peak: float, capacity_rps: float
) -> float | None:
    """Returns the average power of the whole fleet, with its hosts and its idle spares.

    A card draws nearly its full power whenever it has any request. With random arrivals, the
    share of the time for which it has one is 1 − e^(−rate × the time that a request takes).
    """
    if not candidate.card_watts:
        return None
    servers = servers_for(peak, capacity_rps, assumptions, candidate.fleet)
    active = servers - assumptions.spares
    rate_each = peak * assumptions.average_share / active
    has_a_request = 1 - math.exp(-rate_each * (candidate.request_s or 0))
    busy_share = min(1, max(has_a_request, rate_each / capacity_rps))
    idle_watts = candidate.card_watts * assumptions.idle_power_pct / 100
    when_idle = servers * (idle_watts + assumptions.host_watts)
    return when_idle + active * busy_share * (candidate.card_watts - idle_watts)


def month_items(
    candidate: Assessment,
    assumptions: Assumptions,
    way: PaymentMethod,
    peak: float,
    capacity_rps: float,
) -> CostItems | None:
    """Itemises a month in which traffic peaks at `peak`, on servers that have this capacity."""
    staff, spares = assumptions.in_result_currency(assumptions.staff_cost), assumptions.spares
    if way != "own":
        if (rent := server_month(candidate, assumptions, way)) is None:
            return None
        paid_for = billed_servers(peak, capacity_rps, assumptions, way, candidate.fleet)
        return CostItems(servers=rent * (paid_for - spares), spares=rent * spares, staff=staff)
    servers = servers_for(peak, capacity_rps, assumptions, candidate.fleet)
    watts = fleet_watts(candidate, assumptions, peak, capacity_rps)
    if watts is None or purchase_cost(candidate, assumptions, way, servers) is None:
        return None
    # What the user already owns is paid for, whatever they decide, so it is not written off.
    bought = servers_to_buy(candidate, servers)
    price, months = price_of(candidate, way), assumptions.write_off_months
    cards = assumptions.in_result_currency(price.money) / months if price else 0.0
    host = assumptions.in_result_currency(assumptions.host_price) / months
    electricity = watts / 1000 * HOURS_A_MONTH * kwh_price(assumptions)
    return CostItems(
        is_owned=True,
        servers=cards * max(0, bought - spares),
        spares=cards * min(bought, spares),
        hosts=host * bought,
        electricity=electricity,
        overhead=((cards + host) * bought + electricity) * assumptions.overhead_pct / 100,
        staff=staff,
    )


def monthly_cost(
    candidate: Assessment,
    assumptions: Assumptions,
    way: PaymentMethod,
    peak: float,
    capacity_rps: float | None = None,
) -> float | None:
    """Returns the candidate's bill for a month in which traffic peaks at `peak` req/s.

    `capacity_rps` replaces the capacity that the budget rests on.
    """
    if candidate.is_billed_by_token:
        return api_monthly_cost([candidate], _with_token_prices(candidate, assumptions), peak)
    capacity_rps = capacity_rps or candidate.capacity.for_budget
    items = capacity_rps and month_items(candidate, assumptions, way, peak, capacity_rps)
    return items.total if items else None


def yearly_cost(
    candidate: Assessment,
    assumptions: Assumptions,
    way: PaymentMethod,
    capacity_rps: float | None = None,
) -> float | None:
    """Returns the sum of the next 12 months' bills. It is None if any of them is unknown."""
    total = 0.0
    for peak, months in Counter(peaks_by_month(assumptions, 12)).items():
        if (monthly := monthly_cost(candidate, assumptions, way, peak, capacity_rps)) is None:
            return None
        total += months * monthly
    return total if assumptions.peak else None


def lowest_monthly(candidate: Assessment, assumptions: Assumptions) -> float | None:
    """Returns the least that a month may cost. With no bound on capacity, one server might do."""
    if not (peak := assumptions.peak):
        return None
    at_best = candidate.capacity.at_best or math.inf
    return monthly_cost(candidate, assumptions, assumptions.pay, peak, at_best)


def _with_token_prices(candidate: Assessment, assumptions: Assumptions) -> Assumptions:
    """Returns the assumptions with this candidate's token prices as those of the hosted API."""
    price_in, price_out = (
        assumptions.in_result_currency(candidate.prices[kind].money) for kind in PER_TOKEN
    )
    cached = candidate.prices.get("cached_input")
    return replace(
        assumptions,
        api_spend=None,
        api_input_price=price_in,
        api_cached_input_price=assumptions.in_result_currency(cached.money) if cached else None,
        api_output_price=price_out,
        api_currency=assumptions.currency,
    )


def counted_tokens(candidate: Assessment) -> tuple[float | None, str]:
    """Returns the tokens a request that the cost per million counts, and a name for them."""
    if candidate.input_tokens and candidate.output_tokens:
        return candidate.input_tokens + candidate.output_tokens, "input and output tokens"
    return candidate.output_tokens, "output tokens only"


def bill(candidate: Assessment, assumptions: Assumptions, way: PaymentMethod) -> Bill:
    """Works out a candidate's servers and costs for one way of paying."""
    if candidate.is_billed_by_token:
        return api_bill([candidate], _with_token_prices(candidate, assumptions))
    peak, price = assumptions.peak, server_month(candidate, assumptions, way)

    def fleet_at(capacity_rps: float | None) -> tuple[int | None, float | None]:
        if not (peak and capacity_rps and capacity_rps < math.inf):
            return None, None
        servers = servers_for(peak, capacity_rps, assumptions, candidate.fleet)
        return servers, monthly_cost(candidate, assumptions, way, peak, capacity_rps)

    servers_low, monthly_low = fleet_at(candidate.capacity.at_best)
    if not (capacity := candidate.capacity.for_budget):
        return Bill(servers_low=servers_low, monthly_low=monthly_low)
    servers, monthly = fleet_at(capacity)
    servers_high, monthly_high = fleet_at(candidate.capacity.at_worst)
    tokens, _ = counted_tokens(candidate)
    per_request_full = price and price * candidate.capacity_scale / (capacity * SECONDS_A_MONTH)
    per_request = (
        peak and monthly and monthly / (peak * assumptions.average_share * SECONDS_A_MONTH)
    )
    return Bill(
        servers=servers,
        servers_low=servers_low,
        servers_high=servers_high,
        monthly=monthly,
        monthly_low=monthly_low,
        monthly_high=monthly_high,
        items=month_items(candidate, assumptions, way, peak, capacity) if peak else None,
        upfront=purchase_cost(candidate, assumptions, way, servers) if servers else None,
        yearly=yearly_cost(candidate, assumptions, way),
        per_1000_requests=per_request and per_request * 1000,
        per_1000_requests_full=per_request_full and per_request_full * 1000,
        per_million_tokens=per_request and tokens and per_request / tokens * 1e6,
        per_million_tokens_full=per_request_full and tokens and per_request_full / tokens * 1e6,
    )


def joules_per_request(
    candidate: Assessment, assumptions: Assumptions
) -> tuple[float | None, float | None]:
    """Returns the energy of a request at the user's traffic, and at full load.

    The first figure assumes that the whole fleet is always on.
    """
    watts = server_watts(candidate, assumptions)
    capacity, peak = candidate.capacity.for_budget, assumptions.peak
    if not watts or not capacity:
        return None, None
    at_traffic = None
    if peak and (all_watts := fleet_watts(candidate, assumptions, peak, capacity)):
        at_traffic = all_watts / (peak * assumptions.average_share)
    return at_traffic, watts * candidate.capacity_scale / capacity


def api_lengths(candidates: Sequence[Assessment]) -> tuple[float, float] | None:
    """Returns the input and output tokens of a request to a hosted API.

    Its tokeniser is unknown, so these are the means of the candidates' lengths.
    """
    known = [
        (c.input_tokens, c.output_tokens) for c in candidates if c.input_tokens and c.output_tokens
    ]
    return (fmean(i for i, _ in known), fmean(o for _, o in known)) if known else None


def api_cached_share(candidates: Sequence[Assessment]) -> float:
    """Returns the share of a request's input that a hosted API would find in its cache."""
    shares = [cached_share(each.candidate) for each in candidates]
    return fmean(shares) if shares else 0.0


def api_request_cost(candidates: Sequence[Assessment], assumptions: Assumptions) -> float | None:
    """Returns the hosted API's price for one request.

    That is the user's spend over their requests, or else the price of the request's tokens.
    """
    if assumptions.api_spend and (requests := assumptions.requests_a_month):
        return assumptions.in_result_currency(assumptions.api_spend) / requests
    lengths = api_lengths(candidates)
    if (
        lengths is None
        or assumptions.api_input_price is None
        or assumptions.api_output_price is None
    ):
        return None
    input_price = assumptions.api_input_price
    if assumptions.api_cached_input_price is not None:
        cached = api_cached_share(candidates)
        input_price = (1 - cached) * input_price + cached * assumptions.api_cached_input_price
    per_million = lengths[0] * input_price + lengths[1] * assumptions.api_output_price
    return assumptions.in_result_currency(Money(per_million / 1e6, assumptions.api_currency))


def api_monthly_cost(
    candidates: Sequence[Assessment], assumptions: Assumptions, peak: float
) -> float | None:
    per_request = api_request_cost(candidates, assumptions)
    return per_request and per_request * peak * assumptions.average_share * SECONDS_A_MONTH


def api_bill(candidates: Sequence[Assessment], assumptions: Assumptions) -> Bill:
    """Works out what the user's traffic would cost on the hosted API."""
    per_request, lengths = api_request_cost(candidates, assumptions), api_lengths(candidates)
    if per_request is None:
        return Bill()
    per_million_tokens = per_request / sum(lengths) * 1e6 if lengths else None
    months = [
        api_monthly_cost(candidates, assumptions, peak) or 0
        for peak in peaks_by_month(assumptions, 12)
    ]
    return Bill(
        monthly=months[0] if months else None,
        monthly_low=months[0] if months else None,
        monthly_high=months[0] if months else None,
        upfront=0.0,
        yearly=sum(months) if months else None,
        per_1000_requests=per_request * 1000,
        per_1000_requests_full=per_request * 1000,
        per_million_tokens=per_million_tokens,
        per_million_tokens_full=per_million_tokens,
    )


def months_rented(hours: float) -> int:
    return round_up(hours / HOURS_A_MONTH)


def batch_cost(
    candidate: Assessment, assumptions: Assumptions, way: PaymentMethod, servers: int, hours: float
) -> float | None:
    """Returns what a batch costs on `servers` servers that each run for `hours`.

    Rent is paid for whole months or whole hours. An owned server costs its share of a month.
    """
    if (month := server_month(candidate, assumptions, way)) is None:
        return None
    if way == "monthly":
        return servers * months_rented(hours) * month
    return servers * (round_up(hours) if way == "hourly" else hours) * month / HOURS_A_MONTH


def batch(candidate: Assessment, assumptions: Assumptions) -> Batch | None:
    """Works out the servers, time and cost of the user's batch, if they gave one."""
    if not assumptions.batch_requests or not candidate.flat_out_rps or candidate.is_billed_by_token:
        return None
    server_hours = assumptions.batch_requests / candidate.flat_out_rps / 3600
    needed = round_up(server_hours / assumptions.deadline_hours)
    overnight = round_up(server_hours / OVERNIGHT_HOURS)
    servers = assumptions.batch_servers or needed
    hours = server_hours / servers
    # A monthly rent does not show that the server can be had by the hour.
    is_let_by_the_hour = quoted_way(candidate.prices, "hourly") == "hourly"
    by_the_hour = batch_cost(candidate, assumptions, "hourly", servers, hours)
    return Batch(
        hours_on_one_server=server_hours,
        servers=servers,
        hours=hours,
        cost=batch_cost(candidate, assumptions, assumptions.pay, servers, hours),
        fits_overnight=servers >= overnight,
        servers_for_overnight=overnight,
        servers_for_deadline=needed,
        cost_by_the_hour=by_the_hour if is_let_by_the_hour else None,
    )


class CorrectCost(NamedTuple):
    """The cost of 1,000 correct answers, with its 95% interval."""

    value: float
    low: float
    high: float | None
    """None if the evidence sets no upper bound on the bill."""


def per_1000_correct(candidate: Assessment, assumptions: Assumptions) -> CorrectCost | None:
    """Returns the cost of 1,000 correct answers at the user's traffic.

    It is None if there is no score, no correct answer, or no cost of a request like the task's.

    The ranges of the bill and of accuracy are combined on the log scale, by the MOVER method.
    """
    correct_share = candidate.score and accuracy(candidate.score)
    if not (correct_share and correct_share.value) or candidate.is_costed_at_other_lengths:
        return None
    costs = bill(candidate, assumptions, assumptions.pay)
    if not costs.per_1000_requests:
        return None
    value = costs.per_1000_requests / correct_share.value
    bill_over_lowest, highest_over_bill = _bill_ratios(candidate, costs, assumptions)
    down = math.hypot(
        math.log(bill_over_lowest), math.log(correct_share.high / correct_share.value)
    )
    if highest_over_bill is None:
        return CorrectCost(value, value * math.exp(-down), None)
    up = math.hypot(math.log(highest_over_bill), math.log(correct_share.value / correct_share.low))
    return CorrectCost(value, value * math.exp(-down), value * math.exp(up))


def _bill_ratios(
    candidate: Assessment, costs: Bill, assumptions: Assumptions
) -> tuple[float, float | None]:
    """Returns the bill ÷ the lowest that it may be, and the highest ÷ the bill."""
    if candidate.is_billed_by_token or not costs.monthly:
        return 1.0, 1.0
    lowest = lowest_monthly(candidate, assumptions) or costs.monthly
    return costs.monthly / lowest, costs.monthly_high and costs.monthly_high / costs.monthly
