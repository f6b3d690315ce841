"""Defines `Reading`, one load level from a result file, and the helpers that readers share."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.request_records import Record, Records
from bench.core.setups import EngineSettings, Precision
from bench.core.sla import METRIC_NAMES, Metric
from bench.core.step import Step
from bench.formats.text import check_rows
from bench.stats.percentiles import summary
from bench.stats.step_summary import open_loop_step

_SPELLINGS = {
    "mean": "mean",
    "avg": "mean",
    "median": "p50",
    "max": "p100",
    "p999": "p99.9",
    "p001": "p0.1",
}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a result file says about one load level: the step, and the set-up that was measured."""

    tool: str
    step: Step
    file: str = ""
    model: str | None = None
    gpu: str | None = None
    precision: Precision | None = None
    engine: str | None = None
    engine_version: str | None = None
    dataset: str | None = None
    label: str | None = None
    """Readings that their author named differently are never one run."""
    date: datetime | None = None
    offline_tokens_per_s: float | None = None
    warnings: tuple[str, ...] = ()
    sums_up_others: bool = False
    """Whether it is a summary over several loads, which is used only if they are missing."""
    cards: int | None = None
    settings: EngineSettings = field(default_factory=EngineSettings)
    traits: tuple[str, ...] = ()
    """Other details of the set-up, in the file's words. With the label, they name its variant."""
    tuning: tuple[str, ...] = ()
    """Minor settings, which become traits only where two readings differ in them."""
    unused: tuple[tuple[str, str], ...] = ()
    """Fields that its author added, and whose meaning is not known."""
    arrivals: str | None = None
    """A sentence on how requests arrived, if that was not the tool's usual way."""
    total_tokens: float | None = None
    """The tokens in one request, where the file does not tell prompt from answer."""
    printed: bool = False
    """Whether it came from the tool's console output, whose figures are rounded."""

    @property
    def folder(self) -> PurePath:
        return PurePath(self.file).parent


def dig(document: Any, *path: str | int) -> Any:
    """Returns the value at a path of keys and indices in a JSON document, or else None."""
    for key in path:
        try:
            document = document[key]
        except (KeyError, IndexError, TypeError):
            return None
    return document


def number(value: Any) -> float | None:
    """Returns a value as a float, or None if it is missing, a boolean, infinite or NaN."""
    if value is None or isinstance(value, bool):
        return None
    parsed = float(value)
    return parsed if math.isfinite(parsed) else None


def integer(value: Any) -> int | None:
    """Returns a value rounded to an integer, or None where `number` gives None."""
    parsed = number(value)
    return None if parsed is None else round(parsed)


def ratio(top: Any, bottom: Any) -> float | None:
    """Returns `top / bottom`, or None if either is missing or `bottom` is zero."""
    numerator, denominator = number(top), number(bottom)
    return numerator / denominator if numerator is not None and denominator else None


def text(value: Any) -> str | None:
    """Returns a string as one line of up to 300 characters, or None if it is blank or not text."""
    if not isinstance(value, str):
        return None
    return " ".join(value.encode(errors="replace").decode().split())[:300] or None


def moment(value: Any) -> datetime | None:
    """Parses a Unix time or an ISO date, in UTC unless it names a zone, or else returns None."""
    try:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value, UTC)
        parsed = datetime.fromisoformat(re.sub(r"^(\d{8})-", r"\1T", value))
    except (TypeError, ValueError, OverflowError, OSError):
        return None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def rank_name(key: str) -> str | None:
    """Returns Sizeup's name for a statistic, such as "p50" for "median".

    It returns None for anything but a mean or a percentile.
    """
    if key in _SPELLINGS:
        return _SPELLINGS[key]
    match = re.fullmatch(r"p(100|\d\d?(?:\.\d+)?)(?:\.0)?", key)
    return f"p{float(match[1]):g}" if match else None


def distribution(statistics: Mapping[str, Any] | None, to_ms: float = 1) -> dict[str, float]:
    """Returns the mean and percentiles among a tool's statistics, each multiplied by `to_ms`."""
    by_rank = {}
    # Sorted, so that a run's id does not depend on the order of a file's keys.
    for key, value in sorted((statistics or {}).items()):
        rank = rank_name(key)
        if rank and (latency := number(value)) is not None:
            by_rank[rank] = latency * to_ms
    return by_rank


def latencies(**by_metric: dict[str, float]) -> dict[Metric, dict[str, float]]:
    """Returns the distributions of the metrics that were measured.

    Tools write all zeros for one that was not, as when a run did not stream.
    """
    return {
        metric: by_metric[metric]
        for metric in METRIC_NAMES
        if any(by_metric.get(metric, {}).values())
    }


def check_order(stated: dict[Metric, dict[str, float]]) -> None:
    """Raises an `InputError` if a lower percentile exceeds a higher one, as after a typing slip."""
    for metric, figures in stated.items():
        by_rank = sorted((float(rank[1:]), ms) for rank, ms in figures.items() if rank != "mean")
        if by_rank != sorted(by_rank, key=lambda pair: pair[1]):
            name = METRIC_NAMES[metric]
            raise InputError(
                f"A lower percentile of {name} is above a higher one. Check the units."
            )


def request(
    start_s: float,
    ttft_s: float | None,
    e2e_s: float | None,
    input_tokens: Any,
    output_tokens: Any,
    failed: bool,
    queued_s: float = 0.0,
) -> Record:
    """Builds the record of one request from its start time and its latencies.

    `queued_s` is time spent waiting in the client, which counts as latency in an open loop.
    """
    if not failed and (ttft_s is None or e2e_s is None or not 0 <= ttft_s <= e2e_s + 1e-6):
        raise InputError("A request's first token comes after its last, or has no time.")
    if failed:
        first_token_s = last_token_s = math.nan
    else:
        first_token_s = start_s + (ttft_s or 0)
        last_token_s = start_s + max(e2e_s or 0, ttft_s or 0)
    tokens_in, tokens_out = (number(tokens) or math.nan for tokens in (input_tokens, output_tokens))
    done_s = start_s + max(e2e_s or 0, 0)
    return Record(
        start_s - queued_s,
        start_s,
        first_token_s,
        last_token_s,
        done_s,
        tokens_in,
        tokens_out,
        math.nan,
        "failed" if failed else "",
    )


def with_requests(step: Step, rows: Iterable[tuple[Any, ...]]) -> Step:
    """Attaches per-request records to a step, unless their number differs from the step's.

    Throughputs, lengths and latencies that the file states are kept. The records fill the gaps.
    """
    records = Records.of(rows)
    check_rows("The result", len(records))
    if not len(records) or step.requests not in (None, len(records)):
        return step
    origin_s = float(records["scheduled_s"][0])
    for column in Record._fields[:5]:
        records.table[column] -= origin_s
    succeeded = records.succeeded()
    duration_s = float(records["done_s"].max())
    derived = {metric: summary(succeeded.latency_ms(metric)) for metric in METRIC_NAMES}
    overloaded = False
    if step.rate and len(succeeded):
        sending_s, fastest_s = (
            len(records) / step.rate,
            float(succeeded.latency_ms("e2e").min()) / 1000,
        )
        overloaded = open_loop_step(
            records, step.rate, sending_s, (0, duration_s), fastest_s
        ).overloaded

    def mean(column: str) -> float | None:
        return summary(succeeded[column]).get("mean")

    throughput = step.throughput_rps or ratio(len(succeeded), duration_s)
    return replace(
        step,
        requests=len(records),
        failed=len(records) - len(succeeded),
        throughput_rps=throughput,
        output_tokens_per_s=step.output_tokens_per_s
        or number((throughput or 0) * (mean("output_tokens") or math.nan)),
        input_tokens=step.input_tokens or mean("input_tokens"),
        output_tokens=step.output_tokens or mean("output_tokens"),
        latency_ms=latencies(
            **{metric: derived[metric] | step.latency_ms.get(metric, {}) for metric in METRIC_NAMES}
        ),
        overloaded=overloaded,
        duration_s=step.duration_s or duration_s,
        records=records,
    )
