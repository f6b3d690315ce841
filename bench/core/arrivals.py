"""When requests are sent. Pacing is a pure function of the plan and ignores responses."""

import numpy as np
from msgspec import Struct

from bench.core.errors import InputError, check_range
from bench.core.request_records import Floats
from bench.core.workload import MAX_CLIENTS, TraceRow, Workload

MAX_REQUESTS = 1_000_000
MAX_RATE = 100_000
ARRIVAL_STREAM = 1  # each source of randomness has its own stream of the seed


class StepPlan(Struct, frozen=True, kw_only=True):
    """A rate with a number of requests, or clients with a number of requests or a duration."""

    rate: float | None = None
    concurrency: int | None = None
    requests: int | None = None
    duration_s: float | None = None
    ramp_s: float = 0.0
    lead_in_s: float = 0.0
    """Open loop: sent but not counted, while the queue fills."""
    lead_out_s: float = 0.0
    """Open loop: sent but not counted, so that counted requests finish under full load."""
    max_in_flight: int | None = None
    """Open loop: a backlog that proves overload, and ends the step early."""

    def __post_init__(self) -> None:
        check_range("The rate in req/s", self.rate, 0.0001, MAX_RATE)
        check_range("Concurrency", self.concurrency, 1, MAX_CLIENTS)
        check_range("The number of requests", self.requests, 1, MAX_REQUESTS)
        check_range("The ramp in seconds", self.ramp_s, 0, 86_400)
        if (self.rate is None) == (self.concurrency is None):
            raise InputError("Give either a rate or a concurrency, and not both.")

    def window(self, sending_s: float) -> tuple[float, float]:
        return min(self.lead_in_s, sending_s / 3), max(sending_s - self.lead_out_s, sending_s / 2)


def send_times(
    workload: Workload, trace: tuple[TraceRow, ...], rate: float, count: int, seed: int, start: int
) -> Floats:
    """Seconds at which to send requests `start` onwards, scaled to exactly `rate` on average."""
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
    """The rate at which `send_times` replays a trace's first requests at their own pace."""
    gaps = np.diff([row.at_s for row in trace])
    span_s = float(np.resize(np.append(gaps, gaps.mean()), count).sum()) if len(gaps) else 0.0
    if not span_s:
        raise InputError("These rows of the trace share one timestamp. Give a rate to send at.")
    return count / span_s


def client_starts(clients: int, ramp_s: float) -> list[float]:
    return [ramp_s * index / max(1, clients - 1) for index in range(clients)]
