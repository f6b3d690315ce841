"""Allows for the bursts that are hidden when traffic is averaged over more than a minute."""

import itertools
import math

MINUTE_S = 60
_BURST_FACTORS = {MINUTE_S: 1.0, 120: 1.4, 300: 2.6, 900: 3.0, 1800: 3.8, 3600: 4.1}
"""The busiest minute ÷ the busiest window, by the window's length in seconds.

`benchmarks.bursts` derives them from real traces, and docs/figures.md gives the method.
"""


def usual_burst_factor(window_s: float) -> float:
    """Returns how far to raise the busiest average over such a window, to cover its peak minute.

    The traces are an hour long, so a longer window gets an hour's figure.
    """
    if window_s <= MINUTE_S:
        return 1.0
    for (shorter, low), (longer, high) in itertools.pairwise(_BURST_FACTORS.items()):
        if window_s <= longer:
            share = math.log(window_s / shorter) / math.log(longer / shorter)
            return round(low + share * (high - low), 1)
    return max(_BURST_FACTORS.values())
