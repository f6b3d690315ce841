"""Reads GuideLLM's benchmarks.json, in its mid-2025 format and in that of version 0.8."""

from collections.abc import Iterator
from typing import Any

from bench.core.request_records import Record
from bench.core.step import Step
from bench.formats.results.reading import (
    Reading,
    dig,
    distribution,
    integer,
    latencies,
    moment,
    number,
    ratio,
    request,
    text,
    with_requests,
)
from bench.stats.corrections import CUT_OFF


def read(report: dict[str, Any]) -> list[Reading] | None:
    """Returns a reading for each benchmark in the report, or None if it is not GuideLLM's."""
    if dig(report, "benchmarks", 0, "metrics") is None:
        return None
    return [_reading(benchmark) for benchmark in report["benchmarks"]]


def _reading(benchmark: dict[str, Any]) -> Reading:
    metrics = benchmark["metrics"]
    config = benchmark.get("config") or benchmark.get("args") or {}
    strategy = config.get("strategy") or {}

    def latency(name: str, to_ms: float = 1) -> dict[str, float]:
        statistics = dig(metrics, name, "successful") or {}
        return distribution(statistics | (statistics.get("percentiles") or {}), to_ms)

    def mean(name: str) -> float | None:
        return number(dig(metrics, name, "successful", "mean"))

    # A request that the time limit cut off is neither a success nor a failure.
    totals = metrics.get("request_totals") or benchmark["request_totals"]
    has_rate = strategy.get("type_") in ("constant", "poisson")
    step = Step(
        rate=number(strategy.get("rate")) if has_rate else None,
        concurrency=1
        if strategy.get("type_") == "synchronous"
        else integer(strategy.get("streams")),
        requests=totals["successful"] + totals["errored"],
        failed=totals["errored"],
        throughput_rps=mean("requests_per_second"),
        output_tokens_per_s=mean("output_tokens_per_second"),
        input_tokens=mean("prompt_token_count"),
        output_tokens=mean("output_token_count"),
        # Its "time per output token" includes the first token; "inter-token latency" is our TPOT.
        latency_ms=latencies(
            ttft=latency("time_to_first_token_ms"),
            tpot=latency("inter_token_latency_ms"),
            e2e=latency("request_latency", 1000),
        ),
        duration_s=number(benchmark.get("duration")),
    )
    if "ttft" in step.latency_ms:
        step = with_requests(step, _requests(benchmark.get("requests") or {}))
    cut_off = totals.get("incomplete") or 0
    warnings = []
    if (ratio(cut_off, step.requests) or 0) > 0.05:
        warnings.append(CUT_OFF)
    if strategy.get("rampup_duration"):
        warnings.append("The test began at a lighter load, which may make its latencies look low.")
    return Reading(
        tool="GuideLLM",
        step=step,
        model=text(dig(config, "backend", "model") or dig(benchmark, "worker", "backend_model")),
        date=moment(benchmark.get("start_time")),
        warnings=tuple(warnings),
    )


def _requests(by_status: dict[str, Any]) -> Iterator[Record]:
    for status in ("successful", "errored"):
        for row in by_status.get(status) or ():
            start_s = row.get("request_start_time") or row.get("start_time")
            ttft_s = ratio(row.get("time_to_first_token_ms"), 1000)
            tokens = row.get("output_tokens")
            decode_s = (row.get("inter_token_latency_ms") or 0) / 1000 * max(0, (tokens or 1) - 1)
            if start_s and (ttft_s or status == "errored"):
                e2e_s = (ttft_s or 0) + decode_s
                yield request(
                    start_s, ttft_s, e2e_s, row.get("prompt_tokens"), tokens, status == "errored"
                )
