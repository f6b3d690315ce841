"""What a result says of its server: vLLM's --metadata, and SGLang's server_info."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import structs

from bench.core import hardware
from bench.core.errors import InputError
from bench.core.setups import (
    BATCHED_TOKENS,
    CONTEXT,
    FP8_CACHE,
    GPUS,
    KV_CACHE,
    MEMORY_SHARE,
    PLAIN_CACHE,
    PREFIX_CACHING,
    REASONING_PARSER,
    SEQUENCES,
    SPEC_METHOD,
    SPEC_TOKENS,
    EngineSettings,
    Precision,
    Setting,
)
from bench.formats.results.reading import Reading, text

Fields = Mapping[str, Any]

_GPU = ("gpu_name", "gpu", "gpu_type")
_CARDS = ("gpu_count", "num_gpus")
_VERSION = ("vllm_version", "sglang_version", "engine_version", "version")
_PRECISION = ("quantization", "precision")
_SETTINGS = {
    GPUS: ("tensor_parallel_size", "tensor_parallel", "tp_size", "tp"),
    CONTEXT: ("max_model_len", "context_length"),
    SEQUENCES: ("max_num_seqs", "max_running_requests"),
    MEMORY_SHARE: ("gpu_memory_utilization",),
}
_RARER: dict[str, tuple[Setting, dict[str, str]]] = {
    "max_num_batched_tokens": (BATCHED_TOKENS, {}),
    "kv_cache_dtype": (
        KV_CACHE,
        {"fp8_e4m3": FP8_CACHE, **dict.fromkeys(("float16", "bfloat16", "bf16"), PLAIN_CACHE)},
    ),
    "enable_prefix_caching": (PREFIX_CACHING, {"true": "on", "false": "off"}),
    "disable_radix_cache": (PREFIX_CACHING, {"true": "off"}),
    "spec_method": (SPEC_METHOD, {}),
    "spec_tokens": (SPEC_TOKENS, {}),
    "reasoning_parser": (REASONING_PARSER, {}),
}
"""With the file's words for Sizeup's values. Any other value stays a trait, in those words."""
_PIPELINE = ("pipeline_parallel_size", "pp_size", "pp")
_DATA = ("data_parallel_size", "dp_size", "dp")
_REPLICAS = ("replicas", "num_replicas", "num_instances")
_ROLES = ("prefill_replicas", "decode_replicas")
_NOTABLE = (
    *_RARER,
    *("speculative_algorithm", "disable_cuda_graph", "enforce_eager", "enable_dp_attention"),
)
_TUNING = (
    *("dtype", "attention_backend", "chunked_prefill_size", "mem_fraction_static", "ep_size"),
    *("schedule_policy", "speculative_num_steps", "enable_torch_compile", "page_size"),
)
"""SGLang always states these, so they are worth naming only where they differ."""
_OF_THE_TOOL = (
    *("date", "backend", "endpoint_type", "label", "tag", "model", "model_id", "tokenizer_id"),
    *("dataset_name", "request_rate", "burstiness", "ramp_up_strategy", "max_concurrency"),
)
_KNOWN = {
    *(*_GPU, *_CARDS, *_VERSION, *_PRECISION, *_PIPELINE, *_DATA, *_REPLICAS, *_ROLES),
    *(*_NOTABLE, *_OF_THE_TOOL, "deployment"),
    *(key for keys in _SETTINGS.values() for key in keys),
}
_PRECISIONS: dict[Precision, str] = {
    "fp8": r"(w8a8_|modelopt_)?fp8(_per_tensor)?",
    "int4": r"int4|w4a16|awq(_marlin)?",
    "16-bit": r"16-?bit|bf16|fp16|b?float16",
}


def precision_of(quantisation: str | None) -> Precision | None:
    return next(
        (p for p, x in _PRECISIONS.items() if re.fullmatch(x, quantisation or "", re.I)), None
    )


def with_setup(reading: Reading, result: Fields) -> Reading:
    server, workers = _server(result.get("server_info"))
    fields = {**server, **{key: value for key, value in result.items() if value is not None}}
    quantisation = _first(fields, _PRECISION)
    precision = precision_of(quantisation)
    gpu = _first(fields, _GPU)
    given = hardware.split(gpu)[0] or _count(fields, _CARDS)
    count = given or sum(map(_cards_of, workers)) or _cards_of(fields)
    settings = {x.name: v for x, keys in _SETTINGS.items() if (v := _setting(x, fields, keys))}
    stated, taken = _with_rarer(EngineSettings(**settings), fields)
    traits = [
        _first(fields, ["deployment"]),
        None if precision else quantisation,
        f"{len(workers)} prefill and decode servers" if workers else None,
        *(_trait(fields, key) for key in _NOTABLE if key not in taken),
        *(_trait(fields, key) for key in (*_PIPELINE, *_DATA, *_REPLICAS) if _above_1(fields, key)),
        *(_trait(fields, key) for key in _ROLES if _count(fields, [key])),
    ]
    unused = {
        str(text(key)): said
        for key, value in result.items()
        if key not in _KNOWN and (said := text(value))
    }
    counted = (
        f"Its servers are counted as {count} cards. If they shared cards, give the count with "
        "the GPU, such as “1 × H100”."
    )
    several_servers = workers or any(_above_1(fields, key) for key in (*_REPLICAS, *_ROLES))
    return replace(
        reading,
        model=reading.model or text(server.get("model_path")),
        gpu=gpu,
        cards=count,
        precision=precision,
        engine_version=_first(fields, _VERSION),
        settings=stated,
        traits=tuple(filter(None, traits)),
        tuning=tuple(filter(None, (_trait(server, key) for key in _TUNING))),
        unused=tuple(sorted(unused.items())),
        warnings=reading.warnings + (counted,) * bool(several_servers and not given),
    )


def _server(info: Any) -> tuple[Fields, list[Fields]]:
    """Its settings, and its prefill and decode servers. A router lists those of its servers."""
    if not isinstance(info, dict):
        return {}, []

    def listed(key: str) -> list[Fields]:
        found = info.get(key)
        return [x for x in found if isinstance(x, dict)] if isinstance(found, list) else []

    workers = listed("decode") + listed("prefill")
    behind = next(iter(workers + listed("internal_states")), {})
    return (info if "model_path" in info else {**behind, **info}), workers


def _first(fields: Fields, keys: Sequence[str]) -> str | None:
    found = (text(str(fields[k])) for k in keys if isinstance(fields.get(k), str | int | float))
    return next((x for x in found if x and x.lower() not in ("none", "null", "auto")), None)


def _count(fields: Fields, keys: Sequence[str]) -> int | None:
    said = _first(fields, keys)
    if said and not re.fullmatch(r"\d{1,6}(\.0)?", said):
        key = next(key for key in keys if _first(fields, [key]))
        raise InputError(f"{key} is {said[:40]!r}, which is not a count.")
    return int(float(said)) if said else None


def _above_1(fields: Fields, key: str) -> bool:
    return (_count(fields, [key]) or 1) > 1


def _cards_of(fields: Fields) -> int:
    # With data-parallel attention, SGLang's dp_size divides the tensor-parallel cards.
    data = 1 if fields.get("enable_dp_attention") else _count(fields, _DATA) or 1
    servers = _count(fields, _REPLICAS) or sum(_count(fields, [key]) or 0 for key in _ROLES) or 1
    each = (_count(fields, _SETTINGS[GPUS]) or 1) * (_count(fields, _PIPELINE) or 1)
    return each * data * servers


def _setting(setting: Setting, fields: Fields, keys: tuple[str, ...]) -> Any:
    """None for what is no value of ours, such as -1 for "work it out"."""
    try:
        value = float(_first(fields, keys) or "")
    except ValueError:
        return None
    return setting.kind(value) if setting.low <= value <= setting.high else None


def _with_rarer(settings: EngineSettings, fields: Fields) -> tuple[EngineSettings, set[str]]:
    """Also the keys that became settings."""
    taken = set()
    for key, (setting, words) in _RARER.items():
        if said := _first(fields, [key]):
            with suppress(InputError, ValueError):
                value = setting.kind(words.get(said.lower(), said.lower()))
                settings = structs.replace(settings, **{setting.name: value})
                taken.add(key)
    return settings, taken


def _trait(fields: Fields, key: str) -> str | None:
    said = _first(fields, [key])
    if not said or said.lower() == "false":
        return None
    return key if said.lower() == "true" else f"{key} {said}"
