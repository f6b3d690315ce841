"""Sends many requests at once, retries the errors that pass, and yields each one's reply."""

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
from bench.body import limit_of
from bench.errors import CancelledError, EngineError, EngineHungError
from bench.evaluate.manner import Manner, Question
from bench.evaluate.reader import AnswerReader
from bench.evaluation import Reply
from bench.measure.address import SHORTEST_REAL_SECRET
from bench.measure.connections import Exchange, Pool
from bench.measure.dialect import Request
from bench.measure.endpoint import TOO_LONG, server_message
from bench.measure.load import LONG_ANSWER_TOKENS, allow_many_sockets
from bench.measure.probe import AWAY_S, LONGEST_RETRY_AFTER_S, REFUSING_S
from bench.measure.switch import EMPTY_THOUGHT_TOKENS
from bench.scoring.text import answer_in

BATCH_S = 0.25
ALONE_S = 1.0
"""The first request goes ahead by up to this, so that a wrong key or field is refused only once."""
FIRST_WAIT_S, LONGEST_WAIT_S = 0.25, 10.0
USUAL_TRIES = 6
TRIES = {"http 429": 12, "timeout": 3, "no connection": 12}
REFUSALS_AT_FIRST = 10
"""So many items that fail before any succeeds show that the fault is not theirs."""
OVER_CONTEXT = "The item and its answer are longer than the model's context."
_PASSING = re.compile(r"http (40[489]|42[59]|5\d\d)|(?!http ).*")
_LIMIT_REACHED = re.compile(r"output limit was reached", re.I)
"""OpenAI may refuse a request whose limit ran out during thinking, rather than cut it off."""
_ABOUT_THE_LIMIT = re.compile(r"max_?(completion_|output_?|new_)?tokens", re.I)

Batch = list[tuple[Any, Reply]]
"""Each reply with its question's tag."""


@dataclass(slots=True)
class _Attempt:
    question: Question
    failures: int = 0
    with_limit: bool = True
    with_room: bool = False
    manner: int = 0


class Asker:
    """`is_proven` says that the server has answered this task before, in another job or start."""

    def __init__(
        self, manner: Manner, at_once: int, timeout_s: float, cancel: Event, is_proven: bool
    ) -> None:
        self.manner, self.at_once, self.timeout_s, self.cancel = manner, at_once, timeout_s, cancel
        self.is_proven = is_proven
        self.answered = self.thought = 0
        self._needs_room = self._refuses_room = False
        self._pool = Pool(manner.dialect.address)
        self._secrets = [x for x in self._pool.address.secrets() if len(x) >= SHORTEST_REAL_SECRET]
        self._window = float(at_once)
        self._retries: list[tuple[float, int, _Attempt]] = []
        self._order = itertools.count()
        self._batch: Batch = []
        self._problem: Exception | None = None
        self._refusals: list[str] = []
        self._failing_since: float | None = None
        self._paused_until = self._slowed_at = 0.0
        self._exhausted = False

    @property
    def waits_s(self) -> float:
        """What is left of a wait that the server asked for."""
        return max(0.0, self._paused_until - perf_counter())

    def ask(
        self, questions: Iterator[Question], check: Callable[[], None] = lambda: None
    ) -> Generator[Batch, None, None]:
        """Yields a few times a second, even with nothing. `check` raises if the server is gone."""
        allow_many_sockets()
        self._questions, self._loop = questions, uvloop.new_event_loop()
        self._started_at = self._heard_at = perf_counter()
        try:
            while not self._is_over():
                self._loop.run_until_complete(self._for_a_moment())
                batch, self._batch = self._batch, []
                yield batch
                if self.cancel.is_set():
                    raise CancelledError("Cancelled.")
                check()
        finally:
            self._problem, problem = CancelledError(), self._problem  # so that no more is sent
            self._loop.run_until_complete(self._close())
            self._loop.close()
        if problem:
            raise problem
        if self._refusals and not (self.answered or self.is_proven):
            raise self._nothing_works()

    def _is_over(self) -> bool:
        return bool(self._problem) or (self._exhausted and not (self._pool.active or self._retries))

    async def _for_a_moment(self) -> None:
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
        now = perf_counter()
        is_first = not (self.answered or self._refusals) and now < self._started_at + ALONE_S
        room = 1 if is_first else int(self._window)
        while len(self._pool.active) < room and now >= self._paused_until and not self._problem:
            if self._retries and self._retries[0][0] <= now:
                self._send(heapq.heappop(self._retries)[2])
            elif len(self._retries) >= self.at_once:  # or an outage would use up every item
                return
            elif question := next(self._questions, None):
                self._send(_Attempt(question))
            else:
                self._exhausted = True
                return

    def first_body(self, question: Question) -> dict[str, Any]:
        """Gives what a new question would be sent as, after all that has been learnt so far."""
        return self._body_for(_Attempt(question))

    def _body_for(self, attempt: _Attempt) -> dict[str, Any]:
        if self._needs_room and attempt.question.room:
            attempt.with_room = True
        if self._refuses_room and attempt.with_room:
            attempt.with_limit = False
        return self.manner.phrased(attempt.question, attempt.with_room, attempt.with_limit)

    def _send(self, attempt: _Attempt) -> None:
        attempt.manner = self.manner.changes
        body = self._body_for(attempt)
        reader = AnswerReader(limit_of(body) or LONG_ANSWER_TOKENS)
        message = self.manner.dialect.encode(Request((), 0, body))
        self._pool.send(Exchange(message, reader, partial(self._on_done, attempt, reader)))

    def _on_done(self, attempt: _Attempt, reader: AnswerReader, exchange: Exchange) -> None:
        try:
            if not reader.error:
                self._succeeded(attempt, reader)
            elif not self._problem:
                detail = self._pool.address.redact(reader.detail)
                self._went_wrong(attempt, reader.error, detail, exchange.started_at)
        except Exception as error:  # the event loop would only log it
            self._problem = self._problem or error
        # A stream's last event comes ahead of the end of its body, which frees the connection.
        self._loop.call_soon(self._fill_or_stop)

    def _fill_or_stop(self) -> None:
        try:
            self._fill()
        except Exception as error:
            self._problem = self._problem or error

    def _succeeded(self, attempt: _Attempt, reader: AnswerReader) -> None:
        self.answered += 1
        has_thought = reader.thinking_tokens > EMPTY_THOUGHT_TOKENS
        self.thought += has_thought
        self._heard_at, self._failing_since = perf_counter(), None
        self._window = min(self.at_once, self._window + 1 / self._window)
        reply = self._without_secrets(reader.reply(), attempt.question)
        # Some servers hide thinking so well that only an answer which needed the room shows it.
        self._needs_room |= has_thought or (attempt.with_room and not reply.cut_off)
        if reply.cut_off and attempt.with_room:
            reply = replace(reply, had_room=True)
        elif reply.cut_off and not attempt.with_limit:
            reply = Reply(error=OVER_CONTEXT)
        elif reply.cut_off and attempt.question.room and (has_thought or not answer_in(reply.text)):
            return self._retry_with_room(attempt)
        self._batch.append((attempt.question.tag, reply))

    def _retry_with_room(self, attempt: _Attempt) -> None:
        attempt.with_room = True
        self._retry(attempt, 0)

    def _without_secrets(self, reply: Reply, question: Question) -> Reply:
        """Redacts an answer, except for a value that the item itself holds, such as a label."""
        for secret in self._secrets:
            if secret in reply.text and secret not in json.dumps(question.body):
                reply = replace(reply, text=reply.text.replace(secret, "[key]"))
        return reply

    def _went_wrong(self, attempt: _Attempt, cause: str, detail: str, sent_at: float) -> None:
        said, question = server_message(detail), attempt.question
        if cause != "http 429" and (TOO_LONG.search(detail) or cause == "http 413"):
            if attempt.with_limit and question.is_default("max_tokens"):
                attempt.with_limit = False  # the answer may well fit in what the prompt leaves
                return self._retry(attempt, 0)
            return self._give_up(attempt, f"{OVER_CONTEXT} The server said: {said}")
        if question.room and not attempt.with_room and _LIMIT_REACHED.search(said):
            return self._retry_with_room(attempt)
        is_outdated = attempt.manner != self.manner.changes
        if is_outdated or self.manner.adapt(question, cause, detail, self.answered > 0):
            return self._retry(attempt, 0)
        refuses_limit = cause in ("http 400", "http 422") and _ABOUT_THE_LIMIT.search(said)
        if refuses_limit and attempt.with_room and attempt.with_limit:
            self._refuses_room = True  # it is more than this model may write
            return self._retry(attempt, 0)
        if not _PASSING.fullmatch(cause):
            return self._give_up(attempt, f"The server refused it ({cause}): {said}")
        attempt.failures += 1
        asked_s = self._heed_retry_after()
        self._check_not_gone(attempt, cause, said, sent_at, asked_s)
        if cause == "http 429" and sent_at > self._slowed_at:
            self._window, self._slowed_at = max(1.0, self._window / 2), perf_counter()
        if attempt.failures >= TRIES.get(cause, USUAL_TRIES):
            return self._give_up(attempt, f"It failed {attempt.failures} times ({cause}): {said}")
        back_off_s = min(LONGEST_WAIT_S, FIRST_WAIT_S * 2 ** (attempt.failures - 1))
        self._retry(attempt, asked_s or back_off_s * random.uniform(0.75, 1.25))

    def _heed_retry_after(self) -> float:
        retry_at, self._pool.retry_at = self._pool.retry_at, None
        wait_s = max(0.0, (retry_at or 0) - perf_counter())
        if wait_s > LONGEST_RETRY_AFTER_S:
            raise EngineError(
                f"{self.manner.url} is rate-limited, and asks for a wait of "
                f"{wording.duration(wait_s)}. Answers so far are kept: resume after that."
            )
        self._paused_until = max(self._paused_until, retry_at or 0)
        return wait_s

    def _check_not_gone(
        self, attempt: _Attempt, cause: str, said: str, sent_at: float, asked_s: float
    ) -> None:
        url, now = self.manner.url, perf_counter()
        never_reached = cause == "no connection" and attempt.failures > 2 and not self.answered
        if never_reached and self._pool.connect_error:
            raise EngineError(self._pool.address.unreachable(self._pool.connect_error))
        if cause == "timeout" and attempt.failures > 1 and not (self.answered or self.is_proven):
            raise EngineHungError(
                f"{url} has answered nothing in {wording.duration(now - self._started_at)}. Check "
                "the server, or give a longer --timeout."
            )
        if cause == "timeout" and len(self._pool.active) + len(self._retries) == 0:
            return  # a lone item that hangs says nothing of the server
        self._failing_since = self._failing_since or now
        patience_s = max(REFUSING_S if cause == "http 429" else AWAY_S, 3 * asked_s)
        waited_s = sent_at - self._failing_since
        if waited_s > patience_s and not (cause == "timeout" and self._exhausted):
            raise EngineError(
                f"{url} has failed every request for {wording.duration(waited_s)} ({cause}: "
                f"{said}). Answers so far are kept: resume once it is back."
            )

    def _retry(self, attempt: _Attempt, wait_s: float) -> None:
        heapq.heappush(self._retries, (perf_counter() + wait_s, next(self._order), attempt))

    def _give_up(self, attempt: _Attempt, reason: str) -> None:
        self._batch.append((attempt.question.tag, Reply(error=reason)))
        self._refusals.append(reason)
        # Long items may be many, and are refused the soonest.
        general = not reason.startswith(OVER_CONTEXT) and not (self.answered or self.is_proven)
        if general and len(self._refusals) >= max(REFUSALS_AT_FIRST, self.at_once + 1):
            raise self._nothing_works()

    def _nothing_works(self) -> EngineError:
        return EngineError(f"{self.manner.url} answered no item. {self._refusals[-1]}")
