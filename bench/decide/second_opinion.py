"""Holds a capacity that someone else reported against Sizeup's own estimate."""

from bench import wording
from bench.stats.capacity import Capacity


def disagree(claimed_rps: float | None, estimate: Capacity) -> bool:
    """Tells whether the claim is outside the estimate's band."""
    if not claimed_rps or estimate.low is None or estimate.high is None:
        return False
    return not estimate.low <= claimed_rps <= estimate.high


def in_words(estimate: Capacity) -> str:
    """Words Sizeup's own estimate, to stand beside a claim."""
    return "no load within the SLA" if estimate.value == 0 else wording.capacity_figure(estimate)
