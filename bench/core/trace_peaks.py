"""Finds the peak of a request trace: its busiest window, and the rate in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.core.arrivals import recorded_rate
from bench.core.request_records import Floats
from bench.core.workload import TraceRow

PEAK_WINDOW_S = 60.0


class Peak(NamedTuple):
    """A trace's busiest window, beside its average rate."""

    rps: float
    window_s: float
    at_s: float
    """When that window opens, in seconds after the first request."""
    average_rps: float

    @property
    def factor(self) -> float:
        """The peak rate ÷ the average rate."""
        return self.rps / self.average_rps


def arrival_times(trace: Sequence[TraceRow]) -> Floats:
    """Returns the arrival time of each request, in seconds."""
    return np.fromiter((row.at_s for row in trace), float, len(trace))


def has_a_rate(trace: Sequence[TraceRow]) -> bool:
    """Tells whether a trace spans any time, and so has a rate. Whole sessions have none."""
    return len(trace) > 1 and trace[0].pause_s is None and trace[-1].at_s > trace[0].at_s


def busiest(times: Floats, weights: Floats, window_s: float) -> slice:
    """Returns the rows of the window whose weights add up to the most. `times` must be sorted."""
    ends = np.searchsorted(times, times + window_s)
    total = np.append(0.0, np.cumsum(weights))
    first = int((total[ends] - total[:-1]).argmax())
    return slice(first, int(ends[first]))


def peak_of(trace: tuple[TraceRow, ...]) -> Peak:
    """Returns the trace's peak over a minute, or over all of a shorter trace."""
    times, average = arrival_times(trace), recorded_rate(trace, len(trace))
    window_s = min(PEAK_WINDOW_S, len(trace) / average)
    rows = busiest(times, np.ones(len(times)), window_s)
    rps = max(average, (rows.stop - rows.start) / window_s)
    return Peak(rps, window_s, float(times[rows.start] - times[0]), average)
