"""Defines a step: one load level of a run, with its latencies, throughput and GPU telemetry."""

import re
from typing import Literal

from msgspec import Struct

from bench.core.errors import InputError, check_range
from bench.core.request_records import Records
from bench.core.sla import Metric

KEPT_UP = 0.95
"""The share of its rate that a step completes if it keeps up. Its last requests end late."""
_RANK = re.compile(r"mean|p100|p\d\d?(\.\d+)?")


class TelemetrySample(Struct, frozen=True, omit_defaults=True):
    """Readings of the GPU and the engine at one moment of a step. A missing one is None."""

    at_s: float
    gpu_utilisation_pct: float | None = None
    memory_gib: float | None = None
    power_w: float | None = None
    temperature_c: float | None = None
    running: float | None = None
    waiting: float | None = None
    kv_cache_pct: float | None = None


class Telemetry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the GPU and the engine did during a step.

    Means and peaks cover the step's counted window, and counters cover the whole step.
    """

    gpu_utilisation_pct: float | None = None
    peak_memory_gib: float | None = None
    power_w: float | None = None
    energy_j: float | None = None
    peak_temperature_c: float | None = None
    throttling: tuple[str, ...] | None = None
    peak_kv_cache_pct: float | None = None
    mean_waiting: float | None = None
    preemptions: float | None = None
    prefix_cache_hit_rate: float | None = None
    samples: tuple[TelemetrySample, ...] = ()


class Thinking(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How much the model was seen to think, in answers whose length was not forced."""

    share: float
    """The share of the output tokens that were thinking."""
    answer_ms: float | None = None
    """The median wait for the first token of the answer itself, among requests that got to one."""
    hidden: bool = False
    """Whether the thinking is not streamed, so that the first token is the answer's."""

    def __post_init__(self) -> None:
        check_range("Thinking's share of the output", self.share, 0, 1)
        check_range("A latency in ms", self.answer_ms, 0, 1e12)


class Step(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The results at one load: an arrival `rate`, clients (`concurrency`), or `users` in sessions.

    A figure is None where the run's source does not give it.
    """

    rate: float | None = None
    concurrency: int | None = None
    users: int | None = None
    requests: int | None = None
    failed: int | None = None
    throughput_rps: float | None = None
    output_tokens_per_s: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    thinking: Thinking | None = None
    latency_ms: dict[Metric, dict[str, float]] = {}
    """The latencies of the requests that succeeded, by "mean", "p50", "p99" and so on."""
    latency_below_ms: dict[Metric, dict[str, float]] = {}
    """Upper bounds, where a source says only "under so many ms"."""
    band_ms: dict[Metric, dict[str, tuple[float, float]]] = {}
    """For a predicted step, the range that each latency may really lie in."""
    failures: dict[str, int] = {}
    overloaded: bool = False
    invalid_reason: str | None = None
    set_aside: Literal["outage", "rate limit"] | None = None
    """Why an invalid step was the server's fault and not the client's. Its load is then repeated.
    """
    quota_rps: float | None = None
    """The rate limit that was measured after this step ran into it."""
    window_s: tuple[float, float] | None = None
    """Requests scheduled in this span count; those around it only hold the load steady."""
    duration_s: float | None = None
    host: str | None = None
    """The cluster's host that ran it. It is the run's host, unless the job had to move."""
    telemetry: Telemetry = Telemetry()
    warnings: tuple[str, ...] = ()
    records: Records | None = None

    def __post_init__(self) -> None:
        """Checks the figures, since steps also come from other people's files."""
        check_range("The rate", self.rate, 1e-6, 1e9)
        check_range("The rate limit", self.quota_rps, 1e-6, 1e9)
        check_range("Concurrency", self.concurrency, 1, 1e9)
        check_range("The number of users", self.users, 1, 1e9)
        check_range("The number of requests", self.requests, 0, 1e12)
        check_range("The number of failed requests", self.failed, 0, self.requests or 1e12)
        for name in ("throughput_rps", "output_tokens_per_s", "input_tokens", "output_tokens"):
            check_range(name, getattr(self, name), 0, 1e15)
        for figures in (*self.latency_ms.values(), *self.latency_below_ms.values()):
            for rank, ms in figures.items():
                check_range("A latency in ms", ms, 0, 1e12)
                if not _RANK.fullmatch(rank):
                    raise InputError(f"{rank[:20]!r} is not a percentile.")

    @property
    def valid(self) -> bool:
        return self.invalid_reason is None

    @property
    def lacks_tpot(self) -> bool:
        """Whether its answers had several tokens, but arrived in a way that hid their pace."""
        return (
            "tpot" not in self.latency_ms
            and self.records is not None
            and bool((self.records["timed_tokens"] == 0).any())
        )

    def warnings_to_show(self) -> tuple[str, ...]:
        """Returns the warnings to show. A step that was set aside gives only the reason why."""
        if self.set_aside == "outage":
            return (f"{self.invalid_reason} That step was set aside, and its load repeated.",)
        return self.warnings[:1] if self.set_aside else self.warnings

    def counted(self) -> Records | None:
        """Returns the records of the requests that were scheduled within `window_s`."""
        if self.records is None or self.window_s is None:
            return self.records
        return self.records.scheduled_within(*self.window_s)

    def median_ms(self, metric: Metric) -> float | None:
        return self.latency_ms.get(metric, {}).get("p50")

    def describe_load(self) -> str:
        """Words the load, as in "12 req/s", "8 clients" or "30 users"."""
        if self.users is not None:
            return "1 user" if self.users == 1 else f"{self.users:,} users"
        clients = "1 client" if self.concurrency == 1 else f"{self.concurrency} clients"
        if self.rate is not None:
            rate = f"{self.rate:.3g} req/s" if self.rate < 1000 else f"{self.rate:,.0f} req/s"
            return f"{rate} from at most {clients}" if self.concurrency else rate
        return "reported load" if self.concurrency is None else clients
