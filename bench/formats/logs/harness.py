"""Reads lm-evaluation-harness's results file, and the samples_*.jsonl that --log_samples writes."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from bench.core.errors import InputError
from bench.core.evaluation import Mark, Reply
from bench.core.prompt_settings import PromptSettings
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
from bench.formats.task_answers import as_text
from bench.wording import some_names

TOOL = "lm-evaluation-harness"
Sample = dict[str, Any]
_TIME_STAMP = r"_(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?)\.jsonl?$"
_PREFERRED_METRICS = ("exact_match", "acc", "acc_norm", "prompt_level_strict_acc")
_TEMPLATES = ("description", "doc_to_text", "doc_to_choice", "target_delimiter", "gen_prefix")
_EXAMPLES = ("fewshot_split", "fewshot_config", "fewshot_delimiter", "doc_to_target")
"""These fields of a task's config shape its prompts. The second group does so only with shots."""


class Summary(NamedTuple):
    """The model and the prompts that a results file states, for the sample files beside it."""

    model: str | None = None
    quantisation: str | None = None
    prompts_by_task: Mapping[str, PromptSettings] = {}


def is_sample(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"doc_id", "filtered_resps"}


def is_results(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"results", "configs", "n-shot"}


def summary_of(results: Mapping[str, Any]) -> Summary:
    arguments = results.get("config", {}).get("model_args") or {}
    if isinstance(arguments, str):
        arguments = dict(re.findall(r"(\w+)=([^,]*)", arguments))
    model = results.get("model_name") or arguments.get("pretrained") or arguments.get("model")
    prompts = {task: _prompt_settings(results, task) for task in results["n-shot"]}
    return Summary(text(model), quantisation_in(arguments), prompts)


def _prompt_settings(results: Mapping[str, Any], task: str) -> PromptSettings:
    config, shots = results["configs"].get(task, {}), int(results["n-shot"][task] or 0)
    run = results.get("config", {})
    wording = {key: config.get(key) or None for key in _TEMPLATES}
    if shots:
        wording |= {key: config.get(key) or None for key in _EXAMPLES}
        wording |= {
            "as_turns": bool(results.get("fewshot_as_multiturn")),
            "seed": run.get("fewshot_seed"),
        }
    return PromptSettings(
        shots=str(shots),
        chat_template="yes" if _used_a_chat_template(results) else "no",
        system_instruction=digest_of_settings(results.get("system_instruction")),
        task_version=str(results.get("versions", {}).get(task, 0))[:20].removesuffix(".0"),
        wording=digest_of_settings(wording),
    )


def _used_a_chat_template(results: Mapping[str, Any]) -> bool:
    """A server behind a chat API applies its own template, which the log has as an empty text."""
    is_chat_api = "chat" in str(results.get("config", {}).get("model"))
    return is_chat_api or results.get("chat_template") is not None


def with_summary(log: Log, summary: Summary) -> Log:
    """Returns a log with the model and the prompts' settings that its results file states."""
    return replace(
        log,
        model=summary.model or log.model,
        quantisation=summary.quantisation,
        prompts=summary.prompts_by_task.get(_task_of(log.file), log.prompts),
    )


def _task_of(file: str) -> str:
    return re.sub(rf"^samples_|{_TIME_STAMP}|\.jsonl?$", "", PurePath(file).name)


def run_of(file: str) -> tuple[str, str]:
    """Returns a file's folder and time stamp, which all the files of one run share."""
    stamp = re.search(_TIME_STAMP, file)
    return str(PurePath(file).parent), stamp[1] if stamp else ""


def results_beside(path: Path) -> list[Path]:
    """Returns the results file that belongs with a samples file, as a list of one or none."""
    _, stamp = run_of(str(path))
    is_samples = stamp and path.name.startswith("samples_")
    return sorted(path.parent.glob(f"*_{stamp}.json"))[:1] if is_samples else []


def read(name: str, samples: Sequence[Sample]) -> list[Log]:
    """Returns a log for each filter, since each takes its own answer from the model's text."""
    by_filter: dict[str, list[Sample]] = defaultdict(list)
    seen: Counter[int] = Counter()
    for sample in samples:
        seen[sample["doc_id"]] += 1  # in older logs, only their order tells filters apart
        by_filter[sample.get("filter", f"filter {seen[sample['doc_id']]}")].append(sample)
    check_count(name, len(seen))
    task = _task_of(name)
    return [
        _log(name, f"{task} ({label})" if len(by_filter) > 1 else task, filtered)
        for label, filtered in by_filter.items()
    ]


def _log(name: str, task: str, samples: Sequence[Sample]) -> Log:
    """Builds the log of one filter, marked by a metric that is 0 or 1 for every item."""
    if len({sample["doc_id"] for sample in samples}) < len(samples):
        raise InputError(f"{name} holds an item twice. Import each run's own file.")
    first = min(samples, key=lambda sample: sample["doc_id"])
    metrics = [key for key in first.get("metrics", first) if key not in ("doc_id", "target")]
    usable = [key for key in metrics if all(is_zero_or_one(sample.get(key)) for sample in samples)]
    if not usable:
        raise InputError(
            f"{name} has no metric that marks each item right or wrong, such as acc or exact_match."
        )
    metric = next((key for key in _PREFERRED_METRICS if key in usable), usable[0])
    warnings = []
    if others := [key for key in usable if key != metric]:
        warnings.append(f"The score uses the log's {metric} metric, and not {some_names(others)}.")
    if _likelihoods(first):
        warnings.append(
            "The model picked among given choices by their likelihood. It may score differently "
            "when it has to write its answer."
        )
    folder, stamp = run_of(name)
    return Log(
        tool=TOOL,
        file=name,
        task=text(task) or "unnamed",
        identity=(metric, fingerprint(first.get("doc"))),
        entries=[_entry(sample, metric) for sample in samples],
        # Until a results file gives the settings, only the very same prompts are known to be alike.
        prompts=PromptSettings(wording=digest_of_settings(_entry(first, metric).prompt)),
        # It names the folder after the model, with __ for /.
        model=PurePath(folder).name.replace("__", "/") if "__" in PurePath(folder).name else None,
        created_at=_date(stamp),
        warnings=tuple(warnings),
    )


def _date(stamp: str) -> datetime | None:
    day = stamp.partition(".")[0]
    return datetime.strptime(day, "%Y-%m-%dT%H-%M-%S").replace(tzinfo=UTC) if day else None


def _likelihoods(sample: Sample) -> list[float]:
    """Returns the log-likelihood of each choice, or an empty list for a written answer.

    A choice's response is a pair: its log-likelihood and whether it is greedy. Both may be text.
    """
    pairs = sample["filtered_resps"]
    are_pairs = all(
        isinstance(pair, list) and len(pair) == 2 and str(pair[1]) in ("True", "False")
        for pair in pairs
    )
    return [float(pair[0]) for pair in pairs] if are_pairs else []


def _entry(sample: Sample, metric: str) -> LogEntry:
    requests = sample.get("arguments") or [[sample.get("doc")]]
    if isinstance(requests, dict):
        requests = [list(request.values()) for request in requests.values()]
    if likelihoods := _likelihoods(sample):
        index = likelihoods.index(max(likelihoods))
        answer = as_text(requests[index][-1]) if index < len(requests) else ""
        read_as = f"likeliest choice: {index}"
    else:
        answer, read_as = _first_text(sample.get("resps")), _first_text(sample["filtered_resps"])
    mark = Mark("correct" if sample[metric] else "wrong", read_as[:200])
    if read_as == "[invalid]" and not sample[metric]:
        mark = Mark("unreadable", "the filter found no answer")
    expected = (as_text(sample.get("target")),)
    return LogEntry(int(sample["doc_id"]) + 1, _first_text(requests), expected, Reply(answer), mark)


def _first_text(value: Any) -> str:
    """Returns the first value in any depth of nested lists, as text."""
    while isinstance(value, list):
        value = value[0] if value else None
    return as_text(value)
