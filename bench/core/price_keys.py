"""Builds the keys that prices and quality scores are stored under. Their format must not change."""

from bench.core import hardware
from bench.core.evidence import ServedModel


def score_key(served: ServedModel) -> str:
    """Names a model at a precision, with any other setting that can change its answers."""
    settings = served.setup.settings
    kind = served.setup.variant or settings.precision
    return ", ".join(filter(None, (served.model, kind, *settings.changing_answers())))


def candidate_key(served: ServedModel) -> str:
    """Names a model on its hardware or at its endpoint, for a price that is only for that pair."""
    if served.setup.endpoint:
        return f"{score_key(served)} at {served.setup.endpoint}"
    cards = hardware.name_of(served.setup)
    return f"{score_key(served)} on {cards}" if cards else score_key(served)


def run_key(served: ServedModel) -> str:
    """Names one run, for a price that holds for one question only."""
    return f"run {served.id}"


def hardware_key(served: ServedModel) -> str:
    """Names the hardware. A server that does not say what it is shares its price with no other."""
    return hardware.name_of(served.setup) or candidate_key(served)
