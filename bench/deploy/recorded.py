"""A run's recorded command and variables. Any run may have come in a bundle, so none is trusted."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from bench.errors import InputError
from bench.measure import engine_args, model_flags
from bench.measure.engine_command import CPU_KV_CACHE_GIB, FLASHINFER_SAMPLER, WSL_PINNED_MEMORY
from bench.setups import CONTEXT, SERVER_SETTINGS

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


class Recorded(NamedTuple):
    checkpoint: str
    flags: list[str]
    """With their values, and with no address, context, sampling override or secret."""
    variables: dict[str, str]
    left_out: list[str]
    risky: list[str]
    """Flags and variables that may load code: all but those that Sizeup itself would pass."""


def read(command: Sequence[str], environment: Sequence[str]) -> Recorded:
    if not all(x.isprintable() or x in "\n\t" for word in (*command, *environment) for x in word):
        raise InputError("The run's command holds control characters, so it cannot be deployed.")
    if len(command) < 3 or tuple(command[:2]) != ("vllm", "serve"):
        raise InputError("The run's command is not `vllm serve`, so it cannot be deployed.")
    if not (command[2].startswith("/") or _HUB_ID.fullmatch(command[2])):
        raise InputError(f"{command[2][:100]!r} is neither a Hugging Face id nor a folder.")
    found = Recorded(command[2], [], {}, [], [])
    for words in _by_flag(command[3:]):
        name = _name(words[0])
        if name not in OWN_FLAGS and _stands_for(name, REPLACED + LEFT_OUT):
            found.left_out.extend([name] if name not in REPLACED else [])
        elif name != CONTEXT.flag:
            found.flags.extend(words)
            is_own = name in OWN_FLAGS or tuple(words) == model_flags.GEMMA2_FLAGS
            if not is_own and not _is_an_engine_arg(words):
                found.risky.append(shlex.join(words))
    for name, _, value in (variable.partition("=") for variable in environment):
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise InputError(f"The run's variable {name[:100]!r} has no valid name.")
        if _SECRET.search(name.upper()):
            found.left_out.append(name)
        else:
            found.variables[name] = value
            found.risky.extend([] if name in OWN_VARIABLES else [f"{name}={shlex.quote(value)}"])
    return found


def value_of(flag: str, words: Sequence[str]) -> str | None:
    """Its last, as vLLM reads it."""
    given = ([*x[0].split("=", 1), *x[1:]] for x in _by_flag(words) if _name(x[0]) == flag)
    return next((x[1] for x in reversed(list(given)) if x[1:]), None)


def _by_flag(words: Sequence[str]) -> list[list[str]]:
    groups: list[list[str]] = []
    for word in words:
        if not groups or (word.startswith("-") and not _NEGATIVE.fullmatch(word)):
            groups.append([])
        groups[-1].append(word)
    return groups


def _name(word: str) -> str:
    """vLLM takes _ for -, and --flag.key=value for a part of a flag's JSON."""
    return re.split(r"[=.]", word)[0].replace("_", "-")


def _stands_for(name: str, flags: Sequence[str]) -> bool:
    """vLLM also takes the start of a flag for the whole."""
    return len(name) > 2 and any(flag.startswith(name) for flag in flags)


def _is_an_engine_arg(words: Sequence[str]) -> bool:
    try:
        return bool(words[0].startswith("--") and engine_args.checked(["=".join(words)]))
    except InputError:
        return False
