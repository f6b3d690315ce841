"""Formats amounts of money for reports."""

from bench import wording
from bench.core.assumptions import Assumptions
from bench.core.money import format_money


def money(amount: float | None, assumptions: Assumptions) -> str:
    """Formats an amount that is already in the assumptions' currency. None gives "unknown"."""
    return wording.UNKNOWN if amount is None else format_money(amount, assumptions.currency)
