"""Reads the few figures that matter from vLLM's /metrics."""

import math
import re
from collections import defaultdict
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from bench.measure.address import Address

# The page is 65 KB of histograms. Parsing it whole would stall the load generator's thread.
_WANTED = re.compile(
    r"^vllm:(?:num_requests_(?:running|waiting)|(?:kv|gpu)_cache_usage_perc|num_preemptions_total"
    r"|prefix_cache_(?:hits|queries)_total)[{ ].*$",
    re.MULTILINE,
)
_KV_CACHE_SIZE = re.compile(
    r'^vllm:cache_config_info.*[{,]kv_cache_size_tokens="([1-9]\d{0,11})"', re.MULTILINE
)
_BLOCK_SIZE = re.compile(r'^vllm:cache_config_info.*[{,]block_size="([1-9]\d{0,5})"', re.MULTILINE)


class EngineReading(NamedTuple):
    """vLLM's gauges and counters at one moment. What it does not report is None."""

    running: float | None = None
    waiting: float | None = None
    kv_cache_pct: float | None = None
    preemptions: float | None = None
    cache_hits: float | None = None
    cache_queries: float | None = None


def parse_metrics(text: str) -> EngineReading:
    values: dict[str, list[float]] = defaultdict(list)
    for family in text_string_to_metric_families("\n".join(_WANTED.findall(text))):
        for sample in family.samples:
            if math.isfinite(sample.value):
                values[sample.name.removeprefix("vllm:")].append(sample.value)
    totals = {name: sum(by_engine) for name, by_engine in values.items()}
    usage = values["kv_cache_usage_perc"] or values["gpu_cache_usage_perc"]
    return EngineReading(
        totals.get("num_requests_running"),
        totals.get("num_requests_waiting"),
        100 * max(usage) if usage else None,
        totals.get("num_preemptions_total"),
        totals.get("prefix_cache_hits_total"),
        totals.get("prefix_cache_queries_total"),
    )


def parse_kv_cache_tokens(text: str) -> int | None:
    """Returns the KV cache's size in tokens, over all the server's engines.

    Older vLLM gives only blocks, which mislead for hybrid models, so the result is then None.
    """
    sizes = _KV_CACHE_SIZE.findall(text)
    return sum(map(int, sizes)) if sizes else None


def read_metrics(address: Address) -> EngineReading:
    """Fetches and parses /metrics. Every figure is None if the server has no such page."""
    try:
        return parse_metrics(_page(address))
    except ValueError:
        return EngineReading()


def read_kv_cache(address: Address) -> tuple[int | None, int | None]:
    """Returns the size of the KV cache and the size of one of its blocks, both in tokens."""
    page = _page(address)
    block_size = _BLOCK_SIZE.search(page)
    return parse_kv_cache_tokens(page), int(block_size[1]) if block_size else None


def _page(address: Address) -> str:
    try:
        status, body = address.get("/metrics", timeout_s=2)
    except (OSError, ValueError):
        return ""
    return body.decode(errors="replace") if status == 200 else ""
