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


def printed(value: float | None) -> str:
    """Formats a number for an input box, so that `typed_number` reads it back."""
    return "" if value is None else f"{value:,.13g}"


def typed_number(text: str, label: str = "") -> float | None:
    """Parses a typed number, or returns None for a blank. A unit in `label` may follow it.

    "1,500" is fifteen hundred, as the app prints it. "0,15" and "1,5" have a decimal comma.
    """
    bare = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")
    if not bare:
        return None
    parts = re.fullmatch(r"([+-]?)(.*?) ?([a-z%/]*)", bare, re.DOTALL)
    assert parts is not None
    sign, digits, unit = parts.groups()
    if not unit or unit in re.findall(r"[a-z%/]+", label.lower()):
        for pattern, thousands in (
            (_PLAIN, ""),
            (_COMMA_THOUSANDS, ","),
            (_SPACE_THOUSANDS, " '’"),
            (_POINT_THOUSANDS, "."),
            (_DECIMAL_COMMA, ""),
        ):
            if re.fullmatch(pattern, digits, re.ASCII):
                plain = digits.translate(dict.fromkeys(map(ord, thousands)))
                return float(sign + plain.replace(",", "."))
    raise InputError(f"{text.strip()[:40]!r} is not a number like 0.15 or 2,000.")


def typed_price(text: str, usual: Currency, large: bool = False) -> tuple[float | None, Currency]:
    """Returns a typed amount and its currency, which is `usual` unless a symbol names another.

    For a `large` price, "1.500" is rejected, since its point is probably a thousands separator.
    """
    bare = text.strip()
    if large and (parts := re.fullmatch(r"\D*([1-9]\d{0,2})\.(\d{3})\D*", bare)):
        raise InputError(
            f"{bare!r} could be {parts[1]}{parts[2]} or about {parts[1]}. Type it with no "
            "point, or with two decimals."
        )
    for currency, symbol in SYMBOLS.items():
        if bare != symbol and (bare.startswith(symbol) or bare.endswith(symbol)):
            return typed_number(bare.replace(symbol, "", 1)), currency
    return typed_number(bare), usual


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
