"""Converts assumptions and candidates' prices to and from a URL's query parameters."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from bench.core.assumptions import (
    AMOUNT_RANGES,
    CAPACITY_RANGE,
    QUALITY_RANGE,
    Assumptions,
    PaymentMethod,
)
from bench.core.errors import InputError
from bench.core.money import Currency, Money
from bench.core.prices import PRICE_RANGES, Price, Prices, Range
from bench.core.sla import parse_sla
from bench.formats.typed_numbers import typed_price

PRICE_FIELDS: dict[PaymentMethod, str] = {
    "monthly": "price",
    "hourly": "hourly_price",
    "own": "purchase",
}
PLACE_FIELDS = (*PRICE_FIELDS.values(), "quality", "currency")
"""The parameters that a URL can give one candidate. Each takes its letter, as in `price_a`."""
_NOT_IN_QUERY = ("hourly_requests", "profile_detail", "api_basis", "user_pace_rps")
_FIELD_TYPES = {
    field.name: field.type for field in fields(Assumptions) if field.name not in _NOT_IN_QUERY
}


def _text(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, Money):
        return f"{value.amount:.12g}{value.currency}"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _parse(name: str, text: str, kind: Any) -> Any:
    try:
        return msgspec.convert(None if text == "none" else text, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{text[:40]!r} is not a value for {name}.") from error


def to_query(
    assumptions: Assumptions, base: Assumptions, always: Collection[str] = ()
) -> dict[str, str]:
    """Returns a parameter for each assumption that differs from `base`, or is in `always`."""
    changed = (
        field
        for field in _FIELD_TYPES
        if field in always or getattr(assumptions, field) != getattr(base, field)
    )
    return {name: _text(getattr(assumptions, name)) for name in changed}


def with_field(assumptions: Assumptions, name: str, text: str) -> Assumptions:
    """Returns the assumptions with one field parsed from text."""
    if name not in _FIELD_TYPES:
        raise InputError(
            f"There is no assumption {name[:40]!r}. They are: {', '.join(_FIELD_TYPES)}."
        )
    if name == "sla":
        return replace(assumptions, sla=parse_sla(text))
    if name in AMOUNT_RANGES:
        amount, currency = (None, None) if text == "none" else typed_price(text)
        money = None if amount is None else Money(amount, currency or assumptions.currency)
        return replace(assumptions, **{name: money})
    value = _parse(name, text, _FIELD_TYPES[name])
    if name in ("api_input_price", "api_output_price", "api_cached_input_price"):
        assumptions = replace(assumptions, api_basis="")
    return replace(assumptions, **{name: value})


def from_query(query: Mapping[str, str], base: Assumptions) -> tuple[Assumptions, list[str]]:
    """Returns `base` with the query's assumptions, and a message for each invalid parameter."""
    problems = []
    # The currency is declared before the amounts, which are in it unless they name their own.
    for name in (field for field in _FIELD_TYPES if field in query):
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
    prices: Prices, score: float | None, place: str, assumptions: Assumptions
) -> dict[str, str]:
    """Writes one candidate's prices and quality score as `values_by_place` reads them."""
    query = {} if score is None else {f"quality_{place}": _text(score)}
    money_by_field = {
        field: prices[way].money for way, field in PRICE_FIELDS.items() if way in prices
    }
    currency = next((money.currency for money in money_by_field.values()), assumptions.currency)
    for field, money in money_by_field.items():
        query[f"{field}_{place}"] = _text(
            float(replace(assumptions, currency=currency).in_result_currency(money))
        )
    if money_by_field:
        query[f"currency_{place}"] = currency
    return query
