"""Finds the JSON in an answer, and compares its fields with those that are expected."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

from bench.scoring import dates, numbers
from bench.scoring.text import CORRECTION, before_a_next_example, essence, words

MAX_DEPTH = 50
_STRUCTURE = re.compile(r'\\.|["{}\[\]]', re.S)
_OPENS = re.compile(r'\{\s*+(?:["\'}]|\w++:)|\[\s*+(?:["{\[\]\d-]|true|false|null)')
_ASIDE = re.compile(r"\b(?:if|would|example|instance|e\.g|template|schema|otherwise|draft)\b", re.I)
_FINAL = re.compile(r"\b(?:final|corrected|revised|updated|fixed|answer)\b", re.I)
_PLACEHOLDER = re.compile(r"\.\.\.|…|string|<.*>")


def json_in(text: str) -> Any | None:
    """Returns the last whole JSON object or list in the text, or None.

    An object is preferred, and so is one that is not empty. A part of a broken one never counts.
    """
    values = [value for _, value in _values(text)]
    return max(reversed(values), key=lambda x: (isinstance(x, dict), bool(x)), default=None)


def given_in(answer: str, expected: Any) -> list[Any]:
    """Returns the JSON that an answer gives: one value, or several if it does not choose.

    Only the shape of `expected` is used, to tell the answer from examples and asides around it.
    """
    parts = (*before_a_next_example(answer), answer)
    found = next(filter(None, map(_values, parts)), [])
    if isinstance(expected, dict):
        found = [(lead, _without_a_list(value)) for lead, value in found]
    if len(found) > 1:
        keys = set(map(words, expected)) if isinstance(expected, dict) else set()
        ranks = [_rank(lead, value, type(expected or {}), keys) for lead, value in found]
        best = max(ranks)
        found = [pair for pair, rank in zip(found, ranks, strict=True) if rank == best]
        if CORRECTION.search(found[-1][0]) or _FINAL.search(found[-1][0]):
            found = found[-1:]
    return [value for _, value in found]


def _without_a_list(value: Any) -> Any:
    """Takes the one object out of a list that holds nothing else."""
    is_wrapped = isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict)
    return value[0] if is_wrapped else value


def _rank(lead: str, value: Any, kind: type, keys: set[tuple[str, ...]]) -> tuple[bool, ...]:
    """Ranks a value by how much it looks like the answer. `lead` is the text that introduces it."""
    entries = value if isinstance(value, dict) else {}
    is_a_template = any(isinstance(x, str) and _PLACEHOLDER.fullmatch(x) for x in entries.values())
    has_a_field = not keys.isdisjoint(map(words, entries))
    sentence = lead.rstrip("`json \n").rpartition("\n")[2].rpartition(". ")[2]
    is_an_aside = bool(_ASIDE.search(sentence))
    return isinstance(value, kind), not is_a_template, not is_an_aside, has_a_field, bool(value)


def compared(expected: Any, given: Any, path: str = "") -> dict[str, bool]:
    """Tells whether each expected field is right, by its dotted path.

    Fields that are not expected do not count, and a missing one counts as null.
    """
    if not (isinstance(expected, dict) and expected):
        return {
            path or "value": repr(expected) == repr(given) or _essence(expected) == _essence(given)
        }
    offered = given if isinstance(given, dict) else {}
    by_words = {words(key): value for key, value in offered.items()}
    parts: dict[str, bool] = {}
    for key, value in expected.items():
        inner = offered[key] if key in offered else by_words.get(words(key))
        parts |= compared(value, inner, f"{path}.{key}" if path else key)
    return parts


def differ(expected: Any, values: list[Any]) -> bool:
    """Tells whether it matters to any field's mark which of these values is the answer."""
    return len({tuple(compared(expected, value).values()) for value in values}) > 1


def _essence(value: Any) -> Hashable:
    """Normalises a value, ignoring case, the order of lists and the form of numbers and dates."""
    if isinstance(value, dict):
        return frozenset((words(k), _essence(v)) for k, v in value.items() if v is not None)
    if isinstance(value, list):
        return "list", frozenset(Counter(map(_essence, value)).items())
    if value is None or value == "":
        return None
    text = str(value)
    if day := dates.alone(text):
        return day
    is_code = text[:1] == "0" and text[1:2].isdigit()  # 007 is not 7
    number = None if is_code else numbers.alone(text)
    return number.value * number.scale if number else essence(text)


def _values(text: str) -> list[tuple[str, Any]]:
    """Returns each JSON value with the text that leads up to it, or failing that, those in code."""
    return _parsed(text) or [pair for block in text.split("```")[1::2] for pair in _parsed(block)]


def _parsed(text: str) -> list[tuple[str, Any]]:
    values, previous = [], 0
    for start, end in _outermost(text):
        with suppress(ValueError):
            values.append((text[previous:start][-200:], json.loads(text[start:end], strict=False)))
        previous = end
    return values


def _outermost(text: str) -> Iterator[tuple[int, int]]:
    """Yields where each balanced {...} or [...] that is in no other is, up to an unclosed one."""
    position = 0
    while opening := _OPENS.search(text, position):
        depth = deepest = 0
        in_string = False
        for token in _STRUCTURE.finditer(text, opening.start()):
            if token[0] == '"':
                in_string = not in_string
            elif not in_string and len(token[0]) == 1:
                depth += 1 if token[0] in "{[" else -1
                deepest = max(deepest, depth)
                if not depth:
                    break
        if depth:
            return
        position = token.end()
        if deepest <= MAX_DEPTH:
            yield opening.start(), position
