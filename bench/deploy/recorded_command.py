"""Vets a run's recorded command and variables. A run may come from a bundle, so none is trusted."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from bench.core.errors import InputError
from bench.core.setups import CONTEXT, SERVER_SETTINGS
from bench.measure import engine_args, model_flags
from bench.measure.engine_command import CPU_KV_CACHE_GIB, FLASHINFER_SAMPLER, WSL_PINNED_MEMORY

OWN_FLAGS = (
    *(setting.flag for setting in SERVER_SETTINGS),
    *("--disable-uvicorn-access-log", "--revision", "--quantization"),
    *("--dtype", "--kv-cache-dtype", "--enforce-eager"),
    *("--enable-prefix-caching", "--no-enable-prefix-caching"),
)
OWN_VARIABLES = (CPU_KV_CACHE_GIB, FLASHINFER_SAMPLER, WSL_PINNED_MEMORY)
REPLACED = ("--host", "--port", CONTEXT.flag, "--generation-config")
LEFT_OUT = ("--uds", "--api-key", "--hf-token")
_SECRET = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)($|_)")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_NEGATIVE = re.compile(r"-\d+(\.\d+)?")


class RecordedCommand(NamedTuple):
    """The parts of a recorded `vllm serve` command that a deployment may use."""

    checkpoint: str
    flags: list[str]
    """The flags and their values, without any address, context, sampling override or secret."""
    variables: dict[str, str]
    left_out: list[str]
    risky: list[str]
    """Flags and variables that may load code: all but those that Sizeup itself would pass."""


def read(command: Sequence[str], environment: Sequence[str]) -> RecordedCommand:
    """Splits a command and its variables into those to keep, to leave out and to warn of.

    Raises InputError for anything that is not a plain `vllm serve` of a model.
    """
    characters = "".join((*command, *environment))
    if not all(char.isprintable() or char in "\n\t" for char in characters):
        raise InputError("The run's command holds control characters, so it cannot be deployed.")
    if len(command) < 3 or tuple(command[:2]) != ("vllm", "serve"):
        raise InputError("The run's command is not `vllm serve`, so it cannot be deployed.")
    if not (command[2].startswith("/") or _HUB_ID.fullmatch(command[2])):
        raise InputError(f"{command[2][:100]!r} is neither a Hugging Face id nor a folder.")
    vetted = RecordedCommand(command[2], [], {}, [], [])
    for words in _by_flag(command[3:]):
        name = _name(words[0])
        if name not in OWN_FLAGS and _stands_for(name, REPLACED + LEFT_OUT):
            if name not in REPLACED:
                vetted.left_out.append(name)
        elif name != CONTEXT.flag:
            vetted.flags.extend(words)
            is_own = name in OWN_FLAGS or tuple(words) == model_flags.GEMMA2_FLAGS
            if not is_own and not _is_an_engine_arg(words):
                vetted.risky.append(shlex.join(words))
    for name, _, value in (variable.partition("=") for variable in environment):
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise InputError(f"The run's variable {name[:100]!r} has no valid name.")
        if _SECRET.search(name.upper()):
            vetted.left_out.append(name)
        else:
            vetted.variables[name] = value
            if name not in OWN_VARIABLES:
                vetted.risky.append(f"{name}={shlex.quote(value)}")
    return vetted


def value_of(flag: str, words: Sequence[str]) -> str | None:
    """Returns a flag's value. If the flag is repeated the last one counts, as in vLLM."""
    for first, *values in reversed(_by_flag(words)):
        if _name(first) != flag:
            continue
        if "=" in first:
            return first.partition("=")[2]
        if values:
            return values[0]
    return None


def _by_flag(words: Sequence[str]) -> list[list[str]]:
    """Groups the words of a command, so that each group is a flag with its values."""
    groups: list[list[str]] = []
    for word in words:
        if not groups or (word.startswith("-") and not _NEGATIVE.fullmatch(word)):
            groups.append([])
        groups[-1].append(word)
    return groups


def _name(word: str) -> str:
    """Returns a flag's name. vLLM takes _ for -, and --flag.key=value for a part of its JSON."""
    return re.split(r"[=.]", word)[0].replace("_", "-")


def _stands_for(name: str, flags: Sequence[str]) -> bool:
    """Tells whether the name is one of the flags, or its start, which vLLM also takes."""
    return len(name) > 2 and any(flag.startswith(name) for flag in flags)


def _is_an_engine_arg(words: Sequence[str]) -> bool:
    try:
        return bool(words[0].startswith("--") and engine_args.checked(["=".join(words)]))
    except InputError:
        return False
