"""Defines the history of one model's replicas, and names the metrics of vLLM that it is made of."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bench import wording
from bench.core.errors import InputError
from bench.core.observation import Histogram
from bench.core.request_records import Floats

Flags = NDArray[np.bool_]
Counter = Literal[
    "started",
    "ttft_s",
    "finished",
    "answer_tokens",
    "prompt_tokens",
    "generated_tokens",
    "decoding_s",
    "queue_s",
    "prefill_s",
    "cached_tokens",
    "cache_hits",
    "cache_queries",
    "preemptions",
    "draft_tokens",
    "failed",
]
Gauge = Literal["running", "waiting", "kv_usage"]
Distribution = Literal["ttft", "tpot", "token_gap", "e2e", "prompt", "answer"]

# Each name follows "vllm:". Where there are several, the first that a server has is used.
STARTED = "time_to_first_token_seconds_count"
FINISHED_BY_REASON = "request_success_total"
CACHE_CONFIG = "cache_config_info"
COUNTERS: dict[Counter, tuple[str, ...]] = {
    "started": (STARTED,),
    "ttft_s": ("time_to_first_token_seconds_sum",),
    "finished": ("request_generation_tokens_count",),
    "answer_tokens": ("request_generation_tokens_sum",),
    "prompt_tokens": ("prompt_tokens_total",),
    "generated_tokens": ("generation_tokens_total",),
    "decoding_s": ("inter_token_latency_seconds_sum", "time_per_output_token_seconds_sum"),
    "queue_s": ("request_queue_time_seconds_sum",),
    "prefill_s": ("request_prefill_time_seconds_sum",),
    "cached_tokens": ("prompt_tokens_cached_total",),
    "cache_hits": ("prefix_cache_hits_total", "gpu_prefix_cache_hits_total"),
    "cache_queries": ("prefix_cache_queries_total", "gpu_prefix_cache_queries_total"),
    "preemptions": ("num_preemptions_total",),
    "draft_tokens": ("spec_decode_num_draft_tokens_total",),
    "failed": (FINISHED_BY_REASON,),  # only those whose reason is "error"
}
GAUGES: dict[Gauge, tuple[str, ...]] = {
    "running": ("num_requests_running",),
    "waiting": ("num_requests_waiting",),
    "kv_usage": ("kv_cache_usage_perc", "gpu_cache_usage_perc"),
}
DISTRIBUTIONS: dict[Distribution, tuple[str, ...]] = {
    "ttft": ("time_to_first_token_seconds_bucket",),
    "tpot": ("request_time_per_output_token_seconds_bucket",),
    "token_gap": ("inter_token_latency_seconds_bucket", "time_per_output_token_seconds_bucket"),
    "e2e": ("e2e_request_latency_seconds_bucket",),
    "prompt": ("request_prompt_tokens_bucket",),
    "answer": ("request_generation_tokens_bucket",),
}
ESSENTIAL: tuple[Counter, ...] = ("started", "prompt_tokens", "generated_tokens", "decoding_s")


@dataclass(frozen=True, kw_only=True)
class Period:
    """The histograms of all the replicas together, over some of a history's windows."""

    windows: slice
    histograms: dict[Distribution, Histogram]


@dataclass(frozen=True)
class Latest:
    """The totals of the last day, or of the time since replicas were added."""

    seconds: float
    requests: float
    failed: float
    histograms: dict[Distribution, Histogram]


@dataclass(frozen=True, kw_only=True)
class History:
    """What one model's replicas reported.

    The traffic covers the whole time. The rest is detail, which may cover only the busiest day.
    Each of its arrays has a row for each replica and a column for each window, with NaN in gaps.
    """

    model: str
    """The name under which the model is served."""
    ended_s: float
    replicas: int
    fewest_replicas: int
    """The fewest that ran in the last day, if their number changes."""
    traffic_rps: Floats
    traffic_step_s: float

    window_s: float
    counts: dict[Counter, Floats]
    """How much each counter rose. A metric that the servers lack is left out."""
    gauges: dict[Gauge, Floats]
    """Each gauge at the end of the window."""
    is_sound: Flags
    """False where a gap or a restart leaves the timing of a window's requests unknown."""
    periods: tuple[Period, ...]
    """All the windows and then, if those are long, their busiest hour."""
    latest: Latest | None = None
    cache_configs: tuple[Mapping[str, str], ...] = ()
    """The labels of each replica's `cache_config_info`."""
    totals_since_start: dict[Counter, float] = field(default_factory=dict)
    checkpoint: str | None = None
    engine_version: str | None = None
    notes: tuple[str, ...] = ()
    """Sentences on gaps and restarts. They name no address."""

    def total(self, counter: Counter, windows: slice = slice(None)) -> float | None:
        """Returns how much a counter rose on all the replicas, or None if they lack it."""
        if counter not in self.counts:
            return None
        return float(np.nansum(self.counts[counter][:, windows]))

    @property
    def seconds(self) -> float:
        return len(self.traffic_rps) * self.traffic_step_s

    @property
    def average_rps(self) -> float:
        return float(np.nanmean(self.traffic_rps))

    @cached_property
    def totals(self) -> dict[Counter, float]:
        return {counter: self.total(counter) or 0.0 for counter in self.counts}


def first_present(names: Iterable[str], present: Collection[str]) -> str | None:
    return next((name for name in names if name in present), None)


def check_has_essentials(present: Collection[str], place: str) -> None:
    """Refuses metrics from which no speed could be learnt."""
    missing = [
        f"vllm:{COUNTERS[counter][0]}"
        for counter in ESSENTIAL
        if not first_present(COUNTERS[counter], present)
    ]
    if missing:
        raise InputError(
            f"{place} lacks {wording.listed(missing)}, which Sizeup needs. Check that nothing "
            "between vLLM and there drops metrics."
        )


def with_the_queue(started_rps: Floats, waiting: Floats, step_s: float) -> Floats:
    """Returns the rate of arrivals. Those that an overloaded server has not started count too."""
    growth_rps = np.nan_to_num(np.diff(waiting, prepend=np.nan)) / step_s
    arrival_rps: Floats = np.maximum(0, started_rps + growth_rps)
    return arrival_rps


def histogram_of(counts_by_edge: Mapping[float, float]) -> Histogram | None:
    """Returns the histogram whose last edge is infinity, or None if it is empty."""
    edges = sorted(counts_by_edge)
    counts = np.maximum.accumulate([counts_by_edge[edge] for edge in edges]).tolist()
    if not counts or not counts[-1] > 0 or np.isfinite(edges[-1]):
        return None
    return Histogram(tuple(edges[:-1]), tuple(counts[:-1]), counts[-1])


def choose_model(served: Collection[str], wanted: str | None) -> str:
    """Returns the served model that the user means. With several, they must name one."""
    names = sorted(served)
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is None:
        raise InputError(
            f"Several models are served: {wording.some_names(names)}. Each has a capacity of its "
            "own, so give the served name of one, as in `sizeup observe … --model NAME`."
        )
    if wanted in names:
        return wanted
    alike = [name for name in names if wanted.casefold() in name.casefold()]
    if len(alike) != 1:
        raise InputError(
            f"No one model is served as “{wanted[:100]}”. The names are: "
            f"{wording.some_names(names)}. To say what model is behind a name, use "
            "`sizeup observe … --checkpoint MODEL`."
        )
    return alike[0]
