"""The block that `vllm bench serve` and SGLang's bench_serving print, alone or in a log."""

import re
from collections.abc import Iterator
from typing import Any

from bench.core.errors import InputError
from bench.formats.table import header_key

_TITLE = re.compile(r"serving\s+benchmark\s+result", re.IGNORECASE)
_FIELDS = {
    "successfulrequests": "completed",
    "failedrequests": "failed",
    "benchmarkduration": "duration",
    "totalinputtokens": "total_input_tokens",
    "totalgeneratedtokens": "total_output_tokens",
    "requestthroughput": "request_throughput",
    "outputtokenthroughput": "output_throughput",
    "trafficrequestrate": "request_rate",
    "requestrateconfigured": "request_rate",
    "maximumrequestconcurrency": "max_concurrency",
    "maxrequestconcurrency": "max_concurrency",
    "maxreqeuestconcurrency": "max_concurrency",  # as some releases of SGLang spell it
    "burstinessfactor": "burstiness",
}
_WORDS = {"backend": "backend", "trafficrampupstrategy": "ramp_up_strategy"}
_UNITS = {
    "duration": "s",
    "request_throughput": "req/s",
    "output_throughput": "tok/s",
    "request_rate": "rps",
}
_BEFORE_THE_BLOCK = ("request_rate", "max_concurrency", "burstiness", "ramp_up_strategy")
_ARGUMENTS = {
    "model": "model_id",
    "backend": "backend",
    "dataset_name": "dataset_name",
    "num_prompts": "num_prompts",
    "label": "label",
    "tag": "tag",
}
_LATENCY = re.compile(r"(mean|median|p[\d.]+) (ttft|tpot|e2el|e2e latency)\b")
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def is_in(content: str) -> bool:
    """A table may have the same title."""
    return bool(_TITLE.search(content) and re.search(r"(?i)successful\s+requests\s*:", content))


def results(name: str, content: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each block with where it is, under the names that the tool saves its figures by."""
    result: dict[str, Any] = {}
    opened = None
    for number, raw in enumerate(content.split("\n"), 1):
        line = " ".join(_COLOURS.sub("", raw).split()).lstrip("#> ")
        starts, arguments = _TITLE.search(line), "Namespace(" in line
        if opened and (starts or arguments or re.fullmatch("={10,}", line)):
            yield opened, _checked(opened, result)
            result, opened = {}, None
        if starts:
            opened = f"{name}, line {number}"
        elif arguments:
            result = _arguments(line)
        elif ":" in line:
            label, _, value = line.rpartition(":")
            key = _key(label.lower())
            if key and (opened or key in _BEFORE_THE_BLOCK):
                result[key] = _value(f"{name}, line {number}", key, label, value.strip())
    if opened:
        yield opened, _checked(opened, result)


def _arguments(line: str) -> dict[str, Any]:
    found = dict(re.findall(r"[( ](\w+)=('[^']*'|\d+(?=[,)]))", line))
    return {
        ours: found[theirs].strip("'") for theirs, ours in _ARGUMENTS.items() if theirs in found
    }


def _key(label: str) -> str | None:
    if latency := _LATENCY.match(label):
        return f"{latency[1]}_{latency[2].replace(' ', '_')}_ms"
    if "(retokenized)" in label:
        return "total_output_tokens_retokenized"
    return (_FIELDS | _WORDS).get(header_key(label))


def _value(where: str, key: str, label: str, value: str) -> Any:
    unit = re.search(r"\((.*)\)", label.lower())
    usual = "ms" if key.endswith("_ms") else _UNITS.get(key)
    if unit and usual and unit[1] != usual:
        raise InputError(f"{where}: {label[:60]} is not in {usual}, as the tool prints it.")
    value = value.partition(" (")[0]
    if key in _WORDS.values() or value == "trace":
        return value.rstrip(".")
    if value.lower() in ("none", "not set"):
        return None
    if not re.fullmatch(r"-?\d+(\.\d+)?|inf|nan", value):
        raise InputError(f"{where}: {value[:40]!r} is not a number as the tool prints it.")
    return float(value)


def _checked(where: str, result: dict[str, Any]) -> dict[str, Any]:
    needed = {"completed": "Successful requests", "duration": "Benchmark duration"}
    for key, label in (needed | {"request_throughput": "Request throughput"}).items():
        if result.get(key) is None:
            raise InputError(f"{where}: the printed result has no line for “{label}”.")
    if "failed" in result:  # which is exact, where a dataset may hold fewer than were asked for
        result.pop("num_prompts", None)
    # Two decimals of a slow rate are coarser than the count over the duration.
    if result["duration"] > result["request_throughput"]:
        exact = result["completed"] / result["duration"]
        if abs(exact - result["request_throughput"]) <= 0.005:
            result["request_throughput"] = exact
    return result
