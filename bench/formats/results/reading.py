"""What a reader makes of one load level in a file, and helpers for getting there."""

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
    cards: int | None = None
    settings: EngineSettings = field(default_factory=EngineSettings)
    traits: tuple[str, ...] = ()
    """More of its set-up, in the file's words. With the label they are the run's variant."""
    tuning: tuple[str, ...] = ()
    """Likewise, but worth naming only where two readings differ in it."""
    unused: tuple[tuple[str, str], ...] = ()
    """Fields that its author added, and whose meaning is not known."""
    arrivals: str | None = None
    """Where they are not the tool's usual ones."""
    total_tokens: float | None = None
    """For a request, where the file does not tell prompt from answer."""
    printed: bool = False

    @property
    def folder(self) -> PurePath:
        return PurePath(self.file).parent


def dig(document: Any, *path: str | int) -> Any:
    for key in path:
        try:
            document = document[key]
        except (KeyError, IndexError, TypeError):
            return None
    return document


def number(value: Any) -> float | None:
    """None for a missing or infinite figure, which tools write in several ways."""
    if value is None or isinstance(value, bool):
        return None
    found = float(value)
    return found if math.isfinite(found) else None


def whole(value: Any) -> int | None:
    found = number(value)
    return None if found is None else round(found)


def ratio(top: Any, bottom: Any) -> float | None:
    over, under = number(top), number(bottom)
    return over / under if over is not None and under else None


def text(value: Any) -> str | None:
    if not isinstance(value, str):
        return None
    return " ".join(value.encode(errors="replace").decode().split())[:300] or None


def moment(value: Any) -> datetime | None:
    try:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value, UTC)
        found = datetime.fromisoformat(re.sub(r"^(\d{8})-", r"\1T", value))
    except (TypeError, ValueError, OverflowError, OSError):
        return None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def rank_name(key: str) -> str | None:
    """Our name for a tool's name of a statistic, if it is a mean or a percentile."""
    if key in _SPELLINGS:
        return _SPELLINGS[key]
    match = re.fullmatch(r"p(100|\d\d?(?:\.\d+)?)(?:\.0)?", key)
    return f"p{float(match[1]):g}" if match else None


def distribution(statistics: Mapping[str, Any] | None, to_ms: float = 1) -> dict[str, float]:
    # Sorted, so that a run's id does not depend on the order of a file's keys.
    found = ((rank_name(key), value) for key, value in sorted((statistics or {}).items()))
    return {name: ms * to_ms for name, value in found if name and (ms := number(value)) is not None}


def latencies(**by_metric: dict[str, float]) -> dict[Metric, dict[str, float]]:
    """All zeros is how tools write "not measured", as when a run did not stream."""
    return {m: by_metric[m] for m in METRIC_NAMES if any(by_metric.get(m, {}).values())}


def check_order(stated: dict[Metric, dict[str, float]]) -> None:
    """For figures that a person typed."""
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
    """`queued_s` is time spent in the client, which counts as latency in an open loop."""
    if not failed and (ttft_s is None or e2e_s is None or not 0 <= ttft_s <= e2e_s + 1e-6):
        raise InputError("A request's first token comes after its last, or has no time.")
    first, last = (
        (math.nan, math.nan)
        if failed
        else (start_s + (ttft_s or 0), start_s + max(e2e_s or 0, ttft_s or 0))
    )
    tokens_in, tokens_out = (number(tokens) or math.nan for tokens in (input_tokens, output_tokens))
    done_s = start_s + max(e2e_s or 0, 0)
    return Record(
        start_s - queued_s,
        start_s,
        first,
        last,
        done_s,
        tokens_in,
        tokens_out,
        math.nan,
        "failed" * failed,
    )


def with_requests(step: Step, rows: Iterable[tuple[Any, ...]]) -> Step:
    """Keeps the rows if they are all there. What the file states stands; they fill the gaps."""
    records = Records.of(rows)
    check_rows("The result", len(records))
    if not len(records) or step.requests not in (None, len(records)):
        return step
    origin_s = float(records["scheduled_s"][0])
    for column in Record._fields[:5]:
        records.table[column] -= origin_s
    good = records.succeeded()
    duration_s = float(records["done_s"].max())
    derived = {metric: summary(good.latency_ms(metric)) for metric in METRIC_NAMES}
    overloaded = False
    if step.rate and len(good):
        sending_s, alone_s = len(records) / step.rate, float(good.latency_ms("e2e").min()) / 1000
        overloaded = open_loop_step(
            records, step.rate, sending_s, (0, duration_s), alone_s
        ).overloaded

    def mean(column: str) -> float | None:
        return summary(good[column]).get("mean")

    throughput = step.throughput_rps or ratio(len(good), duration_s)
    return replace(
        step,
        requests=len(records),
        failed=len(records) - len(good),
        throughput_rps=throughput,
        output_tokens_per_s=step.output_tokens_per_s
        or number((throughput or 0) * (mean("output_tokens") or math.nan)),
        input_tokens=step.input_tokens or mean("input_tokens"),
        output_tokens=step.output_tokens or mean("output_tokens"),
        latency_ms=latencies(**{m: derived[m] | step.latency_ms.get(m, {}) for m in METRIC_NAMES}),
        overloaded=overloaded,
        duration_s=step.duration_s or duration_s,
        records=records,
    )
