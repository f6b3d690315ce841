"""Assumptions as query parameters: each field that differs from a base."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from bench.assumptions import PRICE_FIELDS, Assumptions
from bench.errors import InputError
from bench.money import Currency
from bench.prices import Prices
from bench.sla import parse_sla

PLACE_FIELDS = (*PRICE_FIELDS.values(), "quality", "currency")
"""What an address can give one candidate, with the letter of its place after each name."""
_NOT_TYPED = ("hourly_requests", "profile_detail", "api_basis")
_TYPES = {field.name: field.type for field in fields(Assumptions) if field.name not in _NOT_TYPED}


def _text(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def to_query(given: Assumptions, base: Assumptions, always: Collection[str] = ()) -> dict[str, str]:
    changed = (x for x in _TYPES if x in always or getattr(given, x) != getattr(base, x))
    return {name: _text(getattr(given, name)) for name in changed}


def with_field(given: Assumptions, name: str, text: str) -> Assumptions:
    if name not in _TYPES:
        raise InputError(f"There is no assumption {name[:40]!r}. They are: {', '.join(_TYPES)}.")
    if name == "sla":
        return replace(given, sla=parse_sla(text))
    try:
        value = msgspec.convert(None if text == "none" else text, _TYPES[name], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{text[:40]!r} is not a value for {name}.") from error
    if name in ("api_input_price", "api_output_price"):
        given = replace(given, api_basis="")
    return replace(given, **{name: value})


def from_query(query: Mapping[str, str], base: Assumptions) -> tuple[Assumptions, list[str]]:
    """The assumptions, and a message for each parameter that had to be ignored."""
    problems = []
    for name in _TYPES.keys() & query.keys():
        try:
            base = with_field(base, name, query[name])
        except InputError as error:
            problems.append(f"Ignored in the address: {error}")
    return base, problems


def values_by_place(
    query: Mapping[str, str], place: str, usual: Currency
) -> tuple[Prices, float | None]:
    """The prices and score that an address gives the candidate in that place, as `price_c` does."""
    given = Assumptions(currency_a=usual)
    for field in (field for field in PLACE_FIELDS if f"{field}_{place}" in query):
        given = with_field(given, f"{field}_a", query[f"{field}_{place}"])
    prices: Prices = {way: price for way in PRICE_FIELDS if (price := given.price_at("a", way))}
    return prices, given.quality_a


def values_to_query(
    prices: Prices, score: float | None, place: str, given: Assumptions
) -> dict[str, str]:
    """The reverse."""
    query = {} if score is None else {f"quality_{place}": _text(score)}
    own = {field: prices[way].money for way, field in PRICE_FIELDS.items() if way in prices}
    currency = next((money.currency for money in own.values()), given.currency)
    for field, money in own.items():
        query[f"{field}_{place}"] = _text(float(replace(given, currency=currency).shown(money)))
    return query | ({f"currency_{place}": currency} if own else {})
