"""Assumptions that are being edited."""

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
from bench.formats.query import from_query, values_by_place, values_to_query

BY_PLACE = tuple(f"_{place}" for place in LETTERS)


@dataclass
class Draft:
    given: Assumptions
    name: str
    """Keeps apart the widgets of different drafts."""
    entered: set[str] = field(default_factory=set)
    """The fields that the user set. No example or workload overrules one."""
    errors: dict[str, str] = field(default_factory=dict)
    """The message for each field that holds a bad value."""
    own: PriceBook = field(default_factory=PriceBook)
    """Prices and scores that came with the address, and are not in the store."""
    problems: list[str] = field(default_factory=list)
    """To be said once."""

    def enter(self, **values: Any) -> None:
        self.given = replace(self.given, **values)
        self.entered |= values.keys()

    def preset(self, usual: Assumptions) -> None:
        self.given = replace(usual, **{name: getattr(self.given, name) for name in self.entered})

    def read_places(
        self,
        query: Mapping[str, str],
        models: Sequence[ServedModel],
        by_run: bool = False,
        currencies: Mapping[str, Currency] | None = None,
    ) -> None:
        """Gives the prices and scores in an address to the candidates that are in those places.

        A price that names no currency is in that place's entry of `currencies`, or else in pounds.
        """
        candidates, currencies = [candidate_key(served) for served in models], currencies or {}
        for place, served in zip(LETTERS, models, strict=False):
            try:
                prices, score = values_by_place(query, place, currencies.get(place, "GBP"))
            except InputError as error:
                self.problems.append(f"Ignored in the address: {error}")
                continue
            alone = not by_run and candidates.count(candidate_key(served)) == 1
            if prices:
                self.own.prices[candidate_key(served) if alone else run_key(served)] = prices
            if score is not None:
                self.own.scores[score_key(served)] = score

    def by_place(self, models: Sequence[ServedModel]) -> dict[str, str]:
        found: dict[str, str] = {}
        for place, served in zip(LETTERS, models, strict=False):
            known = self.own.prices
            prices = known.get(candidate_key(served), {}) | known.get(run_key(served), {})
            found |= values_to_query(
                prices, self.own.scores.get(score_key(served)), place, self.given
            )
        return found


def draft_from(query: Mapping[str, str], base: Assumptions, name: str) -> Draft:
    given, problems = from_query(query, base)
    entered = {x for x in query if x in Assumptions.__struct_fields__}
    return Draft(given, name, entered, problems=problems)
