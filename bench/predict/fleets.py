"""Finds the most traffic that a simulated fleet carries within an SLA, behind its balancer."""

import itertools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from bench.core.arrivals import send_times
from bench.core.fleet import Fleet, routing_for
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.predict.basis import Basis
from bench.predict.curves import predict_curve, without_spike
from bench.predict.query import PredictionQuery, requests_for, sessions_for, workload_for
from bench.predict.request import SEED
from bench.predict.saturation import saturation
from bench.predict.session_steps import SessionPool, steady_users, traffic_of
from bench.predict.simulator import Requests, SimulatedServer, Traffic, simulate_fleet
from bench.predict.summaries import latency_figures, strain
from bench.stats.capacity import capacity
from bench.stats.measured_users import named_limits
from bench.stats.users import steps_by_users, user_capacity

POOLED_SIZES = (2, 4, 12)
"""The fleets that are simulated. Larger ones are taken to do as well per server as the largest."""
POOLED_REQUESTS = 16_000
TURNS_FOR_EACH_SERVER = 16_000
"""That is some hours of an agent's traffic. A server that starts to evict holds its sessions for
longer and so gathers more, and a shorter simulation would often miss that rare collapse."""
AFFINITY_SEARCHES = {2: 1, 6: 4}
"""The fleets that are simulated for sessions, and how many searches are averaged for each. The luck
of a collapse moves one search of the larger fleet by about 5%."""
RUNG, RUNGS_TO_A_STRIDE = 1.04, 3
"""Users are tried on a fixed ladder, so that every SLA and cache meets the very same traffic."""
MOST_SETTLED_LOAD = 0.96
"""The share of the saturation rate above which a queue no longer settles within the simulation."""
CLOSE_ENOUGH = 1.06
LIGHTEST_LOAD = 0.01
LEAST_GAIN = 0.001
MOST_MISFIT = 1.35
"""A server whose measured and simulated capacities differ by more does not behave like vLLM."""


def fleet_by_simulation(run: Run, basis: Basis, query: PredictionQuery, sla: Sla) -> Fleet | None:
    """Returns how many times its own capacity several of a run's servers carry.

    The simulator gives only that ratio, so most of its error cancels. It is None if the run has no
    capacity, or if the simulator cannot stand in for its server.
    """
    calm = without_spike(basis, query)
    workload = workload_for(basis, calm)
    if workload.has_sessions:
        loads = _loads_by_affinity(run, basis, sessions_for(basis, calm), sla)
    else:
        requests = requests_for(basis, calm, POOLED_REQUESTS)
        server = basis.server._replace(history_share=workload.history_share)
        loads = _pooled_loads(run, server, workload, requests, sla)
    if loads and run.prediction and run.prediction.spike:
        loads = _during_a_brief_spike(loads, basis, query, sla)
    if not loads:
        return None
    # A server more never lowers what a fleet carries, whatever chance gave.
    rising = itertools.accumulate(
        [1.0, *loads.values()], lambda fewer, more: max(more, fewer + LEAST_GAIN)
    )
    return Fleet(
        routing=routing_for(workload),
        servers=(1, *loads),
        loads=tuple(round(load, 3) for load in rising),
        lone_rps=capacity(run, sla).value,
    )


def best_possible_fleet(run: Run, sla: Sla) -> Fleet | None:
    """Returns a fleet that carries at least what `fleet_by_simulation` can give for a benchmark.

    It simulates nothing. It is None if the run's servers can only come out as plain multiplication.
    """
    if run.workload.has_sessions:
        gain = 1.0
    elif _can_be_pooled(run, run.workload, sla) and _is_bound_by_latency(run, sla):
        gain = _most_gain(run, sla)
    else:
        return None
    rounded_up = 2 * gain + LEAST_GAIN
    return Fleet(routing=routing_for(run.workload), servers=(1, 2), loads=(1.0, rounded_up))


def _can_be_pooled(run: Run, workload: Workload, sla: Sla) -> bool:
    own = capacity(run, sla)
    return not workload.keeps_history and bool(own.value) and own.kind in ("estimate", "predicted")


def _is_bound_by_latency(run: Run, sla: Sla) -> bool:
    """Pooling evens out latency. It gains nothing against overload, failures or a rate limit."""
    return any(limit.name == capacity(run, sla).binding for limit in sla.limits)


def _most_gain(run: Run, sla: Sla) -> float:
    """No server is counted on for more than it was seen to complete."""
    most_rps = MOST_SETTLED_LOAD * max(x.throughput_rps or 0 for x in run.steps if x.valid)
    return max(1, most_rps / (capacity(run, sla).value or math.inf))


def _pooled_loads(
    run: Run, server: SimulatedServer, workload: Workload, requests: Requests, sla: Sla
) -> dict[int, float]:
    own = capacity(run, sla)
    if not (own.value and _can_be_pooled(run, workload, sla)):
        return {}
    if not _is_bound_by_latency(run, sla):
        return {servers: servers for servers in POOLED_SIZES}
    carried = _pooled_rps(server, workload, requests, sla)
    alone_rps = carried.pop(1)
    if not alone_rps or not (
        run.prediction or 1 / MOST_MISFIT < alone_rps / own.value < MOST_MISFIT
    ):
        return {}
    most_gain = _most_gain(run, sla)
    # Answers of one length end together and draw waves of requests to their server. Real answers
    # vary, so such a fleet is taken to carry at least what plain multiplication gives.
    least_load_each = 0 if np.ptp(requests.answers) else 1
    return {
        servers: min(max(rps / alone_rps, servers * least_load_each), servers * most_gain)
        for servers, rps in carried.items()
    }


def _loads_by_affinity(run: Run, basis: Basis, pool: SessionPool, sla: Sla) -> dict[int, float]:
    """Returns the users that each fleet carries ÷ those that the run's own server does."""
    own = user_capacity(run, sla)
    if not own.value:
        return {}
    named = named_limits(steps_by_users(run), sla, run.workload.think_time_s or 0)
    sla = replace(sla, limits=tuple(limit for _, limit in named))
    prediction = run.prediction
    is_this_servers_curve = (
        prediction
        and not prediction.users_scale
        and prediction.calibrated_on == basis.calibrated_on
    )
    # Dividing by a simulated lone server cancels the simulator's error. A curve from this very
    # simulator has no such error, and a mere lower bound has nothing to cancel it against.
    alone = own.value
    if not is_this_servers_curve and own.kind != "at_least":
        alone = _users_carried(basis.server, pool, sla, 1, own.value, 2 * own.value, SEED)
    if not alone:
        return {}
    most = alone + 1 if is_this_servers_curve else alone  # that curve's users were rounded down
    with ThreadPoolExecutor(os.cpu_count()) as threads:  # the simulator releases the GIL
        searches = {
            servers: [
                threads.submit(_users_carried, basis.server, pool, sla, servers, alone, most, seed)
                for seed in range(SEED, SEED + repeats)
            ]
            for servers, repeats in AFFINITY_SEARCHES.items()
        }
    return {
        servers: fmean(search.result() for search in repeated) / alone
        for servers, repeated in searches.items()
    }


def _during_a_brief_spike(
    steady_loads: dict[int, float], basis: Basis, query: PredictionQuery, sla: Sla
) -> dict[int, float]:
    """Returns the better of two safe figures: multiplying, and pooling as if the spike lasted."""
    brief, lasting = (
        capacity(predict_curve(basis, each), sla).value or 0
        for each in (query, replace(query, spike_s=None))
    )
    share = lasting / brief if brief else 0
    return {servers: max(servers, share * load) for servers, load in steady_loads.items()}


def _pooled_rps(
    server: SimulatedServer, workload: Workload, requests: Requests, sla: Sla
) -> dict[int, float]:
    """Returns the req/s that one server and each of `POOLED_SIZES` carry, by least connections."""
    count = len(requests.prompts)
    at_one_rps = send_times(workload, (), 1, count, SEED, 0)
    counted = slice(count // 8, -count // 20)
    most_rps = MOST_SETTLED_LOAD * saturation(server, requests)[0]

    def each_carries(servers: int, guess_rps: float) -> float:
        def strain_at(rate: float) -> float:
            traffic = Traffic(requests, at_one_rps / (rate * servers))
            times = simulate_fleet(server, traffic, servers).times
            return strain(latency_figures(times.seconds(requests.answers), counted), sla)

        return _highest_passing(strain_at, guess_rps, LIGHTEST_LOAD * most_rps, most_rps)

    each_rps, carried = most_rps / 2, {}
    for servers in (1, *POOLED_SIZES):
        each_rps = each_rps and each_carries(servers, each_rps)
        carried[servers] = servers * each_rps
    return carried


def _users_carried(
    server: SimulatedServer,
    pool: SessionPool,
    sla: Sla,
    servers: int,
    alone: float,
    most: float,
    seed: int,
) -> float:
    """Returns the users that so many servers carry, where each session stays on one of them.

    One server carries about `alone` users, and none is counted on for more than `most`. The search
    climbs from a safe load to the first that misses, since a heavier one may pass by luck.
    """

    @cache
    def strain_at(users: int) -> float:
        traffic = traffic_of(pool, users, servers * TURNS_FOR_EACH_SERVER, seed)
        return strain(steady_users(server, traffic, servers).latency_ms, sla)

    def users_at(rung: int) -> int:
        return round(RUNG**rung)

    # The fewer users a server has, the more unevenly they are spread.
    safe_users = servers * alone * min(0.85, max(0.6, 1 - 3 / math.sqrt(alone)))
    rung = max(0, int(math.log(safe_users, RUNG)) // RUNGS_TO_A_STRIDE * RUNGS_TO_A_STRIDE)
    while strain_at(users_at(rung)) > 1:
        if not rung:
            return 0.0
        rung -= RUNGS_TO_A_STRIDE
    for stride in (RUNGS_TO_A_STRIDE, 1):
        while users_at(rung) < servers * most and strain_at(users_at(rung + stride)) <= 1:
            rung += stride
    low, high = users_at(rung), users_at(rung + 1)
    if low >= servers * most:
        return servers * most
    return min(servers * most, _crossing(low, high, strain_at(low), strain_at(high)))


def _crossing(low: float, high: float, strain_low: float, strain_high: float) -> float:
    """Interpolates the load at which the strain is 1, between a pass and a miss."""
    return low + (high - low) * -math.log(strain_low) / math.log(strain_high / strain_low)


def _highest_passing(
    strain_at: Callable[[float], float], guess: float, least: float, most: float
) -> float:
    """Returns the load at which the strain reaches 1, or zero if even the `least` is too much."""
    low = high = max(least, guess)
    strain_low = strain_high = strain_at(low)
    stride = CLOSE_ENOUGH**2
    while strain_high <= 1:
        if high >= most:
            return most
        low, strain_low, high = high, strain_high, min(most, high * stride)
        strain_high, stride = strain_at(high), stride**1.5
    while strain_low > 1:
        if low <= least:
            return 0.0
        high, strain_high, low = low, strain_low, max(least, low / stride)
        strain_low, stride = strain_at(low), stride**1.5
    while high > 1.001 * CLOSE_ENOUGH * low:
        middle = math.sqrt(low * high)
        if (strain_middle := strain_at(middle)) <= 1:
            low, strain_low = middle, strain_middle
        else:
            high, strain_high = middle, strain_middle
    return _crossing(low, high, strain_low, strain_high)
