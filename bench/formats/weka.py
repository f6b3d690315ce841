"""Reads Weka's traces of coding agents, in which each JSON object is one whole session."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.workload import MAX_TOKENS, OriginalRequests, TraceRow, Upload
from bench.formats.recorded_sessions import Recorded, sessions_upload, timing_notes, visits_of
from bench.formats.text import check_rows

Tokens = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
Seconds = Annotated[float, Meta(ge=-1e10, le=1e10)]
CLOCK_STEP_S = 1.0  # the files round their times to this
SUB_AGENTS = "A sub-agent's requests are sent one by one, as turns of the session that started it."


class _Entry(Struct):
    """A request, or a sub-agent with requests of its own."""

    t: Seconds
    input_tokens: Tokens | None = field(name="in", default=None)
    out: Tokens | None = None
    hash_ids: list[int] | None = None
    api_time: Seconds | None = None
    think_time: Seconds | None = None
    requests: list["_Entry"] | None = None


class _Session(Struct):
    requests: list[_Entry]
    block_size: Annotated[int, Meta(ge=1, le=MAX_TOKENS)] = 64
    tool_tokens: Tokens | None = None
    system_tokens: Tokens | None = None


def is_session(item: Any) -> bool:
    requests = item.get("requests") if isinstance(item, dict) else None
    return isinstance(requests, list) and any(
        isinstance(entry, dict) and ("in" in entry or "hash_ids" in entry or "requests" in entry)
        for entry in requests
    )


def read_sessions(name: str, items: Iterable[tuple[str, Any]]) -> Upload:
    """Returns the sessions in these items. They share no clock, so every row's time is zero."""
    visits: list[tuple[TraceRow, ...]] = []
    prefixes: list[int] = []
    notes: dict[str, None] = {}
    timings, count = [], 0
    for where, item in items:
        try:
            session = msgspec.convert(item, _Session, strict=False)
        except (msgspec.ValidationError, RecursionError) as error:
            raise InputError(f"{where} is not a session in Weka's format: {error}.") from error
        turns = sorted(_requests(where, session.requests, session.block_size), key=lambda r: r.at_s)
        if any(entry.requests for entry in session.requests):
            notes[SUB_AGENTS] = None
        if turns:
            visits += [tuple(replace(row, at_s=0.0) for row in rows) for rows in visits_of(turns)]
            prefixes.append((session.tool_tokens or 0) + (session.system_tokens or 0))
            timings.append([turn._replace(blocks=()) for turn in turns])
        count += len(turns)
        check_rows(name, count)
    if count < 2:
        raise InputError(f"{name} needs at least two requests that have tokens in and out.")
    # Block ids mean nothing outside their own session, so the files cannot show what all share.
    upload = sessions_upload(visits, min(filter(None, prefixes), default=0))
    if upload.shared_prefix_tokens:
        notes["The sessions are assumed to start with the same tools and system prompt."] = None
    return replace(upload, original=OriginalRequests(notes=(*notes, *timing_notes(timings))))


def _requests(
    where: str, entries: list[_Entry], block_tokens: int, start_s: float = 0.0
) -> Iterator[Recorded]:
    """Yields an agent's requests and its sub-agents', without those that failed."""
    before: _Entry | None = None
    is_alone = not start_s and all(entry.requests is None for entry in entries)
    for entry in entries:
        if entry.requests is not None:
            # A sub-agent's clock either starts again from zero, or is its parent's.
            restarts = bool(entry.requests) and entry.requests[0].t < entry.t
            yield from _requests(where, entry.requests, block_tokens, start_s + entry.t * restarts)
        elif entry.input_tokens is None or entry.out is None:
            raise InputError(f'{where}: the request at {entry.t:g} s needs "in" and "out".')
        elif entry.input_tokens and entry.out:
            yield Recorded(
                start_s + entry.t,
                entry.input_tokens,
                entry.out,
                duration_s=entry.api_time,
                pause_s=_stated_pause_s(before, entry) if is_alone else None,
                blocks=entry.hash_ids or (),
                block_tokens=block_tokens,
            )
            before = entry


def _stated_pause_s(before: _Entry | None, entry: _Entry) -> float | None:
    """Returns a request's think time, unless it is longer than the time since the last request."""
    if before is None or entry.think_time is None:
        return None
    return entry.think_time if 0 <= entry.think_time <= entry.t - before.t + CLOCK_STEP_S else None
