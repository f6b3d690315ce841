"""Reads an uploaded file of prompts, a trace, sessions or a log, and tells which it is."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.replays import replayed_as
from bench.core.workload import USUAL_ANSWER_TOKENS, OriginalRequests, TraceRow, Upload
from bench.formats import json_files, log_columns, prompts, traces, weka
from bench.formats.prompts import PromptRow
from bench.formats.table import ParsedTable
from bench.formats.text import decode, json_items, looks_like_json, read_file
from bench.wording import some_names

Items = Sequence[tuple[str, Any]]
TRACE_COLUMNS = '"timestamp", "input tokens" and "output tokens"'


def name_of(path: Path) -> str:
    """Returns the name of a file or a folder, even if it was given as "." or as its parent."""
    return path.resolve().name if path.name in ("", "..") else path.name


def read_path(path: Path) -> Upload:
    """Reads a file, or a folder of sessions, with its `original`."""
    if path.is_dir():
        return _from_files(name_of(path), json_files.in_folder(path))
    return read_with_original(path.name, read_file(path))


def read_with_original(name: str, data: bytes) -> Upload:
    """Reads an upload with its `original`: the requests as written, and notes about the file."""
    if json_files.is_zip_of_them(data):
        return _from_files(name, json_files.in_zip(name, data))
    text = decode(name, data)
    return _from_json(name, _items(name, text)) if looks_like_json(text) else _from_csv(name, text)


def read_upload(name: str, data: bytes) -> Upload:
    """Reads only an upload's plain prompts and its trace."""
    return replace(read_with_original(name, data), original=UNSET)


def read_trace(name: str, data: bytes) -> Upload:
    """Reads a file as a trace in order of time, without notes."""
    return replace(timed_trace(name, read_with_original(name, data)), original=UNSET)


def timed_trace(name: str, whole: Upload) -> Upload:
    """Returns a file's times and lengths, and rejects one that holds only prompts."""
    if whole.original and whole.original.logged:
        whole = whole.original.logged
    if whole.prompts:
        raise InputError(f"{name} holds prompts. A trace has a time and two lengths on each row.")
    return replayed_as(name, whole, "times")


def _from_files(name: str, files: Iterable[tuple[str, bytes]]) -> Upload:
    """Reads the sessions of several files, one at a time, and names any file that has none."""
    skipped: list[str] = []

    def sessions() -> Iterator[tuple[str, Any]]:
        is_empty = True
        for file_name, data in files:
            items = list(json_items(file_name, decode(file_name, data)))
            if items and weka.is_session(items[0][1]):
                is_empty = False
                yield from items
            else:
                skipped.append(file_name)
        if is_empty:
            raise InputError(
                f"{name} has no JSON files of sessions in Weka's format. Give any other trace or "
                "log as one file."
            )

    upload = weka.read_sessions(name, sessions())
    note = f"Files that hold no session are not used: {some_names(skipped)}." if skipped else ""
    return _with_notes(upload, (note,) if note else ())


def _items(name: str, text: str) -> Items:
    if items := list(json_items(name, text)):
        return items
    raise InputError(f"{name} is an empty list.")


def _from_csv(name: str, text: str) -> Upload:
    if table := traces.table_from_csv(name, text):
        rows = _texts_in_csv(name, text) if "session" in table.headers else []
        upload = traces.read_log(table, rows if len(rows) == len(table.rows) else [])
        read = traces.columns_read(table, upload)
        unused = rows[0].unused if rows and upload.has_sessions else table.ignored
        headers = _distinct([*table.headers.values(), *unused])
        return _with_notes(upload, _unused_note([key for key in headers if key not in read]))
    if prompt_rows := prompts.rows_from_csv(name, text):
        upload = _prompts_upload(name, prompt_rows)
        return _with_log(
            upload, prompt_rows, lambda: traces.table_from_csv(name, text, ["session"])
        )
    raise InputError(
        f'{name} has no header that Sizeup knows. Prompts need a "prompt" column; a trace needs '
        f"{TRACE_COLUMNS}."
    )


def _texts_in_csv(name: str, text: str) -> list[PromptRow]:
    """Returns the requests of a table that is a trace, if it has their text too."""
    try:
        return prompts.rows_from_csv(name, text) or []
    except InputError:  # the lengths are good without them
        return []


def _from_json(name: str, items: Items) -> Upload:
    if weka.is_session(items[0][1]):
        return weka.read_sessions(name, items)
    keys = _distinct(key for _, item in items if isinstance(item, dict) for key in item)
    if not _holds_a_prompt(*items[0]) and (table := traces.table_from_json(name, items)):
        upload = traces.read_log(table)
        used = traces.used_headers(keys) | _top_level(traces.columns_read(table, upload))
        return _with_notes(upload, _unused_note([key for key in keys if key not in used]))
    try:
        rows = [prompts.read_row(where, item) for where, item in items]
    except InputError as error:
        if any(_holds_a_prompt(*item) for item in items):
            raise
        raise InputError(f"{error} If the file is a trace, it needs {TRACE_COLUMNS}.") from None
    try:
        times = traces.times_of(name, items)
    except InputError as error:  # the prompts are good without them
        rows[0].notes.append(f"The times are not used. {error}")
        times = None
    if not times or min(times) == max(times):
        return _prompts_upload(name, rows)
    traces.check_clock(name, times)
    upload = _log_upload(name, rows, times, traces.used_headers(keys))
    has_session_ids = "session" in log_columns.paths_in(items)
    return _with_log(
        upload,
        rows,
        lambda: (
            traces.table_from_json(name, items)
            or (traces.table_from_json(name, items, []) if has_session_ids else None)
        ),
    )


def _with_log(
    upload: Upload, rows: list[PromptRow], read_table: Callable[[], ParsedTable | None]
) -> Upload:
    """Adds to a file's prompts the sessions or the trace that it also logs, if any."""
    try:
        table = read_table()
        if table is None or len(table.rows) != len(rows):
            return upload
        logged = traces.read_log(table, rows if "session" in table.headers else [])
    except InputError as error:  # the prompts are good without them
        return _with_notes(upload, (f"The logged lengths and sessions are not used. {error}",))
    read = _top_level(traces.columns_read(table, logged))
    unused = _distinct(key for row in rows for key in row.unused if key not in read)
    original = upload.original or OriginalRequests()
    logged = _with_notes(logged, _unused_note(unused))
    return replace(upload, original=replace(original, logged=logged))


def _top_level(headers: set[str]) -> set[str]:
    """Returns the headers, and the JSON fields that hold those which are nested."""
    return headers | {header.partition(".")[0] for header in headers}


def _holds_a_prompt(where: str, item: Any) -> bool:
    """Returns whether an item has a real prompt, and not one that a gateway has redacted."""
    try:
        prompt = prompts.read_row(where, item).prompt
    except InputError:
        return False
    return prompt is not None and prompt.messages[-1].content != "redacted-by-litellm"


def _with_notes(upload: Upload, notes: tuple[str, ...]) -> Upload:
    original = upload.original or OriginalRequests()
    notes = original.notes + notes
    return replace(upload, original=replace(original, notes=notes)) if notes else upload


def _log_upload(
    name: str, rows: list[PromptRow], times: list[float], trace_keys: set[str]
) -> Upload:
    """Returns a log's prompts and their trace, in order of time."""
    timed = sorted(zip(times, rows, strict=True), key=lambda pair: pair[0])
    trace = []
    for at_s, row in timed:
        row.unused = [key for key in row.unused if key not in trace_keys]
        if row.prompt:
            tokens = row.prompt.output_tokens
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
