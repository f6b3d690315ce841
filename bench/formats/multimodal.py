"""Multimodal models: the language model inside each, and the size of its encoders."""

from typing import NamedTuple

from bench.formats.config_values import Config, NotUnderstoodError, listed, part, size

_TEXT_KINDS = {
    "mistral3": "mistral",
    **{
        kind: f"{kind}_text"
        for kind in ("gemma3", "gemma4", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe")
    },
    **{kind: f"{kind}_text" for kind in ("qwen3_5", "qwen3_5_moe")},
}
_GEMMA_3_DEFAULTS = {
    "vocab_size": 262_208,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "max_position_embeddings": 131_072,
}
"""Its published configs leave out every value that is the default."""
_CONFORMER_SQUARES = 24
"""A layer of Gemma 4's audio encoder holds this many matrices of its width squared."""


class Unwrapped(NamedTuple):
    kind: str
    text: Config
    encoder_parameters: int = 0
    image_tokens: int = 0


def _kind(config: Config) -> str:
    first = str(next(iter(listed(config, "architectures")), ""))
    return str(config.get("model_type") or first.removesuffix("ForCausalLM")).lower()


def unwrapped(config: Config) -> Unwrapped:
    outer = _kind(config)
    if outer not in _TEXT_KINDS:
        if any(config.get(key) for key in ("vision_config", "audio_config", "text_config")):
            raise NotUnderstoodError(f"{outer[:40]!r} has parts beside its language model")
        return Unwrapped(outer, config)
    inner = part(config, "text_config")
    # Some keep the language model's values, or only its tying, at the top.
    text = (_GEMMA_3_DEFAULTS if outer == "gemma3" else {}) | config | inner
    kind, vision = _kind(inner) or _TEXT_KINDS[outer], part(config, "vision_config")
    if not vision:
        return Unwrapped(kind, text)
    parameters = _vision_parameters(outer, vision, size(text, "hidden_size"))
    if audio := part(config, "audio_config"):
        squares = size(audio, "num_hidden_layers") * _CONFORMER_SQUARES
        parameters += squares * size(audio, "hidden_size") ** 2
    # These are their processors' limits, which config.json does not hold.
    image_tokens = {"gemma3": 256, "gemma4": 280, "mistral3": 3025}.get(outer, 16_384)
    return Unwrapped(kind, text, parameters, image_tokens)


def _vision_parameters(outer: str, vision: Config, text_width: int) -> int:
    width, inner = size(vision, "hidden_size"), size(vision, "intermediate_size")
    gated = outer in ("mistral3", "gemma4", "qwen2_5_vl")
    layer = width * (4 * width + (3 if gated else 2) * inner)
    tower = size(vision, "num_hidden_layers", "depth") * layer
    if "qwen" in outer:
        merged = width * size(vision, "spatial_merge_size", default=2) ** 2
        mergers = 1 + len(listed(vision, "deepstack_visual_indexes"))
        return tower + mergers * merged * (merged + text_width)
    if outer == "mistral3":
        return tower + 4 * width**2 + (width + text_width) * text_width
    positions = 2 * size(vision, "position_embedding_size", default=0)
    return tower + width * (positions + text_width)
