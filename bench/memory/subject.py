"""Finds a model's shape and the size of its weights, so that its memory can be worked out.

The model may be named by a catalogue name, a config.json, a folder or a Hugging Face id.
"""

import os
import re
import time
from functools import lru_cache
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.errors import EngineError, InputError, check_range
from bench.core.model_layers import Attention
from bench.core.model_shape import BITS, GIB, Shape
from bench.core.setups import FP8_CACHE, GPUS, INT8_CACHE, EngineSettings, Precision
from bench.formats.config_values import Config, NotUnderstoodError
from bench.formats.model_config import (
    architecture_of,
    needs_triton_attention,
    read_config,
    shape_of,
    with_side_file,
)
from bench.formats.quantisation import (
    MXFP4,
    MXFP4_BITS,
    TURING,
    kv_bits_of,
    quantisation_of,
)
from bench.formats.tensors import Tensors
from bench.formats.text import read_file
from bench.memory import weights
from bench.memory.fit import Fit, GpuMemory, fit_on_own_engine
from bench.memory.needs import needed_on

BFLOAT16_CAPABILITY = 8.0
ASKED_AGAIN_AFTER_S = 600
"""How long an answer from the Hugging Face hub is cached."""
LEAST_WEIGHTS_SHARE = 0.5
"""Files with less than this share of the expected bytes are an adapter, or are incomplete."""

SizeSource = Literal["headers", "catalogue", "config", "shape"]
"""Where the size of the weights comes from."""


class SizedModel(Struct, frozen=True):
    """A model at one precision, with all that is needed to size it."""

    name: str
    shape: Shape
    precision: str
    bits: float
    kv_bits: int = 16
    known_bytes: float | None = None
    """The size of the weights, where it is known better than from the shape and the bits."""
    source: SizeSource = "shape"
    capability: float = TURING
    """The least compute capability that runs its format."""
    architecture: str | None = None

    def has_fp8_cache_on(self, card: GpuMemory) -> bool:
        """Tells whether vLLM can run this model with an FP8 KV cache on the card."""
        return not (card.is_ampere and needs_triton_attention(self.architecture))

    def weight_bytes(self, text_only: bool = False) -> float:
        """Returns the size of the weights. `text_only` leaves out any encoders."""
        total = self.known_bytes or self.shape.weight_bytes(self.bits)
        return total - 2 * self.shape.encoder_parameters if text_only else total

    def read_bytes(self, tokens: float = 1) -> float:
        """Returns the size of the weights that a step of so many text tokens reads."""
        return self.weight_bytes() - self.shape.unread_bytes(self.bits, tokens)

    def splits_over(self, gpus: int) -> bool:
        """Tells whether its heads can be split evenly over so many GPUs.

        With more GPUs than KV heads, each head must be copied to the same number of them.
        """
        shape = self.shape
        heads = [shape.heads, *(group.key_heads for group in shape.recurrent)]
        kv_heads = [group.kv_heads for group in shape.attending if isinstance(group, Attention)]
        heads_split = all(count % gpus == 0 for count in heads)
        return heads_split and all(count % gpus == 0 or gpus % count == 0 for count in kv_heads)

    def under(self, settings: EngineSettings) -> "SizedModel":
        """Returns the model with the type of KV cache that the settings ask for."""
        return replace(self, kv_bits=settings.kv_bits(self.kv_bits))

    def fit_on(self, card: GpuMemory, settings: EngineSettings) -> Fit:
        """Returns its memory fit on the card. Raises `InputError` for settings that cannot work."""
        if (settings.max_model_len or 0) > self.shape.context:
            raise InputError(
                f"{self.name} has a context of {self.shape.context:,} tokens, not "
                f"{settings.max_model_len:,}. Lower the context length."
            )
        if not self.splits_over(gpus := card.count_under(settings)):
            raise InputError(
                f"The {self.shape.heads} attention heads of {self.name} cannot be split evenly "
                f"over {gpus} GPUs."
            )
        has_fp8_cache = self.has_fp8_cache_on(card)
        if settings.kv_cache_dtype == FP8_CACHE and not has_fp8_cache:
            raise InputError(
                f"vLLM cannot run {self.name} with an FP8 KV cache on the {card.name}. Use "
                f"the type {INT8_CACHE}, which holds about as many tokens."
            )
        stored = next((known for known in BITS if known == self.precision), None)
        settings = needed_on(self.name, replace(settings, precision=stored), card)
        loaded = self.weight_bytes(settings.language_model_only)
        kv_bits = self.kv_bits if has_fp8_cache else 16
        fit = fit_on_own_engine(self.shape, loaded, card, settings, kv_bits)
        needs_bfloat16 = (
            (self.architecture or "").lower().startswith("gemma2")
        )  # it cannot run in float16
        least = max(self.capability, BFLOAT16_CAPABILITY) if needs_bfloat16 else self.capability
        return replace(fit, least_capability=least)


def find_subject(name: str, precision: Precision | None) -> SizedModel:
    """Finds a model by its catalogue name, a config.json, its folder or a Hugging Face id."""
    if model := catalogue.find_model(name):
        return from_catalogue(model, precision or catalogue.usual_precision(name) or "16-bit")
    path = Path(os.path.expanduser(name.strip()))
    is_file = os.path.isfile(path) or name.lower().endswith(".json")
    if is_file and path.name != "config.json":  # so the folder is not the model's
        return from_config(path.name, read_config(path.name, read_file(path)), precision)
    from bench.formats import checkpoints  # slow to import

    if is_file:
        config = with_side_file(read_config(path.name, read_file(path)), path.parent)
        return from_config(path.name, config, precision, checkpoints.tensors_in(path.parent))
    config, tensors = checkpoints.find_config_and_tensors(name)
    return from_config(name.strip(), config, precision, tensors)


def at_precision(subject: SizedModel, precision: Precision) -> SizedModel:
    """Returns the same model at another precision."""
    if model := catalogue.find_model(subject.name):
        return from_catalogue(model, precision)
    return SizedModel(
        subject.name, subject.shape, precision, BITS[precision], architecture=subject.architecture
    )


def from_catalogue(model: catalogue.Model, precision: Precision) -> SizedModel:
    """Returns a catalogue model at this precision."""
    if not model.runs_in("16-bit"):  # a 16-bit model could be quantised to any precision
        model.check_precision(precision)
    bits = (BITS | model.bits)[precision]
    subject = SizedModel(model.name, model.shape, precision, bits, architecture=model.architecture)
    if subject.bits == MXFP4_BITS:
        subject = replace(subject, capability=MXFP4.capability)
    if known_gib := model.weights_gib.get(precision):
        return replace(subject, known_bytes=known_gib * GIB, source="catalogue")
    return subject


def from_config(
    name: str, config: Config, precision: Precision | None, tensors: Tensors | None = None
) -> SizedModel:
    """Returns the model that a config describes, sized from its tensors if they are given.

    With no precision, the weights are taken to be stored as the config says.
    """
    shape, stored = shape_of(name, config), quantisation_of(config)
    architecture = architecture_of(config)
    if precision and precision != (stored.precision if stored else "16-bit"):
        return SizedModel(name, shape, precision, BITS[precision], architecture=architecture)
    if stored is None:
        subject = SizedModel(name, shape, "16-bit", 16, kv_bits_of(config), source="config")
    elif stored.bits:
        label = stored.precision or f"{int(stored.bits)}-bit"
        subject = SizedModel(name, shape, label, stored.bits, kv_bits_of(config), source="config")
        subject = replace(subject, capability=stored.capability)
    else:
        raise InputError(f"The quantisation of {name} is not understood. Give a precision.")
    subject = replace(subject, architecture=architecture)
    added_bytes = weights.added_on_loading(shape, subject.bits)
    text_bytes, encoder_bytes = weights.from_tensors(tensors or {}, shape)
    if text_bytes >= LEAST_WEIGHTS_SHARE * shape.layer_parameters * subject.bits / 8:
        # vLLM builds an encoder that the config names, even if the files lack it.
        encoder_bytes = encoder_bytes or 2 * shape.encoder_parameters
        shape = replace(shape, encoder_parameters=int(encoder_bytes / 2))
        return replace(
            subject,
            shape=shape,
            known_bytes=text_bytes + encoder_bytes + added_bytes,
            source="headers",
        )
    try:
        return replace(subject, known_bytes=weights.from_config(config, shape) + added_bytes)
    except NotUnderstoodError as error:
        raise NotUnderstoodError(
            f"The quantisation of {name} is not understood: {error}."
        ) from None


def known_cards() -> list[GpuMemory]:
    return [GpuMemory.of(gpu) for gpu in hardware.gpus()]


def find_card(name: str) -> GpuMemory:
    """Finds hardware by its name, such as 2x RTX 3090, or by its usable memory, such as 16GiB."""
    count, card = hardware.split(name)
    if size := re.fullmatch(r"\s*(\d+(?:\.\d+)?) ?gi?b\s*", card or "", re.IGNORECASE):
        check_range("A GPU's memory in GiB", float(size[1]), 1, 1000)
        check_range("The number of cards", count or 1, 1, GPUS.high)
        return GpuMemory(f"{float(size[1]):g} GiB card", float(size[1]), cards=count)
    gpu = hardware.choose(name).gpu
    assert gpu is not None
    return GpuMemory.of(gpu, count)


def can_be_sized(name: str) -> bool:
    """Tells whether a name is a catalogue model's or a path, or looks like a Hugging Face id.

    A bare word that is no folder is more likely a typing mistake than an id on the hub.
    """
    return bool(catalogue.find_model(name)) or "/" in name or _is_on_disk(name)


def subject_named(name: str, precision: Precision | None) -> SizedModel:
    """Like `find_subject`, but caches what the hub said and keeps a path as the model's name.

    A stored prediction finds its model again by that name.
    """
    if catalogue.find_model(name):
        return find_subject(name, precision)
    if _is_on_disk(name):
        return replace(find_subject(name, precision), name=name)
    return _from_the_hub(name, precision, time.monotonic() // ASKED_AGAIN_AFTER_S)


def _is_on_disk(name: str) -> bool:
    return name.lower().endswith(".json") or os.path.exists(os.path.expanduser(name))


@lru_cache(64)
def _from_the_hub(name: str, precision: Precision | None, _period: float) -> SizedModel:
    """Looks a model up on the hub. `_period` only makes the cached result expire."""
    try:
        return find_subject(name, precision)
    except EngineError as error:
        raise InputError(f"{error} A folder or a config.json will also do.") from error
