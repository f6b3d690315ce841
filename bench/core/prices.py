"""Prices, each of which knows where it came from."""

from typing import Literal, NamedTuple

from msgspec import Struct

from bench.core.errors import check_range
from bench.core.money import Money

Kind = Literal["monthly", "hourly", "own", "input", "output"]
"""A server by the month, by the hour or to buy; or a million tokens in or out."""
Origin = Literal["yours", "stated", "list", "placeholder"]
PER_TOKEN: tuple[Kind, Kind] = ("input", "output")


class Range(NamedTuple):
    name: str
    low: float
    high: float

    def check(self, value: float | None) -> None:
        """Raises an InputError if the value is given and lies outside the range."""
        check_range(self.name, value, self.low, self.high)


PRICE_RANGES: dict[Kind, Range] = {
    "monthly": Range("The monthly price", 0.01, 10_000_000),
    "hourly": Range("The hourly price", 0.0001, 100_000),
    "own": Range("The purchase price", 1, 100_000_000),
    "input": Range("The API's input price", 0, 100_000),
    "output": Range("The API's output price", 0.0001, 100_000),
}


class Price(Struct, frozen=True):
    money: Money
    origin: Origin = "yours"
    source: str = ""
    """Who states or lists it, and when."""

    @property
    def is_placeholder(self) -> bool:
        return self.origin == "placeholder"

    def basis(self) -> str:
        return {
            "yours": f"assumed as {self.source}" if self.source else "assumed",
            "stated": f"as {self.source or 'its source'} states",
            "list": f"list price ({self.source})",
            "placeholder": "a placeholder",
        }[self.origin]


Prices = dict[Kind, Price]
HOSTED_API = "Hosted API"
"""The one that every budget is held against."""


class PriceBook(Struct, frozen=True):
    """Prices and scores, by the thing that each belongs to. `decide.pricing` names the things."""

    prices: dict[str, Prices] = {}
    scores: dict[str, float] = {}

    def over(self, other: "PriceBook") -> "PriceBook":
        """Both in one. Where they differ, this one holds."""
        things = other.prices | self.prices
        prices = {key: other.prices.get(key, {}) | self.prices.get(key, {}) for key in things}
        return PriceBook(prices, other.scores | self.scores)
