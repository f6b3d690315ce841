"""A plain table of results: one row a step, and a blank for what is not known."""

import itertools
import re
from typing import Any

from bench.core.errors import InputError
from bench.core.setups import Precision
from bench.core.step import Step
from bench.formats import cells, units
from bench.formats.results.reading import Reading, check_order, latencies, text
from bench.formats.table import Table, header_key, read_table
from bench.formats.units import Unit

TOOL = "a table"
TEMPLATE = (
    "model,gpu,precision,workload,input tokens,output tokens,rate (req/s),concurrency,requests,"
    "failed,throughput (req/s),output tokens/s,TTFT p50 (ms),TTFT p95 (ms),TTFT p99 (ms),"
    "TPOT p50 (ms),TPOT p95 (ms),TPOT p99 (ms),E2E p50 (ms),E2E p95 (ms),E2E p99 (ms)\r\n"
)
_TEXTS = {
    "model": ("model", "modelname", "modelid"),
    "gpu": ("gpu", "gpuname", "hardware"),
    "precision": ("precision", "quantisation", "quantization"),
    "workload": ("workload", "dataset"),
    "vllm": ("vllm", "vllmversion"),
}
_RATES = {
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
_COUNTS = {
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
_LATENCIES = {
    f"{metric} {rank}": tuple(
        "".join(order)
        for words in itertools.product(names, ranks, ("", "ms", "s"))
        for order in itertools.permutations(words)
    )
    for metric, names in _METRICS.items()
    for rank, ranks in _RANKS.items()
}
_COLUMNS = _TEXTS | _RATES | _COUNTS | _LATENCIES
_SPELLINGS = {spelling for spellings in _COLUMNS.values() for spelling in spellings}
_COUNTED = {
    "concurrency": ("clients", "requests"),
    "input_tokens": ("tokens",),
    "output_tokens": ("tokens",),
    "output_tokens_per_s": ("tokens",),
    "offline": ("tokens",),
}
"""What each column may be counted in, if not requests."""
_BURSTS = ("inf", "+inf", "infinity", "∞", "burst")
_PRECISIONS: dict[Precision, str] = {
    "int4": "int4|w4a16|awq|gptq|4bit",
    "fp8": "fp8",
    "16-bit": "16bit|bf16|fp16|b?float16",
}
_BLANKS = ("", "-", "–", "—", "n/a", "na", "null", "none", "?", "unknown")


def read(name: str, content: str) -> list[Reading] | None:
    table = read_table(name, content, _COLUMNS, [], at_least=2, key=_key)
    if table is None or not table.headers.keys() & (_RATES.keys() | _LATENCIES.keys()):
        return None
    figures: list[dict[str, float]] = [{} for _ in table.rows]
    for column in (column for column in table.headers if column not in _TEXTS):
        _read_column(table, column, figures)
    ignored = f"These columns were not understood and left out: {', '.join(table.ignored)[:300]}."
    readings = []
    above: dict[str, str] = {}
    for (line, row), values in zip(table.rows, figures, strict=True):
        if row.get("model") == "":  # as merged cells are saved
            row |= {x: above[x] for x in _TEXTS if x in above and not row[x]}
        above = row
        try:
            readings.append(_reading(row, values, (ignored,) * bool(table.ignored)))
        except InputError as error:
            raise InputError(f"{name}, line {line}: {error}") from error
    return readings


def _key(header: str) -> str:
    """Its unit tells a throughput in tokens from one in requests, which may stand beside it."""
    name, written = units.split_header(header)
    key = header_key(header) if header_key(header) in _SPELLINGS else header_key(name)
    in_tokens = any(u and u.of == "tokens" and u.is_rate for u in map(units.parse, written))
    if in_tokens and key in ("throughput", "outputtokens", "output", ""):
        return "outputtokenss"
    return key


def _read_column(table: Table, column: str, figures: list[dict[str, float]]) -> None:
    """Adds each cell to its row's figures."""
    header, blanks = table.headers[column], _BLANKS + (_BURSTS if column == "rate" else ())
    usual = units.of_header(f"{table.name}, {header}", header)
    if column in _LATENCIES and not any(usual):  # as in ttft_ms_p99
        words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower())
        usual = next((Unit("time", units.SECONDS[x]) for x in words if x in ("ms", "s")), usual)
    rows = zip(table.cells(column), figures, strict=True)
    filled = [(cell, row) for cell, row in rows if cell[1].lower() not in blanks]
    counts = column in _COUNTS and not usual.is_rate and usual.of != "percent"
    found = cells.amounts([cell for cell, _ in filled], usual, table.decimal_mark, counts=counts)
    for ((where, cell), row), value, unit in zip(filled, *found, strict=True):
        field, scale = _meaning(f"{where}: {cell[:40]!r}", column, unit)
        if field in row:
            raise InputError(f"{where}: another column gives the same figure. Keep one.")
        row[field] = value * scale


def _meaning(cell: str, column: str, unit: Unit) -> tuple[str, float]:
    """The figure that a number in this unit gives, and the factor to that figure's own unit."""
    if column in _LATENCIES:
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
    counted = _COUNTED.get(column, ("requests",))
    if unit.of not in ("", *counted) or (unit.is_rate and column not in _RATES):
        wanted = f"{counted[0]} a second" if column in _RATES else f"a count of {counted[0]}"
        raise InputError(f"{cell} has the wrong unit. This column holds {wanted}.")
    return column, 1 / (unit.seconds or 1)


def _failed(share: float, requests: float | None) -> float:
    if share > 1:
        raise InputError("More than 100% of the requests cannot fail.")
    if share and not requests:
        raise InputError('A percentage of failures needs a "requests" column beside it.')
    return share * (requests or 0)


def _reading(row: dict[str, str], values: dict[str, Any], warnings: tuple[str, ...]) -> Reading:
    if not values.keys() & (_RATES.keys() | _LATENCIES.keys()):
        raise InputError("The row has no rate, throughput or latency.")
    if any(
        header_key(row.get(column, "")) in ("total", "sum", "average", "mean") for column in _TEXTS
    ):
        raise InputError("This row sums up the others. Remove it.")
    if "failed_share" in values:
        values["failed"] = _failed(values["failed_share"], values.get("requests"))
    stated = {m: {r: values[f"{m} {r}"] for r in _RANKS if f"{m} {r}" in values} for m in _METRICS}
    check_order(latencies(**stated))
    counts = {
        field: round(values[field])
        for field in ("concurrency", "requests", "failed")
        if field in values
    }
    figures = {
        f: values.get(f)
        for f in ("rate", "throughput_rps", "output_tokens_per_s", "input_tokens", "output_tokens")
    }
    fields: dict[str, Any] = counts | figures
    spelt = header_key(row.get("precision", ""))
    return Reading(
        tool=TOOL,
        step=Step(latency_ms=latencies(**stated), **fields),
        model=text(row.get("model")),
        gpu=text(row.get("gpu")),
        precision=next(
            (p for p, pattern in _PRECISIONS.items() if re.search(pattern, spelt)), None
        ),
        engine="vllm" if row.get("vllm") else None,
        engine_version=text(row.get("vllm")),
        dataset=text(row.get("workload")),
        label=None if spelt in ("int4", "fp8", "16bit") else text(row.get("precision")),
        offline_tokens_per_s=values.get("offline"),
        warnings=warnings,
    )
