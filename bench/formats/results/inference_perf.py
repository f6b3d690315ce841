"""inference-perf's lifecycle metrics, for one stage or for all. Its times are in seconds."""

from typing import Any

from bench.core.errors import InputError
from bench.core.step import Step
from bench.formats.results.reading import Reading, dig, distribution, latencies, number, whole


def read(report: dict[str, Any]) -> list[Reading] | None:
    if not {"load_summary", "successes", "failures"} <= report.keys():
        return None
    load, good = report["load_summary"], report["successes"]
    if not load and "latency" not in good:
        raise InputError("This is the server's Prometheus report, and not the client's timings.")
    rate, clients = number(load.get("requested_rate")), whole(load.get("concurrency"))

    def stated(name: str) -> dict[str, float]:
        return distribution(dig(good, "latency", name), 1000)

    def mean(*names: str) -> float | None:
        return next(filter(None, (number(dig(good, name, "mean")) for name in names)), None)

    step = Step(
        rate=None if clients else rate or None,
        concurrency=clients or None,
        requests=good["count"] + report["failures"]["count"],
        failed=report["failures"]["count"],
        throughput_rps=number(dig(good, "throughput", "requests_per_sec")),
        output_tokens_per_s=number(dig(good, "throughput", "output_tokens_per_sec")),
        input_tokens=mean("prompt_len", "prompt_tokens"),
        output_tokens=mean("output_len", "output_tokens"),
        latency_ms=latencies(
            ttft=stated("time_to_first_token"),
            tpot=stated("time_per_output_token"),
            e2e=stated("request_latency"),
        ),
    )
    lagged = not clients and (number(load.get("achieved_rate")) or rate or 0) < 0.95 * (rate or 0)
    retried = bool(dig(report, "retries", "requests_retried"))
    return [
        Reading(
            tool="inference-perf",
            step=step,
            warnings=("At some steps the tool sent fewer requests than it was asked to.",) * lagged
            + ("The tool retried some requests; their latencies include that.",) * retried,
            sums_up_others=rate is None and clients is None,
        )
    ]
