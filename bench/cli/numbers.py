"""Reads the numbers that are typed after options, such as 2M or $2,500, as the pages' boxes do."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from bench.core.assumptions import AMOUNT_RANGES
from bench.core.errors import InputError, check_range
from bench.core.money import Currency, parse_currency
from bench.core.options import Option, flag
from bench.formats.typed_numbers import typed_count, typed_number, typed_price

METAVARS: dict[Any, str] = {int: "INTEGER", float: "NUMBER"}
_LARGE_PRICES = ("price", "price_b", "monthly", "purchase", *AMOUNT_RANGES)


def read_all(
    options: Iterable[Option], typed: Mapping[str, Any], spellings: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Returns the typed values with each number parsed, and each currency that a sign names set.

    `spellings` says how the user wrote an option, if not as its flag.
    """
    values = dict(typed)
    for option in options:
        given = typed[option.name]
        if option.kind not in METAVARS or given is None:
            continue
        spelling, numbers = (spellings or {}).get(option.name, option.flag), []
        for text in given if isinstance(given, list | tuple) else [given]:
            try:
                number, currency = _read(option, str(text).strip())
            except InputError as error:
                raise InputError(f"{spelling}: {error}") from error
            if currency and (name := option.currency_option):
                setting = flag(name) if name == "currency" else name
                check_same_currency(currency, values.get(name) or currency, setting)
                values[name] = currency
            if option.bounds:
                check_range(spelling, number, *option.bounds)
            numbers.append(number)
        values[option.name] = numbers if isinstance(given, list | tuple) else numbers[0]
    return values


def _read(option: Option, text: str) -> tuple[float, Currency | None]:
    _check_commas(option, text)
    label, currency = option.name.replace("_", " "), None
    number: float | None
    if option.kind is int:
        number = typed_count(text, label)
    elif text.lower() in ("inf", "nan"):  # the option's own check says why it cannot be used
        number = float(text)
    elif option.currency_option:
        number, currency = typed_price(text, large=option.name in _LARGE_PRICES)
    else:
        number = typed_number(text, label)
    if number is None:
        raise InputError("A number is missing. If it starts with $, put it in single quotes.")
    return number, currency


def _check_commas(option: Option, text: str) -> None:
    """Refuses a comma that a box would accept, but that has another meaning in a shell."""
    if text.startswith(","):
        raise InputError(
            f"{text[:40]!r} has lost its start, as when the shell reads $2 as a variable. Put a "
            "price in single quotes, as in '$2,500'."
        )
    if re.fullmatch(r"[1-9]\d*,(\d\d?|\d{4,})", text):
        raise InputError(
            f"{text[:40]!r} could be {text.replace(',', '.')} or two values. Give one value, "
            "with a decimal point."
        )
    if option.repeatable and re.fullmatch(r"[1-9]\d\d,[1-9]\d\d", text):
        raise InputError(
            f"{text!r} could be one value or two. Leave out the comma, or repeat the option."
        )


def check_same_currency(of_price: str, other: str, setting: str) -> None:
    """Refuses a price whose currency contradicts the one that `setting` has."""
    currency, in_use = parse_currency(of_price), parse_currency(other)
    if currency != in_use:
        raise InputError(
            f"Your prices are in both {in_use} and {currency}, going by their signs and any "
            f"{setting}. Give them in one currency."
        )
