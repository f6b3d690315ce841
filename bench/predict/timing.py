"""Defines what the simulated engine is given: the costs of a step, and its scheduler's rules."""

from typing import NamedTuple

NONE = -1
"""Stands for no request, or no cache entry."""
ANY_SERVER = -1
"""A request's server, where the balancer is to choose the one with the fewest connections."""
NEXT_IN_ORDER, STOP = -2, -3
"""What may follow a request: the first one that is still unsent, or the end of all sending."""


class Timing(NamedTuple):
    """The costs of an engine step in seconds: `step_s`, plus the others for what the step holds."""

    step_s: float = 0.0
    prompt_token_s: float = 0.0
    """The cost of each prompt token that is read."""
    sequence_s: float = 0.0
    """The cost of each sequence that is given a token."""
    lag_s: float = 0.0
    """The delay outside the engine: the network and the stream."""
    batch_s: float = 0.0
    """Multiplied by the square root of the number decoding, as small batches are less efficient."""
    context_token_s: float = 0.0
    """The cost of each token in the context of a decoding sequence."""
    mixed_context_token_s: float = 0.0
    """The same in a step that also reads prompts, if it is higher there."""
    attention_s: float = 0.0
    """The cost of each pair of a prompt token and one before it."""
    weights_s: float = 0.0
    """The time to read the weights that every token uses."""
    weights_token_s: float = 0.0
    """Each token's arithmetic with those weights, which overlaps with reading them."""
    experts_s: float = 0.0
    """The time to read every expert. A step pays for the share that its tokens pick."""
    experts_token_s: float = 0.0
    """Each token's arithmetic with its experts, which overlaps with reading them."""
    launch_s: float = 0.0
    """The host's time to launch a step that only decodes. No such step is shorter."""
    prompt_launch_s: float = 0.0
    """The same for a step that reads prompts."""
    large_launch_s: float = 0.0
    """The same for one that also has more tokens than the largest CUDA graph."""
    tokenise_s: float = 0.0
    """The web server's time for each prompt token. It takes one request at a time."""

    def slowed(self, factor: float) -> "Timing":
        """Returns these timings, each multiplied by `factor`."""
        return Timing(*(seconds * factor for seconds in self))


class EngineRules(NamedTuple):
    """A server's limits and its model's layout, as the plain numbers that compiled code needs."""

    token_budget: int
    most_sequences: int
    room: int
    """The KV cache's tokens that are left beside the shared prefix."""
    shared: int
    """The tokens of the shared prefix that are cached."""
    state: int
    block: int
    history_share: float
    picked: float
    variety: float
    plans_ahead: bool
    arrival_gap_s: float
