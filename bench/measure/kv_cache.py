"""Works out which types of KV cache an engine can run, going by vLLM's attention backends."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import InputError
from bench.core.setups import FP8_CACHE, INT8_CACHE
from bench.formats.checkpoints import Checkpoint
from bench.formats.model_config import architecture_of, needs_triton_attention
from bench.formats.quantisation import kv_bits_of
from bench.measure import gpu, toolchain
from bench.measure.engine_versions import OVERRIDES_KV_SCHEME, version_at_least

CPU_INFO = Path("/proc/cpuinfo")
CPU_HEAD_MULTIPLE = 32


class EngineFacts(NamedTuple):
    """The model, vLLM version and hardware, which together decide the cache types that run."""

    checkpoint: Checkpoint
    executable: Path
    version: str | None
    cards: Sequence[gpu.DetectedCard]
    cpu: bool


def check(engine: EngineFacts, kind: str | None) -> None:
    """Raises InputError if this type of KV cache cannot run."""
    if kind and (cause := _why_not(engine, kind)):
        other = eight_bit_type(engine)
        way_out = f"Use {other}, or leave it unset." if other else "Leave it unset."
        raise InputError(f"The KV cache type {kind} cannot run here: {cause}. {way_out}")


def eight_bit_type(engine: EngineFacts) -> str | None:
    """Returns an 8-bit type that will run. None if there is none, or if no card can be seen."""
    kinds = (FP8_CACHE, INT8_CACHE) if engine.cards or engine.cpu else ()
    return next((kind for kind in kinds if not _why_not(engine, kind)), None)


def must_widen_fp8(engine: EngineFacts) -> bool:
    """Returns whether the checkpoint asks for an FP8 cache that has to be kept in 16 bits."""
    return (
        kv_bits_of(engine.checkpoint.config) == 8
        and version_at_least(OVERRIDES_KV_SCHEME, engine.version)
        and why_not_fp8(engine) is not None
    )


def why_not_fp8(engine: EngineFacts) -> str | None:
    """Says why these cards cannot run an FP8 cache. Before Ada, only FlashInfer can read one."""
    if not any(map(gpu.lacks_fp8, engine.cards)):
        return None
    card = engine.cards[0].name
    if needs_triton_attention(architecture_of(engine.checkpoint.config)):
        return f"this model uses Triton attention, which has no FP8 cache on the {card}"
    if not toolchain.has_flashinfer_kernels(engine.executable):
        return (
            f"on the {card} it needs FlashInfer's kernels, and so CUDA_HOME pointed at CUDA 12.8 "
            "or later"
        )
    return None


def _why_not(engine: EngineFacts, kind: str) -> str | None:
    """Returns why this type of cache cannot run, or None if it can."""
    config = engine.checkpoint.config
    text_config = config.get("text_config") or config
    overrules = not engine.cpu and (
        not engine.version or version_at_least(OVERRIDES_KV_SCHEME, engine.version)
    )
    if kv_bits_of(config) == 8 and kind != FP8_CACHE and not overrules:
        return f"the checkpoint asks for FP8, which vLLM {engine.version} is not known to overrule"
    if kind == INT8_CACHE and engine.cpu:
        return "vLLM has it only for GPUs"
    if kind == INT8_CACHE and text_config.get("kv_lora_rank"):
        return "vLLM does not have it for latent attention"
    if kind == FP8_CACHE and (cause := why_not_fp8(engine)):
        return cause
    if kind == FP8_CACHE and engine.cpu:
        heads = text_config.get("num_attention_heads", 1)
        head_size = text_config.get("head_dim") or text_config.get("hidden_size", 0) // heads
        has_avx512 = CPU_INFO.exists() and "avx512f" in CPU_INFO.read_text()
        if head_size % CPU_HEAD_MULTIPLE or not has_avx512:
            return "on a CPU it needs AVX-512, and attention heads whose size is a multiple of 32"
    return None
