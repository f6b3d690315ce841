"""Works out how much of an SLA a run's background failures and stalls use up, and words it."""

from typing import NamedTuple

import numpy as np

from bench.core.request_records import Floats
from bench.core.sla import Sla
from bench.stats.background_faults import Failures, Stalls
from bench.stats.random_draws import DRAWS

WIDE_RANGE = 1.8
WORTH_NAMING = 0.1
FEWEST_FOR_A_PERIOD = 4


class FaultImpact(NamedTuple):
    """What one kind of background fault, failures or stalls, means for an SLA."""

    name: str
    sentence: str
    used: Floats
    """Draws of the share of the SLA's allowed misses that it takes. Past 1, no rate passes."""
    loads: tuple[float, ...]
    """The loads at which it was seen."""

    @property
    def widespread(self) -> bool:
        """Whether it was seen at light and heavy loads alike."""
        return _is_wide(self.loads)

    @property
    def matters(self) -> bool:
        """Whether it takes enough of the allowance to be worth telling the user."""
        return bool(self.used[0] > WORTH_NAMING)


def fault_impacts(failures: Failures, stalls: Stalls, sla: Sla) -> list[FaultImpact]:
    """Returns the impact of the failures and of the stalls, for those that the run has."""
    impacts = []
    if failures.loads:
        impacts.append(_of_failures(failures, sla))
    if stalls.lengths_s:
        impacts.append(_of_stalls(stalls, sla))
    return impacts


def allowance_used(impacts: list[FaultImpact]) -> Floats:
    """Returns draws of the share of the SLA's allowed misses that the faults take together."""
    return sum((impact.used for impact in impacts), np.zeros(DRAWS))


def _is_wide(loads: tuple[float, ...]) -> bool:
    return max(loads) >= WIDE_RANGE * min(loads)


def _of_failures(failures: Failures, sla: Sla) -> FaultImpact:
    # A failed request misses every limit, so each percentile is a limit on failures too.
    allowed = min([sla.max_failure_rate, *(1 - limit.percentile / 100 for limit in sla.limits)])
    share = f"{_about(100 * failures.share[0])}%"
    name, sentence = f"failures of {share}", f"About {share} of requests failed"
    if failures.in_bunches:
        sentence += ", in bunches"
    if _is_wide(failures.loads):
        name += " at any load"
        sentence += ", at light loads and heavy ones alike"
    if allowed < sla.max_failure_rate - 1e-9:
        rank = 100 * (1 - allowed)
        sentence += (
            f", and a failure misses every limit, so p{rank:g} allows only {100 - rank:.3g}%"
        )
    return FaultImpact(name, f"{sentence}.", failures.share / (allowed + 1e-12), failures.loads)


def _of_stalls(stalls: Stalls, sla: Sla) -> FaultImpact:
    used = [stalls.share(limit) / (1 - limit.percentile / 100) for limit in sla.limits]
    count, length = len(stalls.lengths_s), f"about {_about(np.mean(stalls.lengths_s))} s"
    if count < FEWEST_FOR_A_PERIOD:
        name = f"{'a stall' if count == 1 else 'stalls'} of {length}"
        times = "once" if count == 1 else f"{count} times"
        how = f"{times} in the {_about(stalls.watched_s)} s that were watched, for {length}"
    else:
        every = f"every {_about(stalls.watched_s / count)} s"
        name = f"stalls of {length} {every}"
        how = f"{count} times, about {every} and for {length} each time"
    sentence = f"The server stalled {how}: it started no answer, though it had room for more."
    return FaultImpact(name, sentence, np.max([np.zeros(DRAWS), *used], axis=0), stalls.rates)


def _about(value: float | np.floating) -> str:
    """Formats a number to two significant figures."""
    return f"{float(f'{value:.2g}'):,g}"
