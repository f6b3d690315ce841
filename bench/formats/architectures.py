"""Reads a model's layers from its config.json, for each architecture that Sizeup knows."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from bench.core.model_layers import Attention, Latent, Mixer, Mlp, Recurrent
from bench.formats.config_values import Config, NotUnderstoodError, listed, number, part, size

MAX_LAYERS = 1000
_EXPERT_COUNT_KEYS = ("num_local_experts", "num_experts", "n_routed_experts")


class Layer(NamedTuple):
    """One layer of a model: its attention or recurrent block, and its MLPs."""

    mixer: Mixer | None
    mlps: dict[str, Mlp]
    """By the name of their module in a checkpoint."""


def _attention(model_type: str, config: Config, index: int) -> Attention:
    heads = size(config, "num_attention_heads")
    kv_heads = size(config, "num_key_value_heads", default=heads)
    if "gemma" in model_type:
        default_head_dim = 256
    elif model_type == "qwen3":
        default_head_dim = 128
    else:
        default_head_dim = size(config, "hidden_size") // heads
    return Attention(
        heads=heads,
        kv_heads=kv_heads,
        head_dim=size(config, "head_dim", default=default_head_dim),
        window=size(config, "sliding_window")
        if _has_sliding_window(model_type, config, index)
        else None,
    )


def _layer_type(config: Config, index: int, key: str = "layer_types") -> str | None:
    """Returns the type that the config lists for a layer, or None if it has no such list."""
    layer_types = listed(config, key)
    if layer_types and index >= len(layer_types):
        raise NotUnderstoodError(f"{key} lists fewer layers than it has")
    return str(layer_types[index]) if layer_types else None


def _has_sliding_window(model_type: str, config: Config, index: int) -> bool:
    """Returns whether the layer at `index` uses sliding-window attention."""
    # Qwen names a window that it does not use.
    if not config.get("sliding_window") or not config.get(
        "use_sliding_window", "qwen" not in model_type
    ):
        return False
    if stated := _layer_type(config, index):
        return stated == "sliding_attention"
    if "qwen" in model_type:
        return index >= (number(config.get("max_window_layers")) or MAX_LAYERS)
    full_every = {"gemma2": 2, "gpt_oss": 2, "gemma3_text": 6, "gemma4_text": 6}.get(model_type)
    return not full_every or (index + 1) % full_every > 0


def _dense_mlp(config: Config) -> dict[str, Mlp]:
    return {"mlp": Mlp(width=size(config, "intermediate_size"))}


def _experts(config: Config) -> Mlp:
    experts = size(config, *_EXPERT_COUNT_KEYS)
    per_token = size(config, "num_experts_per_tok", "top_k_experts")
    if per_token > experts:
        raise NotUnderstoodError(f"a token picks {per_token} experts of only {experts}")
    width = size(config, "moe_intermediate_size", "expert_intermediate_size", "intermediate_size")
    return Mlp(width=width, experts=experts, per_token=per_token)


def _expert_mlps(model_type: str, config: Config, index: int) -> dict[str, Mlp]:
    """Returns one layer's MLPs in a mixture-of-experts model, where some layers may be dense."""
    step = size(config, "decoder_sparse_step", default=1)
    is_dense = (
        index < size(config, "first_k_dense_replace", default=0)
        or index % size(config, "moe_layer_freq", default=1)
        or index in listed(config, "mlp_only_layers")
        or (index + 1) % step
    )
    if is_dense:
        return _dense_mlp(config)
    routed = _experts(config)
    mlps = {"block_sparse_moe.experts" if model_type == "mixtral" else "mlp.experts": routed}
    if width := size(config, "shared_expert_intermediate_size", default=0):
        mlps["mlp.shared_expert"] = Mlp(width=width)
    if count := size(config, "n_shared_experts", default=0):
        mlps["mlp.shared_experts"] = Mlp(width=count * routed.width)
    return mlps


def _dense_layer(model_type: str, config: Config, index: int) -> Layer:
    if any(config.get(key) for key in _EXPERT_COUNT_KEYS):
        raise NotUnderstoodError(f"it has experts, which {model_type} models do not")
    return Layer(_attention(model_type, config, index), _dense_mlp(config))


def _mixture_layer(model_type: str, config: Config, index: int) -> Layer:
    return Layer(_attention(model_type, config, index), _expert_mlps(model_type, config, index))


def _deepseek_layer(model_type: str, config: Config, index: int) -> Layer:
    latent = Latent(
        heads=size(config, "num_attention_heads"),
        kv_rank=size(config, "kv_lora_rank"),
        rope_dim=size(config, "qk_rope_head_dim"),
        nope_dim=size(config, "qk_nope_head_dim"),
        value_dim=size(config, "v_head_dim"),
        query_rank=size(config, "q_lora_rank", default=0) or None,
    )
    return Layer(latent, _expert_mlps(model_type, config, index))


def _qwen_hybrid_layer(model_type: str, config: Config, index: int) -> Layer:
    mlps = (
        _dense_mlp(config)
        if model_type == "qwen3_5_text"
        else _expert_mlps(model_type, config, index)
    )
    layer_type, interval = (
        _layer_type(config, index),
        size(config, "full_attention_interval", default=4),
    )
    is_full_attention = (
        layer_type == "full_attention" if layer_type else (index + 1) % interval == 0
    )
    if is_full_attention:
        gated = bool(config.get("attn_output_gate", True))
        return Layer(replace(_attention(model_type, config, index), gated=gated), mlps)
    linear = Recurrent(
        key_heads=size(config, "linear_num_key_heads"),
        key_dim=size(config, "linear_key_head_dim"),
        value_heads=size(config, "linear_num_value_heads"),
        value_dim=size(config, "linear_value_head_dim"),
        kernel=size(config, "linear_conv_kernel_dim"),
        state_bits=32 if config.get("mamba_ssm_dtype") == "float32" else 16,
    )
    return Layer(linear, mlps)


def _gemma_4_layer(model_type: str, config: Config, index: int) -> Layer:
    overrides = {
        str(layer).lstrip("0") or "0": values
        for layer, values in part(config, "per_layer_config").items()
    }
    attention = _attention(model_type, config | part(overrides, str(index)), index)
    if not attention.window:
        keys_as_values = bool(config.get("attention_k_eq_v"))
        attention = replace(attention, keys_as_values=keys_as_values)
    if not (attention.window or overrides):
        kv_heads = size(config, "num_global_key_value_heads", default=attention.kv_heads)
        attention = replace(
            attention,
            head_dim=size(config, "global_head_dim", default=512),
            kv_heads=kv_heads if attention.keys_as_values else attention.kv_heads,
        )
    shared_layers = size(config, "num_kv_shared_layers", default=0)
    borrows = index >= size(config, "num_hidden_layers") - shared_layers
    doubled = borrows and bool(config.get("use_double_wide_mlp"))
    width = size(config, "intermediate_size")
    mlps = {"mlp": Mlp(width=2 * width if doubled else width)}
    if config.get("enable_moe_block"):
        mlps["experts"] = _experts(config)
    return Layer(replace(attention, borrows_cache=borrows), mlps)


def _nemotron_layer(model_type: str, config: Config, index: int) -> Layer:
    """Reads a Nemotron-H layer, which is only one of Mamba 2, attention or an MLP."""
    if config.get("moe_latent_size"):
        raise NotUnderstoodError("its experts work in a latent space")
    pattern = str(config.get("hybrid_override_pattern") or "")
    block = _layer_type(config, index, "layers_block_type") or pattern[index : index + 1]
    if block in ("*", "attention"):
        head_dim = config.get("head_dim") or config.get("attention_head_dim")
        return Layer(_attention(model_type, config | {"head_dim": head_dim}, index), {})
    if block in ("-", "mlp"):
        return Layer(None, {"mixer": Mlp(width=size(config, "intermediate_size"), gated=False)})
    if block in ("E", "moe"):
        shared = Mlp(width=size(config, "moe_shared_expert_intermediate_size"), gated=False)
        routed = replace(_experts(config), gated=False)
        return Layer(None, {"mixer.experts": routed, "mixer.shared_experts": shared})
    if block not in ("M", "mamba"):
        raise NotUnderstoodError(f"layer {index} is of the kind {block[:40]!r}")
    mamba = Recurrent(
        key_heads=size(config, "n_groups"),
        key_dim=size(config, "ssm_state_size"),
        value_heads=size(config, "mamba_num_heads"),
        value_dim=size(config, "mamba_head_dim"),
        kernel=size(config, "conv_kernel"),
        state_bits=32 if config.get("mamba_ssm_cache_dtype", "float32") == "float32" else 16,
    )
    return Layer(mamba, {})


_FAMILIES: dict[Callable[[str, Config, int], Layer], tuple[str, ...]] = {
    _dense_layer: (
        *("llama", "mistral", "ministral", "ministral3", "qwen2", "qwen2_5_vl_text", "qwen3"),
        *("qwen3_vl_text", "gemma", "gemma2", "gemma3_text", "phi3", "granite", "olmo2", "smollm3"),
    ),
    _mixture_layer: (
        "mixtral",
        "qwen2_moe",
        "qwen3_moe",
        "qwen3_vl_moe_text",
        "gpt_oss",
        "glm4_moe",
    ),
    _deepseek_layer: ("deepseek_v2", "deepseek_v3", "kimi_k2", "glm4_moe_lite"),
    _qwen_hybrid_layer: ("qwen3_next", "qwen3_5_text", "qwen3_5_moe_text"),
    _gemma_4_layer: ("gemma4_text",),
    _nemotron_layer: ("nemotron_h",),
}
_READERS = {
    model_type: read for read, model_types in _FAMILIES.items() for model_type in model_types
}
UNDERSTOOD = tuple(_READERS)
"""The `model_type` of each language model whose layers can be read."""


def layers_of(model_type: str, config: Config) -> list[Layer]:
    """Returns a model's layers, or raises a `NotUnderstoodError` that says why it cannot."""
    if model_type not in _READERS:
        why = f"its model_type is {model_type[:40]!r}" if model_type else "it gives no model_type"
        raise NotUnderstoodError(why)
    read = _READERS[model_type]
    if config.get("kv_lora_rank") and read is not _deepseek_layer:
        raise NotUnderstoodError(f"it uses latent attention, which {model_type} models do not")
    if config.get("index_topk"):
        raise NotUnderstoodError("it uses sparse attention, which has a cache of its own")
    count = size(
        config, "num_hidden_layers", default=len(listed(config, "layers_block_type")) or None
    )
    if count > MAX_LAYERS:
        raise NotUnderstoodError(f"it has over {MAX_LAYERS:,} layers")
    return [read(model_type, config, index) for index in range(count)]
