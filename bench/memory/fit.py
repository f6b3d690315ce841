"""Computes how vLLM divides a GPU's memory between weights, overhead and the KV cache."""

import math
import re
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.hardware import Gpu
from bench.core.model_shape import GIB, Shape
from bench.core.setups import EngineSettings
from bench.memory import cache
from bench.memory.cache import BLOCK_TOKENS

DEFAULT_SHARE = 1.0
MARGIN_GIB = 1.0
MARGIN_OF_PEAK = 0.75
"""The vLLM that Sizeup installs takes a card's free memory, less the larger of these two."""
FALLBACK_SHARE = 0.92
"""The share that vLLM takes before version 0.34, or with a driver that lacks virtual memory."""
UNSTATED_SHARE = 0.9
"""The share that is assumed for a run that gives none. It was vLLM's default for years."""
DEFAULT_CONTEXT = 4096
# These come from the start-up logs that benchmarks/memory_fit.py marks as fitted.
BYTES_PER_LOGIT = 14
RUNTIME_GIB = 0.1
LARGE_CARD_RUNTIME_GIB = 0.44
PARALLEL_RUNTIME_GIB = 1.8
CUDA_GRAPHS_GIB = 0.8
"""The most that CUDA graphs take on a small card. Fewer sequences or a dense model take less."""
LEAST_GRAPHS_GIB, UNUSUAL_GRAPHS_GIB = 0.1, 0.25
WORKSPACE_GIB = 0.2
CUDA_CONTEXT_GIB = 0.4
BYTES_PER_IMAGE_TOKEN = 125_000


class Batching(NamedTuple):
    """vLLM's limits on the tokens and the sequences in one engine step."""

    tokens: int
    sequences: int

    def under(self, settings: EngineSettings) -> "Batching":
        """Returns these limits as the settings change them. Each sequence needs a token a step."""
        sequences = settings.max_num_seqs or self.sequences
        tokens = settings.max_num_batched_tokens or max(self.tokens, sequences)
        return Batching(tokens, min(sequences, tokens))


SMALL_CARD, LARGE_CARD, CPU = Batching(2048, 256), Batching(8192, 1024), Batching(2048, 128)


class GpuMemory(NamedTuple):
    """What the memory fit needs to know of a server's cards."""

    name: str
    usable_gib: float
    capability: float | None = None
    cards: int | None = None
    """None leaves the number to tensor parallelism."""

    @classmethod
    def of(cls, gpu: Gpu, cards: int | None = None) -> "GpuMemory":
        return cls(gpu.name, gpu.usable_gib, gpu.capability, cards)

    @property
    def title(self) -> str:
        return f"{self.cards} × {self.name}" if (self.cards or 1) > 1 else self.name

    @property
    def batching(self) -> Batching:
        """The default batch limits of `vllm serve` on this card."""
        return LARGE_CARD if self.usable_gib >= 70 and "A100" not in self.name else SMALL_CARD

    @property
    def is_ampere(self) -> bool:
        """Whether it is an Ampere card (RTX 3090, A10G, A100), which cannot compute in FP8."""
        if self.capability:
            return 8 <= self.capability < 8.9
        return bool(re.search(r"\b(30[5-9]0|A\d+G?)\b", self.name))

    def check_count(self, stated: int | None) -> None:
        """Raises `InputError` if a stated tensor parallel size contradicts the number of cards."""
        if self.cards and stated not in (None, self.cards):
            raise InputError(
                f"{self.cards} × {self.name} contradicts a tensor parallel size of {stated}. "
                "Give the number of cards once."
            )

    def count_under(self, settings: EngineSettings) -> int:
        """Returns the number of cards that one server uses with these settings.

        A tensor parallel size of 1 is also the default, so the hardware's count overrides it.
        """
        asked = settings.tensor_parallel_size
        self.check_count(asked if asked > 1 else None)
        return self.cards or asked


class Fit(Struct, frozen=True, kw_only=True):
    """How one model uses a GPU's memory, and whether it fits. Sizes are for each GPU.

    `room_gib` and `kv_tokens_after_graphs` are the cache of a first start on the vLLM that Sizeup
    installs. `kv_gib` and `kv_tokens` come before CUDA graphs, as vLLM logged them until 0.20.
    """

    card: GpuMemory
    share: float
    """The share of the card's memory that vLLM may take."""
    context: int
    weights_gib: float
    overhead_gib: float
    request_gib: float
    """The KV cache that one request of the full context needs."""
    margin_gib: float = 0.0
    """The memory that vLLM leaves free, whatever the share."""
    kv_bits: int = 16
    kv_cache_dtype: str | None = None
    start_gib: float = CUDA_GRAPHS_GIB
    """What a first start needs beyond the overhead: CUDA graphs, and the peak of compiling."""
    compile_gib: float = 0.0
    """The memory for compiling, which later starts do not need."""
    peak_gib: float = 0.0
    reserve_gib: float = 0.0
    """What CUDA itself and a margin for a high peak take from a share near 1."""
    max_sequences: int = SMALL_CARD.sequences
    block_gib: float | None = None
    """The size of a cache block, for a hybrid model only."""
    least_capability: float = 0.0
    text_only: bool = False
    sure_share: float = 1.0
    """The smallest share that vLLM may end up with, if it is left to choose."""

    @property
    def allowed_gib(self) -> float:
        """The memory that vLLM may use."""
        return min(self.share * self.card.usable_gib, self.card.usable_gib - self.margin_gib)

    @property
    def kv_gib(self) -> float:
        return max(0.0, self.allowed_gib - self.weights_gib - self.overhead_gib)

    @property
    def kv_tokens(self) -> int:
        return self._tokens(self.kv_gib)

    @property
    def all_overhead_gib(self) -> float:
        return self.overhead_gib + self.start_gib + self.reserve_gib

    @property
    def room_gib(self) -> float:
        return max(0.0, self.allowed_gib - self.weights_gib - self.all_overhead_gib)

    @property
    def kv_tokens_after_graphs(self) -> int:
        return self._tokens(self.room_gib)

    @property
    def sequences(self) -> int:
        """How many requests of the full context the KV cache holds at once."""
        return math.floor(self.room_gib / self.request_gib)

    @property
    def needed_gib(self) -> float:
        return self.weights_gib + self.all_overhead_gib + self.request_gib

    @property
    def has_room(self) -> bool:
        """Whether one request of the full context has room. vLLM refuses to start otherwise."""
        return self.spare_gib >= 0

    @property
    def spare_gib(self) -> float:
        """The memory left after one request, at the smallest share. It is negative if short."""
        sure_gib = self.sure_share * self.card.usable_gib + self.reserve_gib
        return min(self.allowed_gib, sure_gib) - self.needed_gib

    @property
    def blocks(self) -> int | None:
        """The number of a hybrid model's cache blocks. vLLM counts them before its margin."""
        usable = self.card.usable_gib
        budget = min(self.share * usable, usable - CUDA_CONTEXT_GIB)
        spare = budget - self.weights_gib - self.overhead_gib - self.start_gib
        return max(0, math.floor(spare / self.block_gib)) if self.block_gib else None

    @property
    def has_blocks(self) -> bool:
        """Whether there is a block for each sequence, as a hybrid model needs in order to start."""
        return self.blocks is None or self.blocks >= self.max_sequences

    @property
    def card_runs_it(self) -> bool:
        """Whether the card is new enough for the weights' format. An unknown card passes."""
        return self.card.capability is None or self.card.capability >= self.least_capability

    @property
    def fits(self) -> bool:
        return self.has_room and self.has_blocks and self.card_runs_it

    def _tokens(self, gib: float) -> int:
        return int(gib / self.request_gib * self.context) // BLOCK_TOKENS * BLOCK_TOKENS


def fit_memory(
    shape: Shape, weight_bytes: float, card: GpuMemory, settings: EngineSettings, kv_bits: int = 16
) -> Fit:
    """Returns how a model fits, at the settings' memory share or else `UNSTATED_SHARE`.

    `kv_bits` are the checkpoint's own, which the settings may overrule.
    """
    kv_bits = settings.kv_bits(kv_bits)
    context = settings.max_model_len or min(DEFAULT_CONTEXT, shape.context)
    batching, gpus = card.batching.under(settings), card.count_under(settings)
    sequences = batching.sequences
    # vLLM measures the peak of a full batch's forward pass, and of encoding the largest image.
    width = max(mlp.width * max(1, mlp.per_token) for mlp in shape.mlp_groups)
    forward_bytes = batching.tokens * (6 * width / gpus + 8 * shape.hidden)
    if shape.encoder_parameters and not settings.language_model_only:
        forward_bytes = max(forward_bytes, shape.image_tokens * BYTES_PER_IMAGE_TOKEN)
    # Older versions also sampled for every sequence at once.
    older_peak_gib = max(forward_bytes, sequences * shape.vocab * BYTES_PER_LOGIT) / GIB
    # On a first start the peak includes compiling, which comes to the size of the embeddings.
    peak_gib = max(forward_bytes, 2 * shape.vocab * shape.hidden / gpus) / GIB
    runtime_gib = LARGE_CARD_RUNTIME_GIB if card.batching is LARGE_CARD else RUNTIME_GIB
    parallel_gib = PARALLEL_RUNTIME_GIB if gpus > 1 else 0.0
    start_gib = peak_gib - older_peak_gib + WORKSPACE_GIB + _graphs_gib(shape, sequences)
    need = cache.need(shape, context, batching.tokens, gpus, kv_bits)
    return Fit(
        card=card._replace(cards=gpus),
        share=settings.gpu_memory_utilization or UNSTATED_SHARE,
        context=context,
        weights_gib=weight_bytes / gpus / GIB,
        overhead_gib=older_peak_gib + runtime_gib + parallel_gib,
        request_gib=need.request_bytes / GIB,
        kv_bits=kv_bits,
        kv_cache_dtype=settings.kv_cache_dtype,
        start_gib=max(0.0, start_gib),
        compile_gib=peak_gib - forward_bytes / GIB,
        peak_gib=peak_gib,
        max_sequences=sequences,
        text_only=settings.language_model_only,
        block_gib=need.block_bytes and need.block_bytes / GIB,
    )


def fit_on_own_engine(
    shape: Shape, weight_bytes: float, card: GpuMemory, settings: EngineSettings, kv_bits: int = 16
) -> Fit:
    """Returns how a model fits on the vLLM that Sizeup installs, on an otherwise idle card."""
    fit = fit_memory(shape, weight_bytes, card, settings, kv_bits)
    chosen = settings.gpu_memory_utilization
    share, sure_share = chosen or DEFAULT_SHARE, chosen or FALLBACK_SHARE
    fit = replace(fit, share=share, sure_share=sure_share, margin_gib=MARGIN_GIB)
    free_gib = card.usable_gib - CUDA_CONTEXT_GIB - max(MARGIN_GIB, MARGIN_OF_PEAK * fit.peak_gib)
    return replace(fit, reserve_gib=max(0.0, fit.allowed_gib - free_gib))


def _graphs_gib(shape: Shape, sequences: int) -> float:
    """Estimates the memory for CUDA graphs.

    vLLM captures them for batches of up to twice the sequences, and at most 512.
    """
    growing_gib = CUDA_GRAPHS_GIB - LEAST_GRAPHS_GIB - UNUSUAL_GRAPHS_GIB
    captured = min(1, sequences / SMALL_CARD.sequences)
    unusual_gib = UNUSUAL_GRAPHS_GIB if shape.kinds else 0.0
    return LEAST_GRAPHS_GIB + growing_gib * captured + unusual_gib
