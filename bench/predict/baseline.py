"""Rescales a predicted curve so that, with nothing changed, it agrees with the real evidence.

A what-if then shows only the effect of its change, and not the simulator's own error.
"""

import hashlib

from msgspec.structs import replace

from bench import wording
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.step import Step
from bench.stats.capacity import capacity

AGREEMENT_TOLERANCE = 0.02


def scaled_to_evidence(evidence: Run, unchanged: Run, curve: Run, sla: Sla) -> Run:
    """Returns `curve` with its loads scaled by the evidence's capacity ÷ that of `unchanged`.

    `unchanged` is the prediction for the evidence's own workload. A published claim never scales
    the curve up, since the simulator is the check on claims.
    """
    real, simulated = capacity(evidence, sla).value, capacity(unchanged, sla).value
    if not (real and simulated):
        return curve
    factor = real / simulated
    if abs(factor - 1) < AGREEMENT_TOLERANCE or (factor > 1 and evidence.source == "reported"):
        return curve
    warning = (
        f"Its loads are scaled by {wording.number(factor, 2)}: with nothing changed the simulator "
        f"gives {wording.number(simulated, 2)} req/s, and its evidence {wording.number(real)}."
    )
    return scaled(curve, factor, warning)


def scaled(curve: Run, factor: float, why: str) -> Run:
    """Returns the curve with the same latencies at `factor` times the loads, and `why` as a
    warning.
    """
    digest = hashlib.sha256(f"{curve.id} {factor:.6g}".encode()).hexdigest()[:8]
    return replace(
        curve,
        id=f"{curve.id.rpartition('-')[0]}-{digest}",
        steps=tuple(_scaled_step(step, factor) for step in curve.steps),
        warnings=(*curve.warnings, why),
    )


def slowed(curve: Run, factor: float, why: str) -> Run:
    """Returns the curve of a server that takes `factor` times as long over everything."""

    def with_longer_latencies(step: Step) -> Step:
        latency_ms = {
            metric: {rank: ms * factor for rank, ms in figures.items()}
            for metric, figures in step.latency_ms.items()
        }
        return replace(step, latency_ms=latency_ms)

    lighter = scaled(curve, 1 / factor, why)
    return replace(lighter, steps=tuple(map(with_longer_latencies, lighter.steps)))


def _scaled_step(step: Step, factor: float) -> Step:
    rates = {
        name: getattr(step, name) for name in ("rate", "throughput_rps", "output_tokens_per_s")
    }
    return replace(step, **{name: rate and rate * factor for name, rate in rates.items()})
