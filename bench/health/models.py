"""Checks the model catalogue against each checkpoint's current config.json on Hugging Face."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from bench.core import catalogue
from bench.core.errors import InputError, SizeupError
from bench.formats import checkpoints
from bench.formats.config_values import Config
from bench.formats.model_config import shape_of
from bench.formats.quantisation import quantisation_of, uses_act_order
from bench.health.finding import Finding
from bench.measure.installer import VLLM_VERSION


class _CheckpointResult(NamedTuple):
    """What is wrong with a checkpoint, or why its config could not be read. Empty if it is fine."""

    fault: str | None = None
    why_unread: str | None = None


def check_catalogue() -> Finding:
    """Checks every checkpoint in the catalogue, fetching only its config.

    A config that cannot be read is reported as a note, never as a pass.
    """
    names = [name for model in catalogue.models().values() for name in model.checkpoints.values()]
    with ThreadPoolExecutor(8) as pool:
        results = dict(zip(names, pool.map(_check_checkpoint, names), strict=True))
    faults = [f"{name} {result.fault}." for name, result in results.items() if result.fault]
    unread = {name: result.why_unread for name, result in results.items() if result.why_unread}
    skipped = f"{len(unread)} of {len(names)} configs could not be read, and are not checked"
    skipped += "." if len(unread) == len(names) else f": {', '.join(unread)}."
    if faults:
        detail = " ".join([*faults, skipped] if unread else faults)
        fix = "Name another checkpoint of that model, and please report this."
        return Finding("Catalogue", "problem", detail, fix)
    if unread:
        return Finding("Catalogue", "note", skipped, next(iter(unread.values())))
    detail = f"All {len(names)} configs match the catalogue, and none is act-order."
    return Finding("Catalogue", "ok", detail)


def _check_checkpoint(name: str) -> _CheckpointResult:
    try:
        return _CheckpointResult(fault=_mismatch(name, checkpoints.find_config(name)))
    except SizeupError as error:
        cause = error.__cause__
        if isinstance(cause, RepositoryNotFoundError) and not isinstance(cause, GatedRepoError):
            return _CheckpointResult(fault="is not on the hub")
        return _CheckpointResult(why_unread=str(error))


def _mismatch(name: str, config: Config) -> str | None:
    """Returns how the config contradicts the catalogue, or None if they agree."""
    model, quantisation = catalogue.find_model(name), quantisation_of(config)
    assert model is not None
    if uses_act_order(config):
        return f"is act-order, which vLLM {VLLM_VERSION} refuses"
    listed, actual = model.precisions[name], quantisation.precision if quantisation else "16-bit"
    if actual != listed:
        return f"is listed as {listed} but holds {actual or 'another format'}"
    try:
        shape = shape_of(name, config)
    except InputError:
        return "has an architecture that is not understood"
    if shape.layer_parameters != model.shape.layer_parameters:
        return f"does not have the shape of {model.name}"
    return None
