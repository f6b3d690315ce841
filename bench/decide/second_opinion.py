"""Where Sizeup's own estimate disagrees with a reported point."""

from collections.abc import Mapping, Sequence

from bench import wording
from bench.decide.assessment import Assessment
from bench.run import Run
from bench.sla import Sla
from bench.stats.capacity import Capacity, capacity


def disagree(claimed_rps: float | None, own: Capacity) -> bool:
    """Whether the claim is outside the estimate's band."""
    if not claimed_rps or own.low is None or own.high is None:
        return False
    return not own.low <= claimed_rps <= own.high


def in_words(own: Capacity) -> str:
    return "no load within the SLA" if own.value == 0 else wording.capacity_figure(own)


def disagreements(field: Sequence[Assessment], estimates: Mapping[str, Run], sla: Sla) -> list[str]:
    by_lengths: dict[str, list[str]] = {}
    for one in field:
        estimate = estimates.get(one.run.id)
        claimed = one.candidate.capacity.value
        if estimate and disagree(claimed, own := capacity(estimate, sla)):
            gap = f"{one.name}, {in_words(own)} against the claimed {wording.number(claimed)}"
            by_lengths.setdefault(estimate.workload.lengths(), []).append(gap)
    return [
        f"Sizeup's own estimate disagrees, at its lengths ({lengths}): {'; '.join(gaps)}."
        for lengths, gaps in by_lengths.items()
    ]
