"""Reads Inspect's logs: one JSON object, or an .eval archive with a file for each sample."""

import io
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from bench.core.errors import InputError
from bench.core.evaluation import Mark, MarkOutcome, Reply
from bench.core.prompt_settings import UNKNOWN, PromptSettings
from bench.formats.logs.log import (
    Log,
    LogEntry,
    check_count,
    digest_of_settings,
    fingerprint,
    is_zero_or_one,
    quantisation_in,
)
from bench.formats.results.reading import text
from bench.formats.task_answers import answers_in, as_text
from bench.formats.text import check_size
from bench.wording import count, some_names

TOOL = "Inspect"
SUFFIX = ".eval"
Sample = dict[str, Any]
_HEADERS = ("header.json", "_journal/start.json")
"""Where an archive keeps its header. A run that was killed has only the second."""
_SAMPLE_FIELDS = ("id", "epoch", "input", "choices", "target", "output", "scores", "error")
"""The fields of a sample that are read. Its events, which are most of a log, are dropped."""
_SHOTS = re.compile(r"(num_|n_)?(few_?)?shots?")
_WHICH_ITEMS = ("limit", "shuffle", "epochs")
"""These arguments of a task choose its items or their order, and change no prompt."""
_OUTCOMES: dict[str, MarkOutcome] = {
    **dict.fromkeys(("c", "yes", "true"), "correct"),
    **dict.fromkeys(("i", "p", "no", "false"), "wrong"),
    "n": "unreadable",
}


def is_log(value: Any) -> bool:
    return isinstance(value, dict) and "plan" in value and isinstance(value.get("eval"), dict)


def read_archive(name: str, data: bytes) -> Log | None:
    """Reads an .eval archive, or returns None for another kind of zip file, such as a workbook."""
    if sys.version_info >= (3, 14):
        import zipfile
    else:  # Inspect compresses with Zstandard
        from backports.zstd import zipfile

    def samples() -> Iterator[Sample]:
        for member in dict.fromkeys(members):
            if member.startswith("samples/") and member.endswith(".json"):
                yield load(member)

    def load(member: str) -> Any:
        check_size(name, archive.getinfo(member).file_size)
        try:
            return json.loads(archive.read(member))
        except Exception as error:  # a damaged archive can raise nearly anything
            raise InputError(f"{name} is damaged at {member[:80]}. Copy it again.") from error

    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile as error:
        if name.endswith(SUFFIX):
            raise InputError(f"{name} is cut short or damaged. Copy it again.") from error
        return None
    members = archive.namelist()
    header = next((member for member in _HEADERS if member in members), None)
    return read(name, load(header), samples()) if header else None


def read(name: str, header: dict[str, Any], raw_samples: Iterable[Sample]) -> Log:
    """Builds a log from Inspect's header and samples, using each item's first marked epoch."""
    samples: list[Sample] = [{key: x.get(key) for key in _SAMPLE_FIELDS} for x in raw_samples]
    if not samples:
        raise InputError(f"{name} holds no samples. Run Inspect again, and let it log them.")
    samples.sort(key=lambda sample: sample["epoch"] or 1)
    spec = header["eval"]
    scorer, warnings = _choose_scorer(name, samples)
    by_id: dict[Any, Sample] = {}
    for sample in samples:
        if sample["id"] not in by_id or _mark(by_id[sample["id"]], scorer).outcome == "failed":
            by_id[sample["id"]] = sample
    check_count(name, len(by_id))
    if len(by_id) < len(samples):
        warnings.append(_epochs_warning(samples, scorer))
    if partly_correct := sum(_scores(sample).get(scorer) == "P" for sample in by_id.values()):
        warnings.append(
            f"Sizeup counts the {count(partly_correct, 'partly correct answer')} as wrong."
        )
    is_finished = header.get("status") == "success"
    if not is_finished:
        warnings.append("Inspect did not finish this run, so its items may not be a fair sample.")
    numbers, anchor = _item_numbers(by_id, bool(spec.get("dataset", {}).get("shuffled")))
    provider, _, model = spec["model"].partition("/")
    if provider == "openai-api":  # which is followed by the service's name
        model = model.partition("/")[2]
    return Log(
        tool=TOOL,
        file=name,
        task=text(spec["task"].rpartition("/")[2]) or "unnamed",
        identity=(scorer, str(spec.get("task_version", 0)), anchor),
        entries=[_entry(n, x, scorer) for n, x in zip(numbers, by_id.values(), strict=True)],
        prompts=_prompt_settings(header),
        model=text(model or provider),
        quantisation=quantisation_in(spec.get("model_args") or {}),
        created_at=datetime.fromisoformat(spec["created"]).astimezone(UTC),
        is_finished=is_finished,
        warnings=tuple(warnings),
    )


def _prompt_settings(header: dict[str, Any]) -> PromptSettings:
    spec, plan = header["eval"], header.get("plan") or {}
    arguments = {
        key: value
        for key, value in (spec.get("task_args") or {}).items()
        if key not in _WHICH_ITEMS and value is not None
    }
    shots = [value for key, value in arguments.items() if _SHOTS.fullmatch(key)]
    steps = [(step.get("solver"), step.get("params") or {}) for step in plan.get("steps") or ()]
    configs = (plan.get("config") or {}, spec.get("model_generate_config") or {})
    system_message = next(filter(None, (config.get("system_message") for config in configs)), None)
    return PromptSettings(
        shots=str(shots[0]) if len(shots) == 1 and type(shots[0]) is int else UNKNOWN,
        system_instruction=digest_of_settings(
            [system_message, *(step for step in steps if step[0] == "system_message")]
        ),
        task_version=str(spec.get("task_version", 0))[:20],
        task_arguments=digest_of_settings(arguments),
        wording=digest_of_settings(steps),
    )


def _item_numbers(by_id: dict[Any, Sample], is_shuffled: bool) -> tuple[list[int], str]:
    """Returns a number for each item, and a text that ties those numbers to one data set.

    Ids that are positions serve as the numbers, unless the data set was shuffled. Otherwise each
    number is a hash of the item's content.
    """
    are_positions = all(type(key) is int and 0 <= key < 2**48 for key in by_id)
    if are_positions and not is_shuffled:
        return list(by_id), fingerprint(_input(by_id[min(by_id)]))
    seen: Counter[str] = Counter()
    numbers = []
    for key, sample in by_id.items():
        content = fingerprint((None if are_positions else key, _input(sample)))
        seen[content] += 1
        numbers.append(int(fingerprint((content, seen[content]))[:12], 16))
    return numbers, "by content"


def _scores(sample: Sample) -> dict[str, Any]:
    """Returns a sample's scores by scorer. Each part of a dict score is named "scorer.key"."""
    scores: dict[str, Any] = {}
    for scorer, score in (sample["scores"] or {}).items():
        if isinstance(value := score["value"], dict):
            scores |= {f"{scorer}.{key}": part for key, part in value.items()}
        elif value is not None and value == value:  # NaN is a sample that was not scored
            scores[scorer] = value
    return scores


def _outcome(value: Any) -> MarkOutcome | None:
    if is_zero_or_one(value):
        return "correct" if value else "wrong"
    return _OUTCOMES.get(value.lower()) if isinstance(value, str) else None


def _choose_scorer(name: str, samples: list[Sample]) -> tuple[str, list[str]]:
    """Returns the first scorer that marks right or wrong, and a warning if there are others."""
    usable: dict[str, bool] = {}
    for sample in samples:
        for scorer, value in _scores(sample).items():
            usable[scorer] = usable.get(scorer, True) and _outcome(value) is not None
    scorer = next((scorer for scorer, is_usable in usable.items() if is_usable), "")
    if not scorer:
        raise InputError(f"{name} has no scorer that marks each sample right or wrong.")
    others = some_names([other for other in usable if other != scorer])
    if not others:
        return scorer, []
    return scorer, [f"The score uses the log's {scorer} scorer, and not {others}."]


def _mark(sample: Sample, scorer: str) -> Mark:
    outcome = _outcome(_scores(sample).get(scorer))
    if sample["error"] or outcome is None:
        return Mark("failed", "an error in Inspect" if sample["error"] else "not scored")
    read_as = as_text(sample["scores"].get(scorer, {}).get("answer"))[:200]
    return Mark("cut_off" if outcome != "correct" and _is_cut_off(sample) else outcome, read_as)


def _epochs_warning(samples: list[Sample], scorer: str) -> str:
    outcomes = (_mark(sample, scorer).outcome for sample in samples)
    marked = [outcome for outcome in outcomes if outcome != "failed"]
    share = marked.count("correct") / max(1, len(marked))
    return (
        "Each question was asked several times, and the score uses only its first answer. Over "
        f"all epochs, {share:.1%} are correct."
    )


def _first_choice(sample: Sample) -> dict[str, Any]:
    return next(iter((sample["output"] or {}).get("choices") or ()), {})


def _is_cut_off(sample: Sample) -> bool:
    return _first_choice(sample).get("stop_reason") in ("max_tokens", "model_length", "length")


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(as_text(part["text"]) for part in content if part.get("type") == "text")
    return as_text(content)


def _input(sample: Sample) -> str:
    """Returns a sample's prompt as text, joining its messages if it has several."""
    prompt = sample["input"]
    if isinstance(prompt, list):
        return "\n\n".join(_text(turn["content"]) for turn in prompt)
    return as_text(prompt)


def _prompt_tokens(usage: dict[str, Any]) -> int | None:
    """Counts the whole prompt. Inspect's `input_tokens` leaves out cache reads and writes."""
    if usage.get("input_tokens") is None:
        return None
    stated = int(usage["input_tokens"])
    cached = sum(int(usage.get(f"input_tokens_cache_{use}") or 0) for use in ("read", "write"))
    # A total with no place for the cached tokens shows that this log has counted them already.
    adds_up = usage.get("total_tokens") == stated + int(usage.get("output_tokens") or 0)
    return stated if adds_up and cached <= stated else stated + cached


def _entry(number: int, sample: Sample, scorer: str) -> LogEntry:
    usage = (sample["output"] or {}).get("usage") or {}
    tokens_out = usage.get("output_tokens")
    reply = Reply(
        text=_text(_first_choice(sample).get("message", {}).get("content")),
        cut_off=_is_cut_off(sample),
        input_tokens=_prompt_tokens(usage),
        output_tokens=None if tokens_out is None else int(tokens_out),
        error=as_text((sample["error"] or {}).get("message"))[:300],
    )
    choices = (
        f"{chr(65 + n)}: {as_text(choice)}"
        for n, choice in enumerate((sample["choices"] or [])[:26])
    )
    prompt = "\n".join((_input(sample), *choices))
    return LogEntry(number, prompt, answers_in(sample["target"]), reply, _mark(sample, scorer))
