"""Defines a common form for other tools' per-item logs, and converts it to an evaluation."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import Any, NamedTuple

from bench.core import catalogue, request_body
from bench.core.errors import InputError
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Mark, MarkedReply, Reply
from bench.core.prompt_settings import PromptSettings
from bench.core.run import run_id, to_json
from bench.core.setups import EngineSettings, Setup
from bench.core.task import MAX_ITEMS, Item, Scoring, Task, digest_of
from bench.formats.results.reading import text
from bench.formats.results.stated_setup import precision_of


class LogEntry(NamedTuple):
    """One item of a log: what was asked, what the model replied and how that was marked."""

    number: int
    prompt: str
    expected: tuple[str, ...]
    reply: Reply
    mark: Mark


@dataclass(frozen=True)
class Log:
    """One model's marked answers to one task, as another tool logged them."""

    tool: str
    file: str
    task: str
    identity: tuple[str, ...]
    """Equal in two logs if they number the same items alike, and mark them by the same rule."""
    entries: Sequence[LogEntry]
    prompts: PromptSettings
    model: str | None = None
    quantisation: str | None = None
    created_at: datetime | None = None
    is_finished: bool = True
    warnings: tuple[str, ...] = ()


def fingerprint(value: object) -> str:
    """Returns a hash of a JSON value that ignores the order of keys and Unicode's normal form."""
    written = unicodedata.normalize("NFKC", json.dumps(value, sort_keys=True, ensure_ascii=False))
    return hashlib.sha256(written.encode(errors="replace")).hexdigest()


def digest_of_settings(value: object) -> str:
    """Returns a short hash of a tool's settings, without the addresses of any Python functions."""
    written = json.dumps(value or None, sort_keys=True, ensure_ascii=False)
    return fingerprint(re.sub(r" at 0x[0-9a-fA-F]+", "", written))[:8]


def quantisation_in(arguments: Mapping[str, Any]) -> str | None:
    """Returns how the tool was told to quantise the weights on loading, if it was.

    The checkpoint's name does not show this.
    """
    for flag, meaning in (("load_in_4bit", "int4"), ("load_in_8bit", "int8")):
        if str(arguments.get(flag)).lower() == "true":
            return meaning
    named = text(arguments.get("quantization"))
    return None if str(named).lower() == "none" else named


def is_zero_or_one(value: Any) -> bool:
    return isinstance(value, int | float) and value in (0, 1)


def check_count(name: str, count: int) -> None:
    """Raises an `InputError` if a log has more items than a task may."""
    if count > MAX_ITEMS:
        raise InputError(f"{name} is over the limit of {MAX_ITEMS:,} items.")


def to_evaluation(log: Log, model: str) -> EvaluationWithAnswers:
    """Converts a log to an evaluation of `model`, with its answers and items.

    Its id comes from its content, so that importing it again adds nothing.
    """
    entries = sorted(log.entries, key=lambda entry: entry.number)
    items = tuple(
        Item(
            entry.number,
            request_body.as_text({"messages": [{"role": "user", "content": entry.prompt}]}),
            entry.expected,
        )
        for entry in entries
    )
    task = Task(
        name=log.task,
        digest=digest_of(items),
        size=len(items),
        scoring=Scoring(scorer="imported"),
        # The key leaves out the prompts' text, since each model has its own chat template.
        stated_key=log.prompts.in_key(fingerprint((log.tool, log.task, log.identity))[:16]),
    )
    answers = tuple(MarkedReply(entry.number, entry.reply, entry.mark) for entry in entries)
    name, setup, warnings = catalogue.display_name(model), _setup(model, log), log.warnings
    if log.quantisation and not setup.settings.precision and not precision_of(log.quantisation):
        warnings += (
            f"The weights were quantised with {log.quantisation}, so this score does not count "
            f"for {name} itself.",
        )
        name = f"{name} ({log.quantisation})"
    evaluation = Evaluation(
        id=run_id(name, f"e{fingerprint(to_json([name, setup, task, answers]))[:8]}"),
        model=name,
        task=task,
        source="imported",
        setup=setup,
        state="finished" if log.is_finished else "incomplete",
        created_at=log.created_at,
        credit=f"From {log.tool}: {PurePath(log.file).name}.",
        warnings=warnings,
    )
    return EvaluationWithAnswers(evaluation, answers, items)


def _setup(model: str, log: Log) -> Setup:
    """Returns the set-up, with a precision only if the checkpoint or its loading was quantised."""
    catalogue_model = catalogue.find_model(model)
    precision = precision_of(log.quantisation) or (
        catalogue_model.precisions.get(model) if catalogue_model else None
    )
    return Setup(
        checkpoint=model if "/" in model else None,
        settings=EngineSettings(precision=None if precision == "16-bit" else precision),
    )
