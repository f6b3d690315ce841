"""Sends one step's load and records every request."""

import asyncio
import gc
import math
import resource
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import uvloop

from bench.core.arrivals import MAX_REQUESTS, StepPlan, client_starts
from bench.core.errors import CancelledError
from bench.core.request_records import Floats, Record, Records
from bench.core.time_limits import DEFAULT_TIMEOUT_S
from bench.measure.connections import Exchange, Pool
from bench.measure.request_format import ModelRequest, PlannedPrompt, RequestFormat
from bench.measure.stream import StreamReader, Untimed
from bench.measure.thinking_tokens import ThinkingTotals

HEARTBEAT_S = 0.02
SENDS_AT_ONCE = 32
TIMER_S = 0.001
"""The timers' resolution. A request may go this early, and then counts from when it went."""
PAUSE_AFTER_FAILURE_S = 0.05
"""A timed closed loop's pause after a failure, so as not to flood a server that refuses."""
LONG_ANSWER_TOKENS = 32_768
"""The length assumed for a request with no limit, in order to detect an endless stream."""


@dataclass
class PromptTotals:
    """The prompt tokens of a load's answered requests, by the server's count and by the plan."""

    requests: int = 0
    counted: int = 0
    cached: int | None = None
    planned: int = 0
    """It is zero, like `new`, unless the prompts were planned to repeat one another."""
    new: int = 0

    def add(self, reader: StreamReader, planned: PlannedPrompt | None) -> None:
        if not reader.prompt_tokens:
            return
        self.requests += 1
        self.counted += reader.prompt_tokens
        if reader.cached_tokens is not None:
            self.cached = (self.cached or 0) + reader.cached_tokens
        if planned:
            self.planned += planned.tokens
            self.new += planned.new_tokens


@dataclass(frozen=True)
class Load:
    """The requests that one load sent, and what was noticed while sending them."""

    records: Records
    sending_s: float
    """When sending stopped; for a closed loop, when the first client had nothing to send."""
    cut_off: bool
    """Whether sending stopped early, because too many requests were in flight."""
    loop_lag_s: Floats
    """How late the client's event loop ran, sampled on a fixed grid of time."""
    first_errors: dict[str, str]
    """For each cause of failure, what the server said the first time."""
    counted_by_chunk: bool
    """Whether some replies had no usage, so that their chunks were counted as tokens."""
    readers: list[StreamReader]
    """Each reply's reader. They are kept only if the text was asked for."""
    started_at: float = 0.0
    """When the load began, by `perf_counter`."""
    retry_at: float | None = None
    """When the server asked to be tried again, by `perf_counter`."""
    untimed: Counter[Untimed] = field(default_factory=Counter)
    """The answers that did not show the pace of their tokens, by cause."""
    prompts: PromptTotals = field(default_factory=PromptTotals)
    closed_unannounced: bool = False
    """Whether the server closed a connection that it had said it would keep."""
    cut_by_server: int = 0
    """How many answers had no limit of their own, and ran into the server's."""
    thoughts: ThinkingTotals = field(default_factory=ThinkingTotals)
    primed_s: float = 0.0
    """For users, when the cache had been given their histories, and their own turns began."""

    @property
    def cached_share(self) -> float | None:
        """The share of prompt tokens that the replies said were cached. Some report only hits."""
        return None if self.prompts.cached is None else self.prompts.cached / self.prompts.counted


class Prepared(NamedTuple):
    """A request that is ready to send, with what its record needs to know of it."""

    message: bytes
    asked_tokens: int
    session: float
    planned: PlannedPrompt | None


def send_load(
    request_format: RequestFormat,
    plan: StepPlan,
    requests: Iterator[ModelRequest],
    send_times: Sequence[float] = (),
    *,
    cancel: Event | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    keep_text: bool = False,
    on_progress: Callable[[int], None] = lambda done: None,
    linger_s: float = 0.0,
) -> Load:
    """Sends the plan's requests, waits for every reply, and returns what happened.

    `send_times` is an open loop's schedule. `on_progress` must return at once.

    Connections are kept for `linger_s` after the last reply, to see if the server keeps them too.
    """
    sender = ListSender(request_format, plan, requests, send_times, keep_text)
    return sender.run(cancel or Event(), timeout_s, on_progress, linger_s)


def send_one(
    request_format: RequestFormat,
    request: ModelRequest,
    cancel: Event,
    timeout_s: float,
    *,
    keep_text: bool = False,
    linger_s: float = 0.0,
) -> Load:
    """Sends a single request, and waits for its reply."""
    return send_load(
        request_format,
        StepPlan(concurrency=1, requests=1),
        iter([request]),
        cancel=cancel,
        timeout_s=timeout_s,
        keep_text=keep_text,
        linger_s=linger_s,
    )


def allow_many_sockets() -> None:
    """Raises this process's limit on open files as far as it is allowed to."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else hard
    if soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Sender(ABC):
    """Sends requests and records their replies. A subclass decides when each one goes."""

    def __init__(self, request_format: RequestFormat, plan: StepPlan, keep_text: bool) -> None:
        self.request_format, self.plan, self.keep_text = request_format, plan, keep_text
        self.pool = Pool(request_format.address, request_format.reuses_connections)
        self.rows: list[tuple[Any, ...]] = []
        self.readers: list[StreamReader] = []
        self.first_errors: dict[str, str] = {}
        self.lags = array("d")
        self.untimed: Counter[Untimed] = Counter()
        self.thoughts = ThinkingTotals()
        self.prompts = PromptTotals()
        self.sent = self.pausing = self.cut_by_server = 0
        self.counted_by_chunk = self.cut_off = False
        self.stopped_s: float | None = None
        self.primed_s = 0.0
        self.totals_from_s = 0.0
        """Requests that were due before this are left out of `prompts` and `thoughts`."""

    @abstractmethod
    async def pace(self) -> None:
        """Sends the requests. The load ends once this has returned and nothing is under way."""

    def run(
        self,
        cancel: Event,
        timeout_s: float,
        on_progress: Callable[[int], None],
        linger_s: float = 0.0,
    ) -> Load:
        allow_many_sockets()
        gc.freeze()  # a full collection of all that is already loaded would stall timing for 50 ms
        try:
            return uvloop.run(self._run(cancel, timeout_s, on_progress, linger_s))
        finally:
            gc.unfreeze()

    async def _run(
        self, cancel: Event, timeout_s: float, on_progress: Callable[[int], None], linger_s: float
    ) -> Load:
        self.origin = perf_counter()
        pacer = asyncio.create_task(self.pace())
        try:
            while not pacer.done() or self.pool.active or self.pausing:
                await asyncio.sleep(HEARTBEAT_S * (len(self.lags) + 1) - self.elapsed_s())
                now_s = self.elapsed_s()
                while (beat_s := HEARTBEAT_S * (len(self.lags) + 1)) <= now_s + 0.001:
                    self.lags.append(max(0.0, now_s - beat_s))
                    if len(self.lags) % 10 == 0:
                        self.pool.expire(timeout_s)
                        on_progress(len(self.rows))
                if cancel.is_set():
                    raise CancelledError("Cancelled.")
            pacer.result()
            planned_s = self.sent / self.plan.rate if self.plan.rate else self.elapsed_s()
            await asyncio.sleep(linger_s if self.pool.idle or self.pool.connections else 0)
            closed_unannounced = self.pool.closed_unannounced()
        finally:
            pacer.cancel()
            self.pool.close()
        return Load(
            self._records(),
            self.stopped_s or planned_s,
            self.cut_off,
            np.array(self.lags),
            self.first_errors,
            self.counted_by_chunk,
            self.readers,
            self.origin,
            self.pool.retry_at,
            self.untimed,
            self.prompts,
            closed_unannounced,
            self.cut_by_server,
            self.thoughts,
            self.primed_s,
        )

    def _records(self) -> Records:
        """Returns the records. If most answers hid their pace, no answer's TPOT is trusted."""
        records = Records.of(self.rows)
        if self.untimed.total() > records.ok.sum() / 2:
            records.table["timed_tokens"] = 0
        return records

    def elapsed_s(self) -> float:
        return perf_counter() - self.origin

    def prepare(self, request: ModelRequest) -> Prepared:
        session = request.session.number if request.session else math.nan
        message = self.request_format.encode(request)
        return Prepared(message, request.output_tokens, session, request.planned)

    def send(self, request: Prepared, scheduled_s: float, then: Callable[[bool], None]) -> None:
        """Sends a request. Once it has ended, `then` is told whether it failed."""
        reader = StreamReader(request.asked_tokens or LONG_ANSWER_TOKENS, self.keep_text)
        if self.keep_text:
            self.readers.append(reader)
        self.sent += 1
        on_done = partial(self._record, scheduled_s, *request[1:], then)
        self.pool.send(Exchange(request.message, reader, on_done))

    def _record(
        self,
        scheduled_s: float,
        asked: int,
        session: float,
        planned: PlannedPrompt | None,
        then: Callable[[bool], None],
        exchange: Exchange,
    ) -> None:
        reader = exchange.reader
        if reader.error:
            self.first_errors.setdefault(
                reader.error, self.request_format.address.redact(reader.detail)
            )
        elif reader.completion_tokens is None:
            self.counted_by_chunk = True
        if not asked and reader.finish_reason == "length":
            self.cut_by_server += 1
        is_totalled = scheduled_s >= self.totals_from_s
        if is_totalled:
            self.prompts.add(reader, planned)
        tokens = reader.completion_tokens or reader.token_events
        timed = tokens - 1 if reader.error else reader.timed_tokens(exchange.started_at)
        if self.request_format.holds_back and timed and not reader.error:
            timed = "buffered"
        if isinstance(timed, str):
            self.untimed[timed] += 1
            timed = 0
        if is_totalled and not reader.error:
            due_at = min(self.origin + scheduled_s, exchange.started_at)
            cut = reader.finish_reason == "length"
            self.thoughts.add(reader.thoughts, reader.thinking_tokens, tokens, due_at, cut)
        record = Record(
            scheduled_s,
            exchange.started_at - self.origin,
            reader.first_token_at - self.origin,
            reader.last_token_at - self.origin,
            self.elapsed_s(),
            reader.prompt_tokens or math.nan,
            tokens,
            asked or math.nan,
            reader.error,
            math.nan if timed == tokens - 1 else timed,
            session,
            planned.repeated_tokens if planned else math.nan,
        )
        self.rows.append(tuple(record))  # the collector stops tracking plain tuples of numbers
        then(bool(reader.error))


class ListSender(Sender):
    """Sends requests in order, either on a schedule or from a fixed number of clients."""

    def __init__(
        self,
        request_format: RequestFormat,
        plan: StepPlan,
        requests: Iterator[ModelRequest],
        send_times: Sequence[float],
        keep_text: bool = False,
    ) -> None:
        super().__init__(request_format, plan, keep_text)
        self.requests, self.send_times = requests, send_times
        if plan.concurrency:
            self.send_times = client_starts(plan.concurrency, plan.ramp_s)
        self.upcoming = self.prepare(next(requests))

    async def pace(self) -> None:
        for index, due_s in enumerate(self.send_times):
            # After a stall, catch up at once, but let replies be timed during a long backlog.
            if index % SENDS_AT_ONCE == 0:
                await asyncio.sleep(0)
            while (wait_s := due_s - self.elapsed_s()) > TIMER_S:
                await asyncio.sleep(wait_s - TIMER_S / 2)
            if self.plan.max_in_flight and len(self.pool.active) >= self.plan.max_in_flight:
                self.cut_off, self.stopped_s = True, due_s
                return
            if self.plan.concurrency:
                self._next_for_client(starting=True)
            else:
                self._send_next(due_s)

    def _next_for_client(self, starting: bool = False) -> None:
        """Sends a closed-loop client's next request, unless the load is over."""
        now_s = self.elapsed_s()
        in_time = starting or now_s < (self.plan.duration_s or math.inf)
        if in_time and self.sent < (self.plan.requests or MAX_REQUESTS):
            self._send_next(now_s)
        elif self.stopped_s is None and not starting:
            self.stopped_s = now_s

    def _send_next(self, scheduled_s: float) -> None:
        self.send(self.upcoming, scheduled_s, self._after_reply)
        if self.sent < (self.plan.requests or MAX_REQUESTS):
            # It is built ahead, outside anyone's latency.
            self.upcoming = self.prepare(next(self.requests))

    def _after_reply(self, failed: bool) -> None:
        if self.plan.concurrency and self.plan.duration_s and failed:
            self.pausing += 1
            asyncio.get_running_loop().call_later(PAUSE_AFTER_FAILURE_S, self._after_pause)
        elif self.plan.concurrency:
            self._next_for_client()

    def _after_pause(self) -> None:
        self.pausing -= 1
        self._next_for_client()
