"""The HTTP client of an evaluation. It sends many requests at once and retries transient errors."""

import asyncio
import heapq
import itertools
import json
import random
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from threading import Event
from time import perf_counter
from typing import Any

import uvloop
from msgspec.structs import replace

from bench import wording
from bench.core.errors import CancelledError, EngineError, EngineHungError
from bench.core.evaluation import Reply
from bench.core.request_body import limit_of
from bench.evaluate.phrasing import ChatRequest, Phrasing
from bench.evaluate.reader import AnswerReader
from bench.measure.address import SHORTEST_REAL_SECRET
from bench.measure.connections import Exchange, Pool
from bench.measure.endpoint import TOO_LONG, server_message
from bench.measure.load import LONG_ANSWER_TOKENS, allow_many_sockets
from bench.measure.probe import AWAY_S, LONGEST_RETRY_AFTER_S, REFUSING_S
from bench.measure.request_format import ModelRequest
from bench.measure.thinking_check import EMPTY_THOUGHT_TOKENS
from bench.scoring.text import answer_in

BATCH_S = 0.25
FIRST_ALONE_S = 1.0
"""The first request goes ahead by up to this, so that a wrong key or field is refused only once."""
FIRST_WAIT_S, LONGEST_WAIT_S = 0.25, 10.0
USUAL_TRIES = 6
TRIES = {"http 429": 12, "timeout": 3, "no connection": 12}
MOST_FAILURES_AT_FIRST = 10
"""If this many items fail before any succeeds, the fault is the server's and not the items'."""
OVER_CONTEXT = "The item and its answer are longer than the model's context."
_TRANSIENT = re.compile(r"http (40[489]|42[59]|5\d\d)|(?!http ).*")
"""The kinds of failure that may pass: some HTTP statuses, and all that have no status."""
_LIMIT_REACHED = re.compile(r"output limit was reached", re.I)
"""OpenAI may refuse a request whose limit ran out during thinking, rather than cut it off."""
_ABOUT_THE_LIMIT = re.compile(r"max_?(completion_|output_?|new_)?tokens", re.I)

ReplyBatch = list[tuple[Any, Reply]]
"""Each reply with its request's tag."""


class NoItemAnsweredError(EngineError):
    """The server was reached, and failed every request."""


@dataclass(slots=True)
class _Attempt:
    """One request, and how it is to be sent next."""

    request: ChatRequest
    failures: int = 0
    with_limit: bool = True
    """Whether to send a limit on the answer's length."""
    with_room: bool = False
    """Whether to raise that limit, to leave room for thinking."""
    phrasing_version: int = 0
    """How many changes the phrasing had when this was last sent."""


class RetryingClient:
    """Gets a reply to each of many requests from one server, or a reason why there is none.

    It halves its concurrency when rate-limited, and gives a model that turns out to think more
    tokens. `has_answered_before` says that the server answered this task in another job or start,
    so that failures now do not show that nothing works.
    """

    def __init__(
        self,
        phrasing: Phrasing,
        at_once: int,
        timeout_s: float,
        cancel: Event,
        has_answered_before: bool,
    ) -> None:
        self.phrasing, self.at_once, self.timeout_s, self.cancel = (
            phrasing,
            at_once,
            timeout_s,
            cancel,
        )
        self.has_answered_before = has_answered_before
        self.answered = self.answers_with_thinking = 0
        self._needs_room = self._refuses_room = False
        self._pool = Pool(phrasing.dialect.address)
        self._secrets = [
            secret for secret in self._pool.address.secrets() if len(secret) >= SHORTEST_REAL_SECRET
        ]
        self._concurrency = float(at_once)
        self._retries: list[tuple[float, int, _Attempt]] = []  # a heap, by the time each is due
        self._retry_order = itertools.count()
        self._batch: ReplyBatch = []
        self._fatal_error: Exception | None = None
        self._given_up: list[str] = []
        self._failing_since: float | None = None
        self._paused_until = self._slowed_at = 0.0
        self._all_sent = False

    @property
    def pause_left_s(self) -> float:
        """What is left of a wait that the server asked for."""
        return max(0.0, self._paused_until - perf_counter())

    def ask(
        self, requests: Iterator[ChatRequest], check: Callable[[], None] = lambda: None
    ) -> Generator[ReplyBatch, None, None]:
        """Sends the requests, and yields the replies so far a few times a second, even if none.

        `check` is called after each batch, and should raise if the server is gone.
        """
        allow_many_sockets()
        self._unsent, self._loop = requests, uvloop.new_event_loop()
        self._started_at = self._heard_at = perf_counter()
        try:
            while not self._is_over():
                self._loop.run_until_complete(self._run_for_one_batch())
                batch, self._batch = self._batch, []
                yield batch
                if self.cancel.is_set():
                    raise CancelledError("Cancelled.")
                check()
        finally:
            fatal_error = self._fatal_error
            self._fatal_error = CancelledError()  # so that no more is sent
            self._loop.run_until_complete(self._close())
            self._loop.close()
        if fatal_error:
            raise fatal_error
        if self._given_up and not (self.answered or self.has_answered_before):
            raise self._no_item_answered()

    def _is_over(self) -> bool:
        return bool(self._fatal_error) or (
            self._all_sent and not (self._pool.active or self._retries)
        )

    async def _run_for_one_batch(self) -> None:
        until = perf_counter() + BATCH_S
        while not self._is_over() and perf_counter() < until:
            self._fill()
            await asyncio.sleep(0.01)
        # An item that waits in a busy server's queue has not timed out.
        if perf_counter() - self._heard_at > self.timeout_s:
            self._pool.expire(self.timeout_s)

    async def _close(self) -> None:
        self._pool.close()
        await asyncio.sleep(0)
        await asyncio.gather(
            *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
        )

    def _fill(self) -> None:
        """Sends as many requests as may be under way at once. Retries that are due go first."""
        now = perf_counter()
        is_first = not (self.answered or self._given_up) and now < self._started_at + FIRST_ALONE_S
        allowed = 1 if is_first else int(self._concurrency)
        while (
            len(self._pool.active) < allowed and now >= self._paused_until and not self._fatal_error
        ):
            if self._retries and self._retries[0][0] <= now:
                _, _, attempt = heapq.heappop(self._retries)
                self._send(attempt)
            elif len(self._retries) >= self.at_once:  # or an outage would use up every item
                return
            elif request := next(self._unsent, None):
                self._send(_Attempt(request))
            else:
                self._all_sent = True
                return

    def first_body(self, request: ChatRequest) -> dict[str, Any]:
        """Returns the body that a new request would be sent with, by what has been learnt."""
        return self._body_for(_Attempt(request))

    def _body_for(self, attempt: _Attempt) -> dict[str, Any]:
        if self._needs_room and attempt.request.room:
            attempt.with_room = True
        if self._refuses_room and attempt.with_room:
            attempt.with_limit = False
        return self.phrasing.body_for(attempt.request, attempt.with_room, attempt.with_limit)

    def _send(self, attempt: _Attempt) -> None:
        attempt.phrasing_version = self.phrasing.changes
        body = self._body_for(attempt)
        reader = AnswerReader(limit_of(body) or LONG_ANSWER_TOKENS)
        message = self.phrasing.dialect.encode(ModelRequest((), 0, body))
        self._pool.send(Exchange(message, reader, partial(self._on_done, attempt, reader)))

    def _on_done(self, attempt: _Attempt, reader: AnswerReader, exchange: Exchange) -> None:
        """Handles a finished exchange. It is called by the event loop."""
        try:
            if not reader.error:
                self._succeeded(attempt, reader)
            elif not self._fatal_error:
                detail = self._pool.address.redact(reader.detail)
                self._failed(attempt, reader.error, detail, exchange.started_at)
        except Exception as error:  # the event loop would only log it
            self._fatal_error = self._fatal_error or error
        # A stream's last event comes ahead of the end of its body, which frees the connection.
        self._loop.call_soon(self._fill_or_stop)

    def _fill_or_stop(self) -> None:
        try:
            self._fill()
        except Exception as error:
            self._fatal_error = self._fatal_error or error

    def _succeeded(self, attempt: _Attempt, reader: AnswerReader) -> None:
        self.answered += 1
        has_thought = reader.thinking_tokens > EMPTY_THOUGHT_TOKENS
        if has_thought:
            self.answers_with_thinking += 1
        self._heard_at, self._failing_since = perf_counter(), None
        self._concurrency = min(self.at_once, self._concurrency + 1 / self._concurrency)
        reply = self._without_secrets(reader.reply(), attempt.request)
        # Some servers hide thinking so well that only an answer which needed the room shows it.
        self._needs_room |= has_thought or (attempt.with_room and not reply.cut_off)
        if reply.cut_off and attempt.with_room:
            reply = replace(reply, had_room=True)
        elif reply.cut_off and not attempt.with_limit:
            reply = Reply(error=OVER_CONTEXT)
        elif reply.cut_off and attempt.request.room and (has_thought or not answer_in(reply.text)):
            return self._retry_with_room(attempt)
        self._batch.append((attempt.request.tag, reply))

    def _retry_with_room(self, attempt: _Attempt) -> None:
        attempt.with_room = True
        self._retry(attempt, 0)

    def _without_secrets(self, reply: Reply, request: ChatRequest) -> Reply:
        """Redacts an answer, except for a value that the item itself holds, such as a label."""
        for secret in self._secrets:
            if secret in reply.text and secret not in json.dumps(request.body):
                reply = replace(reply, text=reply.text.replace(secret, "[key]"))
        return reply

    def _failed(self, attempt: _Attempt, cause: str, detail: str, sent_at: float) -> None:
        """Retries a failed request, changed if that could help, or else gives up on its item."""
        message, request = server_message(detail), attempt.request
        if cause != "http 429" and (TOO_LONG.search(detail) or cause == "http 413"):
            if attempt.with_limit and request.is_default("max_tokens"):
                attempt.with_limit = False  # the answer may well fit in what the prompt leaves
                return self._retry(attempt, 0)
            reason = f"{OVER_CONTEXT} The server said: {message}"
            return self._give_up(attempt, reason, is_too_long=True)
        if request.room and not attempt.with_room and _LIMIT_REACHED.search(message):
            return self._retry_with_room(attempt)
        is_outdated = attempt.phrasing_version != self.phrasing.changes
        if is_outdated or self.phrasing.adapt(request, cause, detail, self.answered > 0):
            return self._retry(attempt, 0)
        refuses_limit = cause in ("http 400", "http 422") and _ABOUT_THE_LIMIT.search(message)
        if refuses_limit and attempt.with_room and attempt.with_limit:
            self._refuses_room = True  # it is more than this model may write
            return self._retry(attempt, 0)
        if not _TRANSIENT.fullmatch(cause):
            return self._give_up(attempt, f"The server refused it ({cause}): {message}")
        attempt.failures += 1
        retry_after_s = self._heed_retry_after()
        self._check_server_is_there(attempt, cause, message, sent_at, retry_after_s)
        if cause == "http 429" and sent_at > self._slowed_at:
            self._concurrency, self._slowed_at = max(1.0, self._concurrency / 2), perf_counter()
        if attempt.failures >= TRIES.get(cause, USUAL_TRIES):
            return self._give_up(
                attempt, f"It failed {attempt.failures} times ({cause}): {message}"
            )
        back_off_s = min(LONGEST_WAIT_S, FIRST_WAIT_S * 2 ** (attempt.failures - 1))
        self._retry(attempt, retry_after_s or back_off_s * random.uniform(0.75, 1.25))

    def _heed_retry_after(self) -> float:
        """Pauses all sending for as long as a Retry-After header asked, and returns that time."""
        retry_at, self._pool.retry_at = self._pool.retry_at, None
        wait_s = max(0.0, (retry_at or 0) - perf_counter())
        if wait_s > LONGEST_RETRY_AFTER_S:
            raise EngineError(
                f"{self.phrasing.url} is rate-limited, and asks for a wait of "
                f"{wording.duration(wait_s)}. Answers so far are kept: resume after that."
            )
        self._paused_until = max(self._paused_until, retry_at or 0)
        return wait_s

    def _check_server_is_there(
        self, attempt: _Attempt, cause: str, message: str, sent_at: float, retry_after_s: float
    ) -> None:
        """Raises if the failures show that the server cannot be reached, has hung or has gone."""
        url, now = self.phrasing.url, perf_counter()
        never_reached = cause == "no connection" and attempt.failures > 2 and not self.answered
        if never_reached and self._pool.connect_error:
            raise EngineError(self._pool.address.unreachable(self._pool.connect_error))
        if (
            cause == "timeout"
            and attempt.failures > 1
            and not (self.answered or self.has_answered_before)
        ):
            raise EngineHungError(
                f"{url} has answered nothing in {wording.duration(now - self._started_at)}. Check "
                "the server, or allow it longer, as in "
                "`sizeup evaluate MODEL --task TASK --timeout 600`."
            )
        if cause == "timeout" and len(self._pool.active) + len(self._retries) == 0:
            return  # a lone item that hangs says nothing of the server
        self._failing_since = self._failing_since or now
        patience_s = max(REFUSING_S if cause == "http 429" else AWAY_S, 3 * retry_after_s)
        waited_s = sent_at - self._failing_since
        if waited_s > patience_s and not (cause == "timeout" and self._all_sent):
            raise EngineError(
                f"{url} has failed every request for {wording.duration(waited_s)} ({cause}: "
                f"{message}). Answers so far are kept: resume once it is back."
            )

    def _retry(self, attempt: _Attempt, wait_s: float) -> None:
        heapq.heappush(self._retries, (perf_counter() + wait_s, next(self._retry_order), attempt))

    def _give_up(self, attempt: _Attempt, reason: str, is_too_long: bool = False) -> None:
        """Records an item as failed. Raises if so many have failed that none will succeed."""
        self._batch.append((attempt.request.tag, Reply(error=reason)))
        self._given_up.append(reason)
        # Long items may be many, and are refused the soonest, so they say nothing of the rest.
        if is_too_long or self.answered or self.has_answered_before:
            return
        if len(self._given_up) >= max(MOST_FAILURES_AT_FIRST, self.at_once + 1):
            raise self._no_item_answered()

    def _no_item_answered(self) -> EngineError:
        return NoItemAnsweredError(f"{self.phrasing.url} answered no item. {self._given_up[-1]}")
