"""Reads traces of arrival times and token counts, from public data sets or gateways' logs."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from bench.core.errors import InputError, check_range
from bench.core.workload import MAX_TOKENS, USUAL_ANSWER_TOKENS, OriginalRequests, Upload
from bench.formats import cells, log_columns, units
from bench.formats.common_starts import Blocks
from bench.formats.prompts import PromptRow
from bench.formats.recorded_sessions import Recorded, log_upload
from bench.formats.table import ParsedTable, header_key, read_table

# In order of preference: a log's own timestamp may be when the request ended.
_TIMES = "starttime startedat arrivaltime arrivedat timestamp time created createdat datetime ts"
_INPUTS = (
    "contexttokens requesttokens inputlength inputtokens prompttokens numprefilltokens tokensin"
)
_OUTPUTS = (
    "generatedtokens responsetokens outputlength outputtokens completiontokens numdecodetokens "
    "tokensout"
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
LENGTHS = ("input", "output")
T = TypeVar("T")


def table_from_csv(name: str, text: str, required: Sequence[str] = LENGTHS) -> ParsedTable | None:
    """Returns a log's table, or None if it lacks a time or any of the `required` columns."""
    columns = COLUMNS | _TIME_HINTS | log_columns.COLUMNS
    return read_table(name, text, columns, required=["time", *required])


def table_from_json(
    name: str, items: Sequence[tuple[str, Any]], required: Sequence[str] = LENGTHS
) -> ParsedTable | None:
    """Returns JSON items as a log's table, or None if they lack a time or a `required` column."""
    optional = log_columns.paths_in(items)
    needed = [column for column in ("time", *required) if column not in optional]
    return _json_table(name, items, needed, optional)


def read_log(table: ParsedTable, prompts: Sequence[PromptRow] = ()) -> Upload:
    """Returns the sessions or the trace in a log's table, with notes on how it was read.

    `prompts` has each row's request, if the log holds their text.
    """
    texts = [log_columns.text_of(row) for row in prompts]
    times, (inputs, outputs) = _times(table), _lengths(table, prompts, texts)
    check_range(f"{table.name}: the longest request", max(*inputs, *outputs), 0, MAX_TOKENS)
    requests = list(map(Recorded, times, inputs, outputs))
    notes: list[str] = []
    if table.headers.keys() & {"session", "blocks"}:
        requests = _with_details(table, requests, texts, notes)
    # A failed request is logged with no tokens; it put no load on the server.
    requests = [request for request in requests if request.input_tokens and request.output_tokens]
    if len(requests) < 2:
        raise InputError(f"{table.name} needs at least two requests that have tokens in and out.")
    requests.sort(key=lambda request: request.at_s)
    check_clock(table.name, [request.at_s for request in requests])
    first_s = requests[0].at_s
    upload = log_upload([Recorded(round(row.at_s - first_s, 6), *row[1:]) for row in requests])
    notes[:0] = upload.original.notes if upload.original else ()
    return replace(upload, original=OriginalRequests(notes=tuple(notes)) if notes else UNSET)


def columns_read(table: ParsedTable, upload: Upload) -> set[str]:
    """Returns the headers of the columns that went into a log's trace or sessions."""
    unused = set() if upload.has_sessions else {"session", "end", "duration"}
    if not (upload.has_sessions or log_columns.leaves_cache_out(table)):
        unused |= {"cached", "cache_writes"}
    return {header for column, header in table.headers.items() if column not in unused}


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
    name: str,
    items: Sequence[tuple[str, Any]],
    needed: list[str],
    optional: dict[str, tuple[str, ...]] | None = None,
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
    paths |= optional or {}
    headers = {column: ".".join(path) for column, path in paths.items()}
    columns = [column for column in (*needed, "date", *(optional or ())) if column in paths]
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


def _tokens(table: ParsedTable, column: str) -> list[int]:
    token_cells = [
        (where, "0" if text.lower() in ("", "null") else text)
        for where, text in table.cells(column)
    ]
    column_unit = units.of_header(f"{table.name}, {table.headers[column]}", table.headers[column])
    values, cell_units = cells.amounts(token_cells, column_unit, table.decimal_mark, whole=True)
    for (where, text), unit in zip(token_cells, cell_units, strict=True):
        if unit.seconds or unit.of not in ("", "tokens"):
            raise InputError(f"{where}: the unit of {text[:40]!r} is not a count of tokens.")
    return list(map(int, values))


def check_clock(name: str, times: Sequence[float]) -> None:
    """Rejects times that are only to the minute, as each minute's requests would replay at once."""
    moments = set(times)
    if 2 < len(moments) < len(times) / 3 and all((at - times[0]) % 60 == 0 for at in moments):
        raise InputError(
            f"{name} gives times only to the minute, which hides how requests bunch. Export them "
            "with seconds, or give the file as a traffic profile."
        )


def _lengths(
    table: ParsedTable, prompts: Sequence[PromptRow], texts: Sequence[bytes]
) -> tuple[list[int], list[int]]:
    """Returns each row's tokens in and out: those that were logged, or else those of its text."""
    if not table.rows[0][1].keys() >= set(LENGTHS):
        outputs = [
            row.prompt.output_tokens or USUAL_ANSWER_TOKENS if row.prompt else 0 for row in prompts
        ]
        return [len(text) // 4 for text in texts], outputs
    inputs = _tokens(table, "input")
    if log_columns.leaves_cache_out(table):
        reads, writes = (log_columns.counts(table, name) for name in ("cached", "cache_writes"))
        inputs = [sum(filter(None, parts)) for parts in zip(inputs, reads, writes, strict=True)]
    return inputs, _tokens(table, "output")


def _with_details(
    table: ParsedTable, requests: list[Recorded], texts: Sequence[bytes], notes: list[str]
) -> list[Recorded]:
    """Adds each request's session, end and sharing. A column that cannot be read gets a note."""

    def column(what: str, read: Callable[[], Sequence[T]], unknown: T) -> Sequence[T]:
        try:
            return read() or [unknown] * len(requests)
        except InputError as error:
            notes.append(f"The {what} are not used. {error}")
            return [unknown] * len(requests)

    def read_blocks() -> list[tuple[Blocks, float]]:
        inputs = [request.input_tokens for request in requests]
        if "blocks" in table.headers:
            return log_columns.listed_blocks(table, inputs)
        return list(map(log_columns.text_blocks, texts, inputs))

    no_blocks: tuple[Blocks, float] = ((), 0.0)
    times = [request.at_s for request in requests]
    details = zip(
        requests,
        log_columns.sessions(table),
        column("answers' ends", lambda: log_columns.durations_s(table, times), None),
        column("cached tokens", lambda: log_columns.counts(table, "cached"), None),
        column("shared prefixes", read_blocks, no_blocks),
        strict=True,
    )
    return [
        Recorded(*request[:3], session, duration_s, None, cached, *blocks)
        for request, session, duration_s, cached, blocks in details
    ]
