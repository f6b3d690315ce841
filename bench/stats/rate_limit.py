"""Reads and words the rate limit that a run's steps found on a server."""

from collections.abc import Sequence

from bench.core.step import Step

QUOTA = "the rate limit"
SAFE_SHARE = 0.9
"""The usable share of a quota. At its full rate, random arrivals overrun every other window."""


def known_quota(steps: Sequence[Step]) -> float | None:
    """Returns the lowest rate limit that any step found, in requests a second."""
    return min((step.quota_rps for step in steps if step.quota_rps), default=None)


def rate_limited(quota_rps: float) -> str:
    """Returns the sentence that tells the user of a rate limit."""
    a_second, a_minute = (float(f"{rate:.2g}") for rate in (quota_rps, 60 * quota_rps))
    return f"The server is rate-limited, at about {a_second:,g} req/s ({a_minute:,.10g} a minute)."
