"""Simulates a number of users who send sessions, on one server or on a fleet."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bench.core.arrivals import StepPlan
from bench.core.request_records import Floats
from bench.core.sessions import Session, Starts, starts_of
from bench.core.step import Step, Telemetry
from bench.predict.shared_history import Integers, shared_history
from bench.predict.simulator import Requests, SimulatedServer, Traffic, simulate_fleet
from bench.predict.summaries import latency_figures
from bench.predict.timing import STOP

LEAST_TURNS = 16
"""The fewest turns that each user is given, so that the queue and the cache have time to settle."""
LEAD_IN_SHARE = 0.2


class SessionPool(NamedTuple):
    """The sessions that users draw from, with the columns of all their turns in order."""

    sessions: Sequence[Session]
    turns: Requests
    pauses_s: Floats
    rows_back: Integers
    repeated: Floats


def pool_of(sessions: Sequence[Session], shared: int = 0, template_tokens: int = 0) -> SessionPool:
    """Tabulates sessions that all start with `shared` tokens, after those of the chat template."""
    prompts, answers, pauses_s, rows_back, repeated = np.array(
        [
            (
                row.input_tokens,
                row.output_tokens,
                row.pause_s or 0,
                row.rows_back,
                row.repeated_tokens,
            )
            for session in sessions
            for row in session
        ],
        dtype=float,
    ).T
    turns = Requests(prompts + template_tokens, np.maximum(1, answers), shared)
    return SessionPool(sessions, turns, pauses_s, rows_back.astype(int), repeated + template_tokens)


def traffic_of(pool: SessionPool, users: int, requests: int, seed: int) -> Traffic:
    """Returns about so many requests from the users, each of whom starts with a cached history."""
    starts = starts_of(pool.sessions, users, seed)
    each = 1 + max(LEAST_TURNS, math.ceil(requests / users))
    rows, opens_a_session = _rows_of_each_user(pool, starts, each)
    places = np.arange(users * each)
    sessions = np.cumsum(opens_a_session) - 1
    session_starts = np.flatnonzero(opens_a_session)[sessions]

    shared, prompts = pool.turns.shared, pool.turns.prompts[rows]
    prompts[::each][starts.turns == 0] = max(1, shared)
    continues = (pool.rows_back[rows] > 0) & (places > session_starts)
    earlier = np.where(continues, np.maximum(session_starts, places - pool.rows_back[rows]), 0)
    earlier[0] = -1
    repeated = np.where(continues, pool.repeated[rows], shared)

    # The simulator takes the cached turns first, and then those that have a send time.
    order = places.reshape(users, each).T.ravel()
    history = shared_history(prompts, earlier, repeated)
    return Traffic(
        Requests(prompts[order], pool.turns.answers[rows[order]], shared),
        starts.starts_s,
        history._replace(last_segments=history.last_segments[order]),
        sessions=sessions[order] + 1,
        followed_by=np.where(places + users < len(places), places + users, STOP),
        pauses_s=pool.pauses_s[rows[order]],
        already_cached=users,
    )


def _rows_of_each_user(
    pool: SessionPool, starts: Starts, each: int
) -> tuple[Integers, NDArray[np.bool_]]:
    """Returns so many of the pool's rows for one user after another, and which open a session.

    A user's first row is the turn that has already been answered.
    """
    lengths = np.array([len(session) for session in pool.sessions])
    firsts = np.cumsum(lengths) - lengths
    cycle_lengths = lengths[starts.cycle]
    cycle_firsts = np.cumsum(cycle_lengths) - cycle_lengths
    cycle_turns = np.arange(lengths.sum()) - np.repeat(cycle_firsts, cycle_lengths)
    cycle_rows = np.repeat(firsts[starts.cycle], cycle_lengths) + cycle_turns

    turns = starts.turns[:, None] - 1 + np.arange(each)
    beyond = turns - lengths[starts.sessions, None]  # how far past the first session's end
    in_cycle = (cycle_firsts[starts.offsets, None] + beyond) % len(cycle_rows)
    rows = np.where(beyond < 0, firsts[starts.sessions, None] + turns, cycle_rows[in_cycle])
    opens = (beyond >= 0) & (cycle_turns[in_cycle] == 0)
    opens[:, 0] = True
    return rows.ravel(), opens.ravel()


def steady_users(server: SimulatedServer, traffic: Traffic, servers: int = 1) -> Step:
    """Simulates the users for as long as their turns last, and keeps only a summary."""
    return _simulate(server, traffic, servers, None)


def simulate_users(server: SimulatedServer, pool: SessionPool, plan: StepPlan, seed: int) -> Step:
    """Simulates one step of users as `measure` would send it, and keeps every request's record."""
    assert plan.users
    requests = plan.requests or 1000
    while True:
        traffic = traffic_of(pool, plan.users, requests, seed)
        step = _simulate(server, traffic._replace(until_s=plan.duration_s or math.inf), 1, plan)
        assert step.window_s is not None
        if plan.requests or step.window_s[1] >= (plan.duration_s or 0):
            return step
        requests *= 4


def _simulate(
    server: SimulatedServer, traffic: Traffic, servers: int, plan: StepPlan | None
) -> Step:
    times, cache_hits, until_s, *_ = simulate_fleet(server, traffic, servers)
    prompts, answers, _ = traffic.requests
    start_s = (
        min(plan.lead_in_s, until_s / 3) if plan and plan.lead_in_s else LEAD_IN_SHARE * until_s
    )
    was_sent = ~np.isnan(times.sent_s)
    counted = times.sent_s >= start_s
    if not counted.any():
        counted, start_s = was_sent, 0.0
    ended = was_sent & (times.last_token_s >= start_s) & (times.last_token_s <= until_s)
    step = Step(users=traffic.already_cached, window_s=(start_s, until_s), requests=0, failed=0)
    if not counted.any():
        return step
    step = replace(
        step,
        requests=int(counted.sum()),
        throughput_rps=float(ended.sum() / (until_s - start_s)),
        output_tokens_per_s=float(answers[ended].sum() / (until_s - start_s)),
        input_tokens=float(prompts[counted].mean()),
        output_tokens=float(answers[counted].mean()),
        latency_ms=latency_figures(times.seconds(answers), counted),
        duration_s=float(times.last_token_s.max()),
        telemetry=Telemetry(
            preemptions=times.preemptions if server.kv_tokens else None,
            prefix_cache_hit_rate=float(cache_hits[counted].sum() / prompts[counted].sum()),
        ),
    )
    if plan is None:
        return step
    records = times.records(traffic.requests).scheduled_within(0, until_s)
    if traffic.sessions is not None:
        by_time = np.argsort(times.sent_s, kind="stable")[: len(records)]
        records.table["session"] = traffic.sessions[by_time]
    return replace(step, records=records)
