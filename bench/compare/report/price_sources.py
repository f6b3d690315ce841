"""Says in plain sentences where the prices behind the bills came from."""

from collections.abc import Sequence

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment, with_servers
from bench.core.assumptions import PRICE_PERIODS, Assumptions, PaymentMethod
from bench.core.money import SYMBOLS, Currency
from bench.core.prices import HOURS_A_MONTH, PER_TOKEN, Price


def price_note(candidates: Sequence[Assessment], assumptions: Assumptions) -> str:
    """Returns `price_sentences` as one paragraph."""
    return " ".join(price_sentences(candidates, assumptions))


def price_sentences(candidates: Sequence[Assessment], assumptions: Assumptions) -> list[str]:
    """Returns a sentence for each source of the prices in use, with any exchange rate used.

    For example: "Rent is RunPod's cheapest on-demand list price of November 2026, $0.22 an hour,
    at £1 = $1.30." The list is empty if nothing has a price.
    """
    apis = [each for each in candidates if each.is_billed_by_token]
    return [
        *_server_sentences(with_servers(candidates), assumptions),
        *(_api_sentence(api, assumptions) for api in apis),
    ]


def exchange_rate(currencies: Sequence[Currency], assumptions: Assumptions) -> str:
    """Words the rates that convert these currencies, as in "£1 = $1.30". It is empty if none do."""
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
    return " = ".join(["£1", *rates])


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
        amount = f"{price.money} {PRICE_PERIODS[way]}"
        if way == "monthly" and assumptions.pay == "hourly":
            amount += f" of {HOURS_A_MONTH} hours"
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
    amounts = f"{prices[0].money} in and {prices[1].money} out per million tokens"
    return f"{api.name} costs {amounts}, {prices[1].basis()}{_at_rate(prices, assumptions)}."
