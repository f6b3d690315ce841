"""How far a rough estimate may be out, by the kinds of model and hardware that it is about."""

from collections.abc import Mapping

from msgspec import Struct

from bench.core.hardware import Gpu
from bench.memory.subject import Subject
from bench.predict.roofline import computes_narrow, has_nvlink

KINDS = {
    "dense": "dense models on one card",
    "experts": "mixtures of experts",
    "hybrid": "hybrid attention",
    "latent": "latent attention",
    "windows": "sliding windows",
    "fp4": "computing in FP4",
    "pcie": "two cards over PCIe",
    "pcie-more": "more than two cards over PCIe",
    "nvlink": "several cards over NVLink",
}
LEAST_MODELS, LEAST_SET_UPS = 3, 5
FEW_RESULTS, NO_RESULT = 1.25, 1.5
"""Judgements: the factors by which such a kind's band is widened."""


class Record(Struct, frozen=True):
    """What the public results of one kind showed, each when it was left out of the fit."""

    set_ups: int
    models: int
    error: float
    """The factor on speed that nine in ten of them were within."""

    @property
    def enough(self) -> bool:
        return self.models >= LEAST_MODELS and self.set_ups >= LEAST_SET_UPS


def kinds_of(subject: Subject, gpu: Gpu, cards: int, tokens: float) -> list[str]:
    """A window counts only where requests of so many tokens outgrow it."""
    shape = subject.shape
    found = {kind: kind in shape.kinds for kind in ("experts", "hybrid", "latent")}
    found["windows"] = any(tokens > (group.window or tokens) for group in shape.attending)
    found["fp4"] = subject.precision == "fp4" and computes_narrow(subject, gpu)
    found["nvlink" if has_nvlink(gpu) else "pcie-more" if cards > 2 else "pcie"] = cards > 1
    return [kind for kind, present in found.items() if present] or ["dense"]


def band(kinds: list[str], records: Mapping[str, Record]) -> float:
    """No kind is taken to be better known than the plainest."""
    seen = max(records[kind].error for kind in ("dense", *kinds) if kind in records)
    widenings = (FEW_RESULTS if kind in records else NO_RESULT for kind in _thin(kinds, records))
    return round(seen * max(widenings, default=1), 2)


def caveats(kinds: list[str], records: Mapping[str, Record]) -> tuple[str, ...]:
    def evidence(kind: str) -> str:
        if (record := records.get(kind)) is None:
            return f"no public GPU result for {KINDS[kind]}"
        set_ups = f"{record.set_ups} public set-up{'s' * (record.set_ups > 1)}"
        models = f"{record.models} model{'s' * (record.models > 1)}"
        return f"only {set_ups} of {models} for {KINDS[kind]}"

    if not (thin := _thin(kinds, records)):
        return ()
    return (
        f"The estimate was checked against {', and '.join(map(evidence, thin))}. So its band is "
        f"widened to a factor of {band(kinds, records):g} either way. Measure before you buy.",
    )


def _thin(kinds: list[str], records: Mapping[str, Record]) -> list[str]:
    return [kind for kind in kinds if kind not in records or not records[kind].enough]
