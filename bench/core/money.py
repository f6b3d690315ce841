"""Defines an amount of money in a currency, and parses and formats currencies and amounts."""

from typing import Literal

from msgspec import Struct

from bench.core.errors import InputError, check_range

Currency = Literal["GBP", "USD", "EUR"]
SYMBOLS: dict[Currency, str] = {"GBP": "£", "USD": "$", "EUR": "€"}
PER_POUND: dict[Currency, float] = {"GBP": 1.0, "USD": 1.3074, "EUR": 1.1951}
"""The European Central Bank's reference rates on `RATES_DATE`."""
RATES_DATE = "23 November 2026"


class Money(Struct, frozen=True):
    amount: float
    currency: Currency

    def __post_init__(self) -> None:
        check_range("A price", self.amount, 0, 1e12)

    def __str__(self) -> str:
        return format_money(self.amount, self.currency)


def parse_currency(text: str) -> Currency:
    """Reads a currency from its code or its symbol."""
    for currency, symbol in SYMBOLS.items():
        if text.strip().upper() in (currency, symbol):
            return currency
    raise InputError(f"Unknown currency {text!r}. Use GBP, USD or EUR.")


def format_money(amount: float, currency: Currency) -> str:
    """Formats an amount: whole units from 100, cents from 0.10, two significant figures below."""
    symbol = SYMBOLS[currency]
    if amount >= 100 or amount == round(amount):
        return f"{symbol}{amount:,.0f}"
    if amount >= 0.1 or round(amount, 2) == amount:
        return f"{symbol}{amount:.2f}"
    decimals = 1 - int(f"{amount:e}".partition("e")[2])
    return f"{symbol}{amount:.{decimals}f}"
