"""What was understood of a trace: its peak, and its load through time."""

import math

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
    """A long trace shows the busiest window of each part, so that no peak is averaged away."""
    times = moments(trace)
    window_s = peak.window_s if times[-1] - times[0] > 5 * peak.window_s else peak.window_s / 10
    windows, counts = np.unique((times - times[0]) // window_s, return_counts=True)
    together = math.ceil((windows[-1] + 1) / MOST_BARS)
    most = np.zeros(int(windows[-1] // together) + 1)
    np.maximum.at(most, (windows // together).astype(int), counts / window_s)
    minutes = np.arange(len(most) + 1) * together * window_s / 60
    rates = [*most.tolist(), float(most[-1])]
    return Chart(
        title=f"The trace's load, over {wording.duration(max(1, window_s))} at a time",
        x_label="Time (min)",
        y_label="req/s",
        series=[Series(name="Load", owner="neutral", x=minutes.tolist(), y=rates, style="stairs")],
        guides=[Guide("y", peak.rps, f"Peak {wording.number(peak.rps)}")],
    )
