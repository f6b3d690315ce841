"""The shape of a decoder, and the memory that follows from it."""

from typing import Literal

from msgspec import Struct

from bench.core.model_layers import Attention, Latent, Mixer, Mlp, Recurrent
from bench.core.setups import Precision

GIB = 2**30
BITS: dict[Precision, float] = {"int4": 4 + 20 / 128, "fp4": 4 + 8 / 16, "fp8": 8, "16-bit": 16}
"""For each weight. INT4 adds a scale and a zero point to each group of 128, and NVFP4 a scale to
each of 16."""

Kind = Literal["experts", "hybrid", "latent", "windows", "multimodal"]


class Shape(Struct, frozen=True):
    """The plain fields describe a dense decoder. `mixers` and `mlps` take over where given."""

    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    intermediate: int
    vocab: int
    context: int
    sliding_window: int | None = None
    sliding_layers: int = 0
    tied: bool = False
    mixers: tuple[Mixer, ...] = ()
    mlps: tuple[Mlp, ...] = ()
    encoder_parameters: int = 0
    """Of the parts that read images or sound."""
    image_tokens: int = 16_384
    """The most that an encoder makes of one image. Qwen's is the highest known."""
    layer_embedding: int = 0
    """The width of a further embedding that each layer looks up, as in the small Gemma 4s."""

    @property
    def mixer_groups(self) -> tuple[Mixer, ...]:
        if self.mixers:
            return self.mixers
        windows = (
            (self.layers - self.sliding_layers, None),
            (self.sliding_layers, self.sliding_window),
        )
        heads, kv_heads, head_dim = self.heads, self.kv_heads, self.head_dim
        return tuple(
            Attention(layers=n, heads=heads, kv_heads=kv_heads, head_dim=head_dim, window=window)
            for n, window in windows
            if n
        )

    @property
    def mlp_groups(self) -> tuple[Mlp, ...]:
        return self.mlps or (Mlp(layers=self.layers, width=self.intermediate),)

    @property
    def attending(self) -> list[Attention | Latent]:
        return [group for group in self.mixer_groups if not isinstance(group, Recurrent)]

    @property
    def recurrent(self) -> list[Recurrent]:
        return [group for group in self.mixer_groups if isinstance(group, Recurrent)]

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Empty for a plain dense decoder."""
        found: dict[Kind, object] = {
            "experts": self.experts,
            "hybrid": self.recurrent,
            "latent": any(isinstance(group, Latent) for group in self.mixers),
            "windows": any(group.window for group in self.attending),
            "multimodal": self.encoder_parameters,
        }
        return tuple(kind for kind, present in found.items() if present)

    @property
    def experts(self) -> int:
        return max(group.experts for group in self.mlp_groups)

    @property
    def experts_per_token(self) -> int:
        return max(group.per_token for group in self.mlp_groups)

    @property
    def kv_bytes_per_token(self) -> int:
        """In every layer that caches, in 16 bits, while the token is inside every window."""
        return sum(group.layers * group.token_bytes() for group in self.attending)

    def kv_bytes(self, tokens: float) -> float:
        """What a request of this length attends to. Its `state_bytes` come on top."""
        return sum(
            group.layers * group.token_bytes() * min(tokens, group.window or tokens)
            for group in self.attending
        )

    @property
    def state_bytes(self) -> int:
        """What the recurrent layers hold for each request, whatever its length."""
        return sum(group.layers * group.state_bytes for group in self.recurrent)

    @property
    def attention_width(self) -> int:
        """Heads times their size, over all layers. A pair of tokens costs four operations each."""
        return sum(group.layers * group.width for group in self.attending)

    @property
    def embedding_parameters(self) -> int:
        own = self.vocab * self.layers * self.layer_embedding
        return self.vocab * self.hidden * (1 if self.tied else 2) + own

    @property
    def lookup_parameters(self) -> int:
        """The embeddings of which a step reads only a few rows: all but the output layer."""
        return self.embedding_parameters - self.vocab * self.hidden

    @property
    def layer_parameters(self) -> int:
        """With every expert."""
        hidden = self.hidden
        mixers = sum(x.layers * sum(x.matrices(hidden).values()) for x in self.mixer_groups)
        mlps = sum(x.layers * (x.parameters(hidden) + x.experts * hidden) for x in self.mlp_groups)
        return mixers + mlps + 3 * self.layers * hidden * self.layer_embedding

    @property
    def expert_parameters(self) -> int:
        return sum(x.layers * x.parameters(self.hidden) for x in self.mlps if x.experts)

    def idle_parameters(self, tokens: float = 1) -> float:
        """Of the experts that no token of a step picks."""
        return sum(
            group.layers * group.parameters(self.hidden) * (1 - group.share_read(tokens))
            for group in self.mlps
        )

    @property
    def active_layer_parameters(self) -> int:
        """Those that one token is multiplied by."""
        return self.layer_parameters - round(self.idle_parameters())

    @property
    def resident_parameters(self) -> int:
        return self.embedding_parameters + self.layer_parameters + self.encoder_parameters

    @property
    def active_parameters(self) -> int:
        return self.embedding_parameters + self.active_layer_parameters

    def weight_bytes(self, bits: float) -> float:
        """Quantisation leaves the embeddings, the output layer and an encoder in 16 bits."""
        plain = self.embedding_parameters + self.encoder_parameters
        return 2 * plain + self.layer_parameters * bits / 8

    def read_bytes(self, bits: float, tokens: float = 1) -> float:
        """The weights that a step of so many tokens of text reads."""
        return self.weight_bytes(bits) - self.unread_bytes(bits, tokens)

    def unread_bytes(self, bits: float, tokens: float = 1) -> float:
        plain = self.lookup_parameters + self.encoder_parameters
        return 2 * plain + self.idle_parameters(tokens) * bits / 8

    def attention(self) -> str:
        grouped = self.kv_heads < self.heads
        kind = f"Grouped-query, {self.heads}:{self.kv_heads}" if grouped else "Multi-head"
        parts = ["Latent" if "latent" in self.kinds else kind]
        if window := max((group.window or 0 for group in self.attending), default=0):
            parts.append(f"{window:,}-token window")
        if recurrent := sum(group.layers for group in self.recurrent):
            parts.append(f"{recurrent} of {self.layers} layers recurrent")
        return ", ".join(parts)
