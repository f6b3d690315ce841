"""Assumptions as query parameters: each field that differs from a base."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from bench.core.assumptions import CAPACITY_RANGE, QUALITY_RANGE, Assumptions, Way
from bench.core.errors import InputError
from bench.core.money import Currency, Money
from bench.core.prices import PRICE_RANGES, Price, Prices, Range
from bench.core.sla import parse_sla

PRICE_FIELDS: dict[Way, str] = {"monthly": "price", "hourly": "hourly_price", "own": "purchase"}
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


def _parse(name: str, text: str, kind: Any) -> Any:
    try:
        return msgspec.convert(None if text == "none" else text, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{text[:40]!r} is not a value for {name}.") from error


def to_query(given: Assumptions, base: Assumptions, always: Collection[str] = ()) -> dict[str, str]:
    changed = (x for x in _TYPES if x in always or getattr(given, x) != getattr(base, x))
    return {name: _text(getattr(given, name)) for name in changed}


def with_field(given: Assumptions, name: str, text: str) -> Assumptions:
    if name not in _TYPES:
        raise InputError(f"There is no assumption {name[:40]!r}. They are: {', '.join(_TYPES)}.")
    if name == "sla":
        return replace(given, sla=parse_sla(text))
    value = _parse(name, text, _TYPES[name])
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
    query: Mapping[str, str], place: str, default_currency: Currency
) -> tuple[Prices, float | None]:
    """Reads the prices and quality score that an address gives one candidate, as in `price_c`."""
    name = f"currency_{place}"
    currency = _parse(name, query.get(name, default_currency), Currency)
    prices: Prices = {}
    for way, field in PRICE_FIELDS.items():
        if amount := _number(query, f"{field}_{place}", PRICE_RANGES[way]):
            prices[way] = Price(Money(amount, currency))
    return prices, _number(query, f"quality_{place}", QUALITY_RANGE)


def capacity_by_place(query: Mapping[str, str], place: str) -> float | None:
    """Reads the capacity that was typed in for one candidate, as in `capacity_a`."""
    return _number(query, f"capacity_{place}", CAPACITY_RANGE)


def capacity_to_query(capacity_rps: float, place: str) -> dict[str, str]:
    return {f"capacity_{place}": _text(capacity_rps)}


def _number(query: Mapping[str, str], name: str, allowed: Range) -> float | None:
    value: float | None = _parse(name, query.get(name, "none"), float | None)
    allowed.check(value)
    return value


def values_to_query(
    prices: Prices, score: float | None, place: str, given: Assumptions
) -> dict[str, str]:
    """Writes one candidate's prices and quality score as `values_by_place` reads them."""
    query = {} if score is None else {f"quality_{place}": _text(score)}
    own = {field: prices[way].money for way, field in PRICE_FIELDS.items() if way in prices}
    currency = next((money.currency for money in own.values()), given.currency)
    for field, money in own.items():
        query[f"{field}_{place}"] = _text(float(replace(given, currency=currency).shown(money)))
    return query | ({f"currency_{place}": currency} if own else {})
