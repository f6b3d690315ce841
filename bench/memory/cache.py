"""What one request takes of vLLM's KV cache, which hands out pages to groups of like layers."""

import math
from typing import NamedTuple

from bench.core.model_shape import Shape

BLOCK_TOKENS = 16
STATE_BLOCKS = 3
"""With prefix caching, vLLM keeps two states and a checkpoint for a request in each layer."""
NEARLY_AS_MANY = 1.5


class Need(NamedTuple):
    request_bytes: float
    block_bytes: float | None = None
    """Of a hybrid, whose every running request must have a block before vLLM starts."""


def need(shape: Shape, context: int, batch_tokens: int, gpus: int, kv_bits: int) -> Need:
    """On each GPU."""
    caching = [group for group in shape.attending if group.token_bytes()]
    counts = [group.layers for group in (*caching, *shape.recurrent)]
    # Each kind of layer is padded to whole groups of one size.
    size = max(counts) if max(counts) < NEARLY_AS_MANY * min(counts) else min(counts)

    def padded(layers: int) -> int:
        return math.ceil(layers / size) * size

    if not shape.recurrent:
        # A sliding layer keeps its window and the two batches in flight.
        held = (min(context, (x.window or context) + 2 * batch_tokens) for x in caching)
        layers = zip(caching, held, strict=True)
        return Need(
            sum(padded(x.layers) * x.token_bytes(gpus) * n for x, n in layers) * kv_bits / 16
        )
    # A page of attention grows until it is as large as a recurrent layer's state.
    token_bytes = max(group.token_bytes(gpus) for group in caching) * kv_bits / 16
    state_bytes = max(group.state_bytes for group in shape.recurrent) / gpus
    page_tokens = BLOCK_TOKENS * math.ceil(state_bytes / token_bytes / BLOCK_TOKENS)
    pages = sum(padded(group.layers) for group in caching) * math.ceil(context / page_tokens)
    pages += sum(padded(group.layers) for group in shape.recurrent) * STATE_BLOCKS
    return Need(pages * page_tokens * token_bytes, size * page_tokens * token_bytes)
