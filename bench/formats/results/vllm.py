"""`vllm bench serve` and `vllm bench throughput`, and SGLang's bench_serving, which is a fork."""

import re
from collections.abc import Iterator
from typing import Any

from bench.core.request_records import Record
from bench.core.step import Step
from bench.formats.results.reading import (
    Reading,
    distribution,
    latencies,
    moment,
    number,
    ratio,
    request,
    text,
    whole,
    with_requests,
)
from bench.formats.results.stated_setup import with_setup

CAPPED = (
    "The tool limited requests in flight and left the wait for a slot out of its latencies, so "
    "they are too low wherever that limit was reached."
)
TRACED = "Requests came at a trace's own times, so there is no steady rate."


def read_serve(result: dict[str, Any]) -> list[Reading] | None:
    has_pace = result.keys() & {"total_output_tokens", "request_throughput"}
    if not (has_pace and {"completed", "duration"} <= result.keys()):
        return None
    is_sglang = result.keys() & {"total_output_tokens_retokenized", "median_e2e_latency_ms"}
    completed = whole(result["completed"]) or 0
    sent, failed = whole(result.get("num_prompts")), whole(result.get("failed"))
    if sent is None and (failed is not None or result.get("errors")):
        sent = len(result["errors"]) if failed is None else completed + failed
    ramp, clients = _ramp(result), whole(result.get("max_concurrency"))
    traced = result.get("request_rate") == "trace"
    rate = None if ramp or traced else number(result.get("request_rate"))
    arrivals = ramp or (TRACED if traced else _bursts(result) if rate else None)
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
            ttft=_stated(result, "ttft"),
            tpot=_stated(result, "tpot"),
            e2e=_stated(result, "e2el|e2e_latency"),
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
            (e for e in ("vllm", "sglang") if e in str(result.get("backend")).lower()), None
        ),
        dataset=text(result.get("dataset_name")),
        label=text(result.get("label") or result.get("tag")),
        date=moment(result.get("date")),
        arrivals=arrivals,
        warnings=tuple(
            filter(None, (CAPPED if rate and clients else None, arrivals, _beams(result)))
        ),
    )
    return [with_setup(reading, result)]


def _stated(result: dict[str, Any], metric: str) -> dict[str, float]:
    matches = (
        (re.fullmatch(rf"(.+?)_(?:{metric})_ms", key), value) for key, value in result.items()
    )
    return distribution({match[1]: value for match, value in matches if match})


def _ramp(result: dict[str, Any]) -> str | None:
    if not result.get("ramp_up_strategy"):
        return None
    start, end = (number(result.get(f"ramp_up_{side}_rps")) for side in ("start", "end"))
    span = "" if start is None or end is None else f" from {start:g} to {end:g} req/s"
    return f"The rate ramped{span}, so its figures blend many loads and show no capacity."


def _bursts(result: dict[str, Any]) -> str | None:
    """Burstiness is the shape of a gamma distribution of gaps, so below 1 is burstier."""
    shape = float(result.get("burstiness") or 1)
    if shape == 1:
        return None
    kind = "burstier" if shape < 1 else "more even"
    return f"Arrivals were {kind} than Poisson (burstiness {shape:g}), which is not allowed for."


def _beams(result: dict[str, Any]) -> str | None:
    many = (whole(result.get("best_of")) or 1) > 1 or result.get("use_beam_search") is True
    return "Each request made several answers (best_of or beam search)." if many else None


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
    if not {"elapsed_time", "num_requests", "requests_per_second"} <= result.keys():
        return None
    # Its tokens_per_second counts prompts too, so output tokens a second stay unknown.
    step = Step(
        requests=whole(result["num_requests"]),
        throughput_rps=number(result["requests_per_second"]),
        duration_s=number(result["elapsed_time"]),
    )
    size = ratio(result.get("total_num_tokens"), result["num_requests"])
    dataset = f"offline, {float(f'{size:.2g}'):,.0f} tokens a request" if size else "offline"
    reading = Reading(
        tool="vllm bench throughput",
        step=step,
        model=text(result.get("model_id")),
        engine="vllm",
        dataset=dataset,
        total_tokens=size,
    )
    return [with_setup(reading, result)]
