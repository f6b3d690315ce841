"""Defines the ways in which calibration turns a few fitted values into a server's timings.

Where the model and the card are known, it rescales the parts of the rough estimate. Any other
server, such as a CPU or another engine, gets timings that are free to take any value. A server that
was only seen under light load may also get the timings of some unknown GPU.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bench.core.request_records import Floats, Records
from bench.memory.subject import SizedModel
from bench.predict.roofline import common_bytes
from bench.predict.simulator import Requests, SimulatedServer
from bench.predict.timing import Timing

READING_SHARE = 0.4
"""Roughly the share of a mixture of experts' fixed step time that goes on reading, not kernels."""
MACHINE_SPREAD = 0.5
"""The standard deviation of a machine's log speed about its rough estimate."""
PARTS = {
    ("step_s", "weights_s"): 0.12,
    ("prompt_token_s", "weights_token_s", "experts_token_s", "attention_s"): 0.15,
    ("context_token_s", "mixed_context_token_s"): 0.15,
    ("experts_s",): 0.2,
    ("sequence_s",): 0.6,
    ("launch_s", "prompt_launch_s", "large_launch_s"): 0.5,
    ("lag_s", "tokenise_s"): 1.0,
}
"""The timings that are rescaled together, and their standard deviation about the machine's speed.
"""


class Form(NamedTuple):
    """A family of servers for calibration to choose from."""

    start: Floats
    server: Callable[[Floats], SimulatedServer]
    priors: Callable[[Floats], list[float]]
    """Gives how unlikely some values are, in standard deviations."""


def rescaled_form(estimated: SimulatedServer) -> Form:
    """Returns the form whose values are factors on the parts of a rough estimate."""
    spreads = np.array(list(PARTS.values()))

    def server(factors: Floats) -> SimulatedServer:
        scaled = {
            name: getattr(estimated.timing, name) * factor
            for names, factor in zip(PARTS, factors.tolist(), strict=True)
            for name in names
        }
        return estimated._replace(timing=estimated.timing._replace(**scaled))

    def priors(factors: Floats) -> list[float]:
        logs = np.log(factors)
        machine = float(np.average(logs, weights=spreads**-2))
        return [machine / MACHINE_SPREAD, *((logs - machine) / spreads)]

    return Form(np.ones(len(PARTS)), server, priors)


def free_form(subject: SizedModel, guess: SimulatedServer) -> Form:
    """Returns the form whose values are the first five fields of `Timing`, then any `experts_s`.

    A run at one length cannot tell attention from the other costs, so the model's shape sets it.
    """
    shape, shared_bytes = subject.shape, common_bytes(subject)
    expert_bytes = shape.expert_parameters * subject.bits / 8
    attention = 2 * shape.attention_width / shape.active_layer_parameters

    def byte_s(timing: Timing) -> float:
        return (timing.step_s + timing.experts_s) / (shared_bytes + expert_bytes)

    def server(values: Floats) -> SimulatedServer:
        timing = Timing(*values[:5].tolist())._replace(experts_s=float(values[5:].sum()))
        tied = timing._replace(
            context_token_s=shape.kv_bytes_per_token * subject.kv_bits / 16 * byte_s(timing),
            attention_s=attention * timing.prompt_token_s,
        )
        return guess._replace(timing=tied)

    # A lone request's step reads only the experts that it picks.
    start = np.array(guess.timing[:5])
    if expert_bytes:
        start[0] *= shared_bytes / (shared_bytes + guess.layout.picked * expert_bytes)
        start = np.append(start, start[0] * expert_bytes / shared_bytes * READING_SHARE)

    def priors(values: Floats) -> list[float]:
        step_s, token_s, sequence_s, lag_s, batch_s, *experts_s = np.log(values)
        # Where the run cannot tell: a decoded token costs about as much as a prompt's and its
        # state, and the lag and the small batch's penalty are small parts of a step.
        decoded_s = math.exp(token_s + 0.5) + 2 * shape.state_bytes * byte_s(server(values).timing)
        return [
            (sequence_s - math.log(decoded_s)) / 0.7,
            lag_s - step_s + 1.5,
            (batch_s - step_s + 2.3) / 1.5,
            step_s - math.log(start[0]),
            *((each - step_s - math.log(start[5] / start[0])) / 0.5 for each in experts_s),
        ]

    return Form(start, server, priors)


def roofline_form(subject: SizedModel, guess: SimulatedServer, is_known: bool) -> Form:
    """Returns the form of an unknown GPU, which reads its weights while it computes.

    A token costs the same arithmetic in a prompt and in an answer. So the prompts of a light load
    show what a large batch will cost, though its small batches hide that. `is_known` says whether
    the subject is the real model, or only lends its proportions.
    """
    shape, first = subject.shape, guess.timing
    read_bytes = common_bytes(subject) + shape.expert_parameters * subject.bits / 8
    cache_share = shape.kv_bytes_per_token * subject.kv_bits / 16 / read_bytes
    attention = 2 * shape.attention_width / shape.active_layer_parameters
    experts_share = 1 - common_bytes(subject) / read_bytes
    routed_share = (
        1 - (shape.layer_parameters - shape.expert_parameters) / shape.active_layer_parameters
    )

    def server(values: Floats) -> SimulatedServer:
        reading_s, token_s, step_s, sequence_s, context_s, lag_s = values.tolist()
        timing = Timing(
            step_s=step_s,
            sequence_s=sequence_s,
            lag_s=lag_s,
            context_token_s=context_s,
            attention_s=attention * token_s,
            weights_s=reading_s * (1 - experts_share),
            weights_token_s=token_s * (1 - routed_share),
            experts_s=reading_s * experts_share,
            experts_token_s=token_s * routed_share,
        )
        return guess._replace(timing=timing)

    def priors(values: Floats) -> list[float]:
        reading_s, token_s, step_s, sequence_s, context_s, lag_s = np.log(values)
        return [
            (reading_s - math.log(start[0])) / 1.0,
            (token_s - math.log(start[1])) / 1.5,
            (step_s - math.log(0.15 * first.step_s)) / 0.6,
            (sequence_s - token_s - math.log(0.2)) / 1.0,
            (context_s - reading_s - math.log(cache_share)) / (0.5 if is_known else 1.0),
            (lag_s - math.log(start[5])) / 1.5,
        ]

    # A lone request's step reads only the experts that it picks.
    reading_s = 0.85 * first.step_s / (1 - experts_share * (1 - guess.layout.picked))
    token_s = first.prompt_token_s
    start = np.array(
        [
            reading_s,
            token_s,
            0.15 * first.step_s,
            0.2 * token_s,
            cache_share * reading_s,
            first.lag_s,
        ]
    )
    return Form(start, server, priors)


def first_guesses(records: Sequence[Records], sample: Requests) -> list[Timing]:
    """Returns two starting points for the free form, from the quickest of the measured requests.

    The first supposes that their TTFT was mostly prefill, and the second mostly the network.
    """
    every = Records(np.concatenate([part.table for part in records]))
    ttft_s = max(float(np.quantile(every.latency_ms("ttft"), 0.02)) / 1000, 1e-4)
    gaps_s = every.latency_ms("tpot") / 1000
    gaps_s = gaps_s[~np.isnan(gaps_s)]
    step_s = max(0.9 * float(np.quantile(gaps_s, 0.02)), 1e-5) if len(gaps_s) else ttft_s / 3
    unshared_tokens = max(1.0, float(sample.prompts.mean()) - sample.shared)
    token_s = max(ttft_s - step_s, ttft_s / 5) / unshared_tokens
    mostly_prefill = Timing(step_s, token_s, token_s, min(step_s, ttft_s) / 5, step_s / 10)
    lag_s = max(ttft_s - step_s, mostly_prefill.lag_s)
    return [mostly_prefill, Timing(step_s, token_s / 30, token_s / 30, lag_s, step_s / 30)]
