"""Finds the JSON in an answer, and compares its fields with those that are expected."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

from bench.scoring import numbers
from bench.scoring.text import essence, words

MAX_DEPTH = 50
_STRUCTURE = re.compile(r'\\.|["{}\[\]]', re.S)
_OPENS = re.compile(r'\{\s*+(?:["\'}]|\w++:)|\[\s*+(?:["{\[\]\d-]|true|false|null)')


def json_in(text: str, kind: type | None = None) -> Any | None:
    """Returns the last whole JSON object or list in the text, or None.

    One of type `kind`, by default an object, is preferred. A part of a broken one never counts.
    """
    values = _values(text)
    if not values:
        code_blocks = text.split("```")[1::2]
        values = [value for block in code_blocks for value in _values(block)]
    fitting = [value for value in values if isinstance(value, kind or dict)] or values
    return fitting[-1] if fitting else None


def compared(expected: Any, given: Any, path: str = "") -> dict[str, bool]:
    """Tells whether each expected field is right, by its dotted path.

    Fields that are not expected do not count, and a missing one counts as null.
    """
    if not (isinstance(expected, dict) and expected):
        return {path or "value": _essence(expected) == _essence(given)}
    offered = given if isinstance(given, dict) else {}
    by_words = {words(key): value for key, value in offered.items()}
    parts: dict[str, bool] = {}
    for key, value in expected.items():
        inner = offered[key] if key in offered else by_words.get(words(key))
        parts |= compared(value, inner, f"{path}.{key}" if path else key)
    return parts


def _essence(value: Any) -> Hashable:
    """Normalises a value, ignoring case, the order of lists and how numbers are written."""
    if isinstance(value, dict):
        return frozenset((words(k), _essence(v)) for k, v in value.items() if v is not None)
    if isinstance(value, list):
        return "list", frozenset(Counter(map(_essence, value)).items())
    if value is None or value == "":
        return None
    text = str(value)
    is_code = text[:1] == "0" and text[1:2].isdigit()  # 007 is not 7
    number = None if is_code else numbers.alone(text)
    return number.value * number.scale if number else essence(text)


def _values(text: str) -> list[Any]:
    values = []
    for span in _outermost(text):
        with suppress(ValueError):
            values.append(json.loads(span, strict=False))
    return values


def _outermost(text: str) -> Iterator[str]:
    """Yields each balanced {...} or [...] that is not inside another, up to an unclosed one."""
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
            yield text[opening.start() : position]
