"""What any tool's per-item log says, and the evaluation that is made of it."""

import hashlib
import json
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import Any, NamedTuple

from bench.core import catalogue, request_body
from bench.core.errors import InputError
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Mark, MarkedReply, Reply
from bench.core.run import run_id, to_json
from bench.core.setups import EngineSettings, Setup
from bench.core.task import MAX_ITEMS, Item, Scoring, Task, digest_of
from bench.formats.results.reading import text
from bench.formats.results.stated_setup import precision_of


class Entry(NamedTuple):
    number: int
    prompt: str
    expected: tuple[str, ...]
    reply: Reply
    mark: Mark


@dataclass(frozen=True)
class Log:
    tool: str
    file: str
    task: str
    identity: tuple[str, ...]
    """The same in any two logs whose entries of one number are the same item, marked alike."""
    entries: Sequence[Entry]
    model: str | None = None
    quantisation: str | None = None
    created_at: datetime | None = None
    is_finished: bool = True
    warnings: tuple[str, ...] = ()


def fingerprint(value: object) -> str:
    written = unicodedata.normalize("NFKC", json.dumps(value, sort_keys=True, ensure_ascii=False))
    return hashlib.sha256(written.encode(errors="replace")).hexdigest()


def quantisation_in(arguments: Mapping[str, Any]) -> str | None:
    """What a tool was told to do to the weights on loading, which their name does not show."""
    for flag, meaning in (("load_in_4bit", "int4"), ("load_in_8bit", "int8")):
        if str(arguments.get(flag)).lower() == "true":
            return meaning
    named = text(arguments.get("quantization"))
    return None if str(named).lower() == "none" else named


def is_zero_or_one(value: Any) -> bool:
    return isinstance(value, int | float) and value in (0, 1)


def check_count(name: str, count: int) -> None:
    if count > MAX_ITEMS:
        raise InputError(f"{name} is over the limit of {MAX_ITEMS:,} items.")


def to_whole(log: Log, model: str) -> EvaluationWithAnswers:
    """Its id comes from its content, so that importing it again adds nothing."""
    entries = sorted(log.entries, key=lambda entry: entry.number)
    items = tuple(
        Item(
            x.number,
            request_body.as_text({"messages": [{"role": "user", "content": x.prompt}]}),
            x.expected,
        )
        for x in entries
    )
    task = Task(
        name=log.task,
        digest=digest_of(items),
        size=len(items),
        scoring=Scoring(scorer="imported"),
        # Prompts differ by chat template and logs by their limit, and their marks still pair.
        stated_key=fingerprint((log.tool, log.task, log.identity))[:16],
    )
    answers = tuple(MarkedReply(x.number, x.reply, x.mark) for x in entries)
    name, setup, warnings = catalogue.display_name(model), _setup(model, log), log.warnings
    if log.quantisation and not setup.settings.precision and not precision_of(log.quantisation):
        warnings += (
            f"Its weights were loaded as {log.quantisation}, so it is not {name}'s score.",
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
    """Only a quantised checkpoint's name, or how it was loaded, proves its precision."""
    known = catalogue.find_model(model)
    precision = precision_of(log.quantisation) or (known.precisions.get(model) if known else None)
    return Setup(
        checkpoint=model if "/" in model else None,
        settings=EngineSettings(precision=None if precision == "16-bit" else precision),
    )
