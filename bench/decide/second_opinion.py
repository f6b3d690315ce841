"""Holds a capacity that someone else reported against Sizeup's own estimate."""

from bench.stats.capacity import Capacity


def is_outside_estimate(claimed_rps: float | None, estimate: Capacity) -> bool:
    """Tells whether the claim is outside the estimate's band."""
    if not claimed_rps or estimate.low is None or estimate.high is None:
        return False
    return not estimate.low <= claimed_rps <= estimate.high
