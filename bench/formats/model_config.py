"""Reads a model's config.json: its shape, and how its weights are quantised."""

from pathlib import Path
from typing import Any, NamedTuple

from bench.errors import InputError
from bench.formats.text import decode, json_items, read_file
from bench.setups import Precision
from bench.shape import BITS, Shape

Config = dict[str, Any]

SIDE_FILE = "hf_quant_config.json"
MAX_CONFIG_BYTES = 5_000_000
UNDERSTOOD = (
    *("llama", "mistral", "ministral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text"),
    *("phi3", "granite", "olmo2", "smollm3"),
)
"""Decoders with one gated MLP and ordinary attention in every layer."""
_TELLTALES = {
    "it is a mixture of experts": ("num_local_experts", "num_experts", "n_routed_experts"),
    "it uses latent attention": ("kv_lora_rank",),
    "it has parts beside its language model": ("vision_config", "audio_config", "text_config"),
}


class NotUnderstoodError(InputError):
    """Any figure for this architecture would be a guess."""


class Quantisation(NamedTuple):
    precision: Precision | None
    """None for a format that is neither INT4 nor FP8."""
    bits: float | None
    """For each weight, with its share of the scales."""


def read_config(name: str, data: bytes) -> Config:
    if len(data) > MAX_CONFIG_BYTES:
        raise InputError(f"{name} is over {MAX_CONFIG_BYTES // 10**6} MB, so it is no config.json.")
    items = [item for _, item in json_items(name, decode(name, data))]
    if len(items) != 1 or not isinstance(items[0], dict):
        raise InputError(f"{name} is not a config.json, which holds one JSON object.")
    return items[0]


def with_side_file(config: Config, folder: Path) -> Config:
    """NVIDIA's ModelOpt says how weights are quantised in a file beside config.json."""
    path = folder / SIDE_FILE
    if config.get("quantization_config") or not path.is_file():
        return config
    scheme = read_config(str(path), read_file(path))
    return config | {"quantization_config": {"quant_method": "modelopt", **scheme}}


def shape_of(name: str, config: Config) -> Shape:
    def refuse(why: str) -> NotUnderstoodError:
        return NotUnderstoodError(
            f"The architecture of {name} is not understood: {why}. Memory can be worked out only "
            f"for these kinds of dense decoder: {', '.join(UNDERSTOOD)}."
        )

    def size(key: str, default: int | None = None) -> int:
        value = default if config.get(key) is None else config[key]
        if isinstance(value, bool) or not isinstance(value, int | float) or not 1 <= value < 1e8:
            raise refuse(f"{key} is missing, or is not a size")
        return int(value)

    for why, keys in _TELLTALES.items():
        if any(config.get(key) for key in keys):
            raise refuse(why)
    kind = _kind(config)
    if kind not in UNDERSTOOD:
        raise refuse(f"its model_type is {kind[:40]!r}" if kind else "it gives no model_type")
    layers, hidden, heads = map(size, ("num_hidden_layers", "hidden_size", "num_attention_heads"))
    sliding_layers = _sliding_layers(kind, config, layers)
    positions = size("max_position_embeddings")
    is_gemma = kind.startswith("gemma")
    return Shape(
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=size("num_key_value_heads", heads),
        head_dim=size("head_dim", 256 if is_gemma else 128 if kind == "qwen3" else hidden // heads),
        intermediate=size("intermediate_size"),
        vocab=size("vocab_size"),
        context=positions if kind == "gemma3_text" else _stretched(config, positions),
        sliding_window=size("sliding_window") if sliding_layers else None,
        sliding_layers=sliding_layers,
        tied=bool(config.get("tie_word_embeddings", is_gemma or kind == "smollm3")),
    )


def _kind(config: Config) -> str:
    classes = config.get("architectures")
    first = str(classes[0]) if isinstance(classes, list) and classes else ""
    return str(config.get("model_type") or first.removesuffix("ForCausalLM")).lower()


def _sliding_layers(kind: str, config: Config, layers: int) -> int:
    # Qwen names a window that it does not use.
    if not config.get("sliding_window") or not config.get("use_sliding_window", "qwen" not in kind):
        return 0
    if isinstance(kinds := config.get("layer_types"), list):
        return min(layers, kinds.count("sliding_attention"))
    if "qwen" in kind:
        return max(0, layers - int(_number(config.get("max_window_layers")) or layers))
    full_every = {"gemma2": 2, "gemma3_text": 6}.get(kind)
    return layers - layers // full_every if full_every else layers


def _stretched(config: Config, positions: int) -> int:
    """Some kinds of rope scaling multiply the context that the config states. Not Gemma 3's."""
    rope = _part(config, "rope_scaling") or _part(config, "rope_parameters")
    kind, factor = rope.get("rope_type") or rope.get("type"), _number(rope.get("factor")) or 1
    if kind == "yarn":
        return int((_number(rope.get("original_max_position_embeddings")) or positions) * factor)
    return int(positions * factor) if kind in ("linear", "dynamic") else positions


def quantisation_of(config: Config) -> Quantisation | None:
    """None for weights that are not quantised."""
    if not isinstance(scheme := config.get("quantization_config"), dict):
        return None
    modelopt = _part(scheme, "quantization") or scheme
    if "quant_algo" in modelopt and not scheme.get("config_groups"):
        if not modelopt["quant_algo"]:  # only its KV cache is
            return None
        is_fp8 = str(modelopt["quant_algo"]).upper().startswith("FP8")
        return Quantisation("fp8", BITS["fp8"]) if is_fp8 else Quantisation(None, None)
    groups = _part(scheme, "config_groups")
    weights = _part(_part(groups, next(iter(groups), "")), "weights")
    bits = _number(scheme.get("bits") or scheme.get("w_bit") or weights.get("num_bits"))
    is_float = weights.get("type") == "float"
    if scheme.get("quant_method") == "fp8" or (bits == 8 and is_float):
        return Quantisation("fp8", BITS["fp8"])
    if not bits or is_float:
        return Quantisation(None, None)
    group = _number(
        scheme.get("group_size") or scheme.get("q_group_size") or weights.get("group_size")
    )
    return Quantisation("int4" if bits == 4 else None, bits + ((16 + bits) / group if group else 0))


def kv_bits_of(config: Config) -> int:
    """vLLM keeps the KV cache in FP8 for a checkpoint that was calibrated for it."""
    return 8 if _part(config, "quantization_config").get("kv_cache_scheme") else 16


def uses_act_order(config: Config) -> bool:
    """Whether groups of weights are stored in the order of their activations."""
    scheme = _part(config, "quantization_config")
    if str(scheme.get("quant_method")).lower().startswith("gptq"):
        rules = _part(scheme, "dynamic")
        # A rule changes the settings of some layers, or with "-:" leaves them unquantised.
        changed = [scheme | _part(rules, rule) for rule in rules if not rule.startswith("-:")]
        return any(x.get("desc_act") and x.get("group_size") != -1 for x in (scheme, *changed))
    groups = _part(scheme, "config_groups")
    orders = (_part(_part(groups, group), "weights").get("actorder") for group in groups)
    return any(str(order).lower() in ("true", "group", "dynamic") for order in orders)


def _part(config: Config, key: str) -> Config:
    found = config.get(key)
    return found if isinstance(found, dict) else {}


def _number(value: Any) -> float | None:
    return value if isinstance(value, int | float) and 0 < value < 1e8 else None
