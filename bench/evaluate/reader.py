"""Reads the text of one reply, whether it comes whole, as it was asked to, or as a stream."""

import json
from contextlib import suppress
from typing import Any

import msgspec

from bench.core.errors import printable
from bench.core.evaluation import Reply
from bench.measure.stream import StreamReader

LONGEST_NAME = 200


class _Named(msgspec.Struct):
    model: str = ""


class AnswerReader(StreamReader):
    """A stream reader that also keeps the answer's text, its tool calls and its model's name."""

    def __init__(self, asked_tokens: int) -> None:
        super().__init__(asked_tokens)
        self._parts: list[str] = []
        self._calls: list[Any] = []
        self._model = ""

    def _event(self, payload: bytes, now: float) -> None:
        super()._event(payload, now)
        if not (self._model or self.error):
            with suppress(msgspec.ValidationError):
                self._model = msgspec.json.decode(payload, type=_Named).model

    def _choice(self, choice: Any, usage: Any, now: float) -> None:
        super()._choice(choice, usage, now)
        if (message := choice.delta or choice.message) is None:
            return self._parts.append(choice.text or "")
        self._parts.append(_text(message.content) or message.refusal or "")
        self._calls += message.tool_calls or ()

    def conclude(self, now: float) -> None:
        super().conclude(now)
        if self.error == "empty reply":  # no use for timing, but it is the model's answer
            self.error = self.detail = ""

    def reply(self) -> Reply:
        """Returns the whole reply. With no text, its tool calls as JSON stand in for it."""
        text = "".join(self._parts) or (json.dumps(self._calls) if self._calls else "")
        cut_off = self.finish_reason in ("length", "max_tokens")
        model = printable(self._model[:LONGEST_NAME])
        return Reply(text, cut_off, self.prompt_tokens, self.completion_tokens, model=model)


def _text(content: str | list[Any] | None) -> str:
    """Returns the text of a message's content, which may be a list of parts."""
    if not isinstance(content, list):
        return content or ""
    parts = (part for part in content if isinstance(part, dict) and part.get("type") == "text")
    return "".join(str(part.get("text") or "") for part in parts)
