"""Whether a model fits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bench.memory.fit import Fit, GpuMemory
from bench.memory.remedies import Remedy, remedies
from bench.memory.request import FitRequest
from bench.memory.subject import Subject, find_card, find_subject, known_cards
from bench.report.document import Report
from bench.report.memory import fit_report
from bench.setups import FP8_CACHE, EngineSettings


class Fitting(NamedTuple):
    subject: Subject
    fit: Fit
    others: list[Fit]
    """On each card of the catalogue."""
    remedies: Sequence[Remedy] = ()

    @property
    def report(self) -> Report:
        return fit_report(*self)

    @property
    def figures(self) -> dict[str, Any]:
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
                {"kind": x.kind, "text": x.text, "settings": x.changes} for x in self.remedies
            ],
            "gpus": [_figures(other) for other in self.others],
        }


def fit_named(request: FitRequest) -> Fitting:
    """Finds the model and the card that a request names, and works out the fit."""
    settings, card = request.engine.for_one_model(), find_card(request.gpu)
    for stated_count in request.engine.tensor_parallel_size:
        card.check_count(stated_count)
    return fit(find_subject(request.model, settings.precision), card, settings)


def fit(subject: Subject, card: GpuMemory, settings: EngineSettings) -> Fitting:
    """Works out a model's memory on one card, and on each card of the catalogue."""
    first = subject.on(card, settings)
    cards = known_cards()
    if settings.kv_cache_dtype == FP8_CACHE:
        cards = list(filter(subject.has_fp8_cache_on, cards))
    others = [subject.on(x._replace(cards=first.card.cards), settings) for x in cards]
    return Fitting(subject, first, others, remedies(subject, card, settings))


def _figures(found: Fit) -> dict[str, Any]:
    return {
        "gpu": found.card.name,
        "gpu_count": found.card.cards,
        "fits": found.fits,
        "weights_gib": found.weights_gib,
        "overhead_gib": found.overhead_gib,
        "kv_gib": found.kv_gib,
        "kv_tokens": found.kv_tokens,
        "kv_tokens_after_graphs": found.kv_tokens_after_graphs,
        "first_start_kv_gib": found.room_gib,
        "sequences": found.sequences,
    }
