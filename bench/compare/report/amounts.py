"""An amount of money as words. Unknown stays unknown, and a placeholder is marked."""

from collections.abc import Sequence

from bench import wording
from bench.compare.assessment import Assessment
from bench.compare.caveats import placeholders_used
from bench.core.assumptions import Assumptions
from bench.core.money import format_money
from bench.core.note import texts
from bench.core.prices import Price


def money(amount: float | None, given: Assumptions) -> str:
    return wording.UNKNOWN if amount is None else format_money(amount, given.currency)


def marked(amount: str, price: Price | None) -> str:
    return f"{amount} (placeholder)" if price and price.is_placeholder else amount


def placeholder_note(sides: Sequence[Assessment], given: Assumptions) -> str:
    """Says which prices are placeholders, for a footnote. It is empty if none is."""
    return " ".join(texts(placeholders_used(sides, given)))
