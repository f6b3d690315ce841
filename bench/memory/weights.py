"""Computes the size of the weights that vLLM loads, from a checkpoint's tensors or its config."""

import math
import re
from collections.abc import Iterator

from bench.core.model_layers import Attention
from bench.core.model_shape import Shape
from bench.formats.architectures import Layer, layers_of
from bench.formats.config_values import Config
from bench.formats.multimodal import language_model_of
from bench.formats.quantisation import MXFP4_BITS, module_bits
from bench.formats.tensors import Tensors

_STACKS = ("model", "model.language_model", "language_model.model")
_ENCODER = re.compile(
    r"(^|\.)(visual|vision_\w+|audio_\w+|embed_vision|embed_audio|multi_modal_projector"
    r"|patch_merger|pre_mm_projector_norm)\."
)
_NEVER_LOADED = re.compile(r"(^|\.)mtp\.|\.g_idx$|\.inv_freq$")
_LAYER = re.compile(r"(?:^|\.)layers\.(\d{1,9})\.")
_MARLIN_TILE = (256, 128)
"""vLLM pads MXFP4 experts to multiples of these: the hidden size, and their own width."""


def from_tensors(tensors: Tensors, shape: Shape) -> tuple[float, float]:
    """Returns the bytes that vLLM loads of the language model, and of the encoders."""
    text = encoder = 0.0
    for name, tensor in tensors.items():
        # vLLM loads float32 weights in 16 bits.
        loaded = tensor.stored_bytes / (2 if tensor.dtype == "F32" and "scale" not in name else 1)
        layer = _LAYER.search(name)
        # Layers past the last predict further tokens, which only speculative decoding uses.
        is_draft = layer and int(layer[1]) >= shape.layers
        is_copy = shape.tied and name.endswith("lm_head.weight")
        if _ENCODER.search(name):
            encoder += loaded
        elif not (is_draft or is_copy or _NEVER_LOADED.search(name)):
            text += loaded
    return text, encoder


def from_config(config: Config, shape: Shape) -> float:
    """Returns the weights' bytes: all in 16 bits, less what is saved on each quantised module."""
    bits_of = module_bits(config)
    kind, text_config, *_ = language_model_of(config)
    saved = 0.0
    for index, layer in enumerate(layers_of(kind, text_config)):
        for spellings, parameters in _modules(kind, layer, shape.hidden):
            stacks = ("backbone",) if kind == "nemotron_h" else _STACKS
            names = [
                f"{stack}.layers.{index}.{spelling}" for stack in stacks for spelling in spellings
            ]
            saved += parameters * (16 - bits_of(names)) / 8
    if not shape.tied:
        saved += (
            shape.vocab * shape.hidden * (16 - bits_of(["lm_head", "language_model.lm_head"])) / 8
        )
    return shape.weight_bytes(16) - saved


def _modules(kind: str, layer: Layer, hidden: int) -> Iterator[tuple[list[str], int]]:
    """Yields each of a layer's modules, as its possible names and its number of parameters.

    Routers are never quantised, so they are left out. The first expert's name stands for all.
    """
    for name, parameters in (layer.mixer.matrices(hidden) if layer.mixer else {}).items():
        if kind == "nemotron_h":
            name = "mixer." + re.sub(r"(?<=in_proj).*", "", name.partition(".")[2])
        elif kind == "qwen3_next":
            name = re.sub(r"_[ab]$", "_ba", re.sub(r"_(qkv|z)$", "_qkvz", name))
        yield [name], parameters
    for name, mlp in layer.mlps.items():
        projections = ("up_proj", "down_proj", "gate_proj")[: 3 if mlp.gated else 2]
        for projection in projections:
            spellings = (
                [name, f"{name}.0.{projection}"] if mlp.experts else [f"{name}.{projection}"]
            )
            yield spellings, mlp.parameters(hidden) // len(projections)


def added_on_loading(shape: Shape, bits: float) -> float:
    """Returns the bytes that loading adds: padded MXFP4 experts, and keys copied as values."""
    added = sum(
        group.layers * shape.hidden * group.kv_heads * group.head_dim * bits / 8
        for group in shape.mixers
        if isinstance(group, Attention) and group.keys_as_values
    )
    for group in shape.mlps:
        if group.experts and bits == MXFP4_BITS:
            sides = zip((shape.hidden, group.width), _MARLIN_TILE, strict=True)
            growth = math.prod(math.ceil(side / tile) * tile / side for side, tile in sides)
            added += group.layers * group.parameters(shape.hidden) * (growth - 1) * bits / 8
    return added
