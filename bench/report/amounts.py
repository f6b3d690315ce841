"""An amount of money as words. Unknown stays unknown, and a placeholder is marked."""

from collections.abc import Sequence

from bench import wording
from bench.assumptions import Assumptions
from bench.decide.assessment import Assessment
from bench.decide.caveats import placeholders_used
from bench.money import format_money
from bench.note import texts
from bench.prices import Price


def money(amount: float | None, given: Assumptions) -> str:
    return wording.UNKNOWN if amount is None else format_money(amount, given.currency)


def marked(amount: str, price: Price | None) -> str:
    return f"{amount} (placeholder)" if price and price.is_placeholder else amount


def placeholder_note(sides: Sequence[Assessment], given: Assumptions) -> str:
    """Says which prices are placeholders, for a footnote. It is empty if none is."""
    return " ".join(texts(placeholders_used(sides, given)))
