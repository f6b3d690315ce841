"""Plans the sessions that users send. A benchmark and a prediction both follow this plan.

The load is a fixed number of users. Each sends a turn, waits for its answer, pauses, and sends the
next. When a session ends, its user starts another after one more pause.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bench.core.request_records import Floats
from bench.core.workload import MIN_INPUT_TOKENS, TraceRow, Workload

SESSION_HEADER = "X-Session-Id"
"""The request header by which a load balancer keeps a session on one server."""
GENERATED_TURNS = 2048
"""About how many turns the generated sessions have between them."""
SESSION_STREAM = 4
ANSWER_SHARE = 0.1
"""The time that an answer is taken to need, as a share of the think time, when users are placed."""

Session = tuple[TraceRow, ...]
"""The turns of one session, in order. Each has its `pause_s`, and its answer includes thinking.

Every session starts with the workload's shared prefix, and shares nothing else with any other.
"""


class User(NamedTuple):
    """What one user sends. The load begins with every user somewhere in the middle of a session."""

    sessions: Iterator[int]
    """The endless order of this user's sessions, as places in the list of all sessions."""
    first_turn: int
    """The turn of the first session that is sent first. The turn before it was already answered."""
    start_s: float
    """How long after the load begins that turn is due."""


def sessions_of(workload: Workload, trace: Sequence[TraceRow] = ()) -> tuple[Session, ...]:
    """Returns the sessions that users draw from: those of a file's trace, or generated ones.

    Their pauses are stretched to average the workload's think time.
    """
    assert workload.think_time_s is not None
    if not trace:
        return _generated(workload)
    recorded_s = sum(row.pause_s or 0 for row in trace) / len(trace)

    def as_sent(row: TraceRow) -> TraceRow:
        share = (row.pause_s or 0) / recorded_s if recorded_s else 1
        return replace(
            row,
            output_tokens=row.output_tokens + workload.thinking_tokens,
            pause_s=share * (workload.think_time_s or 0),
        )

    by_session = itertools.groupby(trace, lambda row: row.session)
    return tuple(tuple(map(as_sent, rows)) for _, rows in by_session)


@lru_cache(maxsize=32)
def _generated(workload: Workload) -> tuple[Session, ...]:
    """Generates sessions whose messages are all of one length, so that history grows evenly."""
    turns, shared = workload.turns, workload.shared_prefix_tokens
    count = max(2, GENERATED_TURNS // turns)
    random = np.random.default_rng([0, SESSION_STREAM])
    spread = workload.length_spread
    message_tokens = ((workload.input_tokens or MIN_INPUT_TOKENS) - shared) / turns
    sizes = message_tokens * random.permutation(np.linspace(1 - spread, 1 + spread, count))
    factors = random.permutation(np.linspace(1 - spread, 1 + spread, count * turns))
    answers = iter(np.maximum(1, np.round((workload.output_tokens or 1) * factors)).tolist())
    pauses = iter(random.permutation(_pauses_s(workload, count * turns)).tolist())

    def session(number: int, size: float) -> Session:
        prompts = [shared + max(turn + 1, round((2 * turn + 1) * size)) for turn in range(turns)]
        return tuple(
            TraceRow(0, prompt, int(next(answers)), number, min(1, before), before, next(pauses))
            for before, prompt in zip([0, *prompts], prompts, strict=False)
        )

    return tuple(session(number, size) for number, size in enumerate(sizes.tolist(), 1))


def _pauses_s(workload: Workload, count: int) -> Floats:
    """Returns even quantiles of the log-normal pauses, whose mean is exactly the think time."""
    normal = np.array([NormalDist().inv_cdf((index + 0.5) / count) for index in range(count)])
    pauses = np.exp(workload.think_time_spread * normal)
    scaled: Floats = pauses * (workload.think_time_s or 0) / pauses.mean()
    return scaled


class Starts(NamedTuple):
    """Where some users are as the load begins, by column."""

    sessions: NDArray[np.int64]
    turns: NDArray[np.int64]
    starts_s: Floats
    cycle: NDArray[np.int64]
    """The order in which all users then go round the sessions."""
    offsets: NDArray[np.int64]
    """The place at which each user joins that cycle."""


def users_of(sessions: Sequence[Session], count: int, seed: int) -> list[User]:
    """Returns `count` users, each with an endless order of sessions."""
    starts = starts_of(sessions, count, seed)
    cycle = starts.cycle.tolist()

    def user(first: int, turn: int, start_s: float, offset: int) -> User:
        others = (cycle[place % len(cycle)] for place in itertools.count(offset))
        return User(itertools.chain([first], others), turn, start_s)

    columns = starts.sessions, starts.turns, starts.starts_s, starts.offsets
    return list(map(user, *(column.tolist() for column in columns)))


def starts_of(sessions: Sequence[Session], count: int, seed: int) -> Starts:
    """Places `count` users as they would be found at a random moment of steady traffic.

    Their places are spread evenly from the shortest history to the longest, so that even a brief
    test holds as much history as a long one does on average.
    """
    random = np.random.default_rng([seed, SESSION_STREAM, count])
    places = [(number, turn) for number, rows in enumerate(sessions) for turn in range(len(rows))]
    rows = [row for session in sessions for row in session]
    order = np.argsort([row.input_tokens for row in rows], kind="stable")
    pauses_s = np.array([row.pause_s or 0 for row in rows])
    # A user is more often found in a long pause than in a short one. Answers take time too.
    cycles_s = pauses_s + ANSWER_SHARE * pauses_s.mean()
    weights = np.cumsum(cycles_s[order] if cycles_s.any() else np.ones(len(rows)))
    shares = (random.permutation(count) + random.random(count)) / count
    chosen = order[np.searchsorted(weights, shares * weights[-1])]
    starts_s = cycles_s[chosen] * random.random(count)
    firsts, turns = np.array(places)[chosen].T
    offsets = np.arange(count) * len(sessions) // count
    return Starts(firsts, turns, starts_s, random.permutation(len(sessions)), offsets)
