"""Computes how much of vLLM's KV cache one request takes.

vLLM hands out the cache in pages, to equal groups of layers of one kind, so padding counts too.
"""

import math
from typing import NamedTuple

from bench.core.model_shape import Shape

BLOCK_TOKENS = 16
STATE_BLOCKS = 3
"""With prefix caching, vLLM keeps two states and a checkpoint for a request in each layer."""
SIMILAR_LAYER_COUNTS = 1.5


class CacheNeed(NamedTuple):
    """The cache that one request needs on each GPU."""

    request_bytes: float
    block_bytes: float | None = None
    """A hybrid model's block size. vLLM starts only if each running request can have a block."""


def need(shape: Shape, context: int, batch_tokens: int, gpus: int, kv_bits: int) -> CacheNeed:
    """Returns the cache that a request of `context` tokens needs on each GPU."""
    caching = [group for group in shape.attending if group.token_bytes()]
    counts = [group.layers for group in (*caching, *shape.recurrent)]
    # Each kind of layer is padded to whole groups of one size.
    group_size = max(counts) if max(counts) < SIMILAR_LAYER_COUNTS * min(counts) else min(counts)

    def padded(layers: int) -> int:
        return math.ceil(layers / group_size) * group_size

    if not shape.recurrent:
        # A sliding layer keeps its window and the two batches in flight.
        bytes_in_16_bits = 0
        for group in caching:
            tokens = min(context, (group.window or context) + 2 * batch_tokens)
            bytes_in_16_bits += padded(group.layers) * group.token_bytes(gpus) * tokens
        return CacheNeed(bytes_in_16_bits * kv_bits / 16)
    # A page of attention grows until it is as large as a recurrent layer's state.
    token_bytes = max(group.token_bytes(gpus) for group in caching) * kv_bits / 16
    state_bytes = max(group.state_bytes for group in shape.recurrent) / gpus
    page_tokens = BLOCK_TOKENS * math.ceil(state_bytes / token_bytes / BLOCK_TOKENS)
    pages = sum(padded(group.layers) for group in caching) * math.ceil(context / page_tokens)
    pages += sum(padded(group.layers) for group in shape.recurrent) * STATE_BLOCKS
    return CacheNeed(pages * page_tokens * token_bytes, group_size * page_tokens * token_bytes)
