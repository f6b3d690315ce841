"""Reads an uploaded file of prompts, a trace, or a log that holds both, and tells which it is."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.workload import USUAL_ANSWER_TOKENS, OriginalRequests, TraceRow, Upload
from bench.formats import prompts, traces
from bench.formats.prompts import PromptRow
from bench.formats.table import read_table
from bench.formats.text import decode, json_items, looks_like_json
from bench.wording import some_names

Items = Sequence[tuple[str, Any]]


def read_with_original(name: str, data: bytes) -> Upload:
    """Reads an upload with its `original`: the requests as written, and notes about the file."""
    text = decode(name, data)
    return _from_json(name, _items(name, text)) if looks_like_json(text) else _from_csv(name, text)


def read_upload(name: str, data: bytes) -> Upload:
    """Reads only an upload's plain prompts and its trace."""
    return replace(read_with_original(name, data), original=UNSET)


def read_trace(name: str, data: bytes) -> Upload:
    """Reads a file as a trace of times and lengths, and rejects one that holds only prompts."""
    text = decode(name, data)
    if looks_like_json(text):
        trace = traces.trace_from_json(name, _items(name, text))
    else:
        trace = traces.trace_from_csv(name, text)
    if not trace:
        read_with_original(name, data)  # raises a better error if the file holds no prompts either
        raise InputError(f"{name} holds prompts. A trace has a time and two lengths on each row.")
    return Upload(trace=trace)


def _items(name: str, text: str) -> Items:
    if items := list(json_items(name, text)):
        return items
    raise InputError(f"{name} is an empty list.")


def _from_csv(name: str, text: str) -> Upload:
    if trace := traces.trace_from_csv(name, text):
        table = read_table(name, text, traces.COLUMNS, required=list(traces.COLUMNS))
        headers = [*table.headers.values(), *table.ignored] if table else []
        return _trace_upload(trace, headers, read=table.headers.values() if table else ())
    if rows := prompts.rows_from_csv(name, text):
        return _prompts_upload(name, rows)
    raise InputError(
        f'{name} has no header that Sizeup knows. Prompts need a "prompt" column; a trace needs '
        '"timestamp", "input tokens" and "output tokens".'
    )


def _from_json(name: str, items: Items) -> Upload:
    keys = _distinct(key for _, item in items if isinstance(item, dict) for key in item)
    if not _holds_a_prompt(*items[0]) and (trace := traces.trace_from_json(name, items)):
        return _trace_upload(trace, keys)
    rows = [prompts.read_row(where, item) for where, item in items]
    try:
        times = traces.times_of(name, items)
    except InputError as error:  # the prompts are good without them
        rows[0].notes.append(f"The times are not used. {error}")
        times = None
    if not times or min(times) == max(times):
        return _prompts_upload(name, rows)
    traces.check_clock(name, times)
    return _log_upload(name, rows, times, traces.used_headers(keys))


def _holds_a_prompt(where: str, item: Any) -> bool:
    """Returns whether an item has a real prompt, and not one that a gateway has redacted."""
    try:
        prompt = prompts.read_row(where, item).prompt
    except InputError:
        return False
    return prompt is not None and prompt.messages[-1].content != "redacted-by-litellm"


def _trace_upload(
    trace: tuple[TraceRow, ...], headers: list[str], read: Iterable[str] = ()
) -> Upload:
    used = {*traces.used_headers(headers), *read}
    notes = _unused_note([header for header in headers if header not in used])
    return Upload(trace=trace, original=OriginalRequests(notes=notes) if notes else UNSET)


def _log_upload(
    name: str, rows: list[PromptRow], times: list[float], trace_keys: set[str]
) -> Upload:
    """Returns a log's prompts and their trace, in order of time.

    Each answer's length is the logged one if there is one, and not the request's limit.
    """
    timed = sorted(zip(times, rows, strict=True), key=lambda pair: pair[0])
    trace = []
    for at_s, row in timed:
        row.unused = [key for key in row.unused if key not in trace_keys]
        if row.prompt:
            tokens = row.logged_tokens or row.prompt.output_tokens
            row.prompt = replace(row.prompt, output_tokens=tokens)
            since_s = round(at_s - timed[0][0], 6)
            trace.append(TraceRow(since_s, row.prompt.rough_tokens, tokens or USUAL_ANSWER_TOKENS))
    return replace(_prompts_upload(name, [row for _, row in timed]), trace=tuple(trace))


def _prompts_upload(name: str, rows: list[PromptRow]) -> Upload:
    with_prompt = [row for row in rows if row.prompt]
    notes = _unused_note(_distinct(key for row in rows for key in row.unused))
    notes += tuple(_distinct(note for row in rows for note in row.notes))
    if skipped := len(rows) - len(with_prompt):
        notes += (f"Sizeup skipped {skipped:,} of {len(rows):,} rows, which have no user message.",)
    original = OriginalRequests(
        requests=tuple(row.written for row in with_prompt),
        unsent=tuple(_distinct(loss for row in with_prompt for loss in row.unsent)),
        notes=notes,
        obstacle=next((row.obstacle for row in with_prompt if row.obstacle), ""),
        states_lengths=any(row.states_length for row in with_prompt),
    )
    return Upload(prompts=prompts.prompts_of(name, rows), original=original)


def _unused_note(names: Sequence[str]) -> tuple[str, ...]:
    return (f"Columns or fields that are not used: {some_names(names)}.",) if names else ()


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
