"""Recognises a task's labels in text, however they are spelt."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from bench.scoring.passage import SPACE, Passage, break_in
from bench.scoring.text import Words, unwrapped, word_set, words, words_and_gaps

_EVERYDAY = word_set("a A I no No other")
_AFTER_A_LETTER = word_set("is or and because since as fits seems would it this they")
_LITTLE = word_set("a an the my your their his her to of or and is was has get getting")
_GENERAL = word_set("issue problem question inquiry query request support related category")
_NEGATIONS = word_set("not no non unable without")
_EMPHASIS = re.compile(r"(\*\*?)([^*]{1,100}+\*??)\1")
_JOINS_A_NAME = ("_", "\\_")


@dataclass(frozen=True, slots=True)
class Mention:
    """Words of a passage that name a label, or several if they are a list or are ambiguous."""

    start: int
    end: int
    labels: frozenset[str]


class LabelNames:
    """A task's labels, each known by its words. Punctuation matters only between two labels.

    `aliases` are other names for labels, such as the text of a multiple-choice option.
    """

    def __init__(self, names: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        self.names = tuple(names)
        self.aliases = aliases or {}
        self._spellings = {_spelling(name): name for name in reversed(self.names)}
        self._exact = set(self.names)
        self._by_words: dict[Words, list[str]] = {}
        for name in self._spellings.values():
            self._by_words.setdefault(words(name), []).append(name)
        self._own = set(self._by_words)
        for alias, name in self.aliases.items():
            if (phrase := words(alias)) not in self._own:
                self._by_words.setdefault(phrase, []).append(name)
        self._by_words.pop((), None)
        for phrase in self._own - {()}:
            if len(phrase[-1]) > 3 and phrase[-1].isalpha():  # the plural names it too
                self._by_words.setdefault((*phrase[:-1], f"{phrase[-1]}s"), self._by_words[phrase])
        self._prefixes = {phrase[:n] for phrase in self._by_words for n in range(1, len(phrase))}
        self._unbroken = {words(name) for name in self.names if _is_unbroken(name)}
        self._stems: dict[str, Words] = {}

    def named(self, text: str) -> str | None:
        """Returns the label if the text is that label and nothing more."""
        if text in self._exact:
            return text
        spelling = _spelling(text)
        for form in (spelling, unwrapped(spelling), unwrapped(spelling.removesuffix("."))):
            if form in self._spellings:
                return self._spellings[form]
        alike = self._by_words.get(words(text), ())
        fitting = _best_spelt(alike, spelling) if len(alike) > 1 else alike
        return fitting[0] if len(fitting) == 1 else None

    def mentions(self, passage: Passage) -> Iterator[Mention]:
        """Yields each label in the passage. One inside a longer label or name does not count."""
        covered = 0
        for start in range(len(passage.words)):
            end = self._end_of_longest(passage, start)
            if end <= max(start, covered):
                continue
            covered = end
            if _is_part_of_a_name(passage, start, end) or _is_everyday(passage, start, end):
                continue
            alike = self._by_words[passage.words[start:end]]
            if len(alike) > 1:
                pairs = zip(passage.gaps[start:end], passage.written[start:end], strict=True)
                written = "".join(gap[-20:] + word for gap, word in pairs) + passage.gaps[end][:20]
                alike = _best_spelt(alike, _spelling(written))
            yield Mention(start, end, frozenset(alike))

    def reworded(self, phrase: Words) -> str | None:
        """Returns the label that a phrase shortens or rewords, if it can mean only that one."""
        self._stems = self._stems or {name: _stems(words(name)) for name in self.names}
        given = _stems(phrase)
        shared = {name: _shared(given, stems) for name, stems in self._stems.items()}
        most = max(map(len, shared.values()), default=0)
        closest = [name for name in shared if len(shared[name]) == most]
        if not most or len(closest) != 1:
            return None
        (name,) = closest
        stems = self._stems[name]
        dropped = set(stems) - set(shared[name].values())
        added = set(given) - shared[name].keys()
        if not (dropped | added).isdisjoint(_stems(_NEGATIONS)):
            return None
        if added:  # "transfer money into account", but not "virtual card" for "card"
            is_inside = given[0] not in added and given[-1] not in added
            return name if len(added) == 1 and is_inside and not dropped else None
        has_the_first = stems[0] not in dropped or words(name)[1:2] == ("or",)
        is_enough = most >= max(2, len(dropped)) or dropped <= set(_stems(_GENERAL))
        return name if has_the_first and is_enough else None

    def opposite(self, label: str) -> set[str]:
        """Returns what rejecting a label implies: the other of two, or one such as "not spam"."""
        if len(self.names) == 2:
            return set(self.names) - {label}
        negated = ((word, *words(label)) for word in _NEGATIONS)
        return {name for phrase in negated for name in self._by_words.get(phrase, ())}

    def may_go_on(self, phrase: Words) -> bool:
        """Tells whether these words are the start of a longer label."""
        start = " ".join(phrase)
        return any(x != start and x.startswith(start) for x in map(" ".join, self._own))

    def _end_of_longest(self, passage: Passage, start: int) -> int:
        longest, is_broken = start, False
        for end in range(start + 1, len(passage.words) + 1):
            piece = passage.words[start:end]
            if piece in self._by_words and not (is_broken and piece in self._unbroken):
                longest = end
            if piece not in self._prefixes:
                break
            is_broken = is_broken or break_in(passage.gaps[end]) > SPACE
        return longest


def _spelling(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("−", "-").casefold().split())


def _best_spelt(names: Iterable[str], spelling: str) -> list[str]:
    """Of labels with the same words, returns the longest that is written out, or else all."""
    bare = _EMPHASIS.sub(r"\2", spelling)
    written = [name for name in names if _spelling(name) in bare]
    return [max(written, key=len)] if written else list(dict.fromkeys(names))


def _is_unbroken(name: str) -> bool:
    return all(break_in(gap) == SPACE for gap in words_and_gaps(name)[2][1:-1])


def _is_part_of_a_name(passage: Passage, start: int, end: int) -> bool:
    """Tells whether the model made up a longer name: "card_stolen" is no mention of "card"."""
    return (start > 0 and passage.gaps[start] in _JOINS_A_NAME) or (
        end < len(passage.words) and passage.gaps[end] in _JOINS_A_NAME
    )


def _is_everyday(passage: Passage, start: int, end: int) -> bool:
    """Tells whether a word only looks like a label, as the first of "a cat" or "no doubt" does."""
    if end - start > 1 or passage.written[start] not in _EVERYDAY or end == len(passage.words):
        return False
    goes_on = passage.gaps[end].strip('*"') in (" ", "'") and passage.gaps[end][0] in " '"
    return goes_on and passage.words[end] not in _AFTER_A_LETTER


def _stems(phrase: Iterable[str]) -> Words:
    """Returns the words that carry meaning, without their endings."""
    return tuple(
        word.removesuffix("s").removesuffix("ing").removesuffix("ed").removesuffix("e") or word
        if len(word) > 3
        else word
        for word in phrase
        if word not in _LITTLE
    )


def _shared(given: Words, stems: Words) -> dict[str, str]:
    """Pairs each given word with the label's word that it is, or abbreviates as "auto" does."""
    return {
        word: stem
        for word in given
        for stem in stems
        if word == stem or (4 <= len(word) <= len(stem) - 4 and stem.startswith(word))
    }
