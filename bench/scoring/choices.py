"""Finds the options of a multiple-choice question, which an answer gives by letter or text."""

import json
import re
from collections.abc import Sequence

from bench.scoring.label_names import LabelNames

_HAS_A_SECOND = re.compile(r"\\n\(?[Bb](?: \(1\))?[).:] ")
_OPTION = re.compile(r"^\(?([A-Za-z])(?: \((\d\d?)\))?[).:] ++(.++)", re.M)


def names_for(request: str, labels: Sequence[str]) -> LabelNames | None:
    """Returns the labels with each option's other names, or None if they are not its options.

    The labels may be the options' letters, their numbers or their texts.
    """
    options = _options_in(request) if _HAS_A_SECOND.search(request) else []
    known = {label.casefold(): label for label in labels}
    for column in zip(*options, strict=True):
        if all(column) and set(known) <= {name.casefold() for name in column}:
            names = [known.get(name.casefold(), name) for name in column]
            aliases: dict[str, str] = {}
            for name, (letter, _, text) in zip(names, options, strict=True):
                aliases |= {text: name, letter: name}
            return LabelNames(names, aliases)
    return None


def _options_in(request: str) -> list[tuple[str, str, str]]:
    """Returns the letter, number and text of each option in the last list that the user gives."""
    asked = [x["content"] for x in json.loads(request)["messages"] if x["role"] == "user"][-1:]
    parts = [x for content in asked for x in (content if isinstance(content, list) else [content])]
    text = "\n".join(str(x.get("text", "") if isinstance(x, dict) else x) for x in parts)
    options: list[tuple[str, str, str]] = []
    last_list = options
    for letter, number, option in _OPTION.findall(text):
        if letter in "Aa":
            options = []
        if ord(letter.upper()) - ord("A") == len(options):
            options.append((letter.upper(), number, option.strip()))
            last_list = options if len(options) > 1 else last_list
    return last_list
