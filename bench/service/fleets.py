"""Finds what several of a run's servers carry behind their load balancer."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.fleet import Fleet, routing_for
from bench.core.observation import Observation
from bench.core.old_warnings import TRACE_BY_ITS_AVERAGE
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.trace_peaks import peak_of
from bench.predict.basis import Basis
from bench.predict.calibration import usable_steps
from bench.predict.fleets import LEAST_GAIN, fleet_by_simulation
from bench.predict.query import PredictionQuery
from bench.service.bases import basis_of
from bench.service.estimate_cache import cached_on_disk
from bench.service.file_lengths import lengths_behind
from bench.service.library import Library


def fleet_of(library: Library, run: Run, sla: Sla) -> Fleet | None:
    """Simulates fleets of the run's server. It is None if there is nothing to calibrate on.

    Sessions and traces are simulated even then, since multiplying would overstate what they carry.
    """
    if run.observation:
        return _as_observed(run.observation)
    if run.workload.arrival == "trace":
        return _of_a_trace(library, run)
    prediction = run.prediction
    if run.workload.is_observed and prediction:  # a rival gets the same balancer, which is unknown
        return None
    if not (prediction or any(step.records for step in run.steps)):
        return None
    if prediction and not (
        prediction.calibrated_on or prediction.correction or run.workload.has_sessions
    ):
        return None
    query = PredictionQuery()
    if prediction:
        query = PredictionQuery(spike=prediction.spike, spike_s=prediction.spike_s)

    def simulate() -> Fleet | None:
        # Checked only here, so that a ranking reads no requests once the answer is cached.
        if not (prediction or usable_steps(run)):
            return None
        basis = basis_of(library, run)
        if prediction and not basis.calibrated_on:  # benchmarks may since have corrected it anew
            as_predicted = (prediction.correction or 1) / (basis.correction or 1)
            basis = dataclasses.replace(basis, server=basis.server.slowed(as_predicted))
        return fleet_by_simulation(run, basis, query, sla)

    with suppress(InputError):
        return _cached(run, sla, simulate)
    return None


def needs_calibration(run: Run) -> bool:
    """Tells whether `fleet_of` would first fit the simulator to the run, which is slow."""
    is_quick = run.observation or run.prediction or run.workload.arrival == "trace"
    return not is_quick and any(step.records for step in run.steps)


def fleet_of_curve(curve: Run, basis: Basis, query: PredictionQuery, sla: Sla) -> Fleet | None:
    """Simulates fleets for a curve that has just been predicted from this basis and query."""
    assert curve.prediction is not None
    if factor := curve.prediction.trace_peak_factor:
        return Fleet(routing=routing_for(curve.workload), trace_peak_factor=factor)
    if curve.workload.is_observed:
        return None
    if not (basis.calibrated_on or basis.correction or curve.workload.has_sessions):
        return None
    return _cached(curve, sla, lambda: fleet_by_simulation(curve, basis, query, sla))


def _cached(run: Run, sla: Sla, simulate: Callable[[], Fleet | None]) -> Fleet | None:
    def from_disk() -> Fleet | None:
        steps = tuple(replace(step, records=None) for step in run.steps)
        key = replace(run, steps=steps, created_at=None, label=""), sla
        return cached_on_disk(key, Fleet | None, simulate)

    return run.analysis.result(("fleet", sla), from_disk)


def _as_observed(seen: Observation) -> Fleet | None:
    """The balancer is unknown, so replicas gain nothing from it. The busiest one fills first."""
    if seen.unevenness == 1:
        return None
    servers = max(2, seen.replicas)
    load = max(1 + LEAST_GAIN, servers / seen.unevenness)
    return Fleet(routing="as_observed", servers=(1, servers), loads=(1.0, load))


def _of_a_trace(library: Library, run: Run) -> Fleet | None:
    """A trace's curve comes from replays through whole fleets, so only its peak is still needed."""
    factor = run.prediction and run.prediction.trace_peak_factor
    is_by_average = run.source == "measured" or TRACE_BY_ITS_AVERAGE in run.warnings
    lengths = None if factor or not is_by_average else lengths_behind(library, run.workload)
    if lengths and lengths.trace:
        factor = peak_of(lengths.trace).factor
    return Fleet(routing=routing_for(run.workload), trace_peak_factor=factor) if factor else None
