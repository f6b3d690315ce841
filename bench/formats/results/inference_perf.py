"""Reads inference-perf's lifecycle metrics, for one stage or for all. Their unit is seconds."""

from typing import Any

from bench.core.errors import InputError
from bench.core.step import KEPT_UP, Step
from bench.formats.results.reading import Reading, dig, distribution, integer, latencies, number

RETRIED = "The load tool retried some failed requests, so the server failed more often than shown."


def read(report: dict[str, Any]) -> list[Reading] | None:
    """Returns the report's one reading, or None if the report is not inference-perf's."""
    if not {"load_summary", "successes", "failures"} <= report.keys():
        return None
    load, successes = report["load_summary"], report["successes"]
    if not load and "latency" not in successes:
        raise InputError("This is the server's Prometheus report, and not the client's timings.")
    rate, clients = number(load.get("requested_rate")), integer(load.get("concurrency"))
    sent_rate = number(load.get("achieved_rate"))
    if rate and sent_rate and sent_rate < KEPT_UP * rate:  # the tool itself fell behind
        rate = sent_rate

    def latency(name: str) -> dict[str, float]:
        return distribution(dig(successes, "latency", name), 1000)

    def mean(*names: str) -> float | None:
        return next(filter(None, (number(dig(successes, name, "mean")) for name in names)), None)

    step = Step(
        rate=None if clients else rate or None,
        concurrency=clients or None,
        requests=successes["count"] + report["failures"]["count"],
        failed=report["failures"]["count"],
        throughput_rps=number(dig(successes, "throughput", "requests_per_sec")),
        output_tokens_per_s=number(dig(successes, "throughput", "output_tokens_per_sec")),
        input_tokens=mean("prompt_len", "prompt_tokens"),
        output_tokens=mean("output_len", "output_tokens"),
        latency_ms=latencies(
            ttft=latency("time_to_first_token"),
            tpot=latency("time_per_output_token"),
            e2e=latency("request_latency"),
        ),
    )
    return [
        Reading(
            tool="inference-perf",
            step=step,
            warnings=(RETRIED,) if dig(report, "retries", "requests_retried") else (),
            sums_up_others=rate is None and clients is None,
        )
    ]
