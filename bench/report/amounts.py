"""An amount of money as words. Unknown stays unknown, and a placeholder is marked."""

from bench import wording
from bench.assumptions import Assumptions
from bench.money import format_money
from bench.prices import Price


def money(amount: float | None, given: Assumptions) -> str:
    return wording.UNKNOWN if amount is None else format_money(amount, given.currency)


def marked(amount: str, price: Price | None) -> str:
    return f"{amount} (placeholder)" if price and price.is_placeholder else amount
