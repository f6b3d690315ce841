"""Says in plain sentences where the prices behind the bills came from."""

from collections.abc import Sequence

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment, with_servers
from bench.compare.pricing import typed_api_prices
from bench.compare.servers import average_servers, scales, servers_for
from bench.core.assumptions import MAX_CANDIDATES, PRICE_PERIODS, Assumptions, PaymentMethod
from bench.core.money import PER_POUND, RATES_DATE, SYMBOLS, Currency, Money
from bench.core.prices import HOURS_A_MONTH, PER_TOKEN, Price


def price_note(candidates: Sequence[Assessment], assumptions: Assumptions) -> str:
    """Returns `price_sentences` as one paragraph."""
    return " ".join(price_sentences(candidates, assumptions))


def short_price_note(candidates: Sequence[Assessment], assumptions: Assumptions) -> str:
    """Returns `price_note` without the exchange rate's date, which the full report gives."""
    return price_note(candidates, assumptions).replace(f" ({RATES_DATE})", "")


def price_sentences(candidates: Sequence[Assessment], assumptions: Assumptions) -> list[str]:
    """Returns a sentence for each source of the prices in use, with any exchange rate used.

    For example: "Rent is RunPod's cheapest on-demand list price of November 2026, $0.22 an hour."
    If the fleet scales, a sentence says how far. The list is empty if there is nothing to say.
    """
    apis = [each for each in candidates if each.is_billed_by_token]
    return [
        *_server_sentences(with_servers(candidates), assumptions),
        *_scaling_sentences(candidates, assumptions),
        *(_api_sentence(api, assumptions) for api in apis),
    ]


def scaling_phrase(candidate: Assessment, assumptions: Assumptions) -> str:
    """Words a fleet that scales, as in "8 servers at the peak, 4.5 on average", or returns ""."""
    average, capacity = average_servers(candidate, assumptions), candidate.capacity.for_budget
    if not (average and capacity and assumptions.peak):
        return ""
    at_peak = wording.count(
        servers_for(assumptions.peak, capacity, assumptions, candidate.fleet), "server"
    )
    return f"{at_peak} at the peak, {wording.number(average)} on average"


def _scaling_sentences(candidates: Sequence[Assessment], assumptions: Assumptions) -> list[str]:
    if not scales(assumptions, assumptions.pay):
        return []
    if len(candidates) > MAX_CANDIDATES:  # a ranking
        return ["Each fleet scales with the traffic, and is billed for its average size."]
    return [
        f"{candidate.name} scales with the traffic: {phrase}."
        for candidate in candidates
        if (phrase := scaling_phrase(candidate, assumptions))
    ]


def exchange_rate(currencies: Sequence[Currency], assumptions: Assumptions) -> str:
    """Words the rates that convert these currencies, with their date. It is empty if none do."""
    involved = {*currencies, assumptions.currency}
    if len(involved) == 1:
        return ""
    per_pound: dict[Currency, float] = {
        "USD": assumptions.usd_per_gbp,
        "EUR": assumptions.eur_per_gbp,
    }
    rates = [
        SYMBOLS[currency] + (f"{rate:.2f}" if round(rate, 2) == rate else f"{rate:g}")
        for currency, rate in per_pound.items()
        if currency in involved
    ]
    are_dated = all(per_pound[each] == PER_POUND[each] for each in involved - {"GBP"})
    return f"{' = '.join(['£1', *rates])} ({RATES_DATE if are_dated else 'an assumed rate'})"


def _at_rate(prices: Sequence[Price], assumptions: Assumptions) -> str:
    rate = exchange_rate([price.money.currency for price in prices], assumptions)
    return f", at {rate}" if rate else ""


def _server_sentences(servers: Sequence[Assessment], assumptions: Assumptions) -> list[str]:
    servers_by_price: dict[tuple[Price, PaymentMethod], list[Assessment]] = {}
    for server in servers:
        way = cost.quoted_way(server.prices, assumptions.pay)
        if price := server.prices.get(way):
            servers_by_price.setdefault((price, way), []).append(server)
    by_source: dict[str, dict[str, Price]] = {}
    for (price, way), users in servers_by_price.items():
        amount = f"{_exact(price.money)} {PRICE_PERIODS[way]}"
        if way == "monthly" and assumptions.pay == "hourly":
            amount += f" of {HOURS_A_MONTH} hours"
        if way == "hourly" and users[0].price:  # so that the monthly cost follows by hand
            amount += f" ({SYMBOLS[assumptions.currency]}{users[0].price:,.2f} a month)"
        if way == "own" and assumptions.host_price:
            amount += f", plus {assumptions.host_price} for its host"
        if len(users) < len(servers):
            amount += f" for {_names(users, servers)}"
        by_source.setdefault(_source(price), {})[amount] = price
    subject = "A server" if assumptions.pay == "own" else "Rent"
    return [
        f"{subject} is {'at ' if assumptions.pay == 'own' else ''}{source}, "
        f"{wording.listed(list(amounts))}{_at_rate(list(amounts.values()), assumptions)}."
        for source, amounts in by_source.items()
    ]


def _source(price: Price) -> str:
    return {
        "yours": "your price",
        "stated": "the price that the published source gives",
        "list": price.source,
        "placeholder": price.basis(),
    }[price.origin]


def _names(users: Sequence[Assessment], servers: Sequence[Assessment]) -> str:
    """Names the servers that share a price: by their hardware, unless others have it too."""
    things = list(dict.fromkeys(server.priced_thing for server in users))
    if sum(server.priced_thing in things for server in servers) == len(users):
        return wording.listed(things)
    return wording.listed_up_to([server.name for server in users], 3)


def _api_sentence(api: Assessment, assumptions: Assumptions) -> str:
    prices = [api.prices[kind] for kind in PER_TOKEN]
    cached = api.prices.get("cached_input")
    if all(price.origin == "list" for price in prices):
        source = prices[0].source.removeprefix(f"{api.evidence.model} in ")
        basis = f"its list price ({source})"
    elif any(price.origin == "list" for price in prices):
        own_kind = "input" if prices[1].origin == "list" else "output"
        basis = f"your {own_kind} price and otherwise its list price"
    else:
        basis = "your price"
    tariff = _tariff(
        [api], assumptions, prices[0].money, prices[1].money, cached.money if cached else None
    )
    return f"{api.name} is at {basis}{_at_rate(prices, assumptions)}: {tariff}"


def hosted_api_sentence(candidates: Sequence[Assessment], assumptions: Assumptions) -> str:
    """Describes the prices of the hosted API that servers are held against, or returns ""."""
    typed = typed_api_prices(assumptions)
    if any(each.is_billed_by_token for each in candidates):
        return ""
    if spend := assumptions.api_spend:
        return (
            f"The hosted API costs {spend} a month, as typed in"
            f"{_at_rate([Price(spend)], assumptions)}. That spend rises and falls with the traffic."
        )
    if not typed.keys() >= set(PER_TOKEN):
        return ""
    cached = typed.get("cached_input")
    price_in, price_out = (typed[kind] for kind in PER_TOKEN)
    tariff = _tariff(
        candidates, assumptions, price_in.money, price_out.money, cached.money if cached else None
    )
    basis = assumptions.api_basis or "your price"
    return f"The hosted API is at {basis}{_at_rate([price_out], assumptions)}: {tariff}"


def has_typed_lengths(candidate: Assessment, assumptions: Assumptions) -> bool:
    """Tells whether a length of the candidate's requests is the user's, and not its run's."""

    def is_typed(field: str) -> bool:
        run = candidate.run
        is_in_the_run = run and any(getattr(each, field) for each in (run.workload, *run.steps))
        return bool(getattr(assumptions, field)) and not is_in_the_run

    return is_typed("input_tokens") or is_typed("output_tokens")


def _tariff(
    candidates: Sequence[Assessment],
    assumptions: Assumptions,
    price_in: Money,
    price_out: Money,
    cached: Money | None,
) -> str:
    """Words an API's prices, and the tokens of one request that they are charged on."""
    prices = f"{_exact(price_in)} in and {_exact(price_out)} out per million tokens"
    if (lengths := cost.api_lengths(candidates)) is None:
        return f"{prices}."
    request = f"A request has {lengths[0]:,.0f} tokens in and {lengths[1]:,.0f} out"
    if any(has_typed_lengths(each, assumptions) for each in candidates):
        request += ", as typed in"
    share = cost.api_cached_share(candidates)
    if cached is None or not share:
        return f"{prices}. {request}."
    return f"{prices}. {request}, and {share:.0%} of the input is cached, at {_exact(cached)}."


def _exact(price: Money) -> str:
    """Formats a price with the digits that it was quoted with, as in "$0.125"."""
    if round(price.amount, 2) == price.amount:
        return str(price)
    return SYMBOLS[price.currency] + wording.number(price.amount, 4)
