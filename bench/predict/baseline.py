"""Puts predicted curves on the footing of the evidence, so that only a what-if's change shows."""

import hashlib

from msgspec.structs import replace

from bench import wording
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.step import Step
from bench.stats.capacity import capacity

AGREE = 0.02


def on_footing(evidence: Run, unchanged: Run, curve: Run, sla: Sla) -> Run:
    """`curve`, with its loads scaled by what makes `unchanged` give the evidence's capacity.

    A claim never raises it, since the simulator is the check on claims.
    """
    real, simulated = capacity(evidence, sla).value, capacity(unchanged, sla).value
    if not (real and simulated):
        return curve
    factor = real / simulated
    if abs(factor - 1) < AGREE or (factor > 1 and evidence.source == "reported"):
        return curve
    said = (
        f"Its loads are scaled by {wording.number(factor, 2)}: with nothing changed the simulator "
        f"gives {wording.number(simulated, 2)} req/s, and its evidence {wording.number(real)}."
    )
    return scaled(curve, factor, said)


def scaled(curve: Run, factor: float, why: str) -> Run:
    """The same latencies, at loads that are multiplied by `factor`."""
    mark = hashlib.sha256(f"{curve.id} {factor:.6g}".encode()).hexdigest()[:8]
    return replace(
        curve,
        id=f"{curve.id.rpartition('-')[0]}-{mark}",
        steps=tuple(_scaled(step, factor) for step in curve.steps),
        warnings=(*curve.warnings, why),
    )


def _scaled(step: Step, factor: float) -> Step:
    paces = {
        name: getattr(step, name) for name in ("rate", "throughput_rps", "output_tokens_per_s")
    }
    return replace(step, **{name: pace and pace * factor for name, pace in paces.items()})
