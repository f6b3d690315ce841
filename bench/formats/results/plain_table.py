"""Reads a user's own table of results, with one row for each step and blanks for unknowns."""

import itertools
import re
from typing import Any

from bench.core.errors import InputError
from bench.core.setups import Precision
from bench.core.step import Step
from bench.formats import cells, units
from bench.formats.results.reading import Reading, check_order, latencies, text
from bench.formats.table import ParsedTable, header_key, read_table
from bench.formats.units import Unit

TOOL = "a table"
TEMPLATE = (
    "model,gpu,precision,workload,input tokens,output tokens,rate (req/s),concurrency,requests,"
    "failed,throughput (req/s),output tokens/s,TTFT p50 (ms),TTFT p95 (ms),TTFT p99 (ms),"
    "TPOT p50 (ms),TPOT p95 (ms),TPOT p99 (ms),E2E p50 (ms),E2E p95 (ms),E2E p99 (ms)\r\n"
)
_TEXT_COLUMNS = {
    "model": ("model", "modelname", "modelid"),
    "gpu": ("gpu", "gpuname", "hardware"),
    "precision": ("precision", "quantisation", "quantization"),
    "workload": ("workload", "dataset"),
    "vllm": ("vllm", "vllmversion"),
}
_RATE_COLUMNS = {
    "rate": ("rate", "raterps", "offeredrps", "requestrate", "offeredload", "qps"),
    "throughput_rps": (
        "throughput",
        "throughputrps",
        "throughputreqs",
        "requestthroughput",
        "reqs",
        "rps",
    ),
    "output_tokens_per_s": (
        "outputtokenss",
        "outputtokenspers",
        "outputtokenspersecond",
        "outputthroughput",
        "outputtokenthroughput",
    ),
    "offline": ("offlineoutputtokenspers",),
}
_COUNT_COLUMNS = {
    "concurrency": ("concurrency", "clients"),
    "requests": ("requests",),
    "failed": ("failed", "failures", "errors"),
    "input_tokens": ("inputtokens", "prompttokens"),
    "output_tokens": ("outputtokens",),
}
_METRICS = {"ttft": ("ttft",), "tpot": ("tpot",), "e2e": ("e2e", "e2el", "endtoend", "e2elatency")}
_RANKS = {"mean": ("mean", "avg"), "p50": ("p50", "median")} | {
    rank: (header_key(rank),) for rank in ("p75", "p90", "p95", "p99", "p99.9")
}
_LATENCY_COLUMNS = {
    f"{metric} {rank}": tuple(
        "".join(order)
        for words in itertools.product(names, ranks, ("", "ms", "s"))
        for order in itertools.permutations(words)
    )
    for metric, names in _METRICS.items()
    for rank, ranks in _RANKS.items()
}
_COLUMNS = _TEXT_COLUMNS | _RATE_COLUMNS | _COUNT_COLUMNS | _LATENCY_COLUMNS
_SPELLINGS = {spelling for spellings in _COLUMNS.values() for spelling in spellings}
_ALLOWED_UNITS = {
    "concurrency": ("clients", "requests"),
    "input_tokens": ("tokens",),
    "output_tokens": ("tokens",),
    "output_tokens_per_s": ("tokens",),
    "offline": ("tokens",),
}
"""What each column may be counted in, if not requests."""
_INFINITE_RATES = ("inf", "+inf", "infinity", "∞", "burst")
_PRECISIONS: dict[Precision, str] = {
    "int4": "int4|w4a16|awq|gptq|4bit",
    "fp8": "fp8",
    "16-bit": "16bit|bf16|fp16|b?float16",
}
_BLANKS = ("", "-", "–", "—", "n/a", "na", "null", "none", "?", "unknown")


def read(name: str, content: str) -> list[Reading] | None:
    """Returns a reading for each row, or None if the text is not a table of results."""
    table = read_table(name, content, _COLUMNS, [], at_least=2, key=_key)
    if table is None or not table.headers.keys() & (_RATE_COLUMNS.keys() | _LATENCY_COLUMNS.keys()):
        return None
    figures: list[dict[str, float]] = [{} for _ in table.rows]
    for column in table.headers:
        if column not in _TEXT_COLUMNS:
            _read_column(table, column, figures)
    ignored = f"Sizeup did not recognise or use these columns: {', '.join(table.ignored)[:300]}."
    warnings = (ignored,) if table.ignored else ()
    readings = []
    row_above: dict[str, str] = {}
    for (line, row), values in zip(table.rows, figures, strict=True):
        if row.get("model") == "":  # a merged cell is saved only in its first row
            row |= {
                key: row_above[key] for key in _TEXT_COLUMNS if key in row_above and not row[key]
            }
        row_above = row
        try:
            readings.append(_reading(row, values, warnings))
        except InputError as error:
            raise InputError(f"{name}, line {line}: {error}") from error
    return readings


def _key(header: str) -> str:
    """Returns the key by which a header is matched to a column.

    The unit tells a throughput in tokens from one in requests, as a table may have both.
    """
    name, unit_texts = units.split_header(header)
    key = header_key(header) if header_key(header) in _SPELLINGS else header_key(name)
    in_tokens = any(
        unit and unit.of == "tokens" and unit.is_rate for unit in map(units.parse, unit_texts)
    )
    if in_tokens and key in ("throughput", "outputtokens", "output", ""):
        return "outputtokenss"
    return key


def _read_column(table: ParsedTable, column: str, figures: list[dict[str, float]]) -> None:
    """Adds each of a column's cells to the figures of its row."""
    header, blanks = table.headers[column], _BLANKS + (_INFINITE_RATES if column == "rate" else ())
    column_unit = units.of_header(f"{table.name}, {header}", header)
    if column in _LATENCY_COLUMNS and not any(column_unit):  # as in ttft_ms_p99
        words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower())
        column_unit = next(
            (Unit("time", units.SECONDS[word]) for word in words if word in ("ms", "s")),
            column_unit,
        )
    rows = zip(table.cells(column), figures, strict=True)
    filled = [(cell, row) for cell, row in rows if cell[1].lower() not in blanks]
    counts = column in _COUNT_COLUMNS and not column_unit.is_rate and column_unit.of != "percent"
    values, cell_units = cells.amounts(
        [cell for cell, _ in filled], column_unit, table.decimal_mark, counts=counts
    )
    for ((where, cell), row), value, unit in zip(filled, values, cell_units, strict=True):
        field, scale = _field_and_scale(f"{where}: {cell[:40]!r}", column, unit)
        if field in row:
            raise InputError(f"{where}: another column gives the same figure. Keep one.")
        row[field] = value * scale


def _field_and_scale(cell: str, column: str, unit: Unit) -> tuple[str, float]:
    """Returns the field that a number in this unit fills, and the factor that converts it."""
    if column in _LATENCY_COLUMNS:
        if not any(unit):
            raise InputError(
                f"{cell} could be seconds or milliseconds. Add (ms) or (s) to the header."
            )
        if unit.of == "time" and unit.seconds:
            return column, unit.seconds * 1000
        raise InputError(f"{cell} is a latency, so its unit must be a time, such as ms.")
    if column == "failed" and unit == Unit("percent"):
        return "failed_share", 0.01
    if unit.is_rate and unit.of == "tokens" and column in ("throughput_rps", "output_tokens"):
        column = "output_tokens_per_s"
    elif unit.is_rate and column == "requests":
        column = "throughput_rps"
    allowed_units = _ALLOWED_UNITS.get(column, ("requests",))
    if unit.of not in ("", *allowed_units) or (unit.is_rate and column not in _RATE_COLUMNS):
        expected = (
            f"{allowed_units[0]} a second"
            if column in _RATE_COLUMNS
            else f"a count of {allowed_units[0]}"
        )
        raise InputError(f"{cell} has the wrong unit. This column holds {expected}.")
    return column, 1 / (unit.seconds or 1)


def _failed_count(share: float, requests: float | None) -> float:
    """Returns the number of failed requests, from their share of all requests."""
    if share > 1:
        raise InputError("More than 100% of the requests cannot fail.")
    if share and not requests:
        raise InputError('A percentage of failures needs a "requests" column beside it.')
    return share * (requests or 0)


def _reading(row: dict[str, str], values: dict[str, Any], warnings: tuple[str, ...]) -> Reading:
    if not values.keys() & (_RATE_COLUMNS.keys() | _LATENCY_COLUMNS.keys()):
        raise InputError("The row has no rate, throughput or latency.")
    if any(
        header_key(row.get(column, "")) in ("total", "sum", "average", "mean")
        for column in _TEXT_COLUMNS
    ):
        raise InputError("This row sums up the others. Remove it.")
    if "failed_share" in values:
        values["failed"] = _failed_count(values["failed_share"], values.get("requests"))
    latency_ms = {}
    for metric in _METRICS:
        columns = {rank: f"{metric} {rank}" for rank in _RANKS}
        latency_ms[metric] = {rank: values[key] for rank, key in columns.items() if key in values}
    check_order(latencies(**latency_ms))
    counts = {
        field: round(values[field])
        for field in ("concurrency", "requests", "failed")
        if field in values
    }
    figures = {
        field: values.get(field)
        for field in (
            "rate",
            "throughput_rps",
            "output_tokens_per_s",
            "input_tokens",
            "output_tokens",
        )
    }
    fields: dict[str, Any] = counts | figures
    precision_key = header_key(row.get("precision", ""))
    return Reading(
        tool=TOOL,
        step=Step(latency_ms=latencies(**latency_ms), **fields),
        model=text(row.get("model")),
        gpu=text(row.get("gpu")),
        precision=next(
            (
                precision
                for precision, pattern in _PRECISIONS.items()
                if re.search(pattern, precision_key)
            ),
            None,
        ),
        engine="vllm" if row.get("vllm") else None,
        engine_version=text(row.get("vllm")),
        dataset=text(row.get("workload")),
        label=None if precision_key in ("int4", "fp8", "16bit") else text(row.get("precision")),
        offline_tokens_per_s=values.get("offline"),
        warnings=warnings,
    )
