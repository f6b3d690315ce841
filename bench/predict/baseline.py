"""Rescales a predicted curve so that, with nothing changed, it agrees with the real evidence.

A what-if then shows only the effect of its change, and not the simulator's own error.
"""

import hashlib
import math

from msgspec.structs import replace

from bench import wording
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.step import Step
from bench.stats.capacity import capacity
from bench.stats.predicted_users import exact_users

WORTH_MENTIONING = 0.02


def scaled_to_evidence(evidence: Run, unchanged: Run, curve: Run, sla: Sla) -> Run:
    """Returns `curve`, scaled as `unchanged` must be to need the same servers as the evidence.

    `unchanged` is the prediction for the evidence's own workload. A published claim never scales
    the curve up, since the simulator is the check on claims.
    """
    real_rps = capacity(evidence, sla).for_budget
    if evidence.source == "reported" and (real_rps or 0) > (capacity(unchanged, sla).value or 0):
        return curve
    return scaled_to_capacity(real_rps, unchanged, curve, sla)


def scaled_to_capacity(real_rps: float | None, unchanged: Run, curve: Run, sla: Sla) -> Run:
    """Returns `curve` with its loads scaled by `real_rps` ÷ the capacity of `unchanged`."""
    simulated_rps = capacity(unchanged, sla).value
    if not (real_rps and simulated_rps) or real_rps == simulated_rps:
        return curve
    factor = real_rps / simulated_rps
    why = (
        f"The simulated capacity is scaled by {wording.number(factor, 2)}. With nothing changed, "
        f"the simulator gives {wording.number(simulated_rps, 2)} req/s, where the budget counts "
        f"on {wording.number(real_rps)}."
    )
    result = scaled(curve, factor, why)
    is_small = abs(factor - 1) < WORTH_MENTIONING
    return replace(result, warnings=curve.warnings) if is_small else result


def scaled_to_users(real_users: float | None, unchanged: Run, curve: Run, sla: Sla) -> Run:
    """Returns a curve of sessions, scaled by `real_users` ÷ the capacity of `unchanged`."""
    simulated_users = exact_users(unchanged, sla)
    if not (real_users and simulated_users) or real_users == math.floor(simulated_users):
        return curve
    why = (
        f"The simulated capacity is scaled by {wording.number(real_users / simulated_users, 2)}. "
        f"With nothing changed, the simulator gives {wording.count(int(simulated_users), 'user')}, "
        f"where the budget counts on {real_users:,.0f}."
    )
    return scaled(curve, (real_users + 0.5) / simulated_users, why)


def scaled(curve: Run, factor: float, why: str) -> Run:
    """Returns the curve with the same latencies at `factor` times the loads, and `why` as a
    warning.
    """
    digest = hashlib.sha256(f"{curve.id} {factor:.6g}".encode()).hexdigest()[:8]
    prediction, steps = curve.prediction, tuple(_scaled_step(step, factor) for step in curve.steps)
    if prediction and curve.workload.has_sessions:  # a step's users are a whole number
        prediction = replace(prediction, users_scale=factor * (prediction.users_scale or 1))
        steps = curve.steps
    return replace(
        curve,
        id=f"{curve.id.rpartition('-')[0]}-{digest}",
        steps=steps,
        prediction=prediction,
        warnings=(*curve.warnings, why),
    )


def _scaled_step(step: Step, factor: float) -> Step:
    rates = {
        name: getattr(step, name) for name in ("rate", "throughput_rps", "output_tokens_per_s")
    }
    return replace(step, **{name: rate and rate * factor for name, rate in rates.items()})
