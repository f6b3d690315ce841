"""Infers a replica's limits from its gauges: the requests that run at once, and its KV cache."""

import math
from collections.abc import Mapping

import numpy as np

from bench.observe.history import History
from bench.predict.layer_costs import Layout
from bench.predict.simulator import Requests

LEAST_READINGS = 20
LEAST_TIMES_AT_THE_LIMIT = 3
NEARLY_FULL = 0.85
UNLIKE_CACHES = 1.25
"""Replicas whose caches differ by more are on other cards, or have other settings."""


def sequence_limit(history: History) -> int | None:
    """Returns the most requests that run at once, if others were seen to wait for a place."""
    running, waiting = history.gauges.get("running"), history.gauges.get("waiting")
    if running is None or waiting is None or not np.nansum(running):
        return None
    usage = np.nan_to_num(history.gauges.get("kv_usage", np.zeros_like(running)))
    most = np.nanmax(running)
    is_held_up = (waiting > 0) & (usage < NEARLY_FULL)
    at_the_top, just_below = running == most, (running < most) & (running >= most / 2)
    # Without a limit the highest count is the rarest, and has no more of a queue than the others.
    is_common = at_the_top.sum() >= (running == most - 1).sum() / 2
    queues, usual_share = (
        is_held_up[at_the_top],
        is_held_up[just_below].sum() / (just_below.sum() + 1),
    )
    has_a_queue = queues.sum() >= LEAST_TIMES_AT_THE_LIMIT and queues.mean() > 0.1 + min(
        0.6, 3 * usual_share
    )
    return int(most) if is_common and has_a_queue else None


def stated_cache_sizes(history: History) -> list[int]:
    """Returns the tokens of each replica's KV cache, as far as they state it."""
    return [tokens for config in history.cache_configs if (tokens := _tokens_of(config))]


def _tokens_of(config: Mapping[str, str]) -> int:
    def number(name: str) -> int:
        text = config.get(name, "")
        return int(text) if text.isdecimal() and len(text) < 13 else 0

    return number("kv_cache_size_tokens") or number("num_gpu_blocks") * number("block_size")


def has_unlike_replicas(history: History) -> bool:
    sizes = stated_cache_sizes(history)
    return bool(sizes) and max(sizes) > UNLIKE_CACHES * min(sizes)


def kv_tokens(history: History, sample: Requests, layout: Layout) -> int | None:
    """Returns the size that the simulator's KV cache needs, to fill when the real one does.

    The gauge of the cache's use comes first, since it also reflects windows, state, whole blocks
    and shared prefixes. Otherwise it is the size that the server states.
    """
    sizes = stated_cache_sizes(history)
    tokens = min(sizes, default=None)
    if share := _share_of_each_request(history):
        # A request with a long answer is more often found running.
        own = sample.prompts - sample.shared + sample.answers / 2
        held = np.average([layout.held(each) for each in own], weights=sample.answers)
        tokens = round(min(1e12, sample.shared + held / share))
    if tokens is None:
        return None
    longest = float(sample.prompts.max() + sample.answers.max())
    return max(tokens, math.ceil(layout.held(longest)) + 1)


def _share_of_each_request(history: History) -> float | None:
    """Returns the share of the cache that one more running request takes."""
    running, usage = history.gauges.get("running"), history.gauges.get("kv_usage")
    if running is None or usage is None:
        return None
    is_busy = (running > 0) & (usage > 0)
    if is_busy.sum() < LEAST_READINGS:
        return None
    running, usage = running[is_busy], usage[is_busy]
    average = float(usage.sum() / running.sum())
    if running.std() * math.sqrt(len(running)) < 10 * math.sqrt(running.mean()):
        return average
    slope, common = np.polyfit(running, usage, 1, w=running**-0.5)
    return min(average, float(slope / (1 - common))) if slope > 0 and 0 < common < 0.5 else average
