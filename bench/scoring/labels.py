"""Reads which one of a set of labels an answer gives."""

import re
from collections.abc import Iterator
from functools import lru_cache

from bench.scoring.text import BOLD, Words, named_lines, stated, unfenced, words

_DENIALS = {"not", "non", "no", "never", "neither", "nor", "than", "unlikely"}
_DOUBTS = {"if", "whether"}
_FILLER = re.compile(
    "an?|the|as|be|to|of|is|it|this|that|like|look|seem|appear|think|believe|sign|call|classify"
    "|classified|consider|considered|really|obviously"
)
_ENDS_IN_NO = re.compile(r"\b(?:no|not)(?=[.,;:!\n])", re.I)
_ANSWERED_NO = re.compile(r"[:?][ *]{0,4}(?:no|false)\b(?! \w)", re.I)
_NO = "\ue000"
"""Stands for the "no" of "Spam: no", as a word that no answer holds."""
_OUT_OF = re.compile(r"(?<=\d) ?(?:/|out of) ?(\d++)")
_BULLET = re.compile(r"\s*+(?:[-*•>]|\d{1,3}[.)])\s++")
_PAUSE = re.compile(r"[.,;:!)](?![\w])|[(—。，]| [-–] |\b(?:because|since)\b")
_EVERYDAY = re.compile(r"\b(?:[Aa]|I|[Nn]o|other)(?= (?!(?:is|or|and|because|since)\b)[a-z])")
_SNAKE_CASE = re.compile(r"(?<![^\W_])[^\W_]++(?:\\?_[^\W_]++)++")


class Labels:
    """A task's labels, each known by its words, so that case and punctuation do not matter."""

    def __init__(self, names: tuple[str, ...]) -> None:
        # Reversed, so that the first of two labels with the same words wins.
        self._names = {phrase: name for name in reversed(names) if (phrase := words(name))}
        self._prefixes = {phrase[:n] for phrase in self._names for n in range(1, len(phrase))}

    def named(self, text: str) -> str | None:
        """Returns the label if the text is that label and nothing more."""
        return self._names.get(words(text))

    def read(self, answer: str, cut_off: bool = False) -> set[str]:
        """Returns the one label that the answer gives, or else all those that it leaves open.

        In order, it looks for: the whole answer; a line such as "Answer: …" or "Label: …"; a label
        that opens the first or last line; and labels that are mentioned anywhere.
        """
        if cut_off:
            answer = self._without_a_broken_end(answer)
        text = unfenced(answer)
        if whole := self.named(text):
            return {whole}
        if labels := self._in_lines([stated(answer) or ""]):
            return labels
        opens_with_a_label = self.named(text.partition("\n")[0])
        if not opens_with_a_label and (labels := self._in_lines(named_lines(answer))):
            return labels
        by_line = [self._leading(line) for line in text.splitlines() if line.strip()]
        leading = set().union(*by_line)
        if len(leading) > 1 or (leading and (by_line[0] or (by_line[-1] and not cut_off))):
            return leading
        if cut_off:  # a label that is only mentioned may be one that is still being weighed
            return set()
        mentioned = self._mentioned(text)
        bold = mentioned & {self.named(span) for span in BOLD.findall(text)}
        return bold if len(bold) == 1 else mentioned

    def _in_lines(self, lines: list[str]) -> set[str]:
        return set().union(*(self._leading(line) or self._mentioned(line) for line in lines))

    def _without_a_broken_end(self, answer: str) -> str:
        """Drops a cut-off last line if its label may be unfinished: "card" of "card_arrival"."""
        end = words(answer[-500:])
        tails = [" ".join(end[-n:]) for n in range(1, len(end) + 1)]
        is_open = not answer.endswith((".", "!")) and any(
            name != tail and name.startswith(tail)
            for tail in tails
            if tuple(tail.split()) in self._names
            for name in map(" ".join, self._names)
        )
        return answer.rpartition("\n")[0] if is_open else answer

    def _leading(self, line: str) -> set[str]:
        """Returns the label that a line opens with, as in "Spam. It asks for money".

        If the line goes on to list others, as in "Spam, or ham", those are returned too.
        """
        if _ANSWERED_NO.search(line):
            return set()
        bullet = _BULLET.match(line)
        for text in (line[bullet.end() :], line) if bullet else (line,):
            if whole := self.named(text):
                return {whole}
            first, *rest = [
                clause for clause in _PAUSE.split(text, maxsplit=3) if clause.strip()
            ] or [""]
            if label := self.named(first):
                next_clause = rest[0] if rest else ""
                next_words = words(next_clause)
                goes_on = next_words[:1] in (("or",), ("and",)) or next_words in self._names
                is_list = goes_on or any(next_words[:n] in self._names for n in _joins(next_words))
                return {label} | (self._mentioned(next_clause) if is_list else set())
        return set()

    def _mentioned(self, text: str) -> set[str]:
        """Returns the labels that the text asserts. If it only denies one, returns its opposite."""
        text = _SNAKE_CASE.sub(self._unless_invented, text)
        text = _OUT_OF.sub(lambda scale: "" if self.named(scale[1]) else scale[0], text)
        if ("no",) not in self._names and ("false",) not in self._names:
            text = _ANSWERED_NO.sub(f" {_NO} ", text)
        text = _EVERYDAY.sub(self._as_prose, text)
        all_words = words(_ENDS_IN_NO.sub(r"\g<0> so", text))  # "No, it is spam" does not deny spam
        asserted: set[str] = set()
        denied: set[Words] = set()
        for start, label in self._occurrences(all_words):
            before = reversed(all_words[max(0, start - 6) : start])
            word_before = next((word for word in before if not _FILLER.fullmatch(word)), "")
            is_answered_no = all_words[start + len(label) : start + len(label) + 1] == (_NO,)
            if is_answered_no or (word_before in _DENIALS and (word_before,) not in self._names):
                denied.add(label)
            elif word_before not in _DOUBTS:
                asserted.add(self._names[label])
        if asserted or len(denied) != 1:
            return asserted
        return self._opposite(denied.pop())

    def _unless_invented(self, name: re.Match[str]) -> str:
        """Blanks out a name that the model made up: "card_stolen" is no mention of "card"."""
        return name[0] if self.named(name[0]) else "…"

    def _as_prose(self, word: re.Match[str]) -> str:
        """Replaces an everyday word that looks like a label: the first of "a cat" or "no doubt"."""
        if (word[0].lower(),) not in self._names:
            return word[0]
        pair = words(word.string[word.start() : word.end() + 24])[:2]
        return word[0] if pair in self._prefixes or pair in self._names else "the"

    def _opposite(self, label: Words) -> set[str]:
        """Returns what denying a label implies: the other of two, or one such as "not spam"."""
        if len(self._names) == 2:
            return {name for phrase, name in self._names.items() if phrase != label}
        negations = ((denial, *label) for denial in _DENIALS)
        return {self._names[phrase] for phrase in negations if phrase in self._names}

    def _occurrences(self, all_words: Words) -> Iterator[tuple[int, Words]]:
        """Yields each label in the words, with its position. One inside another does not count."""
        covered = 0
        for start in range(len(all_words)):
            longest: Words = ()
            for end in range(start + 1, len(all_words) + 1):
                piece = all_words[start:end]
                longest = piece if piece in self._names else longest
                if piece not in self._prefixes:
                    break
            if longest and start + len(longest) > covered:
                covered = start + len(longest)
                yield start, longest


def _joins(phrase: Words) -> list[int]:
    """Returns the positions of "or" and "and" among the first few words."""
    return [n for n, word in enumerate(phrase[:12]) if word in ("or", "and")]


@lru_cache(maxsize=8)
def labels_of(names: tuple[str, ...]) -> Labels:
    return Labels(names)
