"""Formats amounts of money for reports."""

from bench import wording
from bench.core.assumptions import Assumptions
from bench.core.money import format_money
from bench.core.prices import Price


def money(amount: float | None, assumptions: Assumptions) -> str:
    """Formats an amount that is already in the assumptions' currency. None gives "unknown"."""
    return wording.UNKNOWN if amount is None else format_money(amount, assumptions.currency)


def mark_placeholder(amount: str, price: Price | None) -> str:
    """Adds "(placeholder)" to a formatted amount if it rests on a placeholder price."""
    return f"{amount} (placeholder)" if price and price.is_placeholder else amount
