"""Reads vLLM's log to find why it stopped, and whether a start compiled the model."""

import re
import signal

from bench.core.errors import EngineDiedError, EngineError, printable

COMPILED = "Compiling a graph for"
"""Logged by a start that compiles, and not by one that finds its graphs in vLLM's cache."""
TOOK_FREE_MEMORY = "Extended KV cache to"
"""Logged where the KV cache is sized from the memory left after warm-up."""
MEMORY_ADVICE = (
    "Use an INT4 checkpoint, a shorter context or fewer sequences, or stop other programs that "
    "hold GPU memory."
)
_SMALL_KV_CACHE = r"No available memory for the cache|larger than the available KV cache"
_KNOWN_FAILURES = {
    # A healthy start also logs "Free memory on device" and "trust_remote_code=True".
    rf"is less than (desired GPU memory|the engine's budget)|{_SMALL_KV_CACHE}"
    r"|[Oo]ut of memory|OutOfMemoryError": f"too little GPU memory. {MEMORY_ADVICE}",
    r"greater than the derived max_model_len": (
        "the context asked for is longer than the model's. Shorten the prompts or answers."
    ),
    r"GatedRepoError|gated repo": "the model is gated. Accept its licence and set HF_TOKEN.",
    r"No space left on device": "the disk is full. Free some space, or move HF_HOME.",
    r"`trust_remote_code=True`": (
        "the model runs code of its own. If you trust it, use "
        "`sizeup measure MODEL --trust-remote-code`."
    ),
    r"driver on your system is too old|driver version is insufficient": (
        "the NVIDIA driver is too old. Update it, or set SIZEUP_VLLM to an older vllm."
    ),
    r"Failed to infer device type": "it found no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.",
    r"activation ordering .* is no longer supported|actorder=.* has been removed": (
        "it does not load act-order checkpoints. Name an AWQ checkpoint of the model instead."
    ),
    r"Failed to find C compiler|Python\.h: No such file|'Python\.h' file not found": (
        "it needs a C compiler and its Python's headers. On Ubuntu, run `sudo apt install "
        "build-essential python3-dev`."
    ),
    r"Ninja build failed|Could not find nvcc|top-k sampling unavailable.*Unset": (
        "FlashInfer could not build its kernels. Point CUDA_HOME at CUDA 12.8 or later, or set "
        "VLLM_USE_FLASHINFER_SAMPLER=0."
    ),
    r"FP8 KV cache is not supported": (
        "this GPU cannot run the model with an FP8 KV cache. Set the KV cache to "
        "int8_per_token_head or 16-bit, or for most models point CUDA_HOME at CUDA 12.8 or later."
    ),
    r"LocalEntryNotFoundError|OfflineModeIsEnabled|Error retrieving file list": (
        "it could not fetch the model's files. Check the network, or give a local folder."
    ),
    r"no module or parameter named 'lm_head'": (
        "the checkpoint has an output layer of its own, which vLLM cannot load for this model."
    ),
    r"Model architectures .* (are not supported|failed to be inspected)": (
        "it cannot run this architecture. Name another model, or set SIZEUP_VLLM to a newer vllm."
    ),
}
_ROUTINE_LINE = re.compile(r"^(\(.*?\) )?(DEBUG|INFO|WARNING) ")
_ERROR = re.compile(r"\b(\w*(?:Error|Exception): .*|error: .*)")
_NO_REASON = re.compile(r"initialization failed|See root cause|validation errors? for")
# Pydantic heads its report with a count, and gives the reason on a later line.
_RAISED_IN_PYDANTIC = re.compile(r"(?:Value error|Assertion failed), (.+?)(?: \[type=|$)")
_FOUND_BY_PYDANTIC = re.compile(r"  (\w.*?) \[type=\w+, input_value")


def explain_exit(log: str, status: int, had_started: bool) -> EngineError:
    """Returns the error for an engine that has exited, with its cause and fix where known.

    The message quotes vLLM's own words. An EngineDiedError means that another start may succeed.
    """
    lines = [line for line in log.splitlines() if not _ROUTINE_LINE.match(line)]
    for pattern, explanation in _KNOWN_FAILURES.items():
        if matching := [line for line in lines if re.search(pattern, line)]:
            # The next start has nothing to compile, so it has more room.
            was_cold = COMPILED in log and re.search(_SMALL_KV_CACHE, "\n".join(matching))
            kind = EngineDiedError if was_cold else EngineError
            return kind(f"vLLM stopped: {explanation}{_first_reason(matching)}")
    if status == -signal.SIGKILL:
        return EngineDiedError(
            "vLLM was killed, perhaps for lack of system memory. Free some and try again."
        )
    stopped = f"vLLM stopped with status {status}.{_first_reason(lines)}"
    if had_started or status < 0:
        return EngineDiedError(f"{stopped} The engine log has the details.")
    return EngineError(
        f"{stopped} Change the model or setting that it objects to, or run `sizeup doctor` to "
        "check the machine. The engine log has the details."
    )


def _first_reason(lines: list[str]) -> str:
    """Quotes the first reason that the log gives, since later errors follow from it."""
    for line in lines:
        if match := _RAISED_IN_PYDANTIC.search(line) or _FOUND_BY_PYDANTIC.search(line):
            return _quoted(match[1])
        if (match := _ERROR.search(line)) and not _NO_REASON.search(line):
            return _quoted(match[1])
    return ""


def _quoted(reason: str) -> str:
    reason = printable(reason).strip().rstrip(".")
    return f" It said: {reason[:300]}{'…' if len(reason) > 300 else '.'}"
