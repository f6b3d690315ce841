"""Summarises how experts, sliding windows and recurrent layers change a model's simulated costs."""

import math
from typing import NamedTuple

import numpy as np

from bench.core.model_shape import Shape
from bench.core.request_records import Floats
from bench.memory.cache import BLOCK_TOKENS


class Layout(NamedTuple):
    """What the simulator needs to know of a model's layers. The defaults are a dense decoder's.

    Cache space is counted in tokens, where one token is cached by every attention layer.
    """

    picked: float = 0.0
    """The share of the experts that one token picks."""
    variety: float = 1.0
    """Tokens favour the same experts, so n tokens pick as many as n ** variety would at random."""
    window: int = 0
    windowed_cache: float = 0.0
    """The share of a token's KV bytes that is in layers with the window."""
    windowed_attention: float = 0.0
    state_tokens: int = 0
    """The cache space that each request takes, whatever its length."""
    block: int = 1
    """The tokens in a cache block. Prefixes are cached in whole blocks, and a hybrid's are large.
    """

    def experts_read(self, tokens: float) -> float:
        """Returns the share of the experts that a step of so many tokens reads."""
        return float(1 - (1 - self.picked) ** tokens**self.variety)

    def held(self, tokens: float) -> float:
        """Returns the cache space that a request of this length takes."""
        return tokens - self.windowed_cache * max(0.0, tokens - self.window) + self.state_tokens

    def cache_share(self, prompts: Floats, answers: Floats) -> float:
        """Returns the share of these requests' contexts that the windows keep while they decode."""
        ends = prompts + answers
        lost = self._squares_beyond_window(ends) - self._squares_beyond_window(prompts)
        return 1 - self.windowed_cache * lost / float((ends**2 - prompts**2).sum())

    def attention_share(self, prompts: Floats) -> float:
        """Returns the share of these prompts' pairs of tokens that fall inside the windows."""
        return 1 - self.windowed_attention * self._squares_beyond_window(prompts) / float(
            (prompts**2).sum()
        )

    def _squares_beyond_window(self, lengths: Floats) -> float:
        return float((np.maximum(0, lengths - self.window) ** 2).sum())


DENSE = Layout()


def token_bytes(shape: Shape, cards: int = 1, kv_bits: int = 16) -> float:
    """Returns the size of one token's KV cache on each card.

    With more cards than KV heads, the heads are copied.
    """
    return sum(group.layers * group.token_bytes(cards) for group in shape.attending) * kv_bits / 16


def layout_of(shape: Shape, cards: int = 1, kv_bits: int = 16, variety: float = 1.0) -> Layout:
    """Returns the layout of a model that is split over so many cards."""
    windowed = [group for group in shape.attending if group.window]
    bytes_per_token = token_bytes(shape, cards)
    layout = Layout(shape.experts_per_token / max(1, shape.experts), variety)
    if windowed:
        layout = layout._replace(
            window=max(group.window or 0 for group in windowed),
            windowed_cache=sum(group.layers * group.token_bytes(cards) for group in windowed)
            / bytes_per_token,
            windowed_attention=sum(group.layers * group.width for group in windowed)
            / shape.attention_width,
        )
    if not shape.recurrent:
        return layout
    state_tokens = shape.state_bytes / cards / token_bytes(shape, cards, kv_bits)
    recurrent = sum(group.layers for group in shape.recurrent)
    attending = sum(group.layers for group in shape.attending)
    # vLLM makes a block of attention as large as one recurrent layer's state.
    block = BLOCK_TOKENS * math.ceil(state_tokens * attending / recurrent / BLOCK_TOKENS)
    # A request's last block is half empty on average.
    return layout._replace(state_tokens=round(state_tokens + block / 2), block=block)
