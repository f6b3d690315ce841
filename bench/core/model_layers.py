"""Describes the kinds of layer in a language model, with their parameter counts and cache sizes.

Each `matrices` method gives the parameters of one layer by the names that checkpoints use, since
those are what a quantisation's list of exceptions matches. Norms and biases add under 0.1%, and are
left out.
"""

import math

from msgspec import Struct

VALUE_BYTES = 2


class LayerGroup(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A number of layers that all have the same shape."""

    layers: int = 1


class Attention(LayerGroup, frozen=True, kw_only=True, tag_field="kind", tag="attention"):
    """Ordinary attention layers, over the whole context or over a sliding window."""

    heads: int
    kv_heads: int
    head_dim: int
    window: int | None = None
    gated: bool = False
    """Whether the query matrix also makes a gate for the output."""
    keys_as_values: bool = False
    """Whether one matrix makes both the keys and the values. vLLM still caches both."""
    borrows_cache: bool = False
    """Whether it reads an earlier layer's keys and values, and so caches none of its own."""

    def matrices(self, hidden: int) -> dict[str, int]:
        query, key = (hidden * heads * self.head_dim for heads in (self.heads, self.kv_heads))
        return {
            "self_attn.q_proj": query * (2 if self.gated else 1),
            "self_attn.k_proj": key,
            "self_attn.v_proj": 0 if self.keys_as_values else key,
            "self_attn.o_proj": query,
        }

    def token_bytes(self, gpus: int = 1) -> int:
        """Returns the size of one token's 16-bit KV cache, in one layer on one GPU."""
        heads = 0 if self.borrows_cache else math.ceil(self.kv_heads / gpus)
        return 2 * heads * self.head_dim * VALUE_BYTES

    @property
    def width(self) -> int:
        return self.heads * self.head_dim


class Latent(LayerGroup, frozen=True, kw_only=True, tag_field="kind", tag="latent"):
    """Latent attention layers, which cache one compressed vector for all heads, as in DeepSeek."""

    heads: int
    kv_rank: int
    rope_dim: int
    nope_dim: int
    value_dim: int
    query_rank: int | None = None

    def matrices(self, hidden: int) -> dict[str, int]:
        query, rank = self.heads * (self.nope_dim + self.rope_dim), self.query_rank
        queries = (
            {"self_attn.q_a_proj": hidden * rank, "self_attn.q_b_proj": rank * query}
            if rank
            else {"self_attn.q_proj": hidden * query}
        )
        return queries | {
            "self_attn.kv_a_proj_with_mqa": hidden * (self.kv_rank + self.rope_dim),
            "self_attn.kv_b_proj": self.kv_rank * self.heads * (self.nope_dim + self.value_dim),
            "self_attn.o_proj": self.heads * self.value_dim * hidden,
        }

    def token_bytes(self, gpus: int = 1) -> int:
        """Returns the size of one token's cache in one layer. Every GPU keeps the whole vector."""
        return (self.kv_rank + self.rope_dim) * VALUE_BYTES

    @property
    def width(self) -> int:
        return self.heads * (self.nope_dim + self.rope_dim + self.value_dim) // 2

    @property
    def window(self) -> None:
        return None


class Recurrent(LayerGroup, frozen=True, kw_only=True, tag_field="kind", tag="recurrent"):
    """Linear attention or Mamba 2 layers, which keep a fixed-size state and no growing cache.

    For Mamba 2 the key heads are its groups, and `key_dim` is its state size.
    """

    key_heads: int
    key_dim: int
    value_heads: int
    value_dim: int
    kernel: int = 4
    state_bits: int = 16

    def matrices(self, hidden: int) -> dict[str, int]:
        values = self.value_heads * self.value_dim
        return {
            "linear_attn.in_proj_qkv": hidden * self._convolved,
            "linear_attn.in_proj_z": hidden * values,
            "linear_attn.in_proj_a": hidden * self.value_heads,
            "linear_attn.in_proj_b": hidden * self.value_heads,
            "linear_attn.out_proj": values * hidden,
        }

    @property
    def state_bytes(self) -> int:
        """The size of one request's state in one layer."""
        state = self.value_heads * self.value_dim * self.key_dim * self.state_bits // 8
        return state + self._convolved * (self.kernel - 1) * VALUE_BYTES

    @property
    def _convolved(self) -> int:
        return 2 * self.key_heads * self.key_dim + self.value_heads * self.value_dim


class Mlp(LayerGroup, frozen=True, kw_only=True):
    """Feed-forward layers, either dense or with routed experts.

    Shared experts are described as a dense group beside the routed one.
    """

    width: int
    experts: int = 0
    per_token: int = 0
    """The number of experts that each token is routed to."""
    gated: bool = True

    def parameters(self, hidden: int) -> int:
        """Returns the number of parameters in one layer, without its router."""
        return (3 if self.gated else 2) * hidden * self.width * max(1, self.experts)

    def share_read(self, tokens: float) -> float:
        """Returns the share of its weights that a step reads, if tokens pick experts evenly."""
        return 1 - (1 - self.per_token / self.experts) ** tokens if self.experts else 1.0


Mixer = Attention | Latent | Recurrent
"""The part of a layer that mixes information between tokens."""
