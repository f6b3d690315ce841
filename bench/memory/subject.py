"""The model that a memory question is about, however it was named."""

import os
import re
from pathlib import Path

from msgspec import Struct

from bench import catalogue
from bench.errors import InputError, check_range
from bench.formats.model_config import (
    Config,
    kv_bits_of,
    quantisation_of,
    read_config,
    shape_of,
    with_side_file,
)
from bench.formats.text import read_file
from bench.memory.fit import Fit, GpuMemory, fit_on_own_engine
from bench.setups import EngineSettings, Precision
from bench.shape import BITS, Shape


class Subject(Struct, frozen=True):
    name: str
    shape: Shape
    precision: str
    bits: float
    kv_bits: int = 16

    def on(self, card: GpuMemory, settings: EngineSettings, kv_bits: int = 16) -> Fit:
        if (settings.max_model_len or 0) > self.shape.context:
            raise InputError(
                f"{self.name} has a context of {self.shape.context:,} tokens, not "
                f"{settings.max_model_len:,}. Lower the context length."
            )
        if self.shape.heads % settings.tensor_parallel_size:
            raise InputError(
                f"The {self.shape.heads} attention heads of {self.name} cannot be split evenly "
                f"over {settings.tensor_parallel_size} GPUs."
            )
        weights = self.shape.weight_bytes(self.bits)
        return fit_on_own_engine(self.shape, weights, card, settings, min(kv_bits, self.kv_bits))


def find_subject(name: str, precision: Precision | None) -> Subject:
    """A catalogue model, a config.json, a model's folder or a Hugging Face id."""
    if model := catalogue.find_model(name):
        precision = precision or catalogue.usual_precision(name) or "16-bit"
        return Subject(model.name, model.shape, precision, BITS[precision])
    path = Path(os.path.expanduser(name.strip()))
    if os.path.isfile(path) or name.lower().endswith(".json"):
        config = read_config(path.name, read_file(path))
        if path.name == "config.json":  # under another name, the folder is not the model's
            config = with_side_file(config, path.parent)
        return from_config(path.name, config, precision)
    from bench.formats import checkpoints  # slow to import

    return from_config(name.strip(), checkpoints.find_config(name), precision)


def from_config(name: str, config: Config, precision: Precision | None) -> Subject:
    """With no precision given, the weights are taken as the config says that they are stored."""
    shape, stored = shape_of(name, config), quantisation_of(config)
    if stored and stored.bits and precision in (None, stored.precision):
        label = stored.precision or f"{int(stored.bits)}-bit"
        return Subject(name, shape, label, stored.bits, kv_bits_of(config))
    if stored and precision is None:
        raise InputError(f"The quantisation of {name} is not understood. Give a precision.")
    return Subject(name, shape, precision or "16-bit", BITS[precision or "16-bit"])


def known_cards() -> list[GpuMemory]:
    return [GpuMemory.of(gpu) for gpu in catalogue.gpus()]


def find_card(name: str) -> GpuMemory:
    """A catalogue GPU, or any other by its usable memory, such as 16GiB."""
    if size := re.fullmatch(r"\s*(\d+(?:\.\d+)?) ?gi?b\s*", name, re.IGNORECASE):
        check_range("A GPU's memory in GiB", float(size[1]), 1, 1000)
        return GpuMemory(f"{float(size[1]):g} GiB card", float(size[1]))
    return GpuMemory.of(catalogue.choose_gpu(name))
