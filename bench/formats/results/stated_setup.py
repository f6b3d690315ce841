"""Reads the server's set-up from a result: vLLM's --metadata, or SGLang's server_info."""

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
_LESS_COMMON_SETTINGS: dict[str, tuple[Setting, dict[str, str]]] = {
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
"""For each key, its setting and a map from the file's values to Sizeup's.

A value that the setting does not accept stays a trait, in the file's words.
"""
_PIPELINE_PARALLEL = ("pipeline_parallel_size", "pp_size", "pp")
_DATA_PARALLEL = ("data_parallel_size", "dp_size", "dp")
_REPLICAS = ("replicas", "num_replicas", "num_instances")
_ROLES = ("prefill_replicas", "decode_replicas")
_TRAIT_KEYS = (
    *_LESS_COMMON_SETTINGS,
    *("speculative_algorithm", "disable_cuda_graph", "enforce_eager", "enable_dp_attention"),
)
_TUNING = (
    *("dtype", "attention_backend", "chunked_prefill_size", "mem_fraction_static", "ep_size"),
    *("schedule_policy", "speculative_num_steps", "enable_torch_compile", "page_size"),
)
"""SGLang always states these, so they are worth naming only where they differ."""
_BENCHMARK_KEYS = (
    *("date", "backend", "endpoint_type", "label", "tag", "model", "model_id", "tokenizer_id"),
    *("dataset_name", "request_rate", "burstiness", "ramp_up_strategy", "max_concurrency"),
)
_KNOWN_KEYS = {
    *(
        *_GPU,
        *_CARDS,
        *_VERSION,
        *_PRECISION,
        *_PIPELINE_PARALLEL,
        *_DATA_PARALLEL,
        *_REPLICAS,
        *_ROLES,
    ),
    *(*_TRAIT_KEYS, *_BENCHMARK_KEYS, "deployment"),
    *(key for keys in _SETTINGS.values() for key in keys),
}
_PRECISIONS: dict[Precision, str] = {
    "fp8": r"(w8a8_|modelopt_)?fp8(_per_tensor)?",
    "int4": r"int4|w4a16|awq(_marlin)?",
    "16-bit": r"16-?bit|bf16|fp16|b?float16",
}


def precision_of(quantisation: str | None) -> Precision | None:
    """Returns the precision that a quantisation's name stands for, or None if it is not known."""
    for precision, pattern in _PRECISIONS.items():
        if re.fullmatch(pattern, quantisation or "", re.IGNORECASE):
            return precision
    return None


def with_setup(reading: Reading, result: Fields) -> Reading:
    """Returns the reading with the GPUs, precision and engine settings that the result states."""
    server, workers = _server(result.get("server_info"))
    fields = {**server, **{key: value for key, value in result.items() if value is not None}}
    quantisation = _first_value(fields, _PRECISION)
    precision = precision_of(quantisation)
    gpu = _first_value(fields, _GPU)
    stated_count = hardware.split(gpu)[0] or _count(fields, _CARDS)
    count = stated_count or sum(map(_cards_of, workers)) or _cards_of(fields)
    settings = {}
    for setting, keys in _SETTINGS.items():
        if setting_value := _setting(setting, fields, keys):
            settings[setting.name] = setting_value
    engine_settings, used_keys = _with_less_common_settings(EngineSettings(**settings), fields)
    traits = [
        _first_value(fields, ["deployment"]),
        None if precision else quantisation,
        f"{len(workers)} prefill and decode servers" if workers else None,
        *(_trait(fields, key) for key in _TRAIT_KEYS if key not in used_keys),
        *(
            _trait(fields, key)
            for key in (*_PIPELINE_PARALLEL, *_DATA_PARALLEL, *_REPLICAS)
            if _above_1(fields, key)
        ),
        *(_trait(fields, key) for key in _ROLES if _count(fields, [key])),
    ]
    unused = {
        str(text(key)): value_text
        for key, value in result.items()
        if key not in _KNOWN_KEYS and (value_text := text(value))
    }
    several_servers = workers or any(_above_1(fields, key) for key in (*_REPLICAS, *_ROLES))
    warnings = reading.warnings
    if several_servers and not stated_count:
        warnings += (
            f"The test used several servers, which are taken to need {count} cards in all. If they "
            "shared cards, import it again with the real number, such as “1 × H100”.",
        )
    return replace(
        reading,
        model=reading.model or text(server.get("model_path")),
        gpu=gpu,
        cards=count,
        precision=precision,
        engine_version=_first_value(fields, _VERSION),
        settings=engine_settings,
        traits=tuple(filter(None, traits)),
        tuning=tuple(filter(None, (_trait(server, key) for key in _TUNING))),
        unused=tuple(sorted(unused.items())),
        warnings=warnings,
    )


def _server(info: Any) -> tuple[Fields, list[Fields]]:
    """Returns the settings in SGLang's server_info, and its prefill and decode servers.

    A router has no model of its own, so the settings of the first server behind it fill in.
    """
    if not isinstance(info, dict):
        return {}, []

    def listed(key: str) -> list[Fields]:
        entries = info.get(key)
        return (
            [entry for entry in entries if isinstance(entry, dict)]
            if isinstance(entries, list)
            else []
        )

    workers = listed("decode") + listed("prefill")
    first_server = next(iter(workers + listed("internal_states")), {})
    return (info if "model_path" in info else {**first_server, **info}), workers


def _first_value(fields: Fields, keys: Sequence[str]) -> str | None:
    """Returns the text of the first of these keys that has a value other than none or auto."""
    values = (
        text(str(fields[key])) for key in keys if isinstance(fields.get(key), str | int | float)
    )
    return next(
        (value for value in values if value and value.lower() not in ("none", "null", "auto")), None
    )


def _count(fields: Fields, keys: Sequence[str]) -> int | None:
    value = _first_value(fields, keys)
    if value and not re.fullmatch(r"\d{1,6}(\.0)?", value):
        key = next(key for key in keys if _first_value(fields, [key]))
        raise InputError(f"{key} is {value[:40]!r}, which is not a count.")
    return int(float(value)) if value else None


def _above_1(fields: Fields, key: str) -> bool:
    return (_count(fields, [key]) or 1) > 1


def _cards_of(fields: Fields) -> int:
    """Returns the number of GPUs that the stated parallelism and replicas add up to."""
    # With data-parallel attention, SGLang's dp_size divides the tensor-parallel cards.
    data_parallel = 1 if fields.get("enable_dp_attention") else _count(fields, _DATA_PARALLEL) or 1
    servers = _count(fields, _REPLICAS) or sum(_count(fields, [key]) or 0 for key in _ROLES) or 1
    cards_per_copy = (_count(fields, _SETTINGS[GPUS]) or 1) * (
        _count(fields, _PIPELINE_PARALLEL) or 1
    )
    return cards_per_copy * data_parallel * servers


def _setting(setting: Setting, fields: Fields, keys: tuple[str, ...]) -> Any:
    """Returns a numeric setting's value, or None if it is missing or out of range, as -1 is."""
    try:
        value = float(_first_value(fields, keys) or "")
    except ValueError:
        return None
    return setting.kind(value) if setting.low <= value <= setting.high else None


def _with_less_common_settings(
    settings: EngineSettings, fields: Fields
) -> tuple[EngineSettings, set[str]]:
    """Returns the settings with the less common ones added, and the keys that those came from."""
    used_keys = set()
    for key, (setting, spellings) in _LESS_COMMON_SETTINGS.items():
        if stated := _first_value(fields, [key]):
            with suppress(InputError, ValueError):
                value = setting.kind(spellings.get(stated.lower(), stated.lower()))
                settings = structs.replace(settings, **{setting.name: value})
                used_keys.add(key)
    return settings, used_keys


def _trait(fields: Fields, key: str) -> str | None:
    """Describes a field as "key value", or as its key if it is true. A false one gives None."""
    value = _first_value(fields, [key])
    if not value or value.lower() == "false":
        return None
    return key if value.lower() == "true" else f"{key} {value}"
