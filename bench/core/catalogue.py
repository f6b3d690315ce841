"""Loads the built-in catalogue of models and workloads from `data/`. GPUs are in `hardware`."""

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

NAME_CACHE_SIZE = 4096
ThinkingMode = Literal["never", "on by default", "off by default", "always"]
"""Whether a model thinks. Where it has a default, the template's `enable_thinking` switches it."""


class Model(Struct, frozen=True):
    """One model of the catalogue, with its checkpoints, licence and architecture."""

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
    """Checkpoints that an earlier release listed. They are loaded only if the user names them."""
    weights_gib: dict[Precision, float] = {}
    """The size of the weights that vLLM loads, encoders included, where that is known."""
    bits: dict[Precision, float] = {}
    """The bits for each quantised weight, where that is not the usual. MXFP4 takes 4.25."""
    thinking: ThinkingMode = "never"
    architecture: str | None = None
    """The class that its config names, which vLLM must have."""
    reasoning_parser: str | None = None
    """vLLM's parser that separates this model's thinking from its answer."""
    tool_parser: str | None = None
    """vLLM's parser for this model's tool calls."""
    settings: EngineSettings = EngineSettings()
    """The engine settings that it needs on any card."""

    def runs_in(self, precision: Precision) -> bool:
        """Tells whether the model can be served at this precision.

        FP8 needs no checkpoint of its own, as vLLM can quantise a 16-bit one on loading.
        """
        checkpoints = self.checkpoints
        return precision in checkpoints or (precision == "fp8" and "16-bit" in checkpoints)

    def text_weight_bytes(self, precision: Precision) -> float:
        """Returns the size of the weights, without any image or audio encoders."""
        known_gib = self.weights_gib.get(precision)
        total_bytes = (
            known_gib * GIB if known_gib else self.shape.weight_bytes((BITS | self.bits)[precision])
        )
        return total_bytes - 2 * self.shape.encoder_parameters

    def check_precision(self, precision: Precision) -> None:
        """Raises `InputError` unless the model can be served at this precision."""
        if not self.runs_in(precision):
            others = " or ".join(map(shown, self.checkpoints))
            raise InputError(
                f"The catalogue has no {shown(precision)} checkpoint of {self.name}. Use {others}."
            )

    @property
    def precisions(self) -> dict[str, Precision]:
        """The precision of each of the model's checkpoints, former ones included, by repository."""
        listed = (*self.checkpoints.items(), *self.former_checkpoints.items())
        return {repo: precision for precision, repo in listed}


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / name).read_text(encoding="utf-8"))


@cache
def models() -> dict[str, Model]:
    """Returns the catalogue's models by key."""
    entries = _read("models.toml").items()
    return {key: msgspec.convert({"key": key, **entry}, Model) for key, entry in entries}


@cache
def workloads() -> dict[str, Workload]:
    """Returns the built-in workloads by name."""
    entries = _read("workloads.toml").items()
    return {name: msgspec.convert({"name": name, **entry}, Workload) for name, entry in entries}


@lru_cache(NAME_CACHE_SIZE)
def find_model(name: str) -> Model | None:
    """Finds a model by its key, its display name or any of its checkpoints, ignoring case."""
    wanted = name.strip().lower()
    for model in models().values():
        if wanted in (alias.lower() for alias in (model.key, model.name, *model.precisions)):
            return model
    return None


def display_name(name: str) -> str:
    """Returns the catalogue's name for a model, or the name as given if it is not listed."""
    model = find_model(name)
    return model.name if model else name


def usual_precision(name: str) -> Precision | None:
    """Returns the precision of the named checkpoint, or else the model's default precision."""
    return choose_checkpoint(name, None)[1]


def choose_checkpoint(name: str, precision: Precision | None) -> tuple[str, Precision | None]:
    """Returns the checkpoint to load for a model's name, and its precision.

    A name that is not in the catalogue, or is that of a former checkpoint, is loaded as named.
    """
    model = find_model(name)
    if model is None:
        return name.strip(), precision
    wanted = name.strip().lower()
    for repo_precision, repo in model.former_checkpoints.items():
        if repo.lower() == wanted:
            return repo, precision or repo_precision
    named_precisions = [
        repo_precision
        for repo_precision, repo in model.checkpoints.items()
        if repo.lower() == wanted
    ]
    precision = precision or next(iter(named_precisions or model.checkpoints))
    model.check_precision(precision)
    return model.checkpoints.get(precision) or model.checkpoints["16-bit"], precision


def with_needed_settings(name: str, settings: EngineSettings) -> EngineSettings:
    """Fills in unset settings with those that the catalogue says the model needs.

    `bench.memory.needs` adds the ones that depend on the card.
    """
    model = find_model(name)
    if model is None:
        return settings
    unset = (setting for setting in SETTINGS if setting.value(settings) == setting.default)
    return replace(settings, **{setting.name: setting.value(model.settings) for setting in unset})
