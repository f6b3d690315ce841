"""Reads AIPerf's three exports: the JSON summary, the CSV summary and per-request JSON lines."""

import re
from collections.abc import Sequence
from typing import Any

from bench.core.errors import InputError
from bench.core.step import Step
from bench.formats import cells
from bench.formats.results.reading import (
    Reading,
    dig,
    distribution,
    integer,
    latencies,
    moment,
    number,
    request,
    text,
    with_requests,
)
from bench.formats.table import header_key, read_table

TOOL = "AIPerf"
_TO_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3, "sec": 1e3, "seconds": 1e3}
_TELEMETRY = re.compile(r"^.*GPU.Index.*", re.IGNORECASE | re.MULTILINE)
_CSV_STATISTICS = ("avg", "max", "p1", "p5", "p10", "p25", "p50", "p75", "p90", "p95", "p99")
_CSV_METRICS = (
    "time_to_first_token inter_token_latency request_latency input_sequence_length "
    "output_sequence_length request_count error_request_count request_throughput "
    "output_token_throughput benchmark_duration"
)


def _to_ms(metric: dict[str, Any]) -> float:
    """Returns the factor that converts a metric's values to milliseconds."""
    unit = metric.get("unit") or "ms"
    if unit not in _TO_MS:
        raise InputError(f"A latency is in {str(unit)[:20]!r}, which is not a unit of time.")
    return _TO_MS[unit]


def _step(metrics: dict[str, Any], rate: float | None = None, clients: int | None = None) -> Step:
    def latency(*names: str) -> dict[str, float]:
        statistics: dict[str, Any] = next(
            (metrics[name] for name in names if metrics.get(name)), {}
        )
        return distribution(statistics, _to_ms(statistics))

    def average(name: str) -> float | None:
        return number(dig(metrics, name, "avg"))

    succeeded, failed = (
        integer(average("request_count")),
        integer(average("error_request_count")) or 0,
    )
    return Step(
        rate=rate or None,
        concurrency=clients or None,
        requests=None if succeeded is None else succeeded + failed,
        failed=None if succeeded is None else failed,
        throughput_rps=average("request_throughput"),
        output_tokens_per_s=average("output_token_throughput"),
        input_tokens=average("input_sequence_length"),
        output_tokens=average("output_sequence_length"),
        # Its "inter-token latency" is a mean for each request, which is our TPOT.
        latency_ms=latencies(
            ttft=latency("time_to_first_token", "ttft"),
            tpot=latency("inter_token_latency"),
            e2e=latency("request_latency"),
        ),
        duration_s=average("benchmark_duration"),
    )


def read_summary(export: dict[str, Any]) -> list[Reading] | None:
    """Reads the JSON summary, or returns None if the object is not one."""
    metrics = export.get("records") if isinstance(export.get("records"), dict) else export
    if not isinstance(metrics, dict) or not isinstance(metrics.get("request_throughput"), dict):
        return None
    config = export.get("input_config") or {}
    phases = [phase for phase in config.get("phases") or () if phase.get("kind") != "warmup"]
    load = phases[-1] if phases else config.get("loadgen") or {}
    model = dig(config, "models", "items", 0, "name") or dig(config, "endpoint", "model_names", 0)
    warnings = []
    if dig(config, "loadgen", "request_cancellation_rate"):
        warnings.append("AIPerf cancelled some requests on purpose, and they count as failures.")
    if export.get("was_cancelled"):
        warnings.append("The test was stopped early, so its slowest requests may be missing.")
    reading = Reading(
        tool=TOOL,
        step=_step(
            metrics,
            number(load.get("rate") or load.get("request_rate")),
            integer(load.get("concurrency")),
        ),
        model=text(model),
        date=moment(export.get("start_time")),
        warnings=tuple(warnings),
    )
    return [reading]


def read_csv(name: str, content: str) -> list[Reading] | None:
    """Reads the CSV summary, or returns None if the text is not one.

    The file holds a table of distributions, then a table of single values, which fall under "avg".
    A third table, of GPU telemetry, is not used, as it lists every GPU in the machine.
    """
    content = _TELEMETRY.split(content, maxsplit=1)[0]
    columns = {column: (column,) for column in ("metric", *_CSV_STATISTICS)}
    table = read_table(name, content, columns, required=["metric", "avg"])
    if table is None:
        return None
    names = {header_key(metric): metric for metric in _CSV_METRICS.split()}
    metric_rows = [(line, row) for line, row in table.rows if header_key(row["metric"]) in names]
    filled_cells = [
        (line, row, key)
        for line, row in metric_rows
        for key in _CSV_STATISTICS
        if row.get(key, "N/A") not in ("", "N/A")
    ]
    values = cells.numbers(
        [(f"{name}, line {line}, {key}", row[key]) for line, row, key in filled_cells]
    )
    metrics: dict[str, Any] = {}
    for (_, row, key), value in zip(filled_cells, values, strict=True):
        unit = re.search(r"\((.*)\)", row["metric"])
        metric_name = names[header_key(row["metric"])]
        statistics = metrics.setdefault(metric_name, {"unit": unit and unit[1].lower()})
        statistics[key] = value
    return [Reading(tool=TOOL, step=_step(metrics))] if metrics else None


def read_requests(lines: Sequence[Any]) -> list[Reading] | None:
    """Reads the per-request JSON lines as one step, or returns None if they are something else."""
    if dig(lines, 0, "metadata", "request_start_ns") is None:
        return None
    lines = [line for line in lines if line["metadata"].get("benchmark_phase") != "warmup"]
    origin_ns = min(line["metadata"]["request_start_ns"] for line in lines)

    def seconds(metrics: dict[str, Any], *names: str) -> float | None:
        metric = next((metrics[name] for name in names if name in metrics), None)
        return metric and metric["value"] * _to_ms(metric) / 1000

    rows = []
    for line in lines:
        metrics = line.get("metrics") or {}
        rows.append(
            request(
                (line["metadata"]["request_start_ns"] - origin_ns) / 1e9,
                seconds(metrics, "time_to_first_token", "ttft"),
                seconds(metrics, "request_latency"),
                dig(metrics, "input_sequence_length", "value"),
                dig(metrics, "output_sequence_length", "value"),
                failed=bool(line.get("error") or line["metadata"].get("was_cancelled")),
            )
        )
    return [Reading(tool=TOOL, step=with_requests(Step(), rows), date=moment(origin_ns / 1e9))]
