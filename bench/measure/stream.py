"""Reads one streamed reply of an OpenAI-compatible server: its token times, or why it broke."""

import math
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from bench.measure.thinking_tokens import ThinkingTracker, thought_words

MAX_EVENT_BYTES = 4_000_000
ERROR_FINISHES = ("abort", "error")
QUICKEST_TOKEN_S = 0.0002
"""No server makes a token this quickly, so chunks that are closer were buffered together."""
BRISK_TOKEN_S = 0.001
"""The same threshold, for a reply that also came in a small part of the wait for it."""
HELD_TOGETHER_S = 0.005
"""Opening chunks that are closer than this may have been sent together."""
MAX_EARLY_CHUNKS = 256
LONGEST_TOKEN_BYTES = 16

Untimed = Literal["bundled", "buffered", "not streamed"]
"""Why a reply does not show the pace of its tokens."""


class _Delta(Struct, gc=False):
    role: str | None = None
    content: str | list[Any] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[Any] | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    text: str | None = None
    finish_reason: str | None = None


class _Details(Struct, gc=False):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek's spelling


class _Event(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    object: str | None = None


class _Chunk(NamedTuple):
    at: float
    piece: Any
    tokens_so_far: int | None


_decode = msgspec.json.Decoder(_Event).decode


class StreamReader:
    """Parses one reply. Call `feed` with its bytes as they arrive, then `conclude`."""

    def __init__(self, asked_tokens: int, keep_text: bool = False) -> None:
        self.first_token_at = math.nan
        self.last_token_at = math.nan
        self.token_events = 0
        self.prompt_tokens: int | None = None
        self.completion_tokens: int | None = None
        self.cached_tokens: int | None = None
        self.finish_reason: str | None = None
        self.error = ""
        self.detail = ""
        self.ended = False
        self.text: list[str] | None = [] if keep_text else None
        self.thoughts = ThinkingTracker()
        self._most_events = 4 * asked_tokens + 10_000
        self._blank_finish_at: float | None = None
        self._early: list[_Chunk] = []
        """The first chunks, for as long as each closely followed the one before."""
        self._is_early = True
        self._reasoning_tokens = self._words = 0
        self._whole_reply: bytearray | None = None
        self._pending = b""
        self._after_cr = False
        self._data_lines: list[bytes] = []
        self._error_event = False

    def feed(self, data: bytes, now: float) -> None:
        # Nearly always one whole event at a time, which needs no splitting.
        whole = data.find(b"\n") == len(data) - 2 and data.endswith(b"}\n\n")
        if whole and data.startswith(b"data: ") and not (self._pending or self._data_lines):
            self._after_cr = False
            self._event(data[6:], now)
        elif self._whole_reply is not None or self._opens_json(data):
            self._feed_whole_reply(data, now)
        else:
            self._feed_lines(data, now)

    def _opens_json(self, data: bytes) -> bool:
        mid_event = self._pending or self._data_lines
        return not (mid_event or self.token_events) and data.lstrip().startswith(b"{")

    def _feed_whole_reply(self, data: bytes, now: float) -> None:
        """Collects a reply that is one JSON document, as some servers send whatever was asked."""
        self._whole_reply = self._whole_reply or bytearray()
        self._whole_reply += data
        self.last_token_at = now
        if len(self._whole_reply) > MAX_EVENT_BYTES:
            self.fail("malformed", b"the reply never ended")

    def _feed_lines(self, data: bytes, now: float) -> None:
        """Splits the bytes into server-sent events (WHATWG HTML, section 9.2)."""
        if self._after_cr and data.startswith(b"\n"):
            data = data[1:]
        self._after_cr = data.endswith(b"\r")
        text = (self._pending + data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        *lines, self._pending = text.split(b"\n")
        for line in lines:
            field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
            if field == b"data":
                self._data_lines.append(value)
            elif field == b"event":
                self._error_event = value.strip() == b"error"
            elif field == b"error":  # llama.cpp's spelling
                self.fail("error event", value)
            elif not line:
                self._dispatch(now)
        if len(self._pending) + sum(map(len, self._data_lines)) > MAX_EVENT_BYTES:
            self.fail("malformed", b"an event never ended")

    def _dispatch(self, now: float) -> None:
        payload, self._data_lines = b"\n".join(self._data_lines).strip(), []
        if payload == b"[DONE]":
            self.ended = True
        elif payload or self._error_event:
            self._event(payload, now)

    def _event(self, payload: bytes, now: float) -> None:
        if self._error_event:
            return self.fail("error event", payload)
        try:
            event = _decode(payload)
        except (msgspec.MsgspecError, UnicodeError, RecursionError):
            return self.fail("malformed", payload)
        if event.error or event.object == "error":
            return self.fail("error event", payload)
        if event.usage is not None:
            self._usage(event.usage)
        if event.choices:
            self._choice(event.choices[0], event.usage, now)

    def _usage(self, usage: _Usage) -> None:
        self.prompt_tokens = usage.prompt_tokens or self.prompt_tokens
        self.completion_tokens = usage.completion_tokens or self.completion_tokens
        if usage.prompt_tokens_details is not None:
            self.cached_tokens = usage.prompt_tokens_details.cached_tokens
        elif usage.prompt_cache_hit_tokens is not None:
            self.cached_tokens = usage.prompt_cache_hit_tokens
        if usage.completion_tokens_details and usage.completion_tokens_details.reasoning_tokens:
            self._reasoning_tokens = usage.completion_tokens_details.reasoning_tokens
        if usage.completion_tokens is not None and (apart := self._thinking_apart(usage)):
            self.completion_tokens, self._reasoning_tokens = usage.completion_tokens + apart, apart

    def _thinking_apart(self, usage: _Usage) -> int:
        """Returns the thinking tokens that `completion_tokens` leaves out, as xAI and Gemini do."""
        answer, stated = usage.completion_tokens or 0, usage.completion_tokens_details
        thinking = stated.reasoning_tokens if stated else None
        if not (usage.total_tokens and usage.prompt_tokens):
            return thinking if thinking and thinking > answer else 0
        rest = max(0, usage.total_tokens - usage.prompt_tokens - answer)
        if thinking is None:  # some gateways count cached tokens apart instead
            return 0 if rest == self.cached_tokens else rest
        return thinking if thinking == rest or thinking > answer else 0

    @property
    def thinking_tokens(self) -> int:
        """The output tokens that were thinking: by the usage, or else by the share of chunks."""
        total = self.completion_tokens or self.token_events
        by_chunk = round(total * self.thoughts.chunks / max(1, self.token_events))
        return max(0, min(total, self._reasoning_tokens or by_chunk))

    def _choice(self, choice: _Choice, usage: _Usage | None, now: float) -> None:
        delta = choice.delta or choice.message
        piece = choice.text if delta is None else delta.content or self._other_piece(delta)
        if choice.finish_reason:
            self.finish_reason = choice.finish_reason
            if not piece:  # the end of tokens with no text, or only a marker: usage will tell
                self._blank_finish_at = now
                return
        if piece is None:
            return
        if not self.token_events:
            self.first_token_at = now
        if self._is_early:
            self._note_early(_Chunk(now, piece, usage.completion_tokens if usage else None))
        self.last_token_at = now
        self.token_events += 1
        thought = (delta.reasoning or delta.reasoning_content) if delta else None
        if choice.message:
            self._note_whole_answer(piece, thought or "", now)
        elif thought or self.thoughts.answer_at is None or ">" in piece:  # a closing tag?
            self.thoughts.note(piece, piece is thought, self.token_events, now)
        if self.text is not None and isinstance(piece, str):
            self.text.append(piece)
        if self.token_events > self._most_events:
            self.fail("runaway", b"far more tokens than were asked for")

    def _note_whole_answer(self, piece: Any, thought: str, now: float) -> None:
        """Splits an unstreamed reply into thinking and answer. Each word counts as a chunk."""
        text = "" if piece is thought else str(piece)
        self.thoughts.chunks = len(thought.split()) + thought_words(text)
        self._words = len(thought.split()) + len(text.split())
        self.thoughts.answer_at = now if self._words > self.thoughts.chunks else None

    def _note_early(self, chunk: _Chunk) -> None:
        follows = not self._early or chunk.at - self._early[-1].at < HELD_TOGETHER_S
        self._is_early = follows and len(self._early) < MAX_EARLY_CHUNKS
        if self._is_early:
            self._early.append(chunk)

    def _other_piece(self, delta: _Delta) -> Any:
        """Returns a delta's thinking, refusal or tool call; "" for a blank token; or None."""
        if piece := delta.reasoning or delta.reasoning_content or delta.refusal or delta.tool_calls:
            return piece
        # A token can decode to no text, but a chunk that only names the role is no token.
        blank = "" in (delta.content, delta.reasoning, delta.reasoning_content)
        return "" if blank and delta.role is None else None

    def fail(self, cause: str, detail: bytes = b"") -> None:
        """Marks the reply as failed. If it has failed already, the first cause is kept."""
        if not self.error:
            self.error, self.detail = cause, detail[:2000].decode(errors="replace").strip()
        self.ended = True

    def conclude(self, now: float) -> None:
        """Decides, once the body is over, whether it held a complete answer."""
        if not self.ended and self._whole_reply is not None:
            self._read_whole_reply(bytes(self._whole_reply))
        elif not self.ended and (self._pending or self._data_lines):
            self._feed_lines(b"\n\n", now)
        if self._blank_finish_at is not None and self.token_events < (self.completion_tokens or 0):
            if not self.token_events:
                self.first_token_at = self._blank_finish_at
            self.last_token_at = self._blank_finish_at
            self.token_events += 1
        if self.finish_reason in ERROR_FINISHES:
            self.fail("aborted", b"the server gave up on the request")
        elif self.finish_reason is None:
            self.fail("cut short", b"the stream ended with no finish_reason")
        elif not self.token_events:
            self.fail("empty reply", b"the stream held no token")

    def _read_whole_reply(self, reply: bytes) -> None:
        self._event(reply, self.last_token_at)
        if self._early:
            self.finish_reason = self.finish_reason or "stop"  # or its JSON would be cut short
            self.token_events = max(1, self._words or len(str(self._early[0].piece).split()))

    def timed_tokens(self, sent_at: float) -> int | Untimed:
        """Returns how many tokens were made between the first token's time and the last's.

        Where the reply does not show that, it returns the reason instead.
        """
        total = self.completion_tokens or self.token_events
        if total <= 1:
            return 0
        if self._whole_reply is not None:
            return "not streamed"
        span_s = self.last_token_at - self.first_token_at
        opening = self._opening_tokens(total, usual_gap_s=span_s / self.token_events)
        # A proxy's buffer takes a moment to empty, but little beside the wait for it to fill.
        flushed = span_s < (self.first_token_at - sent_at) / 20
        quickest_s = BRISK_TOKEN_S if flushed else QUICKEST_TOKEN_S
        if span_s < max(1, total - (opening or 1)) * quickest_s:
            return "buffered"
        return total - opening if opening and opening < total else "bundled"

    def _opening_tokens(self, total: int, usual_gap_s: float) -> int | None:
        """Returns how many tokens came together at the start, or None if the chunks hide that."""
        together = self._early[:1]
        for chunk in self._early[1:]:
            if chunk.at - together[-1].at > usual_gap_s / 4:
                break
            together.append(chunk)
        if together and together[-1].tokens_so_far:
            return together[-1].tokens_so_far
        unseen_thoughts = 0 if self.thoughts.chunks else self._reasoning_tokens
        without_a_chunk = total - unseen_thoughts - self.token_events
        if without_a_chunk <= max(1, total / 50) or all(
            _is_one_token(chunk.piece) for chunk in together
        ):
            return unseen_thoughts + max(1, len(together))
        return None


def _is_one_token(piece: Any) -> bool:
    """Guesses without a tokeniser whether a chunk is one token.

    A tool call opens with its name alone, so counts as one.
    """
    if not isinstance(piece, str):
        return True
    return len(piece.split()) <= 1 and len(piece.encode()) <= LONGEST_TOKEN_BYTES
