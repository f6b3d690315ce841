"""Corrects a rough estimate by how far the estimates of other models missed their benchmarks.

Most of an estimate's error comes from the card and the engine, which models share. Without this,
comparing a measured model with an estimated one would show that error as a gap between them.
"""

from collections.abc import Sequence
from statistics import geometric_mean

from bench import wording
from bench.compare.work_done import short_work
from bench.core import hardware
from bench.core.errors import InputError
from bench.core.evidence import is_bare_claim
from bench.core.run import Run
from bench.core.sla import Sla
from bench.predict.baseline import slowed
from bench.service.estimates import rough_estimate_of
from bench.stats.capacity import capacity
from bench.stats.predicted_band import slowdown_for

WORTH_CORRECTING = 0.02


def can_correct(estimate: Run, benchmark: Run) -> bool:
    """Tells whether a run holds real figures from the card that the estimate is for."""
    cards, other_cards = hardware.of(estimate.setup), hardware.of(benchmark.setup)
    return (
        bool(cards and other_cards and cards.card_name == other_cards.card_name)
        and benchmark.source != "predicted"
        and not is_bare_claim(benchmark)
        and not benchmark.setup.settings.spec_method  # which the estimate leaves out
    )


def corrected(estimate: Run, benchmarks: Sequence[Run], sla: Sla) -> Run:
    """Returns the estimate, made as much slower or quicker as the benchmarks were than theirs."""
    slowdowns = [found for run in benchmarks if (found := _slowdown(run, sla))]
    slowdown = geometric_mean(slowdowns) if slowdowns else 1
    if abs(slowdown - 1) < WORTH_CORRECTING:
        return estimate
    how = "slower" if slowdown > 1 else "faster"
    factor = wording.number(max(slowdown, 1 / slowdown), 2)
    models = "another model" if len(slowdowns) == 1 else "other models"
    why = (
        f"Its estimate is scaled to be {factor} times {how}, because {models} measured that much "
        f"{how} than estimated on this card."
    )
    return slowed(estimate, slowdown, why)


def _slowdown(benchmark: Run, sla: Sla) -> float | None:
    """Returns how many times slower than its own estimate a benchmarked server was."""
    if short_work(benchmark):
        return None
    try:
        estimate = rough_estimate_of(benchmark)
    except InputError:
        return None
    for tried in (sla, Sla()):  # a run that misses the SLA still shows its throughput
        measured = capacity(benchmark, tried)
        if measured.value and not measured.is_only_an_upper_bound:
            slowdown = slowdown_for(estimate, tried, measured.value)
            # A server that was never pushed to its limit can only show that it is quicker.
            was_pushed = measured.kind in ("estimate", "tested") or (
                measured.kind == "ceiling" and benchmark.searched_sla is not None
            )
            return slowdown if was_pushed or slowdown < 1 else None
    return None
