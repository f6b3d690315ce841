"""The models and workloads that Sizeup knows, read from `data/`. Cards are in `hardware`."""

import tomllib
from functools import cache, lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.model_shape import BITS, GIB, Shape
from bench.core.paths import DATA
from bench.core.setups import SETTINGS, EngineSettings, Precision, shown
from bench.core.workload import Workload

NAMES_KEPT = 4096
Thinking = Literal["never", "on by default", "off by default", "always"]
"""Where there is a default, the chat template's `enable_thinking` switches it."""


class Model(Struct, frozen=True):
    key: str
    name: str
    checkpoints: dict[Precision, str]
    parameters: int
    licence: str
    shape: Shape
    permissive: bool = False
    safety_tuned: bool = False
    note: str | None = None
    evidence: str | None = None
    """Why the default checkpoint, which is the first, is expected to load."""
    former_checkpoints: dict[Precision, str] = {}
    """Listed by an earlier release. Still this model, but used only when named outright."""
    weights_gib: dict[Precision, float] = {}
    """What vLLM loads of a checkpoint, its encoder included, where that is known."""
    bits: dict[Precision, float] = {}
    """For each quantised weight, where that is not the usual: MXFP4 takes 4.25."""
    thinking: Thinking = "never"
    architecture: str | None = None
    """The class that its config names, which vLLM must have."""
    reasoning_parser: str | None = None
    """vLLM's parser that separates this model's thinking from its answer."""
    tool_parser: str | None = None
    """vLLM's parser for this model's tool calls."""
    settings: EngineSettings = EngineSettings()
    """What it needs on any card."""

    def runs_in(self, precision: Precision) -> bool:
        """FP8 needs no checkpoint of its own, as vLLM can quantise a 16-bit one on loading."""
        own = self.checkpoints
        return precision in own or (precision == "fp8" and "16-bit" in own)

    def text_weight_bytes(self, precision: Precision) -> float:
        known = self.weights_gib.get(precision)
        whole = known * GIB if known else self.shape.weight_bytes((BITS | self.bits)[precision])
        return whole - 2 * self.shape.encoder_parameters

    def check_precision(self, precision: Precision) -> None:
        if not self.runs_in(precision):
            others = " or ".join(map(shown, self.checkpoints))
            raise InputError(
                f"The catalogue has no {shown(precision)} checkpoint of {self.name}. Use {others}."
            )

    @property
    def precisions(self) -> dict[str, Precision]:
        """That of every checkpoint known to be this model, former ones included."""
        listed = (*self.checkpoints.items(), *self.former_checkpoints.items())
        return {repo: precision for precision, repo in listed}


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / name).read_text(encoding="utf-8"))


@cache
def models() -> dict[str, Model]:
    entries = _read("models.toml").items()
    return {key: msgspec.convert({"key": key, **entry}, Model) for key, entry in entries}


@cache
def workloads() -> dict[str, Workload]:
    entries = _read("workloads.toml").items()
    return {name: msgspec.convert({"name": name, **entry}, Workload) for name, entry in entries}


@lru_cache(NAMES_KEPT)
def find_model(name: str) -> Model | None:
    """By catalogue key, display name or any of its checkpoints."""
    wanted = name.strip().lower()
    for model in models().values():
        if wanted in (x.lower() for x in (model.key, model.name, *model.precisions)):
            return model
    return None


def display_name(name: str) -> str:
    model = find_model(name)
    return model.name if model else name


def usual_precision(name: str) -> Precision | None:
    """That of a checkpoint named outright, or else the catalogue's default for the model."""
    return choose_checkpoint(name, None)[1]


def choose_checkpoint(name: str, precision: Precision | None) -> tuple[str, Precision | None]:
    """The checkpoint to load and its precision. A checkpoint named outright is kept."""
    model = find_model(name)
    if model is None:
        return name.strip(), precision
    for stored, repo in model.former_checkpoints.items():
        if repo.lower() == name.strip().lower():
            return repo, precision or stored
    named = [p for p, repo in model.checkpoints.items() if repo.lower() == name.strip().lower()]
    precision = precision or next(iter(named or model.checkpoints))
    model.check_precision(precision)
    return model.checkpoints.get(precision) or model.checkpoints["16-bit"], precision


def with_needed_settings(name: str, settings: EngineSettings) -> EngineSettings:
    """Fills in what the user left unset. `memory.needs` adds what depends on the card."""
    model = find_model(name)
    if model is None:
        return settings
    unset = (x for x in SETTINGS if x.value(settings) == x.default)
    return replace(settings, **{x.name: x.value(model.settings) for x in unset})
