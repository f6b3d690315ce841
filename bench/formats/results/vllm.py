"""Reads the JSON results of `vllm bench serve`, `vllm bench throughput` and SGLang.

SGLang's bench_serving is a fork of vLLM's, and writes nearly the same fields.
"""

import re
from collections.abc import Iterator
from typing import Any

from bench.core.request_records import Record
from bench.core.step import Step
from bench.formats.results.reading import (
    Reading,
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
from bench.formats.results.stated_setup import with_setup

TRACED = "The test replayed a trace, so it does not show what steady rate the server can carry."


def read_serve(result: dict[str, Any]) -> list[Reading] | None:
    """Reads the result of a serving benchmark, or returns None if the object is not one."""
    has_throughput = result.keys() & {"total_output_tokens", "request_throughput"}
    if not (has_throughput and {"completed", "duration"} <= result.keys()):
        return None
    is_sglang = result.keys() & {"total_output_tokens_retokenized", "median_e2e_latency_ms"}
    completed = integer(result["completed"]) or 0
    sent, failed = integer(result.get("num_prompts")), integer(result.get("failed"))
    if sent is None and (failed is not None or result.get("errors")):
        sent = len(result["errors"]) if failed is None else completed + failed
    ramp, clients = _ramp_warning(result), integer(result.get("max_concurrency"))
    traced = result.get("request_rate") == "trace"
    rate = None if ramp or traced else number(result.get("request_rate"))
    arrivals = None
    if ramp:
        arrivals = ramp
    elif traced:
        arrivals = TRACED
    elif rate:
        arrivals = _burstiness_warning(result)
    step = Step(
        rate=rate or None,
        concurrency=clients or None,
        requests=completed if sent is None else sent,
        failed=None if sent is None else sent - completed,
        throughput_rps=number(result.get("request_throughput"))
        or ratio(completed, result["duration"]),
        output_tokens_per_s=number(result.get("output_throughput")),
        input_tokens=ratio(result.get("total_input_tokens"), completed),
        output_tokens=ratio(result.get("total_output_tokens"), completed),
        # Their "ITL" is every gap between chunks, which is not our TPOT.
        latency_ms=latencies(
            ttft=_latency(result, "ttft"),
            tpot=_latency(result, "tpot"),
            e2e=_latency(result, "e2el|e2e_latency"),
        ),
        duration_s=number(result["duration"]),
        invalid_reason=ramp,
    )
    if result.get("ttfts") and any(result["ttfts"]):
        step = with_requests(step, _requests(result, rate))
    reading = Reading(
        tool="SGLang bench_serving" if is_sglang else "vllm bench serve",
        step=step,
        model=text(result.get("model_id")),
        engine=next(
            (
                engine
                for engine in ("vllm", "sglang")
                if engine in str(result.get("backend")).lower()
            ),
            None,
        ),
        dataset=text(result.get("dataset_name")),
        label=text(result.get("label") or result.get("tag")),
        date=moment(result.get("date")),
        arrivals=arrivals,
        warnings=tuple(filter(None, (arrivals, _beam_search_warning(result)))),
    )
    return [with_setup(reading, result)]


def _latency(result: dict[str, Any], metric: str) -> dict[str, float]:
    """Returns a metric's mean and percentiles, from keys such as "p99_ttft_ms"."""
    matches = (
        (re.fullmatch(rf"(.+?)_(?:{metric})_ms", key), value) for key, value in result.items()
    )
    return distribution({match[1]: value for match, value in matches if match})


def _ramp_warning(result: dict[str, Any]) -> str | None:
    if not result.get("ramp_up_strategy"):
        return None
    start, end = (number(result.get(f"ramp_up_{side}_rps")) for side in ("start", "end"))
    span = "" if start is None or end is None else f" from {start:g} to {end:g} req/s"
    return f"The rate ramped{span}, so the figures mix many loads and give no capacity."


def _burstiness_warning(result: dict[str, Any]) -> str | None:
    """Warns if arrivals were not Poisson.

    Burstiness is the shape of a gamma distribution of gaps, so a value below 1 is burstier.
    """
    shape = float(result.get("burstiness") or 1)
    if shape == 1:
        return None
    kind, need = ("burstier", "fewer") if shape < 1 else ("more even", "more")
    return (
        f"The test's traffic was {kind} than random arrivals (burstiness {shape:g}), so ordinary "
        f"traffic may need {need} servers."
    )


def _beam_search_warning(result: dict[str, Any]) -> str | None:
    several_answers = (integer(result.get("best_of")) or 1) > 1 or result.get(
        "use_beam_search"
    ) is True
    if not several_answers:
        return None
    return "Each request in the test made several answers, so ordinary requests will be quicker."


def _requests(result: dict[str, Any], rate: float | None) -> Iterator[Record]:
    count = len(result["ttfts"])

    def column(name: str) -> list[Any]:
        return list(result.get(name) or [None] * count)

    names = (
        "ttfts",
        "itls",
        "latencies",
        "start_times",
        "queue_times",
        "input_lens",
        "output_lens",
        "errors",
    )
    rows = zip(*map(column, names), strict=True)
    for index, (ttft, gaps, e2e, start, queued, tokens_in, tokens_out, error) in enumerate(rows):
        if start is None:  # older files keep the order of sending but not its times
            start = index / rate if rate else 0.0
        failed = bool(error) or not ttft or tokens_out == 0
        e2e = e2e or (ttft or 0) + sum(gaps or ())
        yield request(start, ttft, e2e, tokens_in, tokens_out, failed, (queued or 0) if rate else 0)


def read_throughput(result: dict[str, Any]) -> list[Reading] | None:
    """Reads the result of `vllm bench throughput`, or returns None if the object is not one."""
    if not {"elapsed_time", "num_requests", "requests_per_second"} <= result.keys():
        return None
    # Its tokens_per_second counts prompts too, so output tokens a second stay unknown.
    step = Step(
        requests=integer(result["num_requests"]),
        throughput_rps=number(result["requests_per_second"]),
        duration_s=number(result["elapsed_time"]),
    )
    request_tokens = ratio(result.get("total_num_tokens"), result["num_requests"])
    dataset = (
        f"offline, {float(f'{request_tokens:.2g}'):,.0f} tokens a request"
        if request_tokens
        else "offline"
    )
    reading = Reading(
        tool="vllm bench throughput",
        step=step,
        model=text(result.get("model_id")),
        engine="vllm",
        dataset=dataset,
        total_tokens=request_tokens,
    )
    return [with_setup(reading, result)]
