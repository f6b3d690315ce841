"""Fits the user's traffic to a workload, and finds the fleets that would carry it."""

from collections.abc import Sequence

from msgspec.structs import replace

from bench.core.assumptions import Assumptions
from bench.core.fleet import Fleet
from bench.core.observation import Observation
from bench.core.option_groups import AssumptionOptions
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


def observation_behind(library: Library, workload: Workload) -> Observation | None:
    """Returns what was observed together with a workload, if its run is in the store."""
    run = library.runs().get(workload.name) if workload.is_observed else None
    return run.observation if run else None


def with_the_workloads_traffic(
    library: Library, assumptions: Assumptions, workload: Workload, given: AssumptionOptions
) -> Assumptions:
    """Takes the traffic of a timed trace or an observed run, unless the user gave some.

    The observed growth also holds for a volume that the user gave, unless it came with its own.
    """
    has_traffic = assumptions.peak or assumptions.users
    if (seen := observation_behind(library, workload)) and not assumptions.has_profile:
        observed = assumptions.with_profile(seen.hourly_requests, seen.profile_detail)
        growth_pct = observed.growth_pct if given.growth_pct is None else given.growth_pct
        return replace(assumptions if has_traffic else observed, growth_pct=growth_pct)
    if has_traffic or (peak := trace_peak(library, workload)) is None:
        return assumptions
    of_the_trace = assumptions.at_peak_of(peak)
    return replace(of_the_trace, peak_factor=given.peak_factor or of_the_trace.peak_factor)


def needs_fleets(assumptions: Assumptions) -> bool:
    """Tells whether any figure depends on what several servers carry.

    Sessions always need them: multiplying would understate the bill that a link's reader asks for.
    """
    return bool(assumptions.peak or assumptions.own_cards or assumptions.counts_users)


def fleets_of(library: Library, runs: Sequence[Run], sla: Sla) -> dict[str, Fleet | None]:
    """Returns what `Question.fleets` holds for these runs."""
    return {run.id: fleet_of(library, run, sla) for run in runs}
