"""Gives each candidate the prices and the score that are kept for its hardware and its model."""

from collections.abc import Sequence

from msgspec.structs import replace

from bench.core import hardware
from bench.core.assumptions import PAYMENT_METHODS, Assumptions
from bench.core.candidate import Candidate
from bench.core.money import Money
from bench.core.price_keys import candidate_key, hardware_key, run_key, score_key
from bench.core.prices import HOSTED_API, PER_TOKEN, Price, PriceBook, Prices
from bench.core.question import Question


def with_prices(candidates: Sequence[Candidate], book: PriceBook) -> tuple[Candidate, ...]:
    """Gives each candidate its prices and its quality score from the book.

    A price for the candidate itself comes first, then one for its hardware, then one that a source
    states. A placeholder comes last.
    """
    stated: dict[str, list[Money]] = {}
    for candidate in candidates:
        if money := _stated_price(candidate):
            stated.setdefault(hardware_key(candidate.evidence), []).append(money)
    return tuple(
        replace(
            candidate,
            prices=_prices(candidate, book, stated.get(hardware_key(candidate.evidence), [])),
            quality=book.scores.get(score_key(candidate.evidence)),
        )
        for candidate in candidates
    )


def _stated_price(candidate: Candidate) -> Money | None:
    return candidate.run.claims.server_price if candidate.run else None


def _prices(candidate: Candidate, book: PriceBook, stated_for_hardware: Sequence[Money]) -> Prices:
    evidence = candidate.evidence
    prices: Prices = {}
    for key in (hardware_key(evidence), candidate_key(evidence), run_key(evidence)):
        prices |= book.prices.get(key, {})
    if "monthly" in prices and not prices["monthly"].is_placeholder:
        return prices
    if money := _stated_price(candidate):
        prices["monthly"] = Price(money, "stated")
    elif stated_for_hardware:  # the dearest, since a budget must not come out too low
        dearest = max(stated_for_hardware, key=lambda stated: stated.amount)
        prices["monthly"] = Price(dearest, "stated", "a rival's source")
    return prices


def with_cards_priced_alike(book: PriceBook, own_cards: str) -> PriceBook:
    """Prices a server of several of the user's cards at that many times one, if it has no price."""
    owned = hardware.read(own_cards)

    def times(price: Price, count: int) -> Price:
        money = Money(price.money.amount * count, price.money.currency)
        return Price(money, price.origin, f"{count} times the price of one {owned.card_name}")

    card_prices = book.prices.get(owned.card_name, {})
    derived: dict[str, Prices] = {
        owned.with_count(count).name: {
            way: times(card_prices[way], count) for way in PAYMENT_METHODS if way in card_prices
        }
        for count in range(2, owned.count + 1)
    }
    return book.merged_over(PriceBook(derived))


def repriced(question: Question, book: PriceBook) -> Question:
    """Replaces the candidates' prices with any that the book holds for their very runs."""
    candidates = (
        replace(each, prices=each.prices | book.prices.get(run_key(each.evidence), {}))
        for each in question.candidates
    )
    return replace(question, candidates=tuple(candidates))


def with_hosted_api(assumptions: Assumptions, book: PriceBook) -> Assumptions:
    """Fills in the prices of the hosted API that budgets are held against, if none is assumed."""
    prices = book.prices.get(HOSTED_API, {})
    if assumptions.api_output_price is not None or not all(kind in prices for kind in PER_TOKEN):
        return assumptions
    price_in, price_out = (prices[kind] for kind in PER_TOKEN)
    basis = f"the {price_out.basis()}" if price_out.origin == price_in.origin == "list" else ""
    if price_in.is_placeholder or price_out.is_placeholder:
        basis = "a placeholder price"
    currency = price_out.money.currency
    return replace(
        assumptions,
        api_input_price=replace(assumptions, currency=currency).in_result_currency(price_in.money),
        api_output_price=price_out.money.amount,
        api_currency=currency,
        api_basis=basis,
    )
