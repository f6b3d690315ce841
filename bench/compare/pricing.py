"""Gives each candidate the prices and the score that are kept for its hardware and its model."""

from collections.abc import Sequence

from msgspec.structs import replace

from bench.compare.token_prices import with_cache_rules
from bench.core import hardware, list_rents
from bench.core.assumptions import PAYMENT_METHODS, Assumptions
from bench.core.candidate import Candidate
from bench.core.money import Money
from bench.core.price_keys import candidate_key, hardware_key, run_key, score_key
from bench.core.prices import PER_TOKEN, RENTS, Price, PriceBook, PriceKind, Prices
from bench.core.question import Question


def with_prices(candidates: Sequence[Candidate], book: PriceBook) -> tuple[Candidate, ...]:
    """Gives each candidate its prices and its quality score from the book.

    A price for the candidate itself comes first, then one for its hardware, then one that a source
    states. A provider's list price comes last.
    """
    stated: dict[str, list[Money]] = {}
    for candidate in candidates:
        if money := _stated_price(candidate):
            stated.setdefault(hardware_key(candidate.evidence), []).append(money)
    return without_unfair_list_prices(
        [
            replace(
                candidate,
                prices=_prices(candidate, book, stated.get(hardware_key(candidate.evidence), [])),
                quality=book.scores.get(score_key(candidate.evidence)),
            )
            for candidate in candidates
        ]
    )


def _stated_price(candidate: Candidate) -> Money | None:
    return candidate.run.claims.server_price if candidate.run else None


def _prices(candidate: Candidate, book: PriceBook, stated_for_hardware: Sequence[Money]) -> Prices:
    evidence, cards = candidate.evidence, hardware.of(candidate.evidence.setup)
    prices = hardware_prices(cards, book) if cards else {}
    for key in (hardware_key(evidence), candidate_key(evidence), run_key(evidence)):
        prices |= book.prices.get(key, {})
    prices = with_cache_rules(prices, evidence.workload)
    if any(way in prices for way in RENTS):
        return prices
    if money := _stated_price(candidate):
        prices["monthly"] = Price(money, "stated")
    elif stated_for_hardware:  # the dearest, since a budget must not come out too low
        dearest = max(stated_for_hardware, key=lambda stated: stated.amount)
        prices["monthly"] = Price(dearest, "stated", "a rival's source")
    elif cards and (listed := list_rents.hourly_rent(cards)):
        prices["hourly"] = listed
    return prices


def hardware_prices(cards: hardware.Hardware, book: PriceBook) -> Prices:
    """Returns the user's prices for a server. N cards cost N times one, unless priced together."""
    together = book.prices.get(cards.name, {})
    has_rent = any(way in together for way in RENTS)
    source = f"{cards.count} times the price of one {cards.card_name}"
    multiples: Prices = {
        kind: replace(price.times(cards.count), source=source)
        for kind, price in book.prices.get(cards.card_name, {}).items()
        if kind in PAYMENT_METHODS and not (has_rent and kind in RENTS)
    }
    return multiples | together


def without_unfair_list_prices(candidates: Sequence[Candidate]) -> tuple[Candidate, ...]:
    """Removes the list rent of every card that some candidate rents at a price of its own.

    Otherwise the gap between a quote and the list would pass for a gap between two models.
    """

    def card_of(candidate: Candidate) -> str | None:
        cards = hardware.of(candidate.evidence.setup)
        return cards.card_name if cards else None

    def rents_not_listed(candidate: Candidate) -> bool:
        rents = (candidate.prices.get(way) for way in RENTS)
        return any(rent and rent.origin in ("yours", "stated") for rent in rents)

    def without_list_rent(candidate: Candidate) -> Candidate:
        prices = {
            kind: price
            for kind, price in candidate.prices.items()
            if kind not in RENTS or price.origin != "list"
        }
        return replace(candidate, prices=prices)

    quoted = {card_of(each) for each in candidates if rents_not_listed(each)}
    return tuple(
        without_list_rent(each) if card_of(each) in quoted else each for each in candidates
    )


def repriced(question: Question, book: PriceBook) -> Question:
    """Replaces the candidates' prices with any that the book holds for their very runs."""
    candidates = [
        replace(each, prices=each.prices | book.prices.get(run_key(each.evidence), {}))
        for each in question.candidates
    ]
    return replace(question, candidates=without_unfair_list_prices(candidates))


def typed_api_prices(assumptions: Assumptions) -> Prices:
    """Returns the prices by the token that the user gave among their assumptions."""
    amounts: dict[PriceKind, float | None] = {
        "input": assumptions.api_input_price,
        "output": assumptions.api_output_price,
        "cached_input": assumptions.api_cached_input_price,
    }
    return {
        kind: Price(Money(amount, assumptions.api_currency))
        for kind, amount in amounts.items()
        if amount is not None
    }


def with_api_priced(candidates: Sequence[Candidate], typed: Prices) -> tuple[Candidate, ...]:
    """Gives the typed prices to the hosted API among the candidates, if there is exactly one."""
    if sum(each.is_billed_by_token for each in candidates) != 1:
        return tuple(candidates)
    return tuple(
        replace(each, prices=with_cache_rules(each.prices | typed, each.evidence.workload))
        if each.is_billed_by_token
        else each
        for each in candidates
    )


def with_hosted_api(assumptions: Assumptions, prices: Prices) -> Assumptions:
    """Fills in the prices of the hosted API that budgets are held against, if it has any."""
    if not all(kind in prices for kind in PER_TOKEN):
        return assumptions
    price_in, price_out = (prices[kind] for kind in PER_TOKEN)
    is_listed = price_out.origin == price_in.origin == "list"
    in_its_currency = replace(assumptions, currency=price_out.money.currency).in_result_currency
    cached = prices.get("cached_input")
    return replace(
        assumptions,
        api_input_price=in_its_currency(price_in.money),
        api_output_price=price_out.money.amount,
        api_cached_input_price=in_its_currency(cached.money) if cached else None,
        api_currency=price_out.money.currency,
        api_basis=f"the list price ({price_in.source})" if is_listed else "",
    )
