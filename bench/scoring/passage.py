"""Splits an answer into words, and tells which clause, sentence and line each one is in."""

import re
from functools import lru_cache

from bench.scoring.text import Words, word_set, words_and_gaps

SPACE, CLAUSE, SENTENCE, LINE = range(4)
"""The kinds of break between two words, from the weakest."""
REACH = 16
"""How many words on either side of a word are looked at, which keeps reading linear."""
_ENDS_A_SENTENCE = re.compile(r"[.!?;][\W_]|[。।]")
_ENDS_A_CLAUSE = re.compile(r"[,;:!?()\[\]{}|=—–→⇒、]|\s-|->|--")
_OPENS_A_CLAUSE = word_set(
    "and but because since so although though while whereas however which who therefore yet until"
)


class Passage:
    """An answer's words. `gaps[n]` and `breaks[n]` are what comes just before word n."""

    def __init__(self, text: str) -> None:
        self.words, self.written, self.gaps = words_and_gaps(text)
        self.breaks = [break_in(gap) for gap in self.gaps]
        for n, word in enumerate(self.words):
            if word in _OPENS_A_CLAUSE and self.word(n - 1) != "not":
                self.breaks[n] = max(self.breaks[n], CLAUSE)
        self.breaks[0] = self.breaks[-1] = LINE

    def word(self, position: int) -> str:
        """Returns a word, or an empty string beyond either end."""
        return self.words[position] if 0 <= position < len(self.words) else ""

    def start_of(self, unit: int, position: int) -> int:
        """Returns where the clause, sentence or line that holds this word starts."""
        start = position
        while self.breaks[start] < unit and start > position - REACH:
            start -= 1
        return start

    def end_of(self, unit: int, position: int) -> int:
        """Returns the first position from this one on at which a clause, sentence or line ends."""
        end = position
        while self.breaks[end] < unit and end < position + REACH:
            end += 1
        return end

    def before(self, unit: int, position: int) -> Words:
        return self.words[self.start_of(unit, position) : position]

    def after(self, unit: int, position: int) -> Words:
        return self.words[position : self.end_of(unit, position)]


def break_in(gap: str) -> int:
    return SPACE if gap == " " else _break_in(gap if len(gap) < 40 else gap[:20] + gap[-20:])


@lru_cache(maxsize=1024)
def _break_in(gap: str) -> int:
    if "\n" in gap:
        return LINE
    if _ENDS_A_SENTENCE.search(gap):
        return SENTENCE
    return CLAUSE if _ENDS_A_CLAUSE.search(gap) else SPACE
