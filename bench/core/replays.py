"""Chooses how a log is replayed: as its users' sessions, at its recorded times, or as its text."""

from typing import Literal

from msgspec import UNSET
from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.workload import OriginalRequests, TraceRow, Upload, Workload, trace_upload

Replay = Literal["sessions", "times", "text"]


def replays_of(upload: Upload) -> tuple[Replay, ...]:
    """Returns the ways in which a file can be replayed, with the default first."""
    sessions = _sessions_in(upload)
    replays: list[Replay] = ["sessions"] if sessions else []
    if any(row.at_s for row in sessions.trace) if sessions else not upload.prompts:
        replays.append("times")
    if upload.prompts:
        replays.append("text")
    return tuple(replays)


def replay_of(workload: Workload) -> Replay:
    """Returns the way in which a file's workload replays it."""
    if workload.has_sessions:
        return "sessions"
    return "text" if workload.has_own_prompts else "times"


def replayed_as(name: str, upload: Upload, replay: Replay | None) -> Upload:
    """Returns what is sent of a log of sessions in that way. Any other file is left as it is."""
    sessions = _sessions_in(upload)
    if sessions is None or (replay == "text" and upload.prompts):
        return upload
    if replay != "times":
        return replace(sessions, trace=tuple(replace(row, at_s=0.0) for row in sessions.trace))
    if "times" not in replays_of(upload):
        raise InputError(
            f"The sessions in {name} have no clock in common, so they cannot be replayed at "
            "recorded times. Use them as a workload of sessions, with a number of users."
        )
    return _in_order_of_time(sessions)


def _sessions_in(upload: Upload) -> Upload | None:
    logged = (upload.original and upload.original.logged) or upload
    return logged if logged.has_sessions else None


def _in_order_of_time(sessions: Upload) -> Upload:
    """Returns sessions as a timed trace. Their shared prefix is repeated from the row before."""
    rows, shared = sessions.trace, sessions.shared_prefix_tokens or 0
    order = sorted(range(len(rows)), key=lambda index: rows[index].at_s)
    places = {index: place for place, index in enumerate(order)}

    def timed(index: int) -> TraceRow:
        row = replace(rows[index], pause_s=None)
        if row.rows_back:
            return replace(row, rows_back=places[index] - places[index - row.rows_back])
        return replace(row, rows_back=min(1, places[index]), repeated_tokens=shared)

    notes = sessions.original.notes if sessions.original else ()
    original = OriginalRequests(notes=notes) if notes else UNSET
    return replace(trace_upload([timed(index) for index in order]), original=original)
