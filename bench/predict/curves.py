"""Predicts a curve of latency against load, from almost idle to overloaded."""

import math

from msgspec.structs import replace

from bench.core.arrivals import StepPlan
from bench.core.errors import InputError
from bench.core.fleet import routing_for
from bench.core.request_records import Floats
from bench.core.run import Run
from bench.core.step import Step, Telemetry
from bench.core.workload import Workload
from bench.predict.baseline import scaled
from bench.predict.basis import Basis
from bench.predict.query import (
    PredictionQuery,
    requests_for,
    sessions_for,
    trace_for,
    workload_for,
)
from bench.predict.request import SEED
from bench.predict.runs import LEAST_REQUESTS, build_run, long_step, planned_times, server_for
from bench.predict.saturation import saturation
from bench.predict.simulator import (
    Requests,
    SimulatedServer,
    simulate,
)
from bench.predict.spikes import LENGTHS_S as SPIKE_LENGTHS_S
from bench.predict.spikes import spike_steps
from bench.predict.summaries import latency_figures
from bench.predict.trace_curve import TraceReplay
from bench.predict.user_curve import user_steps

LOADS = (0.01, 0.1, 0.2, 0.3, 0.42, 0.54, 0.65, 0.75, 0.85, 0.94)
"""The loads of a curve, as shares of the saturation rate."""
OVERLOAD = 1.15
MOST_REQUESTS = 15_000
LEAST_RPS = 0.01
WHOLE_REPLAY = (
    "The whole trace was replayed through fleets of many sizes. Each load is one server's share of "
    "its average rate, and each latency is that of its worst minute."
)


def predict_curve(basis: Basis, query: PredictionQuery, seed: int = SEED) -> Run:
    """Predicts latency at each load, from almost idle to overloaded.

    The loads are one server's. With a spike they are the steady rate, and for a trace its average.
    For sessions they are numbers of users.
    """
    if query.spike:
        return _spike_curve(basis, query, query.spike, seed)
    workload = workload_for(basis, query)
    if workload.has_sessions:
        pool = sessions_for(basis, query)
        steps = user_steps(basis.server, pool, basis.error(pool.turns), seed)
        return build_run(basis, query, steps, pool.turns, None)
    if trace_for(basis, query):
        return _trace_curve(basis, query, seed)
    requests, server = requests_for(basis, query, MOST_REQUESTS), server_for(basis, query)
    saturated = saturation(server, requests)
    _check_not_too_slow(saturated[0])
    steps = [
        step_at_load(server, workload, requests, load, saturated, seed)
        for load in (*LOADS, OVERLOAD)
    ]
    return build_run(basis, query, steps, requests, None)


def step_at_load(
    server: SimulatedServer,
    workload: Workload,
    requests: Requests,
    load: float,
    saturated: tuple[float, int],
    seed: int,
) -> Step:
    """Simulates one point of a curve. `saturated` is what `saturation` returned."""
    saturation_rps, batch = saturated
    bunching = workload.burstiness**2 if workload.arrival == "bursty" else 1
    wanted = (LEAST_REQUESTS + 10 * batch) * max(0.25, load) * bunching
    count = min(MOST_REQUESTS, round(wanted))
    plan = long_step(float(f"{load * saturation_rps:.4g}"), count)
    times = planned_times(workload, (), plan, count, seed)
    step = _steady_step(server, _first(requests, count), times, plan)
    return _as_curve_point(replace(step, rate=plan.rate), saturation_rps, requests)


def _check_not_too_slow(saturation_rps: float) -> None:
    if saturation_rps < LEAST_RPS:
        raise InputError(
            f"One server would finish only {saturation_rps * 3600:.2g} such requests an hour, "
            "too few for a curve. Shorten the prompts or answers."
        )


def _as_curve_point(step: Step, saturation_rps: float, requests: Requests) -> Step:
    assert step.rate
    completed_rps = min(step.rate, saturation_rps)
    return replace(
        step,
        overloaded=step.rate > saturation_rps,
        throughput_rps=completed_rps,
        output_tokens_per_s=completed_rps * float(requests.answers.mean()),
    )


def _spike_curve(basis: Basis, query: PredictionQuery, factor: float, seed: int) -> Run:
    """Predicts a curve whose capacity leaves room for a spike."""
    calm = without_spike(basis, query)
    steady, seconds = predict_curve(basis, calm, seed), query.spike_s or math.inf
    workload = workload_for(basis, calm)
    title = f"{workload.label}, with a {factor:g}× spike"
    note = f"The capacity leaves room for a spike of {factor:g} times the steady traffic"
    if seconds > SPIKE_LENGTHS_S[-1] or workload.has_sessions or trace_for(basis, calm):
        lasting = replace(steady, workload=replace(steady.workload, title=title))
        return scaled(lasting, 1 / factor, f"{note}, however long it lasts.")
    server, requests = server_for(basis, calm), requests_for(basis, calm, MOST_REQUESTS)
    steps = spike_steps(server, workload, requests, steady.steps, factor, seconds, seed)
    run = build_run(basis, calm, steps, requests, None, (f"{note}, for {seconds:g} s.",))
    assert run.prediction is not None
    return replace(
        run,
        workload=replace(run.workload, title=f"{title} for {seconds:g} s"),
        prediction=replace(run.prediction, spike=factor, spike_s=seconds),
    )


def without_spike(basis: Basis, query: PredictionQuery) -> PredictionQuery:
    """Returns the query for the same requests with no spike, keeping the lengths of its trace."""
    steady = replace(query, trace=(), trace_name="", trace_of=None, spike=None, spike_s=None)
    current, wanted = workload_for(basis, steady), query.trace_of
    if wanted is None or wanted.mean_lengths == current.mean_lengths:
        return steady
    return replace(steady, input_tokens=wanted.input_tokens, output_tokens=wanted.output_tokens)


def is_trace_curve(run: Run) -> bool:
    """Tells whether a run is a predicted curve whose rates are a trace's average rate."""
    return run.prediction is not None and run.workload.arrival == "trace" and len(run.steps) > 1


def trace_replay(basis: Basis, query: PredictionQuery, seed: int) -> TraceReplay:
    trace = trace_for(basis, query)
    by_session = routing_for(workload_for(basis, query)) == "session_affinity"
    return TraceReplay(
        basis.server, trace, requests_for(basis, query, len(trace)), by_session, seed
    )


def _trace_curve(basis: Basis, query: PredictionQuery, seed: int) -> Run:
    """Predicts a curve by replaying the whole trace through fleets of many sizes."""
    replay = trace_replay(basis, query, seed)
    requests, saturation_rps = replay.traffic.requests, replay.saturation_rps()
    _check_not_too_slow(saturation_rps)
    steps = replay.steps(saturation_rps)
    too_few = replay.average_rps / (OVERLOAD * saturation_rps)
    overloaded = replay.step(too_few if too_few < 1 else math.floor(too_few))
    steps = [_as_curve_point(step, saturation_rps, requests) for step in (*steps, overloaded)]
    run = build_run(basis, query, steps, requests, seed)
    return replace(run, credit=f"{run.credit} {WHOLE_REPLAY}")


def _first(requests: Requests, count: int) -> Requests:
    return Requests(requests.prompts[:count], requests.answers[:count], requests.shared)


def _steady_step(
    server: SimulatedServer, requests: Requests, times: Floats, plan: StepPlan
) -> Step:
    """Simulates one load of a curve, which keeps only its summary.

    It builds no records and tests for no overload, which would take longer than the simulation.
    """
    assert plan.rate
    outcome = simulate(server, requests, times)
    sent, _, last, preemptions = outcome
    window_s = plan.window(len(sent) / plan.rate)
    counted = (sent >= window_s[0]) & (sent <= window_s[1])
    if not counted.any():
        counted, window_s = ~counted, (0.0, float(sent.max()))
    duration_s, answers = float(last.max()), requests.answers[counted]
    return Step(
        requests=len(answers),
        failed=0,
        input_tokens=float(requests.prompts[counted].mean()),
        output_tokens=float(answers.mean()),
        latency_ms=latency_figures(outcome.seconds(requests.answers), counted),
        window_s=window_s,
        duration_s=duration_s,
        telemetry=Telemetry(preemptions=preemptions if server.kv_tokens else None),
    )
