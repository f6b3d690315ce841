"""How a model's layers bend its costs: experts, sliding windows and recurrent state."""

import math
from typing import NamedTuple

import numpy as np

from bench.core.model_shape import Shape
from bench.core.request_records import Floats
from bench.memory.cache import BLOCK_TOKENS


class Layout(NamedTuple):
    """The defaults are a dense decoder's. Room is counted in tokens that every layer caches."""

    picked: float = 0.0
    """The share of the experts that one token picks."""
    variety: float = 1.0
    """Tokens favour the same experts, so n of them pick as n to this power would at random."""
    window: int = 0
    windowed_cache: float = 0.0
    """The share of a token's KV bytes that is in layers with the window."""
    windowed_attention: float = 0.0
    state_tokens: int = 0
    """The room that each request takes whatever its length."""
    block: int = 1
    """A prefix is found cached only in whole blocks, which a hybrid makes as large as its state."""

    def experts_read(self, tokens: float) -> float:
        """The share of them, in a step of so many tokens."""
        return float(1 - (1 - self.picked) ** tokens**self.variety)

    def held(self, tokens: float) -> float:
        """The room that a request of this length takes."""
        return tokens - self.windowed_cache * max(0.0, tokens - self.window) + self.state_tokens

    def cache_share(self, prompts: Floats, answers: Floats) -> float:
        """Of these requests' contexts while they decode, the share that the windows keep."""
        ends = prompts + answers
        lost = self._beyond(ends) - self._beyond(prompts)
        return 1 - self.windowed_cache * lost / float((ends**2 - prompts**2).sum())

    def attention_share(self, prompts: Floats) -> float:
        """Of the pairs of tokens in these prompts, the share that the windows keep."""
        return 1 - self.windowed_attention * self._beyond(prompts) / float((prompts**2).sum())

    def _beyond(self, lengths: Floats) -> float:
        return float((np.maximum(0, lengths - self.window) ** 2).sum())


DENSE = Layout()


def token_bytes(shape: Shape, cards: int = 1, kv_bits: int = 16) -> float:
    """Of one token's cache on each card. KV heads that do not go round are copied."""
    return sum(x.layers * x.token_bytes(cards) for x in shape.attending) * kv_bits / 16


def layout_of(shape: Shape, cards: int = 1, kv_bits: int = 16, variety: float = 1.0) -> Layout:
    windowed, cached = [x for x in shape.attending if x.window], token_bytes(shape, cards)
    layout = Layout(shape.experts_per_token / max(1, shape.experts), variety)
    if windowed:
        layout = layout._replace(
            window=max(x.window or 0 for x in windowed),
            windowed_cache=sum(x.layers * x.token_bytes(cards) for x in windowed) / cached,
            windowed_attention=sum(x.layers * x.width for x in windowed) / shape.attention_width,
        )
    if not shape.recurrent:
        return layout
    state = shape.state_bytes / cards / token_bytes(shape, cards, kv_bits)
    recurrent, attending = (sum(x.layers for x in of) for of in (shape.recurrent, shape.attending))
    block = BLOCK_TOKENS * math.ceil(state * attending / recurrent / BLOCK_TOKENS)
    # A request's last block is half empty on average.
    return layout._replace(state_tokens=round(state + block / 2), block=block)
