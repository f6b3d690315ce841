"""Computes the least time that a GPU can take for one token of a model."""

from typing import NamedTuple

from bench.core import catalogue, hardware
from bench.core.model_shape import BITS
from bench.core.run import Run


class TokenFloor(NamedTuple):
    """The least time that a token can take: that of one read of the weights that it uses."""

    read_bytes: float
    bandwidth_gb_s: float
    has_experts: bool

    @property
    def ms(self) -> float:
        return self.read_bytes / self.bandwidth_gb_s / 1e6


def token_floor(run: Run) -> TokenFloor | None:
    """Returns the least time that a token can take, or None for an unknown model or card.

    Several cards are taken to share the reading of the weights perfectly.
    """
    model, cards = catalogue.find_model(run.model), hardware.of(run.setup)
    if not model or not cards or not (gpu := cards.gpu):
        return None
    # An unstated precision gets the benefit of the doubt. So does a model that is published in
    # FP4 alone, whose runs often state the precision of its activations.
    shape, precision = model.shape, run.setup.settings.precision or "int4"
    if precision == "fp4" or list(model.checkpoints) == ["fp4"]:
        read_bytes = shape.read_bytes(16) / 4  # NVFP4 can take in the output layer too
    else:
        read_bytes = shape.read_bytes(BITS[precision])
    return TokenFloor(read_bytes, gpu.bandwidth_gb_s * cards.count, bool(shape.experts))
