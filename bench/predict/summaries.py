"""Summarises simulated latencies into the percentiles that a predicted step keeps."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bench.core.request_records import Floats
from bench.core.sla import Metric, Sla
from bench.predict.shared_history import Integers
from bench.stats.percentiles import summary

RANKS = (10, 25, 50, 75, 80, 90, 95, 98, 99, 99.5, 99.9, 100)

Figures = dict[Metric, dict[str, float]]


def latency_figures(seconds: Mapping[Metric, Floats], counted: Any = slice(None)) -> Figures:
    """Returns the mean and the percentiles of each latency in ms, over the counted requests."""
    figures = {metric: summary(values[counted] * 1000, RANKS) for metric, values in seconds.items()}
    return {metric: by_rank for metric, by_rank in figures.items() if by_rank}


def worst_period(seconds: Mapping[Metric, Floats], periods: Integers) -> Figures:
    """Returns each figure of the period in which it is highest. `periods` must be sorted."""
    ends = np.flatnonzero(np.diff(periods)) + 1
    bounds = itertools.pairwise([0, *ends.tolist(), len(periods)])
    return worst_of([latency_figures(seconds, slice(*each)) for each in bounds])


def band_of(
    figures: Figures, best: Figures, worst: Figures
) -> dict[Metric, dict[str, tuple[float, float]]]:
    """Returns the range of each figure, between the edges of an error band."""
    return {
        metric: {
            rank: (
                min(ms, best.get(metric, by_rank)[rank]),
                max(ms, worst.get(metric, by_rank)[rank]),
            )
            for rank, ms in by_rank.items()
        }
        for metric, by_rank in figures.items()
    }


def worst_of(several: Sequence[Figures]) -> Figures:
    """Returns the highest value of each figure."""
    worst: Figures = {}
    for figures in several:
        for metric, by_rank in figures.items():
            highest = worst.setdefault(metric, by_rank)
            worst[metric] = {rank: max(ms, highest[rank]) for rank, ms in by_rank.items()}
    return worst


def strain(figures: Figures, sla: Sla) -> float:
    """Returns the largest share of a limit that is used. Over 1, the SLA is missed."""
    shares = [0.0]
    for limit in sla.limits:
        if by_rank := figures.get(limit.metric):
            # Between two kept percentiles, the higher one stands in.
            rank = RANKS[np.searchsorted(RANKS, limit.percentile)]
            shares.append(by_rank[f"p{rank:g}"] / limit.ms)
    return max(shares)
