"""Runs the simulator to make a predicted run: either a whole curve of loads, or one step."""

import hashlib
import math
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from bench.core.arrivals import StepPlan, client_starts, send_times
from bench.core.errors import InputError, check_range
from bench.core.fleet import routing_for
from bench.core.request_records import Floats
from bench.core.run import Prediction, Run, run_id, to_json
from bench.core.sla import METRIC_NAMES, Metric
from bench.core.step import Step, Telemetry
from bench.core.trace_peaks import peak_of
from bench.core.workload import TraceRow, Workload
from bench.predict.baseline import scaled
from bench.predict.basis import NO_LENGTHS, Basis
from bench.predict.query import (
    MAX_REQUESTS,
    PredictionQuery,
    requests_for,
    sessions_for,
    trace_for,
    workload_for,
)
from bench.predict.request import SEED
from bench.predict.saturation import saturation
from bench.predict.session_steps import simulate_users
from bench.predict.simulator import (
    Requests,
    SimulatedServer,
    Traffic,
    simulate,
    simulate_fleet,
)
from bench.predict.spikes import LENGTHS_S as SPIKE_LENGTHS_S
from bench.predict.spikes import spike_steps
from bench.predict.summaries import RANKS, band_of, latency_figures
from bench.predict.trace_curve import TraceReplay, traffic_of_trace
from bench.predict.user_curve import band_edges, user_steps
from bench.stats.percentiles import summary
from bench.stats.step_summary import closed_loop_step, open_loop_step

LOADS = (0.01, 0.1, 0.2, 0.3, 0.42, 0.54, 0.65, 0.75, 0.85, 0.94)
"""The loads of a curve, as shares of the saturation rate."""
OVERLOAD = 1.15
LEAST_REQUESTS, MOST_REQUESTS = 7000, 15_000
"""The length of a simulated step. A shorter one tends to miss the rare bursts that set a p99."""
LEAD_IN_SHARE = 0.1
"""The share of a long step's requests, at its start, that only fills the queue."""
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
        return _build_run(basis, query, steps, pool.turns, None)
    if trace_for(basis, query):
        return _trace_curve(basis, query, seed)
    requests, server = requests_for(basis, query, MOST_REQUESTS), _server(basis, query)
    saturation_rps, batch = saturation(server, requests)
    _check_not_too_slow(saturation_rps)
    bunching = workload.burstiness**2 if workload.arrival == "bursty" else 1
    steps = []
    for load in (*LOADS, OVERLOAD):
        wanted = (LEAST_REQUESTS + 10 * batch) * max(0.25, load) * bunching
        count = min(MOST_REQUESTS, round(wanted))
        plan = long_step(float(f"{load * saturation_rps:.4g}"), count)
        times = _send_times(workload, (), plan, count, seed)
        step = _steady_step(server, _first(requests, count), times, plan)
        steps.append(_as_curve_point(replace(step, rate=plan.rate), saturation_rps, requests))
    return _build_run(basis, query, steps, requests, None)


def _server(basis: Basis, query: PredictionQuery) -> SimulatedServer:
    return basis.server._replace(history_share=workload_for(basis, query).history_share)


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
    server, requests = _server(basis, calm), requests_for(basis, calm, MOST_REQUESTS)
    steps = spike_steps(server, workload, requests, steady.steps, factor, seconds, seed)
    run = _build_run(basis, calm, steps, requests, None, (f"{note}, for {seconds:g} s.",))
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


def _trace_curve(basis: Basis, query: PredictionQuery, seed: int) -> Run:
    """Predicts a curve by replaying the whole trace through fleets of many sizes."""
    trace, workload = trace_for(basis, query), workload_for(basis, query)
    requests = requests_for(basis, query, len(trace))
    by_session = routing_for(workload) == "session_affinity"
    replay = TraceReplay(basis.server, trace, requests, by_session, seed)
    saturation_rps = replay.saturation_rps()
    _check_not_too_slow(saturation_rps)
    steps = replay.steps(saturation_rps)
    too_few = replay.average_rps / (OVERLOAD * saturation_rps)
    overloaded = replay.step(too_few if too_few < 1 else math.floor(too_few))
    steps = [_as_curve_point(step, saturation_rps, requests) for step in (*steps, overloaded)]
    run = _build_run(basis, query, steps, requests, seed)
    return replace(run, credit=f"{run.credit} {WHOLE_REPLAY}")


def predict_step(basis: Basis, query: PredictionQuery, plan: StepPlan, seed: int = SEED) -> Run:
    """Predicts one step, with the arrivals that `measure` would send for this plan and seed.

    Its error band comes from simulating a quicker and a slower server too.
    """
    check_range("The number of requests to simulate", plan.requests, 1, MAX_REQUESTS)
    workload, trace = workload_for(basis, query), trace_for(basis, query)
    if workload.has_sessions != bool(plan.users):
        raise InputError(
            f"{workload.label} is sent in sessions, so its load is a number of users."
            if workload.has_sessions
            else f"{workload.label} has no sessions, so its load cannot be a number of users."
        )
    if plan.users:
        return _predict_users(basis, query, plan, seed)
    requests = requests_for(basis, query, plan.requests or LEAST_REQUESTS)
    error, server = basis.error(requests), _server(basis, query)
    times = _send_times(workload, trace, plan, len(requests.prompts), seed)
    traffic = traffic_of_trace(trace, requests, times) if trace else Traffic(requests, times)
    step = _simulate_step(server, traffic, plan)

    def band_for(factor: float) -> dict[Metric, dict[str, tuple[float, float]]]:
        edges = (server.slowed(slowdown) for slowdown in (1 / factor, factor))
        return band_of(
            step.latency_ms, *(_simulate_step(x, traffic, plan).latency_ms for x in edges)
        )

    band = band_for(error)
    if (plan.concurrency or 1) > 1 and basis.closed_loop_ttft_error > error:
        band["ttft"] = band_for(basis.closed_loop_ttft_error)["ttft"]
    return _build_run(basis, query, [replace(step, band_ms=band)], requests, seed, (), plan.ramp_s)


def _predict_users(basis: Basis, query: PredictionQuery, plan: StepPlan, seed: int) -> Run:
    pool = sessions_for(basis, query)
    step = simulate_users(basis.server, pool, plan, seed)
    edges = band_edges(basis.server, pool, basis.error(pool.turns))
    band = band_of(
        step.latency_ms, *(simulate_users(x, pool, plan, seed).latency_ms for x in edges)
    )
    return _build_run(basis, query, [replace(step, band_ms=band)], pool.turns, seed)


def long_step(rate: float, requests: int, settle: bool = True) -> StepPlan:
    """Plans a step at a steady rate. With `settle`, its first and last requests do not count."""
    edge_s = LEAD_IN_SHARE * requests / rate if settle and rate > 0 else 0.0
    return StepPlan(rate=rate, requests=requests, lead_in_s=edge_s, lead_out_s=edge_s / 2)


def _first(requests: Requests, count: int) -> Requests:
    return Requests(requests.prompts[:count], requests.answers[:count], requests.shared)


def _send_times(
    workload: Workload, trace: tuple[TraceRow, ...], plan: StepPlan, count: int, seed: int
) -> Floats:
    if plan.rate:
        return send_times(workload, trace, plan.rate, count, seed, 0)
    return np.array(client_starts(min(plan.concurrency or 1, count), plan.ramp_s))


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


def _simulate_step(server: SimulatedServer, traffic: Traffic, plan: StepPlan) -> Step:
    requests, times = traffic.requests, traffic.send_times
    count = len(requests.prompts)
    outcome, cache_hits, _ = simulate_fleet(server, traffic)
    records = outcome.records(requests)
    if plan.rate:
        mean_prompt = np.array([round(requests.prompts.mean())])
        mean_answer = np.array([round(requests.answers.mean())])
        alone = Requests(mean_prompt, mean_answer, requests.shared)
        alone_s = float(
            simulate(server._replace(kv_tokens=None), alone, np.zeros(1)).last_token_s[0]
        )
        sending_s = count / plan.rate
        step = open_loop_step(records, plan.rate, sending_s, plan.window(sending_s), alone_s)
    else:
        idle_from_s = float(np.sort(outcome.last_token_s)[count - len(times)])
        step = closed_loop_step(records, len(times), plan.ramp_s, idle_from_s)
    counted = step.counted() or records
    hit_rate = float(cache_hits.sum() / requests.prompts.sum()) if traffic.history else None
    latencies = {metric: summary(counted.latency_ms(metric), RANKS) for metric in METRIC_NAMES}
    return replace(
        step,
        latency_ms={metric: figures for metric, figures in latencies.items() if figures},
        telemetry=Telemetry(
            preemptions=outcome.preemptions if server.kv_tokens else None,
            prefix_cache_hit_rate=hit_rate,
        ),
    )


def _build_run(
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
