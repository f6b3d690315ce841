"""Describes an uploaded trace or file of prompts, so that the user can check how it was read."""

import numpy as np

from bench import wording
from bench.core.document import Chart, Guide, Series
from bench.core.trace_peaks import Peak, arrival_times, has_a_rate, peak_of
from bench.core.workload import TraceRow, Upload, Workload

MOST_BARS = 300


def trace_sentence(trace: tuple[TraceRow, ...], peak: Peak) -> str:
    """Words a trace's size, its length in time, and its average and peak rates."""
    span = wording.duration(len(trace) / peak.average_rps)
    return f"{len(trace):,} requests in {span}. {peak_sentence(peak)}"


def peak_sentence(peak: Peak) -> str:
    return (
        f"It averages {wording.number(peak.average_rps)} req/s, and peaks at "
        f"{wording.number(peak.rps)} over its busiest {wording.duration(peak.window_s)}, "
        f"{wording.duration(peak.at_s)} in."
    )


def trace_chart(trace: tuple[TraceRow, ...], peak: Peak) -> Chart:
    """Charts a trace's load over time.

    Each bar shows the highest rate in any window that starts within it, so no peak is averaged out.
    """
    times = arrival_times(trace) - trace[0].at_s
    span_s = len(trace) / peak.average_rps
    window_s = peak.window_s if span_s > 2 * peak.window_s else span_s / 10
    rates = (np.searchsorted(times, times + window_s) - np.arange(len(times))) / window_s
    bar_s = max(window_s, span_s / MOST_BARS)
    peaks = np.zeros(int(times[-1] // bar_s) + 1)
    np.maximum.at(peaks, (times // bar_s).astype(int), rates)
    minutes, heights = np.arange(len(peaks) + 1) * bar_s / 60, [*peaks.tolist(), float(peaks[-1])]
    return Chart(
        title=f"The trace's load, over {wording.number(window_s, 2)} s at a time",
        x_label="Time (min)",
        y_label="req/s",
        series=[
            Series(name="Load", owner="neutral", x=minutes.tolist(), y=heights, style="stairs")
        ],
        guides=[Guide("y", peak.rps, f"Peak {wording.number(peak.rps)}")],
    )


def preview(workload: Workload, upload: Upload) -> list[str]:
    """Returns sentences on what an upload holds and how it is sent, if there is an upload."""
    if not workload.upload:
        return []
    if upload.has_sessions:
        sessions = wording.count(upload.trace[-1].session, "session")
        count = f"{len(upload.trace):,} requests in {sessions}"
    elif not upload.prompts:
        count = f"{len(upload.trace):,} requests in the trace"
    elif workload.arrival == "trace":
        count = f"{len(upload.prompts):,} requests, each with its own time"
    else:
        count = wording.count(len(upload.prompts), "prompt")
    sentences = [f"{count}, about {workload.lengths()}.", *_sharing(workload, upload)]
    sentences += workload.file_notes
    if workload.arrival == "trace" and has_a_rate(upload.trace):
        sentences.insert(1, peak_sentence(peak_of(upload.trace)))
    if workload.as_written:
        sentences += _sent_as_written(workload)
    elif upload.prompts:
        sentences += _rewritten(workload)
    return sentences


def _sharing(workload: Workload, upload: Upload) -> list[str]:
    """Returns sentences on how much of the prompts is repeated, and on the pauses between turns."""
    if workload.repeated_share is None:
        return []
    repeated = f"{workload.repeated_share:.0%} of the prompts' tokens repeat an earlier prompt"
    if shared := workload.shared_prefix_tokens:
        repeated += f", and every session starts with the same {shared:,}"
    sentences = [f"{repeated}."]
    if workload.think_time_s is not None:
        recorded = np.array([row.pause_s or 0 for row in upload.trace])
        stretch = workload.think_time_s / recorded.mean() if recorded.any() else 0
        # A session's first turn has only the mean as its pause.
        between = recorded[1:][np.diff([row.session for row in upload.trace]) == 0]
        median_s = (
            float(np.median(between if len(between) else recorded)) * stretch
            if stretch
            else workload.think_time_s
        )
        sentences.append(
            f"Users pause for {wording.number(workload.think_time_s)} s on average, and half of "
            f"the pauses are within {wording.number(median_s)} s."
        )
    elif workload.keeps_history:
        sessions = wording.count(max(row.session for row in upload.trace), "session")
        sentences.append(f"The requests belong to {sessions}.")
    return [
        *sentences,
        "Sizeup generates prompts of these lengths. They share text wherever the file's did.",
    ]


def _sent_as_written(workload: Workload) -> list[str]:
    sentences = ["Each is sent as written, and its answer stops naturally or at its own limit."]
    if tokens := workload.likely_output_tokens:
        sentences.append(f"Until they are measured, estimates assume answers of {tokens:,} tokens.")
    return sentences


def _rewritten(workload: Workload) -> list[str]:
    forced = ", and its answer's length is forced" if workload.force_length else ""
    sentences = [f"Each gets eight random words, to keep it out of the prefix cache{forced}."]
    if workload.unsent:
        sentences.append(f"Rewriting leaves out {wording.some_names(workload.unsent)}.")
    return sentences
