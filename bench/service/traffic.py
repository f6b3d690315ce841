"""Fits the user's traffic to a workload, and finds the fleets that would carry it."""

from collections.abc import Sequence

from msgspec.structs import replace

from bench.core.assumptions import Assumptions
from bench.core.fleet import Fleet
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.trace_peaks import Peak, has_a_rate, peak_of
from bench.core.workload import Workload
from bench.service.file_lengths import lengths_behind
from bench.service.fleets import fleet_of
from bench.service.library import Library


def trace_peak(library: Library, workload: Workload) -> Peak | None:
    """Returns the peak of a workload that is a timed trace, if its file was read or is stored."""
    lengths = lengths_behind(library, workload) if workload.arrival == "trace" else None
    if not (lengths and has_a_rate(lengths.trace)):
        return None
    return library.remember(("peak of", workload), lambda: peak_of(lengths.trace))


def with_a_traces_traffic(
    library: Library, assumptions: Assumptions, workload: Workload, peak_factor: float | None
) -> Assumptions:
    """Takes a timed trace as the traffic, if none was given. `peak_factor` is the user's own."""
    if assumptions.peak or assumptions.users or (peak := trace_peak(library, workload)) is None:
        return assumptions
    of_the_trace = assumptions.at_peak_of(peak)
    return replace(of_the_trace, peak_factor=peak_factor or of_the_trace.peak_factor)


def needs_fleets(assumptions: Assumptions) -> bool:
    """Tells whether any figure depends on what several servers carry.

    Sessions always need them: multiplying would understate the bill that a link's reader asks for.
    """
    return bool(assumptions.peak or assumptions.own_cards or assumptions.counts_users)


def fleets_of(library: Library, runs: Sequence[Run], sla: Sla) -> dict[str, Fleet | None]:
    """Returns what `Question.fleets` holds for these runs."""
    return {run.id: fleet_of(library, run, sla) for run in runs}
