"""Servers and money. docs/cost.md gives each formula with a worked example."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bench.compare.assessment import Assessment, Bill
from bench.core.assumptions import Assumptions, Way
from bench.core.money import Money
from bench.core.prices import PER_TOKEN, Price
from bench.stats.accuracy import accuracy

HOURS_A_MONTH = 730
SECONDS_A_MONTH = HOURS_A_MONTH * 3600
OVERNIGHT_HOURS = 8
DIGITS = 9
"""Ratios are rounded to this before rounding up, so that float error never buys a server."""


class Batch(Struct, frozen=True, kw_only=True):
    """On the servers that the user has, or else on as many as the deadline needs."""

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


def round_up(value: float) -> int:
    return max(1, math.ceil(value - 0.5 * 10**-DIGITS))


def servers_for(peak_rps: float, capacity_rps: float, given: Assumptions) -> int:
    return round_up(peak_rps / (capacity_rps * given.utilisation)) + given.spares


def server_watts(candidate: Assessment, given: Assumptions) -> float | None:
    return candidate.card_watts and candidate.card_watts + given.host_watts


def price_of(candidate: Assessment, given: Assumptions, way: Way) -> Price | None:
    """Of one server: by the month, by the hour or to buy."""
    return None if candidate.is_billed_by_token else candidate.prices.get(way)


def price_in_use(candidate: Assessment, given: Assumptions) -> Price | None:
    """The one that its bill rests on."""
    return (
        candidate.prices["output"]
        if candidate.is_billed_by_token
        else price_of(candidate, given, given.pay)
    )


def has_real_price(candidate: Assessment, given: Assumptions) -> bool:
    price = price_in_use(candidate, given)
    return price is not None and not price.is_placeholder


def server_month(candidate: Assessment, given: Assumptions, way: Way) -> float | None:
    """What one server costs if it stays up for a month."""
    if (price := price_of(candidate, given, way)) is None:
        return None
    if way != "own":
        return given.shown(price.money) * (HOURS_A_MONTH if way == "hourly" else 1)
    purchase, watts = given.shown(price.money), server_watts(candidate, given)
    if watts is None:
        return None
    kwh_price = given.shown(Money(given.electricity_price, given.electricity_currency))
    electricity = watts / 1000 * HOURS_A_MONTH * kwh_price
    return (purchase / given.write_off_months + electricity) * (1 + given.overhead_pct / 100)


def billed_servers(peak_rps: float, capacity_rps: float, given: Assumptions, way: Way) -> float:
    """The average number paid for. By the hour the fleet follows traffic, down to one server."""
    at_peak = servers_for(peak_rps, capacity_rps, given)
    if way != "hourly":
        return at_peak
    if given.follows_profile:
        peaks = np.array(given.hourly_peaks)
        shape = peaks / peaks.max()
        needed = np.round(shape * peak_rps / (capacity_rps * given.utilisation), DIGITS)
        return float(np.maximum(1, np.ceil(needed)).mean()) + given.spares
    # With no profile, the day is at its peak for 1 ÷ the peak factor of the time and else quiet.
    return at_peak * given.average_share + (1 + given.spares) * (1 - given.average_share)


def monthly_cost(candidate: Assessment, given: Assumptions, way: Way, peak: float) -> float | None:
    if candidate.is_billed_by_token:
        return api_monthly_cost([candidate], _as_the_api(candidate, given), peak)
    price, capacity = server_month(candidate, given, way), candidate.capacity.for_budget
    return price * billed_servers(peak, capacity, given, way) if price and capacity else None


def _as_the_api(candidate: Assessment, given: Assumptions) -> Assumptions:
    """With the candidate's prices for tokens in place of the hosted API's."""
    price_in, price_out = (given.shown(candidate.prices[kind].money) for kind in PER_TOKEN)
    return replace(
        given, api_input_price=price_in, api_output_price=price_out, api_currency=given.currency
    )


def peaks_by_month(given: Assumptions, months: int) -> list[float]:
    """Month 1 is today's traffic."""
    growth = 1 + given.growth_pct / 100
    return [given.peak * growth**month for month in range(months)] if given.peak else []


def next_server_month(candidate: Assessment, given: Assumptions) -> int | None:
    capacity = candidate.capacity.for_budget
    if not capacity or candidate.is_billed_by_token:
        return None
    fleet = [servers_for(peak, capacity, given) for peak in peaks_by_month(given, given.months)]
    return next((month for month, size in enumerate(fleet, 1) if size > fleet[0]), None)


def counted_tokens(candidate: Assessment) -> tuple[float | None, str]:
    """Tokens a request for the cost per million, and which they are."""
    if candidate.input_tokens and candidate.output_tokens:
        return candidate.input_tokens + candidate.output_tokens, "input and output tokens"
    return candidate.output_tokens, "output tokens only"


def bill(candidate: Assessment, given: Assumptions, way: Way) -> Bill:
    if candidate.is_billed_by_token:
        return api_bill([candidate], _as_the_api(candidate, given))
    capacity, best, peak = candidate.capacity.for_budget, candidate.capacity.at_best, given.peak
    if not capacity or not best:
        return Bill()
    price, (tokens, _) = server_month(candidate, given, way), counted_tokens(candidate)
    full = price and price / (capacity * SECONDS_A_MONTH)
    monthly = peak and monthly_cost(candidate, given, way, peak)
    each = peak and monthly and monthly / (peak * given.average_share * SECONDS_A_MONTH)
    peaks = peaks_by_month(given, 12)
    by_peak = {later: monthly_cost(candidate, given, way, later) or 0 for later in set(peaks)}
    return Bill(
        servers=servers_for(peak, capacity, given) if peak else None,
        lowest_servers=servers_for(peak, best, given) if peak and best < math.inf else None,
        monthly=monthly,
        lowest_monthly=price * billed_servers(peak, best, given, way)
        if peak and price and best < math.inf
        else None,
        yearly=monthly and sum(map(by_peak.__getitem__, peaks)),
        per_1000_requests=each and each * 1000,
        per_1000_requests_full=full and full * 1000,
        per_million_tokens=each and tokens and each / tokens * 1e6,
        per_million_tokens_full=full and tokens and full / tokens * 1e6,
    )


def joules_per_request(
    candidate: Assessment, given: Assumptions
) -> tuple[float | None, float | None]:
    """At the user's traffic with the whole fleet on, and at full load."""
    watts, capacity, peak = (
        server_watts(candidate, given),
        candidate.capacity.for_budget,
        given.peak,
    )
    if not watts or not capacity:
        return None, None
    at_traffic = peak and watts * servers_for(peak, capacity, given) / (peak * given.average_share)
    return at_traffic, watts / capacity


def api_lengths(sides: Sequence[Assessment]) -> tuple[float, float] | None:
    """A hosted model's tokeniser is unknown, so it is given the mean of the others'."""
    known = [(c.input_tokens, c.output_tokens) for c in sides if c.input_tokens and c.output_tokens]
    return (fmean(i for i, _ in known), fmean(o for _, o in known)) if known else None


def api_request_cost(sides: Sequence[Assessment], given: Assumptions) -> float | None:
    lengths = api_lengths(sides)
    if lengths is None or given.api_input_price is None or given.api_output_price is None:
        return None
    per_million = lengths[0] * given.api_input_price + lengths[1] * given.api_output_price
    return given.shown(Money(per_million / 1e6, given.api_currency))


def api_monthly_cost(sides: Sequence[Assessment], given: Assumptions, peak: float) -> float | None:
    each = api_request_cost(sides, given)
    return each and each * peak * given.average_share * SECONDS_A_MONTH


def api_bill(sides: Sequence[Assessment], given: Assumptions) -> Bill:
    each, lengths = api_request_cost(sides, given), api_lengths(sides)
    if each is None or lengths is None:
        return Bill()
    year = [api_monthly_cost(sides, given, peak) or 0 for peak in peaks_by_month(given, 12)]
    return Bill(
        monthly=year[0] if year else None,
        lowest_monthly=year[0] if year else None,
        yearly=sum(year) if year else None,
        per_1000_requests=each * 1000,
        per_1000_requests_full=each * 1000,
        per_million_tokens=each / sum(lengths) * 1e6,
        per_million_tokens_full=each / sum(lengths) * 1e6,
    )


def months_rented(hours: float) -> int:
    return round_up(hours / HOURS_A_MONTH)


def batch_cost(
    candidate: Assessment, given: Assumptions, way: Way, servers: int, hours: float
) -> float | None:
    """Rent is for whole months or whole hours. An owned server costs its share of the hours."""
    if (month := server_month(candidate, given, way)) is None:
        return None
    if way == "monthly":
        return servers * months_rented(hours) * month
    return servers * (round_up(hours) if way == "hourly" else hours) * month / HOURS_A_MONTH


def batch(candidate: Assessment, given: Assumptions) -> Batch | None:
    if not given.batch_requests or not candidate.flat_out_rps or candidate.is_billed_by_token:
        return None
    server_hours = given.batch_requests / candidate.flat_out_rps / 3600
    needed = round_up(server_hours / given.deadline_hours)
    overnight = round_up(server_hours / OVERNIGHT_HOURS)
    servers = given.batch_servers or needed
    hours = server_hours / servers
    return Batch(
        hours_on_one_server=server_hours,
        servers=servers,
        hours=hours,
        cost=batch_cost(candidate, given, given.pay, servers, hours),
        fits_overnight=servers >= overnight,
        servers_for_overnight=overnight,
        servers_for_deadline=needed,
        cost_by_the_hour=batch_cost(candidate, given, "hourly", servers, hours),
    )


class CorrectCost(NamedTuple):
    value: float
    low: float
    high: float


def per_1000_correct(candidate: Assessment, given: Assumptions) -> CorrectCost | None:
    """At the user's traffic. None with no score, no correct answer, or no cost of a request.

    The two intervals are joined on the log scale (MOVER). A budget already stands at the cautious
    end of capacity, so the bill can only be lower, and accuracy alone sets the high end.
    """
    found = candidate.score and accuracy(candidate.score)
    each = found and bill(candidate, given, given.pay).per_1000_requests
    if not (found and found.value and each):
        return None
    value = each / found.value
    down = math.hypot(
        math.log(_budget_over_best(candidate, given)), math.log(found.high / found.value)
    )
    return CorrectCost(value, value * math.exp(-down), each / found.low)


def _budget_over_best(candidate: Assessment, given: Assumptions) -> float:
    cautious, best = candidate.capacity.for_budget, candidate.capacity.at_best
    if candidate.is_billed_by_token or not (given.peak and cautious and best):
        return 1.0
    most, least = (billed_servers(given.peak, x, given, given.pay) for x in (cautious, best))
    return most / least
