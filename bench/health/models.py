"""Holds the catalogue against the config.json that each of its checkpoints has today."""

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


class _Verdict(NamedTuple):
    fault: str | None = None
    why_unread: str | None = None


def check_catalogue() -> Finding:
    """Fetches configs only. One that cannot be read is a note, never a pass."""
    names = [name for model in catalogue.models().values() for name in model.checkpoints.values()]
    with ThreadPoolExecutor(8) as pool:
        verdicts = dict(zip(names, pool.map(_check, names), strict=True))
    faults = [f"{name} {one.fault}." for name, one in verdicts.items() if one.fault]
    unread = {name: one.why_unread for name, one in verdicts.items() if one.why_unread}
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


def _check(name: str) -> _Verdict:
    try:
        return _Verdict(fault=_fault(name, checkpoints.find_config(name)))
    except SizeupError as error:
        cause = error.__cause__
        if isinstance(cause, RepositoryNotFoundError) and not isinstance(cause, GatedRepoError):
            return _Verdict(fault="is not on the hub")
        return _Verdict(why_unread=str(error))


def _fault(name: str, config: Config) -> str | None:
    model, stored = catalogue.find_model(name), quantisation_of(config)
    assert model is not None
    if uses_act_order(config):
        return f"is act-order, which vLLM {VLLM_VERSION} refuses"
    listed, found = model.precisions[name], stored.precision if stored else "16-bit"
    if found != listed:
        return f"is listed as {listed} but holds {found or 'another format'}"
    try:
        shape = shape_of(name, config)
    except InputError:
        return "has an architecture that is not understood"
    if shape.layer_parameters != model.shape.layer_parameters:
        return f"does not have the shape of {model.name}"
    return None
