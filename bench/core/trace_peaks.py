"""The busiest stretch of a trace."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.core.arrivals import recorded_rate
from bench.core.request_records import Floats
from bench.core.workload import TraceRow

PEAK_WINDOW_S = 60.0


class Peak(NamedTuple):
    rps: float
    window_s: float
    at_s: float
    """When that window opens, from the first request."""
    average_rps: float

    @property
    def factor(self) -> float:
        return self.rps / self.average_rps


def moments(trace: Sequence[TraceRow]) -> Floats:
    return np.fromiter((row.at_s for row in trace), float, len(trace))


def has_a_pace(trace: Sequence[TraceRow]) -> bool:
    return len(trace) > 1 and trace[-1].at_s > trace[0].at_s


def busiest(times: Floats, weights: Floats, window_s: float) -> slice:
    """The rows of the window with the most weight. `times` are in order."""
    ends = np.searchsorted(times, times + window_s)
    total = np.append(0.0, np.cumsum(weights))
    first = int((total[ends] - total[:-1]).argmax())
    return slice(first, int(ends[first]))


def peak_of(trace: tuple[TraceRow, ...]) -> Peak:
    """Over a minute, or over all of a shorter trace."""
    times, average = moments(trace), recorded_rate(trace, len(trace))
    window_s = min(PEAK_WINDOW_S, len(trace) / average)
    rows = busiest(times, np.ones(len(times)), window_s)
    rps = max(average, (rows.stop - rows.start) / window_s)
    return Peak(rps, window_s, float(times[rows.start] - times[0]), average)
