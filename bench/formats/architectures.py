"""The layers of each architecture that is understood, read from its config."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from bench.core.model_layers import Attention, Latent, Mixer, Mlp, Recurrent
from bench.formats.config_values import Config, NotUnderstoodError, listed, number, part, size

MAX_LAYERS = 1000
_EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts")


class Layer(NamedTuple):
    mixer: Mixer | None
    mlps: dict[str, Mlp]
    """By the name of their module in a checkpoint."""


def _attention(kind: str, config: Config, index: int) -> Attention:
    heads = size(config, "num_attention_heads")
    usual = 256 if "gemma" in kind else 128 if kind == "qwen3" else None
    return Attention(
        heads=heads,
        kv_heads=size(config, "num_key_value_heads", default=heads),
        head_dim=size(config, "head_dim", default=usual or size(config, "hidden_size") // heads),
        window=size(config, "sliding_window") if _slides(kind, config, index) else None,
    )


def _layer_type(config: Config, index: int, key: str = "layer_types") -> str | None:
    kinds = listed(config, key)
    if kinds and index >= len(kinds):
        raise NotUnderstoodError(f"{key} lists fewer layers than it has")
    return str(kinds[index]) if kinds else None


def _slides(kind: str, config: Config, index: int) -> bool:
    # Qwen names a window that it does not use.
    if not config.get("sliding_window") or not config.get("use_sliding_window", "qwen" not in kind):
        return False
    if stated := _layer_type(config, index):
        return stated == "sliding_attention"
    if "qwen" in kind:
        return index >= (number(config.get("max_window_layers")) or MAX_LAYERS)
    full_every = {"gemma2": 2, "gpt_oss": 2, "gemma3_text": 6, "gemma4_text": 6}.get(kind)
    return not full_every or (index + 1) % full_every > 0


def _dense_mlp(config: Config) -> dict[str, Mlp]:
    return {"mlp": Mlp(width=size(config, "intermediate_size"))}


def _experts(config: Config) -> Mlp:
    experts, per_token = (
        size(config, *_EXPERTS),
        size(config, "num_experts_per_tok", "top_k_experts"),
    )
    if per_token > experts:
        raise NotUnderstoodError(f"a token picks {per_token} experts of only {experts}")
    width = size(config, "moe_intermediate_size", "expert_intermediate_size", "intermediate_size")
    return Mlp(width=width, experts=experts, per_token=per_token)


def _expert_mlps(kind: str, config: Config, index: int) -> dict[str, Mlp]:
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
    mlps = {"block_sparse_moe.experts" if kind == "mixtral" else "mlp.experts": routed}
    if width := size(config, "shared_expert_intermediate_size", default=0):
        mlps["mlp.shared_expert"] = Mlp(width=width)
    if count := size(config, "n_shared_experts", default=0):
        mlps["mlp.shared_experts"] = Mlp(width=count * routed.width)
    return mlps


def _dense(kind: str, config: Config, index: int) -> Layer:
    if any(config.get(key) for key in _EXPERTS):
        raise NotUnderstoodError(f"it has experts, which {kind} models do not")
    return Layer(_attention(kind, config, index), _dense_mlp(config))


def _mixture(kind: str, config: Config, index: int) -> Layer:
    return Layer(_attention(kind, config, index), _expert_mlps(kind, config, index))


def _deepseek(kind: str, config: Config, index: int) -> Layer:
    latent = Latent(
        heads=size(config, "num_attention_heads"),
        kv_rank=size(config, "kv_lora_rank"),
        rope_dim=size(config, "qk_rope_head_dim"),
        nope_dim=size(config, "qk_nope_head_dim"),
        value_dim=size(config, "v_head_dim"),
        query_rank=size(config, "q_lora_rank", default=0) or None,
    )
    return Layer(latent, _expert_mlps(kind, config, index))


def _qwen_hybrid(kind: str, config: Config, index: int) -> Layer:
    mlps = _dense_mlp(config) if kind == "qwen3_5_text" else _expert_mlps(kind, config, index)
    stated, every = _layer_type(config, index), size(config, "full_attention_interval", default=4)
    if stated == "full_attention" if stated else (index + 1) % every == 0:
        gated = bool(config.get("attn_output_gate", True))
        return Layer(replace(_attention(kind, config, index), gated=gated), mlps)
    linear = Recurrent(
        key_heads=size(config, "linear_num_key_heads"),
        key_dim=size(config, "linear_key_head_dim"),
        value_heads=size(config, "linear_num_value_heads"),
        value_dim=size(config, "linear_value_head_dim"),
        kernel=size(config, "linear_conv_kernel_dim"),
        state_bits=32 if config.get("mamba_ssm_dtype") == "float32" else 16,
    )
    return Layer(linear, mlps)


def _gemma_4(kind: str, config: Config, index: int) -> Layer:
    own = {str(at).lstrip("0") or "0": x for at, x in part(config, "per_layer_config").items()}
    attention = _attention(kind, config | part(own, str(index)), index)
    if not attention.window:
        as_values = bool(config.get("attention_k_eq_v"))
        attention = replace(attention, keys_as_values=as_values)
    if not (attention.window or own):
        kv_heads = size(config, "num_global_key_value_heads", default=attention.kv_heads)
        attention = replace(
            attention,
            head_dim=size(config, "global_head_dim", default=512),
            kv_heads=kv_heads if attention.keys_as_values else attention.kv_heads,
        )
    borrowing = size(config, "num_kv_shared_layers", default=0)
    borrows = index >= size(config, "num_hidden_layers") - borrowing
    doubled = borrows and bool(config.get("use_double_wide_mlp"))
    mlps = {"mlp": Mlp(width=size(config, "intermediate_size") * (1 + doubled))}
    if config.get("enable_moe_block"):
        mlps["experts"] = _experts(config)
    return Layer(replace(attention, borrows_cache=borrows), mlps)


def _nemotron(kind: str, config: Config, index: int) -> Layer:
    """Each layer is one thing: Mamba 2, attention or an MLP."""
    if config.get("moe_latent_size"):
        raise NotUnderstoodError("its experts work in a latent space")
    pattern = str(config.get("hybrid_override_pattern") or "")
    block = _layer_type(config, index, "layers_block_type") or pattern[index : index + 1]
    if block in ("*", "attention"):
        stated = config.get("head_dim") or config.get("attention_head_dim")
        return Layer(_attention(kind, config | {"head_dim": stated}, index), {})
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
    _dense: (
        *("llama", "mistral", "ministral", "ministral3", "qwen2", "qwen2_5_vl_text", "qwen3"),
        *("qwen3_vl_text", "gemma", "gemma2", "gemma3_text", "phi3", "granite", "olmo2", "smollm3"),
    ),
    _mixture: ("mixtral", "qwen2_moe", "qwen3_moe", "qwen3_vl_moe_text", "gpt_oss", "glm4_moe"),
    _deepseek: ("deepseek_v2", "deepseek_v3", "kimi_k2", "glm4_moe_lite"),
    _qwen_hybrid: ("qwen3_next", "qwen3_5_text", "qwen3_5_moe_text"),
    _gemma_4: ("gemma4_text",),
    _nemotron: ("nemotron_h",),
}
_READERS = {kind: read for read, kinds in _FAMILIES.items() for kind in kinds}
UNDERSTOOD = tuple(_READERS)
"""The `model_type` of each language model."""


def layers_of(kind: str, config: Config) -> list[Layer]:
    if kind not in _READERS:
        why = f"its model_type is {kind[:40]!r}" if kind else "it gives no model_type"
        raise NotUnderstoodError(why)
    read = _READERS[kind]
    if config.get("kv_lora_rank") and read is not _deepseek:
        raise NotUnderstoodError(f"it uses latent attention, which {kind} models do not")
    if config.get("index_topk"):
        raise NotUnderstoodError("it uses sparse attention, which has a cache of its own")
    count = size(
        config, "num_hidden_layers", default=len(listed(config, "layers_block_type")) or None
    )
    if count > MAX_LAYERS:
        raise NotUnderstoodError(f"it has over {MAX_LAYERS:,} layers")
    return [read(kind, config, index) for index in range(count)]
