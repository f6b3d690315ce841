"""Holds the assumptions that a user is editing, with any errors in what they typed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from bench.core.assumptions import LETTERS, Assumptions
from bench.core.errors import InputError
from bench.core.evidence import ServedModel
from bench.core.money import Currency
from bench.core.price_keys import candidate_key, run_key, score_key
from bench.core.prices import PriceBook
from bench.core.sla import Sla
from bench.formats.query import from_query, values_by_place, values_to_query

PLACE_SUFFIXES = tuple(f"_{place}" for place in LETTERS)
"""The endings of the query parameters that belong to one candidate, such as "gpu_a"."""


@dataclass
class Draft:
    """The assumptions behind a set of widgets. A workspace has one, and so has a link's copy."""

    assumptions: Assumptions
    name: str
    """Starts every widget key, so that the widgets of different drafts stay apart."""
    entered: set[str] = field(default_factory=set)
    """The fields that the user set. No example or workload overrules one."""
    errors: dict[str, str] = field(default_factory=dict)
    """The message for each field that holds a bad value."""
    price_book: PriceBook = field(default_factory=PriceBook)
    """Prices and scores that came with the address, and are not in the store."""
    problems: list[str] = field(default_factory=list)
    """Warnings that the page has yet to show. Each is shown once."""
    preset_sla: Sla | None = None
    """An SLA that came with the selection, such as an example's. It replaces the usual one."""

    def enter(self, **values: Any) -> None:
        """Sets fields of the assumptions, and records that the user chose them."""
        self.assumptions = replace(self.assumptions, **values)
        self.entered |= values.keys()

    def apply_defaults(self, defaults: Assumptions) -> None:
        """Takes every field from `defaults`, except those that the user set."""
        self.assumptions = replace(
            defaults, **{name: getattr(self.assumptions, name) for name in self.entered}
        )

    def default_sla_to(self, sla: Sla) -> None:
        """Takes this SLA, unless the user set one."""
        self.apply_defaults(replace(self.assumptions, sla=sla))

    def read_price_book(
        self,
        query: Mapping[str, str],
        models: Sequence[ServedModel],
        by_run: bool = False,
        currencies: Mapping[str, Currency] | None = None,
    ) -> None:
        """Reads each candidate's prices and score from an address into `price_book`.

        A price is kept for its run if `by_run` is set or two candidates look alike, and otherwise
        for its candidate. A price that names no currency is in that place's entry of `currencies`,
        or else in pounds.
        """
        keys, currencies = [candidate_key(served) for served in models], currencies or {}
        for place, served in zip(LETTERS, models, strict=False):
            try:
                prices, score = values_by_place(query, place, currencies.get(place, "GBP"))
            except InputError as error:
                self.problems.append(f"Ignored in the address: {error}")
                continue
            by_candidate = not by_run and keys.count(candidate_key(served)) == 1
            if prices:
                self.price_book.prices[
                    candidate_key(served) if by_candidate else run_key(served)
                ] = prices
            if score is not None:
                self.price_book.scores[score_key(served)] = score

    def price_book_query(self, models: Sequence[ServedModel]) -> dict[str, str]:
        """Returns `price_book` as query parameters, for the candidates in these places."""
        query: dict[str, str] = {}
        for place, served in zip(LETTERS, models, strict=False):
            all_prices = self.price_book.prices
            prices = all_prices.get(candidate_key(served), {}) | all_prices.get(run_key(served), {})
            query |= values_to_query(
                prices, self.price_book.scores.get(score_key(served)), place, self.assumptions
            )
        return query


def draft_from(query: Mapping[str, str], base: Assumptions, name: str) -> Draft:
    """Returns a draft of `base` with the address's assumptions entered in it."""
    assumptions, problems = from_query(query, base)
    entered = {name for name in query if name in Assumptions.__struct_fields__}
    if problems:  # a value that was ignored must not stand in the way of the default
        entered = {name for name in entered if not from_query({name: query[name]}, base)[1]}
    return Draft(assumptions, name, entered, problems=problems)
