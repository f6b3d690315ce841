"""What was understood of a trace: its peak, and its load through time."""

import numpy as np

from bench import wording
from bench.peaks import Peak, moments
from bench.report.document import Chart, Guide, Series
from bench.workload import TraceRow

MOST_BARS = 300


def trace_sentence(trace: tuple[TraceRow, ...], peak: Peak) -> str:
    span = wording.duration(len(trace) / peak.average_rps)
    return f"{len(trace):,} requests in {span}. {peak_sentence(peak)}"


def peak_sentence(peak: Peak) -> str:
    return (
        f"It averages {wording.number(peak.average_rps)} req/s, and peaks at "
        f"{wording.number(peak.rps)} over its busiest {wording.duration(peak.window_s)}, "
        f"{wording.duration(peak.at_s)} in."
    )


def trace_chart(trace: tuple[TraceRow, ...], peak: Peak) -> Chart:
    """Each bar is the busiest window that opens in it, so that no peak is averaged away."""
    times = moments(trace) - trace[0].at_s
    span_s = len(trace) / peak.average_rps
    window_s = peak.window_s if span_s > 2 * peak.window_s else span_s / 10
    rates = (np.searchsorted(times, times + window_s) - np.arange(len(times))) / window_s
    bar_s = max(window_s, span_s / MOST_BARS)
    most = np.zeros(int(times[-1] // bar_s) + 1)
    np.maximum.at(most, (times // bar_s).astype(int), rates)
    minutes, heights = np.arange(len(most) + 1) * bar_s / 60, [*most.tolist(), float(most[-1])]
    return Chart(
        title=f"The trace's load, over {wording.number(window_s, 2)} s at a time",
        x_label="Time (min)",
        y_label="req/s",
        series=[
            Series(name="Load", owner="neutral", x=minutes.tolist(), y=heights, style="stairs")
        ],
        guides=[Guide("y", peak.rps, f"Peak {wording.number(peak.rps)}")],
    )
