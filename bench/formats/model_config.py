"""Reads a model's config.json, and gives its shape."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.model_layers import Attention, Group, Latent, Recurrent
from bench.core.model_shape import Shape
from bench.formats.architectures import UNDERSTOOD, layers_of
from bench.formats.config_values import Config, NotUnderstoodError, number, part, size
from bench.formats.multimodal import unwrapped
from bench.formats.text import decode, json_items, read_file

SIDE_FILE = "hf_quant_config.json"
MAX_CONFIG_BYTES = 5_000_000

AnyGroup = TypeVar("AnyGroup", bound=Group)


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
    try:
        return _shape(config)
    except NotUnderstoodError as error:
        raise NotUnderstoodError(
            f"The architecture of {name} is not understood: {error}. Memory can be worked out "
            f"only for these kinds of language model: {', '.join(UNDERSTOOD)}."
        ) from None


def _shape(config: Config) -> Shape:
    kind, text, encoder_parameters, image_tokens = unwrapped(config)
    layers = layers_of(kind, text)
    mixers = _grouped(layer.mixer for layer in layers if layer.mixer)
    mlps = _grouped(mlp for layer in layers for mlp in layer.mlps.values())
    caching = [x for x in mixers if not isinstance(x, Recurrent) and x.token_bytes()]
    if not (caching and mlps):
        raise NotUnderstoodError("it lacks attention or MLP layers")
    usual = max(caching, key=lambda group: group.layers)
    sliding = [x for x in mixers if isinstance(x, Attention) and x.window]
    plain = Shape(
        layers=len(layers),
        hidden=size(text, "hidden_size"),
        heads=usual.heads,
        kv_heads=usual.heads if isinstance(usual, Latent) else usual.kv_heads,
        head_dim=usual.width // usual.heads,
        intermediate=max(mlp.width for mlp in mlps),
        vocab=size(text, "vocab_size"),
        context=_context(kind, text),
        sliding_window=sliding[0].window if sliding else None,
        sliding_layers=sum(group.layers for group in sliding),
        tied=bool(text.get("tie_word_embeddings", "gemma" in kind or kind == "smollm3")),
        layer_embedding=size(text, "hidden_size_per_layer_input", default=0),
    )
    if encoder_parameters:
        plain = replace(plain, encoder_parameters=encoder_parameters, image_tokens=image_tokens)
    return replace(
        plain,
        mixers=() if set(mixers) == set(plain.mixer_groups) else mixers,
        mlps=() if mlps == plain.mlp_groups else mlps,
    )


def _grouped(layers: Iterable[AnyGroup]) -> tuple[AnyGroup, ...]:
    return tuple(replace(layer, layers=count) for layer, count in Counter(layers).items())


def _context(kind: str, config: Config) -> int:
    """Some kinds of rope scaling multiply the context that the config states. Not Gemma 3's."""
    positions = size(config, "max_position_embeddings")
    rope = part(config, "rope_scaling") or part(config, "rope_parameters")
    stretches = (rope.get("rope_type") or rope.get("type")) in ("linear", "dynamic")
    factor = number(rope.get("factor")) if stretches and kind != "gemma3_text" else None
    return int(positions * (factor or 1))


def architecture_of(config: Config) -> str:
    """Returns the model class that the config names, or else its model type."""
    classes = config.get("architectures")
    return str(classes[0] if isinstance(classes, list) and classes else config.get("model_type"))


def needs_triton_attention(architecture: str | None) -> bool:
    """Whether vLLM serves it with Triton attention on Ampere, which rules out an FP8 KV cache."""
    return (architecture or "").lower().replace("_", "").startswith(("gemma4", "gptoss"))
