"""Finds changes that would make a model fit on a GPU. Each is checked by running the fit again."""

from bisect import bisect_left
from collections import ChainMap
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from bench.core import catalogue
from bench.core.model_shape import BITS
from bench.core.setups import FP8_CACHE, INT8_CACHE, KV_CACHE, PRECISION, EngineSettings, Precision
from bench.memory.fit import Fit, GpuMemory
from bench.memory.subject import SizedModel, at_precision

CONTEXT_STEP = 1024
SEQUENCE_LIMITS = (512, 256, 128, 64, 32, 16, 8, 4, 2, 1)
CARD_COUNTS = (2, 4, 8)

Changes = dict[str, Any]
RemedyKind = Literal[
    "sequences", "text only", "precision", "context", "KV cache", "share", "several", "cards"
]


class Remedy(NamedTuple):
    """One set of changes that makes a model fit, with the fit that it gives."""

    kind: RemedyKind
    text: str
    """The words that follow "It would fit with", such as "INT4" or "2 × RTX 3090"."""
    changes: Changes
    """The engine settings to change, by name."""
    fit: Fit


class _RemedySearch(NamedTuple):
    """Tries changes to the settings of one model on one card."""

    subject: SizedModel
    card: GpuMemory
    settings: EngineSettings

    def fit(self, changes: Changes) -> Fit:
        precision = changes.get("precision")
        subject = at_precision(self.subject, precision) if precision else self.subject
        return subject.fit_on(self.card, replace(self.settings, **changes))

    def remedy(self, kind: RemedyKind, changes: Changes) -> Remedy | None:
        """Returns these changes as a remedy if they make the model fit, or else None.

        A hybrid model may also need fewer sequences, so lower limits are tried with them.
        """
        fit = self.fit(changes)
        limits = [
            sequences
            for sequences in SEQUENCE_LIMITS
            if fit.block_gib and sequences < fit.max_sequences
        ]
        for tried in (changes, *(changes | {"max_num_seqs": limit} for limit in limits)):
            if (fit := self.fit(tried)).fits:
                return Remedy(kind, _describe_changes(self.subject, tried, fit), tried, fit)
        return None

    def first(self, kind: RemedyKind, choices: list[Changes]) -> Remedy | None:
        """Returns the first of the choices that makes the model fit."""
        return next(filter(None, (self.remedy(kind, changes) for changes in choices)), None)

    def shorter(self, kind: RemedyKind, changes: Changes) -> Remedy | None:
        """Returns these changes together with the longest shorter context that fits."""
        lengths = range(CONTEXT_STEP, self.fit({}).context, CONTEXT_STEP)

        def at(length: int) -> Remedy | None:
            return self.remedy(kind, changes | {"max_model_len": length})

        fitting = bisect_left(lengths, True, key=lambda length: at(length) is None)
        return at(lengths[fitting - 1]) if fitting else None


def remedies(subject: SizedModel, card: GpuMemory, settings: EngineSettings) -> list[Remedy]:
    """Returns the ways to make a model fit, any one of which is enough.

    The list is empty if the model fits as it is, or if nothing helps.
    """
    count = card.count_under(settings)
    settings = replace(settings, tensor_parallel_size=count)
    search = _RemedySearch(subject, card._replace(cards=None), settings)
    if search.fit({}).fits:
        return []
    counts = [gpus for gpus in CARD_COUNTS if gpus > count and subject.splits_over(gpus)]
    more_cards = [{"tensor_parallel_size": gpus} for gpus in counts]
    text_only, precisions, share = _possible_changes(search)
    narrow_cache = FP8_CACHE if subject.has_fp8_cache_on(card) else INT8_CACHE
    on_same_cards = [search.remedy("sequences", {})]
    if not any(on_same_cards):
        on_same_cards = [
            search.first("text only", text_only),
            search.first("precision", precisions),
            search.shorter("context", {}),
            search.remedy("KV cache", {KV_CACHE.name: narrow_cache}),
            search.first("share", share),
        ]
    all_changes = dict(ChainMap(*share, *precisions[-1:], *text_only))
    if not any(on_same_cards):
        on_same_cards = [
            search.remedy("several", all_changes) or search.shorter("several", all_changes)
        ]
    on_more_cards = search.first("cards", more_cards)
    if not (any(on_same_cards) or on_more_cards):
        on_more_cards = search.first("cards", [cards | all_changes for cards in more_cards])
    return [remedy for remedy in (*on_same_cards, on_more_cards) if remedy]


def would_fit(options: Sequence[Remedy]) -> str:
    """Words the remedies as a sentence. Returns "" if there are none."""
    return (
        f"It would fit with {', or with '.join(remedy.text for remedy in options)}."
        if options
        else ""
    )


def _possible_changes(search: _RemedySearch) -> tuple[list[Changes], list[Changes], list[Changes]]:
    """Returns the options for dropping encoders, narrowing the weights and using the whole card."""
    has_encoder = search.subject.shape.encoder_parameters and not search.fit({}).text_only
    return (
        [{"language_model_only": True}] if has_encoder else [],
        [{"precision": precision} for precision in _narrower_precisions(search.subject)],
        [{"gpu_memory_utilization": None}] if search.settings.gpu_memory_utilization else [],
    )


def _narrower_precisions(subject: SizedModel) -> list[Precision]:
    """Returns the available precisions below the model's own, widest first.

    vLLM can quantise 16-bit weights to FP8 as it loads them.
    """
    model = catalogue.find_model(subject.name)
    offered: set[Precision] = set(model.checkpoints) if model else {"int4"}
    if subject.precision == "16-bit":
        offered.add("fp8")
    return sorted(
        (precision for precision in offered if BITS[precision] < subject.bits - 1),
        key=lambda precision: -BITS[precision],
    )


def _describe_8_bit_cache(fit: Fit) -> str:
    needs_flashinfer = fit.card.is_ampere and fit.kv_cache_dtype == FP8_CACHE
    needs = f"; FP8 needs CUDA 12.8 or later, and {INT8_CACHE} does not" if needs_flashinfer else ""
    return f"an 8-bit KV cache (which can change answers{needs})"


def _describe_changes(subject: SizedModel, changes: Changes, fit: Fit) -> str:
    precision = PRECISION.trait(EngineSettings(precision=changes.get("precision")))
    if precision == "INT4" and not catalogue.find_model(subject.name):
        precision = "an INT4 checkpoint, if there is one"
    words = {
        "precision": precision or "",
        "language_model_only": "text only",
        "max_model_len": f"a context of {fit.context:,} tokens",
        "kv_cache_dtype": _describe_8_bit_cache(fit),
        "gpu_memory_utilization": "the memory share left unset",
        "tensor_parallel_size": fit.card.title,
        "max_num_seqs": f"at most {fit.max_sequences} sequences at once",
    }
    return " and ".join(words[name] for name in changes)
