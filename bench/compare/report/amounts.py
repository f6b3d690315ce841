"""Formats amounts of money for reports, and marks those that rest on a placeholder price."""

from collections.abc import Sequence

from bench import wording
from bench.compare.assessment import Assessment
from bench.compare.caveats import placeholders_used
from bench.core.assumptions import Assumptions
from bench.core.money import format_money
from bench.core.note import texts
from bench.core.prices import Price


def money(amount: float | None, assumptions: Assumptions) -> str:
    """Formats an amount that is already in the assumptions' currency. None gives "unknown"."""
    return wording.UNKNOWN if amount is None else format_money(amount, assumptions.currency)


def mark_placeholder(amount: str, price: Price | None) -> str:
    """Adds "(placeholder)" to a formatted amount if it rests on a placeholder price."""
    return f"{amount} (placeholder)" if price and price.is_placeholder else amount


def placeholder_note(candidates: Sequence[Assessment], assumptions: Assumptions) -> str:
    """Says which prices are placeholders, for a footnote. It is empty if none is."""
    return " ".join(texts(placeholders_used(candidates, assumptions)))
