"""Checks that a measured server did the work that the workload asked of it."""

import math
from statistics import fmean
from typing import Literal, NamedTuple

from bench.core.run import Run

SHORTER_BY_CHANCE = 0.15
"""The share by which a mean length may fall short of the workload's, as tokenisers differ."""


class ShortWork(NamedTuple):
    """A server read or wrote far fewer tokens than the workload asked for."""

    of: Literal["prompts", "answers"]
    tokens: float
    asked: int


def short_work(run: Run) -> ShortWork | None:
    """Finds whether a measured server cut the prompts short, or ignored the output length."""
    workload = run.workload
    steps = [step for step in run.steps if step.valid and step.requests]
    if run.source != "measured" or workload.upload or not steps:
        return None
    requests = sum(step.requests or 0 for step in steps)
    # A few requests may all be short ones, or the first turns of their conversations.
    spread = workload.length_spread + (1 if workload.turns > 1 else 0)
    least_share = 1 - SHORTER_BY_CHANCE - spread * min(1, 2 / math.sqrt(requests))

    def check(of: Literal["prompts", "answers"], field: str, asked: int | None) -> ShortWork | None:
        known = [step for step in steps if getattr(step, field)]
        if not (asked and known):
            return None
        tokens = fmean([getattr(x, field) for x in known], [x.requests or 0 for x in known])
        return ShortWork(of, tokens, asked) if tokens < least_share * asked else None

    forced_length = workload.output_tokens if workload.force_length else None
    return check("answers", "output_tokens", forced_length) or check(
        "prompts", "input_tokens", workload.input_tokens
    )
