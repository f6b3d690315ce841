"""Separates a model's thinking from its answer, in one reply and over a whole load."""

import re
from statistics import median
from typing import Any

from bench.core.step import Thinking

OPENS = ("<think>", "<|channel>")
CLOSES = re.compile(r"</think>|<channel\|>")
"""Matches a tag that ends thinking. The second tag here and in `OPENS` is Gemma 4's."""


class ThinkingTracker:
    """Tracks one reply's thinking, which comes in its own field or in tags that open the text."""

    def __init__(self) -> None:
        self.chunks = 0
        self.answer_at: float | None = None
        self._in_tags = self._closed = False

    def note(self, piece: Any, in_own_field: bool, chunk: int, now: float) -> None:
        """Records one chunk.

        `chunk` counts from 1. Once the answer has begun, only a closing tag can matter.
        """
        text = piece if isinstance(piece, str) else "a tool call"
        if in_own_field:
            self.chunks = chunk if self.answer_at is None else self.chunks + 1
            self._closed = True
        elif not self._closed and (tag := CLOSES.search(text)):  # the prompt may have opened it
            self.chunks, self._in_tags, self._closed = chunk, False, True
            self.answer_at = now if text[tag.end() :].strip() else None
        elif self._in_tags or (self.answer_at is None and text.lstrip().startswith(OPENS)):
            self.chunks, self._in_tags = chunk, True
        elif self.answer_at is None and text.strip():
            self.answer_at = now


def thought_words(text: str) -> int:
    """Counts the words of thinking in the text of a reply that was not streamed."""
    if tag := CLOSES.search(text):
        return len(text[: tag.end()].split())
    return len(text.split()) if text.lstrip().startswith(OPENS) else 0


class ThinkingTotals:
    """Totals the thinking in the replies that succeeded."""

    def __init__(self) -> None:
        self.tokens = self.thinking_tokens = self.cut_off = 0
        self._waits_s: list[float] = []
        self._streamed = False

    def add(
        self, thoughts: ThinkingTracker, thinking: int, tokens: int, due_at: float, cut: bool
    ) -> None:
        """Adds one reply. `cut` says that it ran into a limit on its length."""
        self.tokens += tokens
        self.thinking_tokens += thinking
        self._streamed |= thoughts.chunks > 0
        if thoughts.answer_at is not None:
            self._waits_s.append(thoughts.answer_at - due_at)
        elif thinking and cut:
            self.cut_off += 1

    def summary(self) -> Thinking | None:
        """Returns the totals, or None if no thinking was seen. There may still have been some."""
        if not self.thinking_tokens:
            return None
        return Thinking(
            share=self.thinking_tokens / self.tokens,
            answer_ms=1000 * median(self._waits_s) if self._waits_s else None,
            hidden=not self._streamed,
        )
