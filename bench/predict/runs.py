"""Plans simulated steps, and wraps their results as a predicted run."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from bench.core.arrivals import StepPlan, client_starts, send_times
from bench.core.request_records import Floats
from bench.core.run import Prediction, Run, run_id, to_json
from bench.core.step import Step
from bench.core.trace_peaks import peak_of
from bench.core.workload import TraceRow, Workload
from bench.predict.basis import NO_LENGTHS, Basis
from bench.predict.query import (
    PredictionQuery,
    trace_for,
    workload_for,
)
from bench.predict.simulator import (
    Requests,
    SimulatedServer,
)

LEAST_REQUESTS = 7000
"""The length of a simulated step. A shorter one tends to miss the rare bursts that set a p99."""
LEAD_IN_SHARE = 0.1
"""The share of a long step's requests, at its start, that only fills the queue."""


def long_step(rate: float, requests: int, settle: bool = True) -> StepPlan:
    """Plans a step at a steady rate. With `settle`, its first and last requests do not count."""
    edge_s = LEAD_IN_SHARE * requests / rate if settle and rate > 0 else 0.0
    return StepPlan(rate=rate, requests=requests, lead_in_s=edge_s, lead_out_s=edge_s / 2)


def server_for(basis: Basis, query: PredictionQuery) -> SimulatedServer:
    """Returns the simulated server, told how much of each prompt is earlier turns' history."""
    return basis.server._replace(history_share=workload_for(basis, query).history_share)


def planned_times(
    workload: Workload, trace: tuple[TraceRow, ...], plan: StepPlan, count: int, seed: int
) -> Floats:
    """Returns when each request is sent, or in a closed loop when each client starts."""
    if plan.rate:
        return send_times(workload, trace, plan.rate, count, seed, 0)
    return np.array(client_starts(min(plan.concurrency or 1, count), plan.ramp_s))


def build_run(
    basis: Basis,
    query: PredictionQuery,
    steps: Sequence[Step],
    requests: Requests,
    seed: int | None,
    warnings: tuple[str, ...] = (),
    ramp_s: float = 0.0,
) -> Run:
    """Wraps simulated steps as a run.

    Its id comes from its content, so that asking again stores nothing new.
    """
    settings = basis.setup.settings
    if settings.max_model_len != basis.context:  # it was only sized for other lengths
        settings = replace(settings, max_model_len=None)
    gave_lengths = query.trace or (query.input_tokens and query.output_tokens)
    all_warnings = basis.warnings + warnings
    error, trace = basis.error(requests), trace_for(basis, query)
    workload = workload_for(basis, query)
    is_whole_replay = bool(trace) and len(steps) > 1 and not workload.has_sessions
    run = Run(
        id="",
        model=basis.model,
        source="predicted",
        workload=replace(basis.file or workload, ramp_s=ramp_s),
        setup=replace(
            basis.setup, command=(), environment=None, other_memory_gib=None, settings=settings
        ),
        steps=tuple(steps),
        seed=seed,
        credit=f"{basis.credit} {basis.band_credit(requests)}".strip(),
        warnings=tuple(text for text in all_warnings if not (text == NO_LENGTHS and gave_lengths)),
        prediction=Prediction(
            error=round(error, 4),
            own_error=basis.own_error(requests) if basis.own_error else None,
            correction=basis.correction,
            saturation_error=basis.saturation_error,
            calibrated_on=basis.calibrated_on,
            band_error=round(error, 4) if workload.has_sessions else None,
            trace_peak_factor=peak_of(trace).factor if is_whole_replay else None,
        ),
    )
    content = to_json(replace(run, steps=tuple(replace(step, records=None) for step in steps)))
    kind = "predicted" if basis.calibrated_on else "rough"
    suffix = f"{kind}-{hashlib.sha256(content.encode()).hexdigest()[:8]}"
    return replace(run, id=run_id(basis.model, suffix), created_at=datetime.now(UTC))
