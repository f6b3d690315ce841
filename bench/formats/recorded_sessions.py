"""Turns recorded requests into a trace, or into sessions, with the starts that they share."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bench import wording
from bench.core.workload import OriginalRequests, TraceRow, Upload, trace_upload
from bench.formats.common_starts import Blocks, common_starts, start_of_all

LONGEST_PAUSE_S = 300
"""After a longer pause the user has left, and the next turn starts a new session."""
ASSUMED_TOKENS_PER_S = 50
LEAST_LATER_TURNS = 0.1
"""With a smaller share of requests that follow another of their session, a log is a plain trace."""
MOST_BRANCHES = 16
"""A start that goes on in more ways than this is a system prompt, and not one user's history."""
ASSUMED_ENDS = (
    "The file does not say when {which} ended, so the pauses assume that answers ran at "
    f"{ASSUMED_TOKENS_PER_S} tokens a second."
)
OVERLAPPING = (
    "Most requests start before the previous answer of their session has ended, so the session "
    "ids do not stand for single users, and are not used."
)


class Recorded(NamedTuple):
    """One request as a file recorded it. Whatever the file does not say is None or empty."""

    at_s: float
    input_tokens: int
    output_tokens: int
    session: str = ""
    duration_s: float | None = None
    pause_s: float | None = None
    cached_tokens: int | None = None
    blocks: Blocks = ()
    block_tokens: float = 0.0

    @property
    def end_s(self) -> float:
        assumed_s = self.output_tokens / ASSUMED_TOKENS_PER_S
        return self.at_s + (assumed_s if self.duration_s is None else self.duration_s)


def log_upload(requests: Sequence[Recorded]) -> Upload:
    """Returns a log's sessions if it has them, or else its trace. `requests` are in time order."""
    grouped: dict[Hashable, list[Recorded]] = defaultdict(list)
    for index, request in enumerate(requests if any(r.session for r in requests) else ()):
        grouped[request.session or index].append(request)
    sessions = list(grouped.values())
    visits = [visit for session in sessions for visit in visits_of(session)]
    if not visits or len(requests) - len(visits) < LEAST_LATER_TURNS * len(requests):
        return _timed(requests)
    if _mostly_overlap(sessions):
        return replace(_timed(requests), original=OriginalRequests(notes=(OVERLAPPING,)))
    shared = _shared_prefix(sessions)
    upload = sessions_upload(visits, shared)
    peak = wording.count(_peak_users(upload.trace, requests, visits), "user")
    notes = (
        f"At its busiest, the log has {peak} at once.",
        *timing_notes(sessions),
    )
    return replace(upload, original=OriginalRequests(notes=(*notes, _sharing_note(requests))))


def visits_of(session: Sequence[Recorded]) -> list[tuple[TraceRow, ...]]:
    """Returns a session's turns, split wherever its user left. First turns have no pause yet."""
    visits: list[list[Recorded]] = []
    answered_s = -math.inf
    for request in session:
        pause_s = max(0.0, request.at_s - answered_s)
        if visits and request.pause_s is not None:
            pause_s = request.pause_s
        if pause_s > LONGEST_PAUSE_S:
            visits.append([request._replace(pause_s=None)])
        else:
            visits[-1].append(request._replace(pause_s=round(pause_s, 3)))
        # An assumed end may be too late, so only a recorded one outlasts the next request.
        is_recorded = request.duration_s is not None
        answered_s = max(answered_s, request.end_s) if is_recorded else request.end_s
    return [
        tuple(
            TraceRow(turn.at_s, turn.input_tokens, turn.output_tokens, 0, *start, turn.pause_s)
            for turn, start in zip(visit, _repeats(visit), strict=True)
        )
        for visit in visits
    ]


def sessions_upload(visits: Sequence[Sequence[TraceRow]], shared_prefix_tokens: int) -> Upload:
    """Numbers the sessions. Each first turn gets the mean pause, which keeps that mean."""
    pauses_s = [row.pause_s for visit in visits for row in visit if row.pause_s is not None]
    mean_s = round(fmean(pauses_s or [0]), 3)
    rows = [
        replace(row, session=number, pause_s=mean_s if row.pause_s is None else row.pause_s)
        for number, visit in enumerate(visits, 1)
        for row in visit
    ]
    return trace_upload(rows, shared_prefix_tokens)


def timing_notes(sessions: Sequence[Sequence[Recorded]]) -> tuple[str, ...]:
    """Returns sentences on what was assumed about the pauses of these sessions."""
    pairs = [pair for turns in sessions for pair in pairwise(turns)]
    unknown = [one.duration_s is None and two.pause_s is None for one, two in pairs]
    notes = []
    if any(unknown):
        notes.append(ASSUMED_ENDS.format(which="answers" if all(unknown) else "some answers"))
    if any(two.at_s - one.end_s > LONGEST_PAUSE_S for one, two in pairs):
        notes.append(
            f"A pause of over {LONGEST_PAUSE_S // 60} minutes starts a new session, whose history "
            "is no longer cached."
        )
    return tuple(notes)


def _repeats(turns: Sequence[Recorded]) -> list[tuple[int, int]]:
    """Returns how many turns back the prompt is that each starts like, and for how many tokens."""
    starts = common_starts([turn.blocks for turn in turns])
    repeats = [(0, 0)]
    for before, turn, start in zip(turns, turns[1:], starts[1:], strict=False):
        if turn.blocks and before.blocks:
            repeats.append((start.rows_back, round(start.blocks * turn.block_tokens)))
        elif turn.cached_tokens is not None:
            repeats.append((1, turn.cached_tokens))
        else:
            has_grown = turn.input_tokens >= before.input_tokens
            repeats.append((1, before.input_tokens) if has_grown else (0, 0))
    return repeats


def _sharing_note(requests: Sequence[Recorded]) -> str:
    if any(request.blocks for request in requests):
        return "The repeated part of each prompt is the start that it shares with an earlier turn."
    if any(request.cached_tokens is not None for request in requests):
        return "The repeated part of each prompt is what the log says was cached."
    return (
        "The log does not say what was cached, so each prompt is assumed to start with the one "
        "before it in its session, unless it is shorter."
    )


def _shared_prefix(sessions: Sequence[Sequence[Recorded]]) -> int:
    """Returns the tokens that every session starts with, as far as the log shows them."""
    with_blocks = [turn for turns in sessions for turn in turns if turn.blocks]
    if with_blocks and len(sessions) > 1:
        blocks = start_of_all(turn.blocks for turn in with_blocks)
        return round(blocks * median(turn.block_tokens for turn in with_blocks))
    # Only other sessions can have put a first turn in the cache.
    return int(median(turns[0].cached_tokens or 0 for turns in sessions))


def _mostly_overlap(sessions: Sequence[Sequence[Recorded]]) -> bool:
    """Tells whether most turns are sent while their session's last answer is still running."""
    early = [
        # An assumed end is halved, since the server may have been faster.
        two.at_s < (one.end_s if one.duration_s is not None else (one.at_s + one.end_s) / 2) - 1
        for turns in sessions
        for one, two in pairwise(turns)
    ]
    return fmean(early) > 0.5


def _peak_users(
    rows: Sequence[TraceRow], requests: Sequence[Recorded], visits: Sequence[Sequence[TraceRow]]
) -> int:
    """Returns the most sessions that were open at once.

    Each counts from a pause before its first turn until its last answer, as a tested user does.
    """
    end_s = {(request.at_s, request.input_tokens): request.end_s for request in requests}
    starts = np.sort([visit[0].at_s for visit in visits]) - (rows[0].pause_s or 0)
    ends = np.sort([end_s[visit[-1].at_s, visit[-1].input_tokens] for visit in visits])
    return int((np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts)).max())


def _timed(requests: Sequence[Recorded]) -> Upload:
    """Returns the requests as a trace, with what they share if the file has their blocks."""
    if not any(request.blocks for request in requests):
        return Upload(trace=tuple(TraceRow(*request[:3]) for request in requests))
    starts = common_starts([request.blocks for request in requests])
    branches: dict[Hashable, set[Hashable]] = defaultdict(set)
    for request, start in zip(requests, starts, strict=True):
        if start.blocks:
            branches[request.blocks[start.blocks - 1]].update(request.blocks[start.blocks :][:1])
    most_branches = min(MOST_BRANCHES, len(requests) / 2)
    rows: list[TraceRow] = []
    count = 0
    for request, (back, blocks) in zip(requests, starts, strict=True):
        earlier = requests[len(rows) - back] if back else None
        # A later turn has all of the earlier prompt but its last block, which was not yet full.
        is_later_turn = (
            earlier is not None
            and blocks >= len(earlier.blocks) - 1
            and request.input_tokens >= earlier.input_tokens
            and len(branches[request.blocks[blocks - 1]]) <= most_branches
        )
        count += not is_later_turn
        session = rows[-back].session if is_later_turn else count
        rows.append(TraceRow(*request[:3], session, back, round(blocks * request.block_tokens)))
    if len(rows) - count < LEAST_LATER_TURNS * len(rows):
        rows = [replace(row, session=0) for row in rows]
    return trace_upload(rows)
