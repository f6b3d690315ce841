"""Parses numbers and prices as people type them, and formats them for an input box."""

import re
import unicodedata

from bench.core.errors import InputError
from bench.core.money import SYMBOLS, Currency

_PLAIN = r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
_COMMA_THOUSANDS = r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?"
_SPACE_THOUSANDS = r"[1-9]\d{0,2}([ '’]\d{3})+([.,]\d*)?"
_POINT_THOUSANDS = r"[1-9]\d{0,2}((\.\d{3}){2,}(,\d*)?|\.\d{3},\d*)"
_DECIMAL_COMMA = r"\d*,\d+"
_POWERS = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9}
_NUMBER = re.compile(rf"([+-]?)(.*?) ?(?:({'|'.join(_POWERS)})\b)? ?([a-z%/]*)", re.DOTALL)
_TIME_WORDS = {"ms", "s", "seconds", "minutes", "hours", "months", "timeout", "ramp", "budget"}
"""A label with one of these is of a time, in which "2m" does not mean two million."""
_BINARY_SIZE = re.compile(r"context|model len|batched")
"""Labels of settings for which vLLM reads 32k as 32,000 and 32K as 32,768."""
_LARGE_COUNT = re.compile(r"requests (a|per) day|batch requests|requests in the batch")
_CURRENCY_NAMES: dict[str, Currency] = {
    "us$": "USD",
    **{name.lower(): code for code, symbol in SYMBOLS.items() for name in (code, symbol)},
}
_CURRENCY = re.compile("|".join(map(re.escape, _CURRENCY_NAMES)), re.IGNORECASE)


def printed(value: float | None) -> str:
    """Formats a number for an input box, so that `typed_number` reads it back."""
    return "" if value is None else f"{value:,.13g}"


def typed_number(text: str, label: str = "") -> float | None:
    """Parses a typed number, or returns None for a blank. A unit in `label` may follow it.

    "1,500" and "1.5k" are fifteen hundred. "0,15" and "1,5" have a decimal comma.
    """
    typed, label = text.strip(), label.lower()
    bare = unicodedata.normalize("NFKC", typed).lower().replace("−", "-")
    if not bare:
        return None
    if _CURRENCY.search(bare):
        raise InputError(f"{typed[:40]!r} has a currency, but this is not a price.")
    parts = _NUMBER.fullmatch(bare)
    assert parts is not None
    sign, digits, scale, unit = parts.groups()
    words, plain = re.findall(r"[a-z%/]+", label), _plain_digits(digits)
    if plain is None or (unit and unit not in words) or (scale and "e" in plain):
        raise InputError(f"{typed[:40]!r} is not a number like 0.15, 2,000 or 2M.")
    if scale == "m" and _TIME_WORDS.intersection(words):
        raise InputError(f"{typed[:40]!r} could be a time or millions. Type the number alone.")
    value = float(f"{sign}{plain}e{_POWERS[scale]}" if scale else sign + plain)
    if scale == "k" and "K" in typed and _BINARY_SIZE.search(label):
        raise InputError(
            f"{typed[:40]!r} could be {value:,.0f} or {value * 1.024:,.0f}. Type it in full."
        )
    if _LARGE_COUNT.search(label):
        check_point_is_decimal(typed)
    return value


def _plain_digits(digits: str) -> str | None:
    """Returns a number with a decimal point and no separators, or None if it is malformed."""
    for pattern, thousands in (
        (_PLAIN, ""),
        (_COMMA_THOUSANDS, ","),
        (_SPACE_THOUSANDS, " '’"),
        (_POINT_THOUSANDS, "."),
        (_DECIMAL_COMMA, ""),
    ):
        if re.fullmatch(pattern, digits, re.ASCII):
            return digits.translate(dict.fromkeys(map(ord, thousands))).replace(",", ".")
    return None


def check_point_is_decimal(text: str) -> None:
    """Refuses "1.500" for a large amount, since its point is probably a thousands separator."""
    if parts := re.fullmatch(r"([1-9]\d{0,2})\.(\d{3})", text):
        raise InputError(
            f"{text!r} could be {parts[1]}{parts[2]} or about {parts[1]}. Type it with no "
            "point, or with two decimals."
        )


def typed_count(text: str, label: str = "") -> int | None:
    """Parses a whole number, as `typed_number` does."""
    if re.fullmatch(r"[0-9]{1,999}", text):  # a float would round a long one
        return int(text)
    check_point_is_decimal(text.strip())
    value = typed_number(text, label)
    if value is not None and not value.is_integer():
        raise InputError(f"{text.strip()[:40]!r} is not a whole number.")
    return None if value is None else int(value)


def typed_price(text: str, large: bool = False) -> tuple[float | None, Currency | None]:
    """Returns a typed amount, and its currency if a sign or a code names one.

    For a `large` price, "1.500" is refused as ambiguous.
    """
    typed = unicodedata.normalize("NFKC", text).strip()
    parts = re.fullmatch(
        rf"({_CURRENCY.pattern})? ?(.*?) ?({_CURRENCY.pattern})?", typed, re.I | re.S
    )
    assert parts is not None
    named = {_CURRENCY_NAMES[name.lower()] for name in (parts[1], parts[3]) if name}
    if len(named) > 1:
        raise InputError(f"{typed[:40]!r} names two currencies.")
    if _CURRENCY.search(parts[2]) or (named and not parts[2]) or re.search(r"[¥₹₩₽¢]", typed):
        raise InputError(f"{typed[:40]!r} is not a price like $2,500, £0.15 or €2k.")
    if large:
        check_point_is_decimal(parts[2])
    return typed_number(parts[2]), next(iter(named), None)


SMALLEST_BARE_POINTS = 0.1
"""Under this, a loss with no unit is more likely a share: 0.02 for 2 points."""


def percent(typed: str | float, what: str) -> float:
    """Parses a percentage, with or without a unit. `what` names the value in error messages."""
    value = typed_number(str(typed), "% pt pts point points pp")
    if value is None:
        raise InputError(f"{what} needs a value.")
    return value


def points(typed: str | float, what: str) -> float:
    """Parses percentage points, and rejects a bare number so small that it is probably a share."""
    value = percent(typed, what)
    if 0 < value < SMALLEST_BARE_POINTS and str(typed).strip()[-1].isdigit():
        raise InputError(
            f"{what} is in percentage points, and {value:g} looks like a share. Give "
            f"{100 * value:g}, or {value:g}% if you do mean so little."
        )
    return value
