"""Reads traces of arrival times and token counts, from public data sets or gateways' logs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bench.core.errors import InputError, check_range
from bench.core.workload import MAX_TOKENS, TraceRow
from bench.formats import cells, units
from bench.formats.table import ParsedTable, header_key, read_table

# In order of preference: a log's own timestamp may be when the request ended.
_TIMES = "starttime startedat arrivaltime arrivedat timestamp time created createdat datetime ts"
_INPUTS = "contexttokens requesttokens inputlength inputtokens prompttokens numprefilltokens"
_OUTPUTS = (
    "generatedtokens responsetokens outputlength outputtokens completiontokens numdecodetokens"
)
_PARENTS = ("", "usage", "response", "responseusage", "responsebody", "responsebodyusage")


def _nested(names: Iterable[str]) -> tuple[str, ...]:
    """Returns each name both alone and as it is spelt inside an object such as "usage"."""
    return tuple(parent + name for name in names for parent in _PARENTS)


COLUMNS = {
    "time": _nested(name + unit for name in _TIMES.split() for unit in ("", *units.SECONDS)),
    "input": _nested(_INPUTS.split()),
    "output": _nested(_OUTPUTS.split()),
}
_TIME_HINTS = {"date": ("date",), "mooncake": ("hashids",)}
"""Columns that only help to read the time."""


def trace_from_csv(name: str, text: str) -> tuple[TraceRow, ...] | None:
    """Returns the trace in a table, or None if it lacks a time or either count of tokens."""
    table = read_table(name, text, COLUMNS | _TIME_HINTS, required=list(COLUMNS))
    return _trace(table) if table else None


def trace_from_json(name: str, items: Sequence[tuple[str, Any]]) -> tuple[TraceRow, ...] | None:
    """Returns the trace in JSON items, or None if they lack a time or either count of tokens."""
    table = _json_table(name, items, list(COLUMNS))
    return _trace(table) if table else None


def times_of(name: str, items: Sequence[tuple[str, Any]]) -> list[float] | None:
    """Returns each JSON item's time in seconds, in the file's order, or None if they have none."""
    table = _json_table(name, items, ["time"])
    return _times(table) if table else None


def times_in_log(name: str, text: str) -> list[float] | None:
    """Returns each request's time from a table of requests, or None for any other table."""
    columns = COLUMNS | _TIME_HINTS | {"id": ("requestid",)}
    for request_column in ("input", "output", "id"):
        if table := read_table(name, text, columns, required=["time", request_column]):
            return first_time_of_each_request(
                _times(table), [row.get("id") for _, row in table.rows]
            )
    return None


def first_time_of_each_request(
    times: Sequence[float], request_ids: Sequence[object]
) -> list[float]:
    """Returns each request's earliest time, since a log may list both its start and its end."""
    first: dict[object, float] = {}
    for line, (at, request_id) in enumerate(zip(times, request_ids, strict=True)):
        key = str(request_id) if request_id and request_id != "-" else line
        first[key] = min(at, first.get(key, at))
    return list(first.values())


def are_requests(item: Any) -> bool:
    """Returns whether a log that starts with this JSON item lists requests, and not totals."""
    keys = {header_key("".join(path)) for path in _paths(item)}
    request_keys = {"id", "requestid", "messages", "prompt", "body", "request", "usage"}
    has_request_key = keys & {*request_keys, *COLUMNS["input"], *COLUMNS["output"]}
    return bool(has_request_key) and not keys & {"requests", "rps", "count"}


def used_headers(headers: Iterable[str]) -> set[str]:
    """Returns those of a file's columns or top-level keys that a trace reads."""
    keys = {header_key(header): header for header in headers}
    by_column = _match_columns(keys)
    used = {header for column, header in by_column.items() if column != "mooncake"}
    if not by_column.keys() >= COLUMNS.keys():
        used |= {keys[parent] for parent in ("usage", "response") if parent in keys}
    return used


def _match_columns(by_key: dict[str, Any]) -> dict[str, Any]:
    """Returns, for each column, the value under the most preferred of its spellings."""
    return {
        column: by_key[spelling]
        for column, spellings in (COLUMNS | _TIME_HINTS).items()
        for spelling in reversed(spellings)
        if spelling in by_key
    }


def _paths(item: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yields the path of each field of an item, including those inside objects such as "usage"."""
    for key, value in item.items() if isinstance(item, dict) else ():
        path = (*above, key)
        if isinstance(value, dict) and key and header_key("".join(path)) in _PARENTS[1:]:
            yield from _paths(value, path)
        else:
            yield path


def _value_at(item: Any, path: Sequence[str]) -> Any:
    for key in path:
        item = item.get(key) if isinstance(item, dict) else None
    return item


def _json_table(
    name: str, items: Sequence[tuple[str, Any]], needed: list[str]
) -> ParsedTable | None:
    """Returns the `needed` fields of JSON items as a table, or None if the items lack them."""
    # A log may open with failed requests, which have no usage.
    shapes = (
        _match_columns({header_key("".join(path)): path for path in _paths(sample)})
        for _, sample in items[:100]
    )
    paths = next((shape for shape in shapes if shape.keys() >= set(needed)), None)
    if paths is None:
        return None
    headers = {column: ".".join(path) for column, path in paths.items()}
    columns = [column for column in (*needed, "date") if column in paths]
    rows = []
    for number, (where, item) in enumerate(items, 1):
        row = {column: cells.exact(_value_at(item, paths[column])).strip() for column in columns}
        missing = (
            key
            for key in needed
            if not row[key] and (key == "time" or _is_absent(item, paths[key]))
        )
        if column := next(missing, None):
            raise InputError(f"{where} needs the field {headers[column]}.")
        rows.append((number, row))
    return ParsedTable(name, headers, rows, places=[where for where, _ in items])


def _is_absent(item: Any, path: Sequence[str]) -> bool:
    """Returns whether a field is wrongly missing.

    A null, or no usage at all, does not count, since that is how a log marks a failed request.
    """
    parent = _value_at(item, path[:-1])
    return isinstance(parent, dict) and bool(parent) and path[-1] not in parent


def _times(table: ParsedTable) -> list[float]:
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


def _tokens(table: ParsedTable, column: str) -> list[float]:
    token_cells = [
        (where, "0" if text.lower() in ("", "null") else text)
        for where, text in table.cells(column)
    ]
    column_unit = units.of_header(f"{table.name}, {table.headers[column]}", table.headers[column])
    values, cell_units = cells.amounts(token_cells, column_unit, table.decimal_mark, whole=True)
    for (where, text), unit in zip(token_cells, cell_units, strict=True):
        if unit.seconds or unit.of not in ("", "tokens"):
            raise InputError(f"{where}: the unit of {text[:40]!r} is not a count of tokens.")
    return values


def check_clock(name: str, times: Sequence[float]) -> None:
    """Rejects times that are only to the minute, as each minute's requests would replay at once."""
    moments = set(times)
    if 2 < len(moments) < len(times) / 3 and all((at - times[0]) % 60 == 0 for at in moments):
        raise InputError(
            f"{name} gives times only to the minute, which hides how requests bunch. Export them "
            "with seconds, or give the file as a traffic profile."
        )


def _trace(table: ParsedTable) -> tuple[TraceRow, ...]:
    times, inputs, outputs = _times(table), _tokens(table, "input"), _tokens(table, "output")
    check_range(f"{table.name}: the longest request", max(*inputs, *outputs), 0, MAX_TOKENS)
    # A failed request is logged with no tokens; it put no load on the server.
    rows = [row for row in zip(times, inputs, outputs, strict=True) if row[1] and row[2]]
    if len(rows) < 2:
        raise InputError(f"{table.name} needs at least two requests that have tokens in and out.")
    rows.sort(key=lambda row: row[0])
    check_clock(table.name, [at for at, _, _ in rows])
    return tuple(
        TraceRow(round(at - rows[0][0], 6), int(tokens_in), int(tokens_out))
        for at, tokens_in, tokens_out in rows
    )
