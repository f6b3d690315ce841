"""Finds the models that a user may have meant by a name that is not any model's."""

import difflib
import re

from bench.core import catalogue
from bench.memory.subject import can_be_sized
from bench.service.library import Library
from bench.service.model_evidence import runs_of_model

MOST_MATCHES = 6
MOST_CHARACTERS = 100


def is_known(library: Library, name: str) -> bool:
    """Tells whether a model has a run, or can be estimated."""
    return bool(runs_of_model(library.runs(), name)) or can_be_sized(name)


def models_like(library: Library, name: str) -> list[str]:
    """Returns the models whose names hold every word of `name`, or else those spelt like it."""
    stored = (run.model for run in library.runs().values() if run.state != "running")
    models = list(dict.fromkeys([*(model.name for model in catalogue.models().values()), *stored]))
    typed = _words(name[:MOST_CHARACTERS])
    if not typed:
        return []
    opening = (model for model in models if _words(model)[: len(typed)] == typed)
    holding = (model for model in models if set(typed) <= set(_words(model)))
    if matches := list(opening) or list(holding):
        return matches[:MOST_MATCHES]
    by_spelling = {" ".join(_words(model)): model for model in models}
    close = difflib.get_close_matches(" ".join(typed), by_spelling, n=1, cutoff=0.7)
    return [by_spelling[spelling] for spelling in close]


def _words(name: str) -> list[str]:
    """Splits a name into words and digits, so that "qwen 3" and "Qwen3" are alike."""
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def no_such_model(name: str, matches: list[str]) -> str:
    """Says that no model has this name, and asks about the matches, of which there are some."""
    names = " or ".join(filter(None, [", ".join(matches[:-1]), matches[-1]]))
    return f"No model is called “{name[:MOST_CHARACTERS]}”. Did you mean {names}?"
