"""Builds the arguments and the environment of `vllm serve`."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from bench.core.processes import MARK_VARIABLE
from bench.core.setups import PLAIN_CACHE, SERVER_SETTINGS, EngineSettings
from bench.formats.checkpoints import Checkpoint
from bench.formats.quantisation import kv_bits_of
from bench.measure import model_flags, toolchain
from bench.measure.engine_versions import DEPRECATES_PLAIN_FP8, version_at_least

FLASHINFER_SAMPLER = "VLLM_USE_FLASHINFER_SAMPLER"
WSL_PINNED_MEMORY = "VLLM_WSL2_ENABLE_PIN_MEMORY"
CPU_KV_CACHE_GIB = "VLLM_CPU_KVCACHE_SPACE"
NO_FLOAT16 = ("gemma2", "gemma3", "gemma3_text", "glm4", "shieldgemma2")
"""The model types for which vLLM refuses float16, though their AWQ checkpoints ask for it."""


def serve_arguments(
    checkpoint: Checkpoint,
    settings: EngineSettings,
    cpu: bool,
    version: str | None = None,
    plain_kv_cache: bool = False,
) -> list[str]:
    """Returns every argument after `vllm` except the port. scripts/check-engine-flags checks them.

    `plain_kv_cache` keeps the KV cache in 16 bits, whatever the checkpoint asks for.
    """
    arguments = ["serve", checkpoint.name, "--host", "127.0.0.1", "--disable-uvicorn-access-log"]
    # A model's own sampling defaults, such as a repetition penalty, would cost only one candidate.
    arguments += ["--generation-config", "vllm"]
    quantised = "quantization_config" in checkpoint.config
    fp8 = "fp8_per_tensor" if version_at_least(DEPRECATES_PLAIN_FP8, version) else "fp8"
    dtype = _dtype(checkpoint, cpu)
    kv_cache = None if settings.kv_cache_dtype == PLAIN_CACHE else settings.kv_cache_dtype
    widened = settings.kv_cache_dtype == PLAIN_CACHE and kv_bits_of(checkpoint.config) < 16
    if plain_kv_cache or widened:  # the two types must be the same, so both are named
        dtype = dtype or ("float16" if checkpoint.dtype == "float16" else "bfloat16")
        kv_cache = dtype
    # Precision and prefix caching have flags of other names, below. A CPU has no memory share.
    passed_on = replace(settings.with_draft_tokens(), precision=None, prefix_caching=None)
    parser = model_flags.reasoning_parser(
        checkpoint.name, checkpoint.config, settings.reasoning_parser
    )
    passed_on = replace(passed_on, reasoning_parser=parser)
    if cpu:
        passed_on = replace(passed_on, gpu_memory_utilization=None)
    options = {
        "--revision": None if checkpoint.is_folder else checkpoint.revision,
        **{setting.flag: setting.value(passed_on) for setting in SERVER_SETTINGS},
        # INT4 is left for vLLM to detect: naming it can miss the fast Marlin kernel.
        "--quantization": fp8 if settings.precision == "fp8" and not quantised else None,
        "--dtype": dtype,
        "--kv-cache-dtype": kv_cache,
        "--enable-prefix-caching": settings.prefix_caching == "on",
        "--no-enable-prefix-caching": settings.prefix_caching == "off",
    }
    for flag, value in options.items():
        if value is True:
            arguments.append(flag)
        elif value is not None and value is not False:
            arguments += [flag, str(value)]
    arguments += model_flags.tool_flags(checkpoint.name, settings.engine_args)
    arguments += model_flags.gemma2_flags(checkpoint.config, version)
    if cpu:
        arguments.append("--enforce-eager")
    if settings.trust_remote_code:
        arguments.append("--trust-remote-code")
    return [*arguments, *settings.engine_args]


def _dtype(checkpoint: Checkpoint, cpu: bool) -> str | None:
    """Returns the `--dtype` to force, or None to leave it to vLLM."""
    cpu_info = Path("/proc/cpuinfo")
    text_config = checkpoint.config.get("text_config") or checkpoint.config
    # vLLM's CPU kernels for recurrent layers take only bfloat16.
    is_hybrid = "linear_attention" in (text_config.get("layer_types") or ())
    if cpu and not is_hybrid and cpu_info.exists() and "bf16" not in cpu_info.read_text():
        return "float32"  # emulated bfloat16 is several times slower
    return "bfloat16" if checkpoint.config.get("model_type") in NO_FLOAT16 else None


def speed_variables(executable: Path, cpu: bool, has_card: bool) -> tuple[str, ...]:
    """Returns the environment variables that affect speed, as NAME=value, for a run to record.

    The user's own value wins over Sizeup's.
    """
    chosen = {CPU_KV_CACHE_GIB: "2"} if cpu else {}
    # vLLM takes any nvcc as able to build the sampler, and then fails to start.
    if has_card and not toolchain.has_flashinfer_kernels(executable):
        chosen[FLASHINFER_SAMPLER] = "0"
    if has_card and "microsoft" in platform.release().lower():
        chosen[WSL_PINNED_MEMORY] = "1"
    names = [CPU_KV_CACHE_GIB] if cpu else [FLASHINFER_SAMPLER, WSL_PINNED_MEMORY]
    values = chosen | dict(os.environ)
    return tuple(f"{name}={values[name]}" for name in names if name in values)


def engine_environment(
    executable: Path, cpu: bool, mark: str, variables: Sequence[str] = (), offline: bool = False
) -> dict[str, str]:
    """Returns the engine's environment, with no secrets and no usage reporting.

    `variables` come from `speed_variables`, and `mark` lets recovery find the engine's processes.
    """
    secrets = ("SIZEUP_API_KEY", "SIZEUP_OPERATOR_TOKEN", "VLLM_API_KEY", "RAY_AUTH_TOKEN")
    hidden = (*secrets, "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    defaults = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    for variable in variables or speed_variables(executable, cpu, has_card=False):
        name, _, value = variable.partition("=")
        defaults[name] = value
    if offline:  # or vLLM asks the hub for a list of files, and fails
        defaults["HF_HUB_OFFLINE"] = "1"
    return (defaults | environment) | {
        MARK_VARIABLE: mark,
        "SPT_NOENV": "1",  # or renaming a worker process would erase the mark
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # count cards as NVML does
        "PYTHONUNBUFFERED": "1",
        "NO_COLOR": "1",
        "PATH": toolchain.engine_path(executable),
    }
