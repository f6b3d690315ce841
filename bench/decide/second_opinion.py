"""Where Sizeup's own estimate disagrees with a reported point."""

from collections.abc import Mapping, Sequence

from bench import wording
from bench.decide.assessment import Assessment
from bench.run import Run
from bench.sla import Sla
from bench.stats.capacity import capacity


def against(claimed_rps: float | None, estimate: Run, sla: Sla) -> str | None:
    """None while the claim is within the estimate's band."""
    own = capacity(estimate, sla)
    if not claimed_rps or own.value is None or own.low is None or own.high is None:
        return None
    if own.low <= claimed_rps <= own.high:
        return None
    figure = wording.capacity_figure(own) if own.value else "no load within the SLA"
    return f"{figure} against the claimed {wording.number(claimed_rps)}"


def disagreements(field: Sequence[Assessment], estimates: Mapping[str, Run], sla: Sla) -> list[str]:
    by_lengths: dict[str, list[str]] = {}
    for one in field:
        estimate = estimates.get(one.run.id)
        if estimate and (gap := against(one.candidate.capacity.value, estimate, sla)):
            by_lengths.setdefault(estimate.workload.lengths(), []).append(f"{one.name}, {gap}")
    return [
        f"Sizeup's own estimate disagrees, at its lengths ({lengths}): {'; '.join(gaps)}."
        for lengths, gaps in by_lengths.items()
    ]
