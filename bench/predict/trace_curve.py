"""Replays a whole trace through fleets of many sizes, each behind its load balancer."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from bench.core.arrivals import recorded_rate
from bench.core.request_records import Floats
from bench.core.step import Step, Telemetry
from bench.core.trace_peaks import PEAK_WINDOW_S, arrival_times
from bench.core.workload import TraceRow
from bench.predict.saturation import saturation
from bench.predict.shared_history import Integers, history_of_trace
from bench.predict.simulator import Requests, SimulatedServer, Traffic, simulate_fleet
from bench.predict.summaries import worst_period

LEAST_IN_A_PERIOD = 100
"""The SLA must hold in every minute. One with fewer requests than this is joined to the next."""
HEAVIEST_LOAD = 0.94
MOST_STEPS = 48
SMOOTH_RISE, CLOSEST_FLEETS = 1.05, 1.025
"""Two fleets get another between them, unless latency or their sizes differ by less than these."""
ENDLESS_WAIT_MS = 60_000


def traffic_of_trace(
    trace: Sequence[TraceRow], requests: Requests, times: Floats, by_session: bool = False
) -> Traffic:
    """Returns a trace's requests at these times, with what their prompts share.

    There may be more requests than rows. Each further pass through the trace is new text.
    """
    rows = [trace[index % len(trace)] for index in range(len(requests.prompts))]
    sessions = np.array([row.session for row in rows]) if by_session else None
    return Traffic(requests, times, history_of_trace(rows, requests.prompts), sessions)


def periods_of(times: Floats) -> Integers:
    """Numbers the stretch of time that each request is judged in. `times` must be sorted."""
    minute_ends = np.flatnonzero(np.diff((times - times[0]) // PEAK_WINDOW_S)) + 1
    starts = [0]
    for end in minute_ends.tolist():
        if min(end - starts[-1], len(times) - end) >= LEAST_IN_A_PERIOD:
            starts.append(end)
    return np.repeat(np.arange(len(starts)), np.diff([*starts, len(times)]))


class TraceReplay:
    """Replays one trace on one kind of server. A load is a server's share of the average rate."""

    def __init__(
        self,
        server: SimulatedServer,
        trace: tuple[TraceRow, ...],
        requests: Requests,
        by_session: bool,
        seed: int,
    ) -> None:
        self.server = server
        self.traffic = traffic_of_trace(trace, requests, arrival_times(trace), by_session)._replace(
            seed=seed
        )
        self.periods = periods_of(self.traffic.send_times)
        self.average_rps = recorded_rate(trace, len(trace))

    def saturation_rps(self) -> float:
        """Returns the rate at which one server gets through a backlog of the trace's requests."""
        uncached_rps, _ = saturation(self.server, self.traffic.requests)
        if self.traffic.history is None:
            return uncached_rps
        backlog = self.traffic._replace(send_times=np.zeros(len(self.periods)))
        took_s = simulate_fleet(self.server, backlog).times.last_token_s.max()
        return max(uncached_rps, float(len(self.periods) / took_s))

    def step(self, servers: float) -> Step:
        """Returns the latencies of the worst minute. Half a server means twice the pace on one."""
        traffic = self.traffic._replace(send_times=self.traffic.send_times * min(1, servers))
        times, cache_hits, *_ = simulate_fleet(self.server, traffic, math.ceil(servers))
        prompts, answers, _ = traffic.requests
        return Step(
            rate=self.average_rps / servers,
            requests=len(prompts),
            failed=0,
            input_tokens=float(prompts.mean()),
            output_tokens=float(answers.mean()),
            latency_ms=worst_period(times.seconds(answers), self.periods),
            duration_s=float(times.last_token_s.max()),
            telemetry=Telemetry(
                preemptions=times.preemptions if self.server.kv_tokens else None,
                prefix_cache_hit_rate=(
                    float(cache_hits.sum() / prompts.sum()) if traffic.history else None
                ),
            ),
        )

    def steps(self, saturation_rps: float) -> list[Step]:
        """Returns steps from a fleet that is nearly idle down to one that only just keeps up."""
        fewest = self.average_rps / (HEAVIEST_LOAD * saturation_rps)
        servers = fewest if fewest < 1 else math.ceil(fewest)
        by_size = {servers: self.step(servers)}
        while servers < len(self.periods):
            more = servers * 2 if servers < 0.5 else 1 if servers < 1 else servers * 2
            by_size[more] = self.step(more)
            is_idle = _rise(by_size[more], by_size[servers]) < 1.01 and more > 8 * fewest
            servers = more
            if is_idle and servers >= 1:
                break
        while len(by_size) < MOST_STEPS and (between := _most_needed(by_size)):
            by_size[between] = self.step(between)
        return [by_size[size] for size in sorted(by_size, reverse=True)]


def _rise(lighter: Step, heavier: Step) -> float:
    """Returns the largest factor by which a latency's tail grows from one step to the other."""
    return max(
        by_rank[rank] / max(1e-9, lighter.latency_ms[metric][rank])
        for metric, by_rank in heavier.latency_ms.items()
        for rank in ("p95", "p99")
    )


def _most_needed(by_size: dict[float, Step]) -> float | None:
    """Returns the size of the fleet that would add most to the curve, or None if none would."""
    gains: dict[float, float] = {}
    for fewer, more in itertools.pairwise(sorted(by_size)):
        middle = math.sqrt(fewer * more) if more <= 1 else round(math.sqrt(fewer * more))
        rise = _rise(by_size[more], by_size[fewer])
        is_hopeless = by_size[more].latency_ms["ttft"]["p95"] > ENDLESS_WAIT_MS
        if fewer < middle < more and more > CLOSEST_FLEETS * fewer and rise > SMOOTH_RISE:
            gains[middle] = (
                math.log(more / fewer) * math.log(rise) ** 0.5 / (10 if is_hopeless else 1)
            )
    return max(gains, key=lambda size: gains[size], default=None)
