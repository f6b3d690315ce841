"""Simulates sessions at rising numbers of users, from one up to far more than a server carries."""

import itertools
import math

from msgspec.structs import replace

from bench.core.step import Step
from bench.predict.session_steps import SessionPool, steady_users, traffic_of
from bench.predict.simulator import SimulatedServer
from bench.predict.summaries import band_of

REQUESTS = 6000
MOST_USERS = 8192
LAST_WAIT_MS = 30_000
"""The curve ends once even the quickest server in the band keeps most requests waiting so long."""
SMOOTH_RISE, CLOSEST_USERS = 1.7, 1.13
"""Two loads get another between them, unless latency or the users rise by less than these."""
CACHE_ERROR = 1.05
"""The factor by which the room for histories may be out, from the memory fit's usual error."""


def band_edges(server: SimulatedServer, pool: SessionPool, error: float) -> list[SimulatedServer]:
    """Returns the best and the worst server within the error band. Both hold the longest turn."""
    longest = (
        math.ceil(server.layout.held((pool.turns.prompts + pool.turns.answers).max()))
        + server.block_tokens
    )
    return [
        server.slowed(error**side)._replace(
            kv_tokens=server.kv_tokens and max(longest, round(server.kv_tokens / CACHE_ERROR**side))
        )
        for side in (-1, 1)
    ]


def user_steps(server: SimulatedServer, pool: SessionPool, error: float, seed: int) -> list[Step]:
    """Returns a step for each number of users, closest together where latency rises fastest.

    A slower server does not make its users pause for longer, so each edge of the band is simulated.
    """
    edges = band_edges(server, pool, error)

    def step_at(users: int) -> Step:
        traffic = traffic_of(pool, users, REQUESTS if users > 2 else REQUESTS // 3, seed)
        step = steady_users(server, traffic)
        best, worst = (steady_users(edge, traffic).latency_ms for edge in edges)
        return replace(step, band_ms=band_of(step.latency_ms, best, worst))

    steps = [step_at(1)]
    while (users := 2 * (steps[-1].users or 1)) <= MOST_USERS and not _is_hopeless(steps):
        steps.append(step_at(users))
    while between := [x for pair in itertools.pairwise(steps) if (x := _users_between(*pair))]:
        steps = sorted([*steps, *map(step_at, between)], key=lambda step: step.users or 0)
    busiest = max(range(len(steps)), key=lambda place: steps[place].throughput_rps or 0)
    # Noise alone can put the highest throughput a step or two early.
    jammed_ms = 2 * steps[busiest].latency_ms["ttft"]["p50"]
    return [
        replace(step, overloaded=place > busiest and step.latency_ms["ttft"]["p50"] > jammed_ms)
        for place, step in enumerate(steps)
    ]


def _is_hopeless(steps: list[Step]) -> bool:
    alone_ms, best_ms = (step.band_ms["ttft"]["p50"][0] for step in (steps[0], steps[-1]))
    return best_ms > max(LAST_WAIT_MS, 5 * alone_ms)


def _users_between(fewer: Step, more: Step) -> int | None:
    """Returns the number of users to try between two steps, or None if they are close enough."""
    low, high = fewer.users or 1, more.users or 1
    if high - low < 2 or high < CLOSEST_USERS * low:
        return None
    rises = [
        after / before
        for metric in fewer.latency_ms.keys() & more.latency_ms.keys()
        for before, after in zip(
            (fewer.latency_ms[metric]["p95"], *fewer.band_ms[metric]["p95"]),
            (more.latency_ms[metric]["p95"], *more.band_ms[metric]["p95"]),
            strict=True,
        )
        if before
    ]
    # Once a queue has formed it grows evenly with the users, so no detail is hidden there.
    is_smooth = max(rises) < (SMOOTH_RISE if fewer.band_ms["ttft"]["p50"][0] < 5000 else math.inf)
    return None if is_smooth else min(high - 1, max(low + 1, round(math.sqrt(low * high))))
