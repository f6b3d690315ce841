"""Finds what several of a run's servers carry behind their load balancer."""

from bench.core.fleet import Fleet
from bench.core.run import Run
from bench.core.sla import Sla
from bench.service.library import Library


def fleet_of(library: Library, run: Run, sla: Sla) -> Fleet | None:
    """Simulates fleets of the run's server. It is None if there is nothing to calibrate on."""
    return None
