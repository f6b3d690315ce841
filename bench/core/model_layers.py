"""Groups of like layers, from which a model's shape is put together.

`matrices` gives the parameters of one layer, by the names that checkpoints use, since those are
what a quantisation's list of exceptions matches. Norms and biases add under 0.1%.
"""

import math

from msgspec import Struct

VALUE_BYTES = 2


class Group(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    layers: int = 1


class Attention(Group, frozen=True, kw_only=True, tag_field="kind", tag="attention"):
    """Over the whole context, or over a sliding window."""

    heads: int
    kv_heads: int
    head_dim: int
    window: int | None = None
    gated: bool = False
    """The query's matrix also makes a gate for the output."""
    keys_as_values: bool = False
    """One matrix makes both. vLLM still caches both."""
    borrows_cache: bool = False
    """Reads an earlier layer's keys and values."""

    def matrices(self, hidden: int) -> dict[str, int]:
        query, key = (hidden * heads * self.head_dim for heads in (self.heads, self.kv_heads))
        return {
            "self_attn.q_proj": query * (2 if self.gated else 1),
            "self_attn.k_proj": key,
            "self_attn.v_proj": 0 if self.keys_as_values else key,
            "self_attn.o_proj": query,
        }

    def token_bytes(self, gpus: int = 1) -> int:
        """In one layer on one GPU, in 16 bits."""
        heads = 0 if self.borrows_cache else math.ceil(self.kv_heads / gpus)
        return 2 * heads * self.head_dim * VALUE_BYTES

    @property
    def width(self) -> int:
        return self.heads * self.head_dim


class Latent(Group, frozen=True, kw_only=True, tag_field="kind", tag="latent"):
    """Caches one compressed vector for all heads, as DeepSeek does."""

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
        """Every GPU keeps the whole vector."""
        return (self.kv_rank + self.rope_dim) * VALUE_BYTES

    @property
    def width(self) -> int:
        return self.heads * (self.nope_dim + self.rope_dim + self.value_dim) // 2

    @property
    def window(self) -> None:
        return None


class Recurrent(Group, frozen=True, kw_only=True, tag_field="kind", tag="recurrent"):
    """Linear attention or Mamba 2: a state of fixed size in place of a cache that grows.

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
        """For one request in one layer."""
        state = self.value_heads * self.value_dim * self.key_dim * self.state_bits // 8
        return state + self._convolved * (self.kernel - 1) * VALUE_BYTES

    @property
    def _convolved(self) -> int:
        return 2 * self.key_heads * self.key_dim + self.value_heads * self.value_dim


class Mlp(Group, frozen=True, kw_only=True):
    """Dense, or routed experts. Shared experts are a dense group beside the routed one."""

    width: int
    experts: int = 0
    per_token: int = 0
    gated: bool = True

    def parameters(self, hidden: int) -> int:
        """Of one layer, less its router."""
        return (3 if self.gated else 2) * hidden * self.width * max(1, self.experts)

    def share_read(self, tokens: float) -> float:
        """Of its weights, in a step of so many tokens, if each picks its experts evenly."""
        return 1 - (1 - self.per_token / self.experts) ** tokens if self.experts else 1.0


Mixer = Attention | Latent | Recurrent
