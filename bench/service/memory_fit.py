"""Works out whether a model fits in a GPU's memory, and what would make it fit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bench.core import hardware
from bench.core.document import Report
from bench.core.setups import FP8_CACHE, EngineSettings
from bench.memory.fit import Fit, GpuMemory
from bench.memory.remedies import Remedy, remedies
from bench.memory.report import fit_report
from bench.memory.request import FitRequest
from bench.memory.subject import SizedModel, find_card, find_subject, known_cards
from bench.service.library import Library
from bench.service.lookup import find_hardware
from bench.service.usual_gpu import usual_gpu


class FitResult(NamedTuple):
    """A model's fit on the card that was asked about, with the alternatives."""

    subject: SizedModel
    fit: Fit
    others: list[Fit]
    """The same model and settings on each card of the catalogue."""
    remedies: Sequence[Remedy] = ()

    @property
    def report(self) -> Report:
        return fit_report(*self)

    @property
    def figures(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        return {
            "model": self.subject.name,
            "precision": self.subject.precision,
            "max_model_len": self.fit.context,
            "gpu_memory_utilization": self.fit.share,
            **_figures(self.fit),
            "weights_from": self.subject.source,
            "kinds": list(self.subject.shape.kinds),
            "parameters": self.subject.shape.resident_parameters,
            "active_parameters": self.subject.shape.active_parameters,
            "remedies": [
                {"kind": remedy.kind, "text": remedy.text, "settings": remedy.changes}
                for remedy in self.remedies
            ],
            "warnings": list(self.report.caveats),
            "gpus": [_figures(other) for other in self.others],
        }


def fit_named(library: Library, request: FitRequest) -> FitResult:
    """Finds the model and the card that a request names, and works out the fit."""
    gpu = usual_gpu(library.runs()) if request.gpu is None else request.gpu
    settings, card = request.engine.for_one_model(), find_card(_exact_name(library, gpu))
    for stated_count in request.engine.tensor_parallel_size:
        card.check_count(stated_count)
    return fit(find_subject(request.model, settings.precision), card, settings)


def _exact_name(library: Library, gpu: str) -> str:
    """Gives a family's name, such as H100, the meaning that it has in every other command."""
    return find_hardware(library, gpu) if hardware.is_a_family(gpu) else gpu


def fit(subject: SizedModel, card: GpuMemory, settings: EngineSettings) -> FitResult:
    """Works out a model's memory on one card, and on each card of the catalogue."""
    asked = subject.fit_on(card, settings)
    cards = known_cards()
    if settings.kv_cache_dtype == FP8_CACHE:
        cards = list(filter(subject.has_fp8_cache_on, cards))
    others = [subject.fit_on(other._replace(cards=asked.card.cards), settings) for other in cards]
    return FitResult(subject, asked, others, remedies(subject, card, settings))


def _figures(result: Fit) -> dict[str, Any]:
    return {
        "gpu": result.card.name,
        "gpu_count": result.card.cards,
        "fits": result.fits,
        "weights_gib": result.weights_gib,
        "overhead_gib": result.overhead_gib,
        "kv_gib": result.kv_gib,
        "kv_tokens": result.kv_tokens,
        "kv_tokens_after_graphs": result.kv_tokens_after_graphs,
        "first_start_kv_gib": result.room_gib,
        "sequences": result.sequences,
    }
