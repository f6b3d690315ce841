"""What would make a model fit. Each remedy has been through the fit itself."""

from bisect import bisect_left
from collections import ChainMap
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from bench.core import catalogue
from bench.core.model_shape import BITS
from bench.core.setups import FP8_CACHE, INT8_CACHE, KV_CACHE, PRECISION, EngineSettings, Precision
from bench.memory.fit import Fit, GpuMemory
from bench.memory.subject import Subject, at_precision

CONTEXT_STEP = 1024
SEQUENCE_LIMITS = (512, 256, 128, 64, 32, 16, 8, 4, 2, 1)
CARD_COUNTS = (2, 4, 8)

Changes = dict[str, Any]
Kind = Literal[
    "sequences", "text only", "precision", "context", "KV cache", "share", "several", "cards"
]


class Remedy(NamedTuple):
    kind: Kind
    text: str
    """To follow "It would fit with", such as "INT4" or "2 × RTX 3090"."""
    changes: Changes
    """To the engine's settings."""
    fit: Fit


class _Question(NamedTuple):
    subject: Subject
    card: GpuMemory
    settings: EngineSettings

    def fit(self, changes: Changes) -> Fit:
        precision = changes.get("precision")
        subject = at_precision(self.subject, precision) if precision else self.subject
        return subject.on(self.card, replace(self.settings, **changes))

    def remedy(self, kind: Kind, changes: Changes) -> Remedy | None:
        """A hybrid may also need fewer sequences, whatever else is changed."""
        fit = self.fit(changes)
        limits = [n for n in SEQUENCE_LIMITS if fit.block_gib and n < fit.max_sequences]
        for tried in (changes, *(changes | {"max_num_seqs": limit} for limit in limits)):
            if (fit := self.fit(tried)).fits:
                return Remedy(kind, _worded(self.subject, tried, fit), tried, fit)
        return None

    def first(self, kind: Kind, choices: list[Changes]) -> Remedy | None:
        return next(filter(None, (self.remedy(kind, changes) for changes in choices)), None)

    def shorter(self, kind: Kind, changes: Changes) -> Remedy | None:
        """With the longest context that fits."""
        lengths = range(CONTEXT_STEP, self.fit({}).context, CONTEXT_STEP)

        def at(length: int) -> Remedy | None:
            return self.remedy(kind, changes | {"max_model_len": length})

        fitting = bisect_left(lengths, True, key=lambda length: at(length) is None)
        return at(lengths[fitting - 1]) if fitting else None


def remedies(subject: Subject, card: GpuMemory, settings: EngineSettings) -> list[Remedy]:
    """Any one of them is enough. Empty if the model fits as it is, or if nothing helps."""
    count = card.count_under(settings)
    settings = replace(settings, tensor_parallel_size=count)
    asked = _Question(subject, card._replace(cards=None), settings)
    if asked.fit({}).fits:
        return []
    counts = [n for n in CARD_COUNTS if n > count and subject.splits_over(n)]
    more_cards = [{"tensor_parallel_size": n} for n in counts]
    text_only, precisions, share = _levers(asked)
    narrow_cache = FP8_CACHE if subject.has_fp8_cache_on(card) else INT8_CACHE
    here = [asked.remedy("sequences", {})]
    if not any(here):
        here = [
            asked.first("text only", text_only),
            asked.first("precision", precisions),
            asked.shorter("context", {}),
            asked.remedy("KV cache", {KV_CACHE.name: narrow_cache}),
            asked.first("share", share),
        ]
    together = dict(ChainMap(*share, *precisions[-1:], *text_only))
    if not any(here):
        here = [asked.remedy("several", together) or asked.shorter("several", together)]
    spread = asked.first("cards", more_cards)
    if not (any(here) or spread):
        spread = asked.first("cards", [cards | together for cards in more_cards])
    return [remedy for remedy in (*here, spread) if remedy]


def would_fit(found: Sequence[Remedy]) -> str:
    """The remedies as a sentence, or nothing if there are none."""
    return f"It would fit with {'; or '.join(x.text for x in found)}." if found else ""


def _levers(asked: _Question) -> tuple[list[Changes], list[Changes], list[Changes]]:
    """The changes that are open: to text only, to a narrower precision, and to the whole card."""
    has_encoder = asked.subject.shape.encoder_parameters and not asked.fit({}).text_only
    return (
        [{"language_model_only": True}] if has_encoder else [],
        [{"precision": precision} for precision in _narrower(asked.subject)],
        [{"gpu_memory_utilization": None}] if asked.settings.gpu_memory_utilization else [],
    )


def _narrower(subject: Subject) -> list[Precision]:
    """Widest first. vLLM can quantise 16-bit weights to FP8 as it loads them."""
    model = catalogue.find_model(subject.name)
    offered: set[Precision] = set(model.checkpoints) if model else {"int4"}
    if subject.precision == "16-bit":
        offered.add("fp8")
    return sorted((x for x in offered if BITS[x] < subject.bits - 1), key=lambda x: -BITS[x])


def _narrow_cache(fit: Fit) -> str:
    needs_flashinfer = fit.card.is_ampere and fit.kv_cache_dtype == FP8_CACHE
    needs = f" with CUDA 12.8 or later, or else {INT8_CACHE}" if needs_flashinfer else ""
    return (
        f"an 8-bit KV cache, which can change answers ({KV_CACHE.flag} {fit.kv_cache_dtype}{needs})"
    )


def _worded(subject: Subject, changes: Changes, fit: Fit) -> str:
    precision = PRECISION.trait(EngineSettings(precision=changes.get("precision")))
    if precision == "INT4" and not catalogue.find_model(subject.name):
        precision = "an INT4 checkpoint, if there is one"
    words = {
        "precision": precision or "",
        "language_model_only": "text only (--language-model-only)",
        "max_model_len": f"a context of {fit.context:,} tokens",
        "kv_cache_dtype": _narrow_cache(fit),
        "gpu_memory_utilization": "the memory share left unset",
        "tensor_parallel_size": fit.card.title,
        "max_num_seqs": f"--max-num-seqs {fit.max_sequences}",
    }
    return " and ".join(words[name] for name in changes)
