"""Computes when each request of a load test is sent.

The times depend only on the plan and the seed, and never on the server's responses.
"""

import numpy as np
from msgspec import Struct

from bench.core.errors import InputError, check_range
from bench.core.request_records import Floats
from bench.core.workload import MAX_CLIENTS, TraceRow, Workload

MAX_REQUESTS = 1_000_000
MAX_RATE = 100_000
ARRIVAL_STREAM = 1  # each source of randomness has its own stream of the seed


class StepPlan(Struct, frozen=True, kw_only=True):
    """The load for one step of a benchmark.

    An open loop has a rate and a number of requests. A closed loop has a number of clients, and
    either a number of requests or a duration. So do `users`, who pause between their turns.
    """

    rate: float | None = None
    concurrency: int | None = None
    users: int | None = None
    requests: int | None = None
    duration_s: float | None = None
    ramp_s: float = 0.0
    lead_in_s: float = 0.0
    """In an open loop, the first seconds, whose requests only fill the queue and are not counted.
    """
    lead_out_s: float = 0.0
    """In an open loop, the last seconds, whose requests keep up the load and are not counted."""
    max_in_flight: int | None = None
    """In an open loop, the backlog that proves overload and ends the step early."""

    def __post_init__(self) -> None:
        check_range("The rate in req/s", self.rate, 0.0001, MAX_RATE)
        check_range("Concurrency", self.concurrency, 1, MAX_CLIENTS)
        check_range("The number of requests", self.requests, 1, MAX_REQUESTS)
        check_range("The ramp in seconds", self.ramp_s, 0, 86_400)
        check_range("The number of users", self.users, 1, MAX_CLIENTS)
        if self.users and (self.rate or self.concurrency):
            raise InputError("Users set their own pace, so give no rate or concurrency with them.")
        if not self.users and (self.rate is None) == (self.concurrency is None):
            raise InputError("Give either a rate or a concurrency, and not both.")

    def window(self, sending_s: float) -> tuple[float, float]:
        """Returns the start and end of the span of sending time in which requests count."""
        return min(self.lead_in_s, sending_s / 3), max(sending_s - self.lead_out_s, sending_s / 2)


def send_times(
    workload: Workload, trace: tuple[TraceRow, ...], rate: float, count: int, seed: int, start: int
) -> Floats:
    """Returns the send times, in seconds from zero, of `count` requests from index `start` onwards.

    They follow the workload's arrival pattern, scaled to average exactly `rate`.
    """
    random = np.random.default_rng([seed, ARRIVAL_STREAM, start])
    if workload.arrival == "trace" and len(trace) > 1:
        recorded = np.diff([row.at_s for row in trace])
        gaps = np.append(recorded, recorded.mean())[(start + np.arange(count)) % len(trace)]
    elif workload.arrival == "constant":
        gaps = np.ones(count)
    else:
        spread = workload.burstiness if workload.arrival == "bursty" else 1.0
        gaps = random.gamma(1 / spread**2, size=count)
    if not gaps.sum():
        return np.zeros(count)
    times: Floats = (np.cumsum(gaps) - gaps) * (count / rate / gaps.sum())
    return times


def recorded_rate(trace: tuple[TraceRow, ...], count: int) -> float:
    """Returns the rate at which `send_times` replays a trace's first requests at their own pace."""
    gaps = np.diff([row.at_s for row in trace])
    span_s = float(np.resize(np.append(gaps, gaps.mean()), count).sum()) if len(gaps) else 0.0
    if not span_s:
        raise InputError("These rows of the trace share one timestamp. Give a rate to send at.")
    return count / span_s


def client_starts(clients: int, ramp_s: float) -> list[float]:
    """Returns the second at which each closed-loop client starts, spread evenly over the ramp."""
    return [ramp_s * index / max(1, clients - 1) for index in range(clients)]
