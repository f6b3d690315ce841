"""Predicts one step at a set load, with a record of every request."""

import numpy as np
from msgspec.structs import replace

from bench.core.arrivals import StepPlan
from bench.core.errors import InputError, check_range
from bench.core.run import Run
from bench.core.sla import METRIC_NAMES, Metric
from bench.core.step import Step, Telemetry
from bench.predict.basis import Basis
from bench.predict.query import (
    MAX_REQUESTS,
    PredictionQuery,
    requests_for,
    sessions_for,
    trace_for,
    workload_for,
)
from bench.predict.request import SEED
from bench.predict.runs import LEAST_REQUESTS, build_run, planned_times, server_for
from bench.predict.session_steps import simulate_users
from bench.predict.simulator import (
    Requests,
    SimulatedServer,
    Traffic,
    simulate,
    simulate_fleet,
)
from bench.predict.summaries import RANKS, band_of
from bench.predict.trace_curve import traffic_of_trace
from bench.predict.user_curve import band_edges
from bench.stats.percentiles import summary
from bench.stats.step_summary import closed_loop_step, open_loop_step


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
    error, server = basis.error(requests), server_for(basis, query)
    times = planned_times(workload, trace, plan, len(requests.prompts), seed)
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
    return build_run(basis, query, [replace(step, band_ms=band)], requests, seed, (), plan.ramp_s)


def _predict_users(basis: Basis, query: PredictionQuery, plan: StepPlan, seed: int) -> Run:
    pool = sessions_for(basis, query)
    step = simulate_users(basis.server, pool, plan, seed)
    edges = band_edges(basis.server, pool, basis.error(pool.turns))
    band = band_of(
        step.latency_ms, *(simulate_users(x, pool, plan, seed).latency_ms for x in edges)
    )
    return build_run(basis, query, [replace(step, band_ms=band)], pool.turns, seed)


def _simulate_step(server: SimulatedServer, traffic: Traffic, plan: StepPlan) -> Step:
    requests, times = traffic.requests, traffic.send_times
    count = len(requests.prompts)
    outcome, cache_hits, *_ = simulate_fleet(server, traffic)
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
