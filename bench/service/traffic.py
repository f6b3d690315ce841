"""Fits the user's traffic to a workload, and finds the fleets that would carry it."""

from collections.abc import Sequence

from msgspec.structs import replace

from bench.core.assumptions import Assumptions
from bench.core.fleet import Fleet, routing_for
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.trace_peaks import Peak, has_a_rate, peak_of
from bench.core.workload import Upload, Workload
from bench.service import saved_inputs
from bench.service.fleets import fleet_of
from bench.service.library import Library


def keep_peak(library: Library, digest: str, upload: Upload) -> None:
    """Keeps a trace's peak in memory, so that a comparison need not store the file itself."""
    trace = upload.trace
    library.file_lengths["peak", digest] = peak_of(trace) if has_a_rate(trace) else None


def trace_peak(library: Library, workload: Workload) -> Peak | None:
    """Returns the peak of a workload that is a timed trace, if its file was read or is stored."""
    digest = workload.upload
    if not (digest and workload.arrival == "trace"):
        return None
    if ("peak", digest) not in library.file_lengths and saved_inputs.has_upload(library, digest):
        keep_peak(library, digest, saved_inputs.load_upload(library, digest))
    peak: Peak | None = library.file_lengths.get(("peak", digest))
    return peak


def with_a_traces_traffic(
    library: Library, assumptions: Assumptions, workload: Workload, peak_factor: float | None
) -> Assumptions:
    """Takes a timed trace as the traffic, if none was given. `peak_factor` is the user's own."""
    if assumptions.peak or (peak := trace_peak(library, workload)) is None:
        return assumptions
    of_the_trace = assumptions.at_peak_of(peak)
    return replace(of_the_trace, peak_factor=peak_factor or of_the_trace.peak_factor)


def needs_fleets(assumptions: Assumptions) -> bool:
    """Tells whether any figure depends on what several servers carry."""
    return bool(assumptions.peak or assumptions.own_cards)


def fleets_of(library: Library, runs: Sequence[Run], sla: Sla) -> dict[str, Fleet | None]:
    """Returns what `Question.fleets` holds for these runs."""
    return {run.id: fleet_of(library, run, sla) or _multiplied_trace(library, run) for run in runs}


def _multiplied_trace(library: Library, run: Run) -> Fleet | None:
    """A trace that was measured has a capacity in average req/s, even if it cannot be simulated."""
    peak = trace_peak(library, run.workload) if run.source == "measured" else None
    return peak and Fleet(routing=routing_for(run.workload), trace_peak_factor=peak.factor)
