"""Traces of arrivals and lengths: public ones, and gateways' logs, as a table or JSON lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bench.core.errors import InputError, check_range
from bench.core.workload import MAX_TOKENS, TraceRow
from bench.formats import cells, units
from bench.formats.table import Table, header_key, read_table

# In order of preference: a log's own timestamp may be when the request ended.
_TIMES = "starttime startedat arrivaltime arrivedat timestamp time created createdat datetime ts"
_INPUTS = "contexttokens requesttokens inputlength inputtokens prompttokens numprefilltokens"
_OUTPUTS = (
    "generatedtokens responsetokens outputlength outputtokens completiontokens numdecodetokens"
)
_PARENTS = ("", "usage", "response", "responseusage", "responsebody", "responsebodyusage")


def _nested(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(parent + name for name in names for parent in _PARENTS)


COLUMNS = {
    "time": _nested(name + unit for name in _TIMES.split() for unit in ("", *units.SECONDS)),
    "input": _nested(_INPUTS.split()),
    "output": _nested(_OUTPUTS.split()),
}
_CLUES = {"date": ("date",), "mooncake": ("hashids",)}
"""Columns that only help to read the time."""


def trace_from_csv(name: str, text: str) -> tuple[TraceRow, ...] | None:
    table = read_table(name, text, COLUMNS | _CLUES, required=list(COLUMNS))
    return _trace(table) if table else None


def trace_from_json(name: str, items: Sequence[tuple[str, Any]]) -> tuple[TraceRow, ...] | None:
    table = _json_table(name, items, list(COLUMNS))
    return _trace(table) if table else None


def times_of(name: str, items: Sequence[tuple[str, Any]]) -> list[float] | None:
    """Each JSON item's moment in seconds, in the file's order. None if they have no time."""
    table = _json_table(name, items, ["time"])
    return _times(table) if table else None


def times_in_log(name: str, text: str) -> list[float] | None:
    """The same for a table in which each row is a request. None for any other table."""
    columns = COLUMNS | _CLUES | {"id": ("requestid",)}
    for sign in ("input", "output", "id"):
        if table := read_table(name, text, columns, required=["time", sign]):
            return once_each(_times(table), [row.get("id") for _, row in table.rows])
    return None


def once_each(times: Sequence[float], request_ids: Sequence[object]) -> list[float]:
    """A log may have a line for a request's start and another for its end."""
    first: dict[object, float] = {}
    for line, (at, request_id) in enumerate(zip(times, request_ids, strict=True)):
        key = str(request_id) if request_id and request_id != "-" else line
        first[key] = min(at, first.get(key, at))
    return list(first.values())


def are_requests(item: Any) -> bool:
    """Whether a log that starts with this JSON item has one for each request, and not totals."""
    keys = {header_key("".join(path)) for path in _paths(item)}
    signs = {"id", "requestid", "messages", "prompt", "body", "request", "usage"}
    has_sign = keys & {*signs, *COLUMNS["input"], *COLUMNS["output"]}
    return bool(has_sign) and not keys & {"requests", "rps", "count"}


def used_headers(headers: Iterable[str]) -> set[str]:
    """Which of a file's columns or top-level keys a trace reads."""
    keys = {header_key(header): header for header in headers}
    found = _matched(keys)
    used = {header for column, header in found.items() if column != "mooncake"}
    if not found.keys() >= COLUMNS.keys():
        used |= {keys[parent] for parent in ("usage", "response") if parent in keys}
    return used


def _matched(by_key: dict[str, Any]) -> dict[str, Any]:
    return {
        column: by_key[spelling]
        for column, spellings in (COLUMNS | _CLUES).items()
        for spelling in reversed(spellings)
        if spelling in by_key
    }


def _paths(item: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key, value in item.items() if isinstance(item, dict) else ():
        path = (*above, key)
        if isinstance(value, dict) and key and header_key("".join(path)) in _PARENTS[1:]:
            yield from _paths(value, path)
        else:
            yield path


def _at(item: Any, path: Sequence[str]) -> Any:
    for key in path:
        item = item.get(key) if isinstance(item, dict) else None
    return item


def _json_table(name: str, items: Sequence[tuple[str, Any]], needed: list[str]) -> Table | None:
    # A log may open with failed requests, which have no usage.
    shapes = (_matched({header_key("".join(p)): p for p in _paths(x)}) for _, x in items[:100])
    paths = next((found for found in shapes if found.keys() >= set(needed)), None)
    if paths is None:
        return None
    headers = {column: ".".join(path) for column, path in paths.items()}
    read = [column for column in (*needed, "date") if column in paths]
    rows = []
    for number, (where, item) in enumerate(items, 1):
        row = {column: cells.exact(_at(item, paths[column])).strip() for column in read}
        lacks = (c for c in needed if not row[c] and (c == "time" or _is_absent(item, paths[c])))
        if column := next(lacks, None):
            raise InputError(f"{where} needs the field {headers[column]}.")
        rows.append((number, row))
    return Table(name, headers, rows, places=[where for where, _ in items])


def _is_absent(item: Any, path: Sequence[str]) -> bool:
    """A null, or no usage at all, is how a log marks a failed request."""
    parent = _at(item, path[:-1])
    return isinstance(parent, dict) and bool(parent) and path[-1] not in parent


def _times(table: Table) -> list[float]:
    times = table.cells("time")
    if "date" in table.headers and cells.is_clock(times[0][1]):
        days = (day for _, day in table.cells("date"))
        times = [(where, f"{day} {text}") for (where, text), day in zip(times, days, strict=True)]
    if re.fullmatch(r"\d\d?:\d\d", times[0][1]):
        raise InputError(f"{times[0][0]}: {times[0][1]!r} could be hh:mm or mm:ss. Use hh:mm:ss.")
    unit_s: float | None = 1.0
    if "mooncake" in table.headers:
        unit_s = 0.001
    elif header_key(table.headers.get("input", "")) == "inputlength":
        unit_s = None  # Mooncake's milliseconds, or someone else's seconds under its names
    return cells.seconds(times, table.headers["time"], unit_s, table.decimal_mark)


def _tokens(table: Table, column: str) -> list[float]:
    found = [
        (where, "0" if text.lower() in ("", "null") else text)
        for where, text in table.cells(column)
    ]
    usual = units.of_header(f"{table.name}, {table.headers[column]}", table.headers[column])
    values, stated = cells.amounts(found, usual, table.decimal_mark, whole=True)
    for (where, text), unit in zip(found, stated, strict=True):
        if unit.seconds or unit.of not in ("", "tokens"):
            raise InputError(f"{where}: the unit of {text[:40]!r} is not a count of tokens.")
    return values


def check_clock(name: str, times: Sequence[float]) -> None:
    """Replayed as they stand, each minute's requests would all arrive at once."""
    moments = set(times)
    if 2 < len(moments) < len(times) / 3 and all((at - times[0]) % 60 == 0 for at in moments):
        raise InputError(
            f"{name} gives times only to the minute, which hides how requests bunch. Export them "
            "with seconds, or give the file as a traffic profile."
        )


def _trace(table: Table) -> tuple[TraceRow, ...]:
    times, inputs, outputs = _times(table), _tokens(table, "input"), _tokens(table, "output")
    check_range(f"{table.name}: the longest request", max(*inputs, *outputs), 0, MAX_TOKENS)
    # A failed request is logged with no tokens; it put no load on the server.
    rows = [row for row in zip(times, inputs, outputs, strict=True) if row[1] and row[2]]
    if len(rows) < 2:
        raise InputError(f"{table.name} needs at least two requests that have tokens in and out.")
    rows.sort(key=lambda row: row[0])
    check_clock(table.name, [at for at, _, _ in rows])
    return tuple(TraceRow(round(at - rows[0][0], 6), int(i), int(o)) for at, i, o in rows)
