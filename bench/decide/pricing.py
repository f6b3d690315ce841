"""Gives each run the prices and score of the things that it ran on and with."""

from collections.abc import Sequence

from msgspec.structs import replace

from bench import hardware
from bench.assumptions import WAYS, Assumptions
from bench.money import Money
from bench.prices import HOSTED_API, PER_TOKEN, Book, Price, Prices
from bench.question import Entrant, Question
from bench.run import Run


def score_key(run: Run) -> str:
    """A model at a precision, with whatever else can change its answers."""
    settings = run.setup.settings
    kind = run.setup.variant or settings.precision
    return ", ".join(filter(None, (run.model, kind, *settings.changing_answers())))


def candidate_key(run: Run) -> str:
    if run.setup.endpoint:
        return f"{score_key(run)} at {run.setup.endpoint}"
    cards = hardware.name_of(run.setup)
    return f"{score_key(run)} on {cards}" if cards else score_key(run)


def run_key(run: Run) -> str:
    """For a price that holds for one question only."""
    return f"run {run.id}"


def hardware_key(run: Run) -> str:
    """A server that does not say what it is shares its price with no other."""
    return hardware.name_of(run.setup) or candidate_key(run)


def entrants_of(runs: Sequence[Run], book: Book) -> tuple[Entrant, ...]:
    """A price for the candidate, or else for its hardware, or else one that a source states.

    A placeholder comes last of all.
    """
    stated: dict[str, dict[Price, None]] = {}
    for run in runs:
        if run.claims.server_price:
            price = Price(run.claims.server_price, "stated", "a rival's source")
            stated.setdefault(hardware_key(run), {})[price] = None
    return tuple(_entrant(run, book, list(stated.get(hardware_key(run), ()))) for run in runs)


def _entrant(run: Run, book: Book, stated_for_hardware: Sequence[Price]) -> Entrant:
    prices: Prices = {}
    for thing in (hardware_key(run), candidate_key(run), run_key(run)):
        prices |= book.prices.get(thing, {})
    if "monthly" not in prices or prices["monthly"].is_placeholder:
        if run.claims.server_price:
            prices["monthly"] = Price(run.claims.server_price, "stated")
        elif stated_for_hardware:  # the dearest, since a budget must not come out too low
            prices["monthly"] = max(stated_for_hardware, key=lambda price: price.money.amount)
    return Entrant(run, prices, book.scores.get(score_key(run)))


def with_cards_priced_alike(book: Book, own_cards: str) -> Book:
    """A server of several of the user's cards costs that many times one, unless it is priced."""
    owned = hardware.read(own_cards)

    def times(price: Price, count: int) -> Price:
        money = Money(price.money.amount * count, price.money.currency)
        return Price(money, price.origin, f"{count} times the price of one {owned.card_name}")

    one = book.prices.get(owned.card_name, {})
    derived: dict[str, Prices] = {
        owned.with_count(count).name: {way: times(one[way], count) for way in WAYS if way in one}
        for count in range(2, owned.count + 1)
    }
    return book.over(Book(derived))


def repriced(question: Question, book: Book) -> Question:
    """With the prices that the book holds for its very runs."""
    entrants = (
        replace(one, prices=one.prices | book.prices.get(run_key(one.run), {}))
        for one in question.entrants
    )
    return replace(question, entrants=tuple(entrants))


def with_hosted_api(given: Assumptions, book: Book) -> Assumptions:
    """Unless the assumptions price one themselves."""
    prices = book.prices.get(HOSTED_API, {})
    if given.api_output_price is not None or not all(kind in prices for kind in PER_TOKEN):
        return given
    price_in, price_out = (prices[kind] for kind in PER_TOKEN)
    basis = f"the {price_out.basis()}" if price_out.origin == price_in.origin == "list" else ""
    if price_in.is_placeholder or price_out.is_placeholder:
        basis = "a placeholder price"
    currency = price_out.money.currency
    return replace(
        given,
        api_input_price=replace(given, currency=currency).shown(price_in.money),
        api_output_price=price_out.money.amount,
        api_currency=currency,
        api_basis=basis,
    )
