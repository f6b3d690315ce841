"""Looks up the dated list price of renting a server, for hardware that has no other price."""

import tomllib
from functools import cache
from typing import Any

from bench.core.hardware import Hardware
from bench.core.money import Money
from bench.core.paths import DATA
from bench.core.prices import Price


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads((DATA / "rents.toml").read_text(encoding="utf-8"))


def listed_cards() -> list[str]:
    return list(_table()["usd_per_hour"])


def hourly_rent(cards: Hardware) -> Price | None:
    """Returns the list price of a server for an hour, or None if its card is not listed."""
    table = _table()
    if (usd_per_card := table["usd_per_hour"].get(cards.card_name)) is None:
        return None
    source = f"{table['provider']}'s {table['tier']} list price of {table['month']}"
    return Price(Money(round(usd_per_card * cards.count, 9), "USD"), "list", source)
