"""Fits a hosted API's prices to a workload: how long its prompts are, and how much is cached."""

import numpy as np
from msgspec.structs import replace

from bench.core.candidate import Candidate
from bench.core.money import Money
from bench.core.prices import CACHE_KINDS, Price, Prices
from bench.core.request_records import Floats
from bench.core.run import Run
from bench.core.workload import Workload

SPREAD_POINTS = 200


def observed_cached_share(run: Run) -> float | None:
    """Returns the share of prompt tokens that the run's server found in its cache, if it said.

    It comes from the first such step, since later ones may repeat a file's prompts.
    """
    rates = (step.telemetry.prefix_cache_hit_rate for step in run.steps if step.valid)
    return next((min(rate, 1.0) for rate in rates if rate is not None), None)


def cached_share(candidate: Candidate) -> float:
    """Returns the share of a prompt's tokens that a provider would bill as cached input.

    A run at the provider itself shows it. Otherwise it follows from the workload's shared prefix
    and history, since a small server evicts what a provider keeps. Only if the workload states
    neither does it come from what the run observed.
    """
    workload = candidate.evidence.workload
    stated = workload.cached_tokens() / workload.input_tokens if workload.input_tokens else 0.0
    observed = observed_cached_share(candidate.run) if candidate.run else None
    is_stated = stated or workload.repeated_share is not None
    if observed is not None and (candidate.is_billed_by_token or not is_stated):
        return observed
    return stated


def generated_prompt_lengths(workload: Workload, mean_tokens: float) -> Floats:
    """Returns an even sample of the lengths of a workload's generated prompts."""
    midpoints = (np.arange(SPREAD_POINTS) + 0.5) / SPREAD_POINTS
    scales = 1 + workload.length_spread * (2 * midpoints - 1)
    if workload.keeps_history:  # turn k has 2k - 1 equal messages
        turns = np.arange(1, workload.turns + 1)
        scales = np.outer(scales, (2 * turns - 1) / workload.turns).ravel()
    prefix = min(workload.shared_prefix_tokens, mean_tokens)
    return np.asarray(prefix + (mean_tokens - prefix) * scales, float)


def has_tiers(prices: Prices) -> bool:
    return any(price.tiers for price in prices.values())


def for_prompts(prices: Prices, prompt_lengths: Floats) -> Prices:
    """Returns the mean prices of requests with these prompts.

    A prompt that is longer than a tier's threshold puts its whole request in that tier.
    """

    def mean_price(price: Price, weights: Floats | None) -> Price:
        amounts = np.full(len(prompt_lengths), price.money.amount)
        for threshold, amount in sorted(price.tiers):
            amounts[prompt_lengths > threshold] = amount
        mean = float(f"{np.average(amounts, weights=weights):.12g}")
        if mean == price.money.amount:
            return replace(price, tiers=())
        source = f"{price.source}, with its rate for prompts over {min(price.tiers)[0]:,} tokens"
        return Price(Money(mean, price.money.currency), price.origin, source)

    return {
        kind: mean_price(price, None if kind == "output" else prompt_lengths)
        if price.tiers
        else price
        for kind, price in prices.items()
    }


def with_cache_rules(prices: Prices, workload: Workload) -> Prices:
    """Returns an API's prices with the two rules on caching applied.

    The user's own input price is for all input, unless they also price cached input. And where a
    provider charges for writing to its cache, a kept history pays that for each turn's new tokens.
    """
    if "input" not in prices:
        return prices
    applied = {
        kind: price
        for kind, price in prices.items()
        if not (kind in CACHE_KINDS and price.origin == "list" and prices["input"].origin != "list")
    }
    write_price = applied.pop("cache_write", None)
    pays_to_write = workload.keeps_history and "cached_input" in applied
    if pays_to_write and write_price and write_price.money.amount > applied["input"].money.amount:
        source = f"{write_price.source}, with its fee for writing to the cache"
        applied["input"] = replace(write_price, source=source)
    return applied
