"""Narrows an estimate's range where its rival runs on the same card, and so shares its error."""

from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.evidence import is_bare_claim
from bench.core.run import Run
from bench.core.sla import Sla
from bench.predict.rough import roofline
from bench.stats.capacity import Capacity, capacity
from bench.stats.run_cache import per_run


def shares_error(run: Run) -> bool:
    """Tells whether a run is of the kind that the pair error was measured on.

    That is a dense model on one card, with a rough estimate or a benchmark that can correct one.
    """
    model, cards = catalogue.find_model(run.model), hardware.of(run.setup)
    if not (model and cards) or model.shape.experts or cards.count > 1:
        return False
    if run.prediction:
        return run.is_rough and run.prediction.error <= roofline().error
    return not is_bare_claim(run)


def capacity_against_a_peer(run: Run, sla: Sla) -> Capacity:
    """Returns a run's capacity. An estimate's range is that of its ratio to a like rival."""
    return capacity(_with_pair_error(run) if run.prediction else run, sla)


@per_run
def _with_pair_error(run: Run) -> Run:
    assert run.prediction is not None
    return replace(run, prediction=replace(run.prediction, error=roofline().pair_error))
