"""Tells which facts an answer states. One that it only denies is not stated."""

from collections.abc import Sequence
from itertools import dropwhile

from bench.scoring.number_words import in_digits
from bench.scoring.passage import CLAUSE, Passage
from bench.scoring.text import word_set, words

_DENIALS = word_set("not never no neither nor cannot without instead rather")
_PLACING = word_set("in on at by")
_BETWEEN = _PLACING | word_set(
    "a an the any be been being is was get got have has yet ever even longer actually really "
    "currently of than to for from going"
)
_LONGEST_NAME = 2


def stated_in(answer: str, facts: Sequence[str], source: str) -> dict[str, bool]:
    """Tells for each fact whether the answer states it.

    A denial counts as stating it where the `source` denies it too, as in "it never got to Leeds".
    """
    passage = Passage(answer)
    stated = {}
    for fact in facts:
        denials = _denials(passage, fact)
        if not denials and any(map(str.isdigit, fact)):
            denials = _denials(Passage(in_digits(answer)), fact)
        if denials == {True}:
            stated[fact] = _denials(Passage(source.replace("\\n", "\n")), fact) == {True}
        else:
            stated[fact] = bool(denials)
    return stated


def _denials(passage: Passage, fact: str) -> set[bool]:
    """Returns, for the places where a fact is mentioned, whether it is denied there."""
    phrase = words(fact)
    return {
        _is_denied(passage, start, start + len(phrase))
        for start, word in enumerate(passage.words)
        if phrase and word == phrase[0] and passage.words[start : start + len(phrase)] == phrase
    }


def _is_denied(passage: Passage, start: int, end: int) -> bool:
    """Finds "not in Leeds", "will not open in Leeds" and "Approved: no".

    "Did not receive order 12" denies something else, and still states the order's number.
    """
    is_answered = passage.word(end) in ("no", "false") and not passage.after(CLAUSE, end + 1)
    if is_answered and (":" in passage.gaps[end] or "?" in passage.gaps[end]):
        return True
    first = passage.start_of(CLAUSE, start)
    for _ in range(_LONGEST_NAME):  # the fact may be a surname
        is_a_name = start > first + 1 and passage.written[start - 1].istitle()
        start -= is_a_name and passage.written[start].istitle()
    before = passage.words[first:start][::-1]
    rest = list(dropwhile(_BETWEEN.__contains__, before))
    between = before[: len(before) - len(rest)]
    if rest and rest[0] not in _DENIALS and not _PLACING.isdisjoint(between):
        verb, *rest = rest
        rest = list(dropwhile(_BETWEEN.__contains__, rest))
        return rest[:1] in (["not"], ["never"]) and verb not in ("only", "just", "later")
    if rest[:1] in (["rather"], ["instead"]):
        return "than" in between or "of" in between
    return bool(rest) and rest[0] in _DENIALS
