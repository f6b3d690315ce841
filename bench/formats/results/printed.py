"""Reads the block of results that `vllm bench serve` and SGLang's bench_serving print.

The block may stand alone or be part of a longer log.
"""

import re
from collections.abc import Iterator
from typing import Any

from bench.core.errors import InputError
from bench.formats.table import header_key

_TITLE = re.compile(r"serving\s+benchmark\s+result", re.IGNORECASE)
_COMMAND = re.compile(r"vllm\s+bench\s+serve|bench(mark)?_serving")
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
_TEXT_FIELDS = {"backend": "backend", "trafficrampupstrategy": "ramp_up_strategy"}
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


def has_result_block(content: str) -> bool:
    """Returns whether the text holds such a block. The title alone could also head a table."""
    return bool(_TITLE.search(content) and re.search(r"(?i)successful\s+requests\s*:", content))


def results(name: str, content: str) -> list[tuple[str, dict[str, Any]]]:
    """Returns each block's place in the file, and its figures under the tool's own JSON keys."""
    blocks = list(_blocks(name, content))
    commands = _command_for_each_block(content)
    return [
        (where, command | result) for (where, result), command in zip(blocks, commands, strict=True)
    ]


def _command_for_each_block(content: str) -> list[dict[str, Any]]:
    """Returns the arguments of the command that was pasted before or after each block.

    Unless commands and blocks alternate, only a model that every command names is certain.
    """
    commands, order = [], ""
    for line in re.sub(r"\\[ \t]*\n(?=\s*-)", " ", _COLOURS.sub("", content)).split("\n"):
        if _TITLE.search(line):
            order += "b"
        elif _COMMAND.search(line) and (arguments := _command_arguments(line)):
            commands.append(arguments)
            order += "c"
    blocks = order.count("b")
    if order in ("cb" * blocks, "bc" * blocks):
        return commands
    models = {command.get("model_id") for command in commands}
    return [
        {"model_id": commands[0]["model_id"]} if len(models) == 1 and all(models) else {}
    ] * blocks


def _command_arguments(line: str) -> dict[str, Any]:
    """Reads the useful arguments of a command, leaving out any that is a shell variable."""
    typed = re.findall(r"""\s--([\w-]+)(?:=|\s+)["']?([^-\s"'$][^\s"'$]*)(?![^\s"'])""", line)
    given = {flag.replace("-", "_"): value for flag, value in typed}
    arguments: dict[str, Any] = {
        key: given[flag]
        for flag, key in _ARGUMENTS.items()
        if flag in given and key != "num_prompts"
    }
    for key in ("request_rate", "max_concurrency"):
        if re.fullmatch(r"\d+(\.\d+)?|inf", given.get(key, "")):
            arguments[key] = float(given[key])
    return arguments


def _blocks(name: str, content: str) -> Iterator[tuple[str, dict[str, Any]]]:
    result: dict[str, Any] = {}
    block_start = None
    for number, raw_line in enumerate(content.split("\n"), 1):
        line = " ".join(_COLOURS.sub("", raw_line).split()).lstrip("#> ")
        is_title, has_arguments = _TITLE.search(line), "Namespace(" in line
        if block_start and (is_title or has_arguments or re.fullmatch("={10,}", line)):
            yield block_start, _checked(block_start, result)
            result, block_start = {}, None
        if is_title:
            block_start = f"{name}, line {number}"
        elif has_arguments:
            result = _arguments(line)
        elif ":" in line:
            label, _, value = line.rpartition(":")
            key = _key(label.lower())
            if key and (block_start or key in _BEFORE_THE_BLOCK):
                result[key] = _value(f"{name}, line {number}", key, label, value.strip())
    if block_start:
        yield block_start, _checked(block_start, result)


def _arguments(line: str) -> dict[str, Any]:
    """Reads the useful arguments from the `Namespace(...)` line that the tool prints first."""
    printed = dict(re.findall(r"[( ](\w+)=('[^']*'|\d+(?=[,)]))", line))
    return {
        key: printed[argument].strip("'")
        for argument, key in _ARGUMENTS.items()
        if argument in printed
    }


def _key(label: str) -> str | None:
    """Returns the JSON key for a printed label, or None if that figure is not used."""
    if latency := _LATENCY.match(label):
        return f"{latency[1]}_{latency[2].replace(' ', '_')}_ms"
    if "(retokenized)" in label:
        return "total_output_tokens_retokenized"
    return (_FIELDS | _TEXT_FIELDS).get(header_key(label))


def _value(where: str, key: str, label: str, value: str) -> Any:
    unit = re.search(r"\((.*)\)", label.lower())
    expected_unit = "ms" if key.endswith("_ms") else _UNITS.get(key)
    if unit and expected_unit and unit[1] != expected_unit:
        raise InputError(f"{where}: {label[:60]} is not in {expected_unit}, as the tool prints it.")
    value = value.partition(" (")[0]
    if key in _TEXT_FIELDS.values() or value == "trace":
        return value.rstrip(".")
    if value.lower() in ("none", "not set"):
        return None
    if not re.fullmatch(r"-?\d+(\.\d+)?|inf|nan", value):
        raise InputError(f"{where}: {value[:40]!r} is not a number as the tool prints it.")
    return float(value)


def _checked(where: str, result: dict[str, Any]) -> dict[str, Any]:
    """Checks that a block has the lines that are needed, and tidies its figures."""
    needed = {"completed": "Successful requests", "duration": "Benchmark duration"}
    for key, label in (needed | {"request_throughput": "Request throughput"}).items():
        if result.get(key) is None:
            raise InputError(f"{where}: the printed result has no line for “{label}”.")
    if "failed" in result:  # it is exact, whereas a dataset may have fewer than num_prompts
        result.pop("num_prompts", None)
    # A slow rate is printed with only two decimals, so the count over the duration is more exact.
    if result["duration"] > result["request_throughput"]:
        exact = result["completed"] / result["duration"]
        if abs(exact - result["request_throughput"]) <= 0.005:
            result["request_throughput"] = exact
    return result
