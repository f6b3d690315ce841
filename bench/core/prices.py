"""Defines prices, each with where it came from, and the price book that holds them."""

from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bench.core.errors import check_range
from bench.core.money import Money

PriceKind = Literal["monthly", "hourly", "own", "input", "output", "cached_input", "cache_write"]
"""What a price is for: a server by the month, by the hour or to buy, or a million tokens that are
sent, received, read from a provider's cache or written to it.
"""
PriceOrigin = Literal["yours", "stated", "list", "placeholder"]
"""Who gave a price: the user, a run's source or a provider's price list.

Only links from release 0.2.0 hold a placeholder, which was a made-up figure.
"""
HOURS_A_MONTH = 730
RENTS: tuple[PriceKind, PriceKind] = ("monthly", "hourly")
PER_TOKEN: tuple[PriceKind, PriceKind] = ("input", "output")
"""The prices that every hosted API has."""
CACHE_KINDS: tuple[PriceKind, PriceKind] = ("cached_input", "cache_write")


class Range(NamedTuple):
    """The values that an input may take, with its name for error messages."""

    name: str
    low: float
    high: float

    def check(self, value: float | None) -> None:
        """Raises an InputError if the value is given and lies outside the range."""
        check_range(self.name, value, self.low, self.high)


PRICE_RANGES: dict[PriceKind, Range] = {
    "monthly": Range("The monthly price", 0.01, 10_000_000),
    "hourly": Range("The hourly price", 0.0001, 100_000),
    "own": Range("The purchase price", 1, 100_000_000),
    "input": Range("The API's input price", 0, 100_000),
    "output": Range("The API's output price", 0.0001, 100_000),
    "cached_input": Range("The API's cached-input price", 0, 100_000),
    "cache_write": Range("The API's price for writing to its cache", 0, 100_000),
}


class Price(Struct, frozen=True):
    money: Money
    origin: PriceOrigin = "yours"
    source: str = ""
    """Who states or lists it, and when."""
    tiers: tuple[tuple[int, float], ...] = ()
    """For a price by the token: each prompt length above which another amount applies."""

    @property
    def is_placeholder(self) -> bool:
        return self.origin == "placeholder"

    def times(self, factor: float) -> "Price":
        """Returns a multiple of this price, with the same origin."""
        amount = float(f"{self.money.amount * factor:.12g}")  # without floating-point error
        return replace(self, money=Money(amount, self.money.currency))

    def basis(self) -> str:
        """Says where the price came from, as a phrase for a report."""
        return {
            "yours": f"assumed as {self.source}" if self.source else "assumed",
            "stated": f"as {self.source or 'its source'} states",
            "list": f"from {self.source}",
            "placeholder": "a placeholder from an earlier release",
        }[self.origin]


Prices = dict[PriceKind, Price]
HOSTED_API = "Hosted API"
"""The key of the hosted API whose prices every budget is compared with."""


class PriceBook(Struct, frozen=True):
    """Prices and quality scores, under the keys that `bench.core.price_keys` builds."""

    prices: dict[str, Prices] = {}
    scores: dict[str, float] = {}

    def merged_over(self, other: "PriceBook") -> "PriceBook":
        """Merges two price books. Where both have a value, this one's is used."""
        keys = other.prices | self.prices
        prices = {key: other.prices.get(key, {}) | self.prices.get(key, {}) for key in keys}
        return PriceBook(prices, other.scores | self.scores)
