"""Checks which of vLLM's flags `--engine-arg` may pass on.

vLLM takes abbreviations, dotted names and JSON, and each release adds flags that load a class or
open a port. So only the flags listed here pass, by their full names and with plain values.
scripts/check-engine-flags holds the lists against the pinned version.
"""

import difflib
import re
from collections.abc import Iterable

from bench.core.errors import InputError
from bench.core.setups import PRECISION, PREFIX_CACHING, SERVER_SETTINGS, SPEC_METHOD, SPEC_TOKENS

_SWITCHES = """
    allow-deprecated-quantization async-scheduling cudagraph-metrics disable-chunked-mm-input
    disable-custom-all-reduce disable-hybrid-kv-cache-manager disable-sliding-window
    enable-auto-tool-choice enable-batch-sharded-sampling enable-chunked-prefill
    enable-cumem-allocator enable-dbo enable-ep-weight-filter enable-eplb enable-expert-parallel
    enable-extensible-kv-cache enable-flashinfer-autotune enable-force-include-usage
    enable-mamba-cache-stochastic-rounding enable-mamba-shared-prefix-checkpoint enable-mfu-metrics
    enable-per-request-metrics enable-prompt-tokens-details enforce-eager
    exclude-tools-when-tool-choice-none kv-cache-metrics kv-sharing-fast-prefill
    long-prefill-token-threshold-adaptive monokernel numa-bind scheduler-reserve-full-isl
    skip-mm-profiling swa-bounded-replay use-fp64-gumbel use-replayssm
"""
_WITH_A_VALUE = """
    all2all-backend async-scheduling-depth attention-backend block-size
    cache-aware-admission-threshold cache-aware-admission-window chat-template-content-format
    compilation-config.cudagraph_mode compilation-config.mode cpu-offload-gb
    dbo-decode-token-threshold dbo-prefill-token-threshold decode-context-parallel-size dtype
    encoder-cache-size expert-placement-strategy kv-cache-memory-bytes
    kv-offloading-size limit-mm-per-prompt.audio limit-mm-per-prompt.image
    limit-mm-per-prompt.video linear-backend long-prefill-token-threshold mamba-backend
    mamba-block-size mamba-cache-dtype mamba-prefill-backend mamba-ssm-cache-dtype
    max-cudagraph-capture-size max-logprobs max-num-active-seqs max-num-queued-reqs
    max-num-queued-tokens max-num-scheduled-tokens max-parallel-loading-workers
    mm-encoder-attn-backend mm-encoder-tp-mode mm-processor-cache-gb model-impl moe-backend
    num-gpu-blocks-override offload-backend offload-group-size offload-num-in-group
    offload-prefetch-step optimization-level performance-mode prefill-schedule-interval
    prefix-cache-retention-interval prefix-caching-hash-algo prefix-match-unit renderer-num-workers
    safetensors-load-strategy scheduling-policy seed speculative-config.prompt_lookup_max
    speculative-config.prompt_lookup_min stream-interval tokenizer-mode tool-call-parser
    ubatch-size watermark
"""
SWITCHES = frozenset(_SWITCHES.split())
"""The flags that take no value. Each is also allowed with `no-` before it."""
WITH_A_VALUE = frozenset(_WITH_A_VALUE.split())
PLAIN_VALUE = re.compile(r"\w[\w-]{0,59}|\d+\.\d+[kKmMgG]?", re.ASCII)
"""Matches a word or a number, which has no dot, slash or colon to name a class, file or host."""
OWN_OPTIONS = {
    **{setting.flag[2:]: setting.flag for setting in SERVER_SETTINGS},
    "device-memory-utilization": "--gpu-memory-utilization",
    "enable-prefix-caching": PREFIX_CACHING.flag,
    "quantization": PRECISION.flag,
    "q": PRECISION.flag,
    "tp": "--tensor-parallel-size",
    "speculative-config": SPEC_METHOD.flag,
    "speculative-config.method": SPEC_METHOD.flag,
    "speculative-config.num_speculative_tokens": SPEC_TOKENS.flag,
    "trust-remote-code": "--trust-remote-code",
}
"""vLLM's flags that Sizeup sets itself, each with the option to use instead."""
_REASONS = {
    r"^hf-token|api-key": "it holds a secret, and a run's command is stored",
    r"^host|port$|^uds|root-path|ssl|addr|served-model|grpc|headless|endpoint": (
        "it changes where or under which name the server answers"
    ),
    r"plugin|middleware|-cls|class|processors|executor|overrides": "it can bring in code",
    r"^config|template$|-path$|-server$|^spec-model|lora-mod": "it can bring in files or code",
    r"(data|pipeline|prefill-context)-parallel|device-ids|nnodes": (
        "it changes the GPUs in use, which the run would then misstate"
    ),
}


def checked(typed: Iterable[str]) -> tuple[str, ...]:
    """Returns the arguments as --flag or --flag=value, or raises InputError if one is refused.

    They are sorted, so that a set-up has one spelling.
    """
    by_name: dict[str, str] = {}
    for argument in map(_normalised, typed):
        name = argument.partition("=")[0][2:].removeprefix("no-")
        if by_name.setdefault(name, argument) != argument:
            raise InputError(f"--engine-arg gives --{name} twice. It holds for every model.")
    return tuple(sorted(by_name.values()))


def moves_weights_off_the_card(arguments: Iterable[str]) -> bool:
    return any(argument.startswith(("--cpu-offload", "--offload")) for argument in arguments)


def _normalised(typed: str) -> str:
    """Returns one argument in its standard spelling.

    An error never repeats the value, which may be a secret.
    """
    flag, has_value, value = typed.strip().partition("=")
    flag, *rest = flag.split() or [""]
    head, dot, key = flag.lstrip("-").partition(".")
    name = head.replace("_", "-") + dot + key.replace("-", "_")
    if name.removeprefix("no-") in SWITCHES:
        if has_value or rest:
            raise InputError(f"--{name} is a switch, so give it to --engine-arg with no value.")
        return f"--{name}"
    if name not in WITH_A_VALUE:
        raise InputError(f"--engine-arg cannot pass --{name[:60]}: {_why_not(name)}.")
    if rest or not PLAIN_VALUE.fullmatch(value):
        raise InputError(f"--{name} needs one word or number: --engine-arg=--{name}=VALUE.")
    return f"--{name}={value}"


def _why_not(name: str) -> str:
    name = name.removeprefix("no-")
    if name in OWN_OPTIONS:
        return f"use Sizeup's own {OWN_OPTIONS[name]}"
    for pattern, reason in _REASONS.items():
        if re.search(pattern, name):
            return reason
    close = difflib.get_close_matches(name, [*SWITCHES, *WITH_A_VALUE], n=1, cutoff=0.7)
    return (
        "it passes only flags that are known to leave the server's address and code alone, by "
        f"their full names{f'. The nearest is --{close[0]}' if close else ''}"
    )
