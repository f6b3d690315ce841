"""Leaves out of a rough estimate's range the error that it shares with others on its hardware."""

from msgspec.structs import replace

from bench.compare.assessment import Assessment
from bench.core.run import Run
from bench.core.sla import Sla
from bench.stats.capacity import capacity
from bench.stats.capacity_result import Capacity
from bench.stats.run_cache import per_run


def capacity_against_a_peer(run: Run, sla: Sla) -> Capacity | None:
    """Returns a rough estimate's capacity with only its own error, or None for any other run."""
    if not (run.prediction and run.prediction.own_error):
        return None
    return capacity(_with_own_error(run), sla)


def shares_error(first: Assessment, second: Assessment) -> bool:
    """Tells whether two estimates are for the same hardware, and were corrected alike."""
    corrections = {
        each.run.prediction.correction
        for each in (first, second)
        if each.run and each.run.prediction
    }
    return first.hardware == second.hardware and len(corrections) == 1


@per_run
def _with_own_error(run: Run) -> Run:
    assert run.prediction is not None
    assert run.prediction.own_error is not None
    return replace(run, prediction=replace(run.prediction, error=run.prediction.own_error))
