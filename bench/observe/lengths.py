"""Describes observed requests as a workload: their lengths, and how much of a prompt is cached."""

import math
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from bench.core import catalogue
from bench.core.observation import Histogram
from bench.core.request_records import Floats
from bench.core.workload import MAX_TOKENS, MIN_INPUT_TOKENS, Workload
from bench.observe.history import Counter, History

TITLE = "Observed requests"
ABOUT = "Requests like those that your servers reported in their metrics."
SIZES, POINTS_FOR_EACH_SIZE = 100, 20
RAREST = 0.0005
"""The share of the requests that is taken to lie at either end of a histogram's outer buckets."""
LEAST_WINDOWS = 30
SLA_FROM = ("api", "chatbot", "rag")
"""The built-in workloads, of which the one with the most similar prompts gives the usual SLA."""


def mean_lengths(totals: Mapping[Counter, float]) -> tuple[float | None, float | None]:
    """Returns the mean tokens of a prompt and of an answer.

    Every token that was made counts, as a cancelled request takes the server's time too.
    """
    if not (started := totals.get("started")):
        return None, None
    answer = totals["generated_tokens"] / started
    if totals.get("finished", 0) > 0.5 * started and "answer_tokens" in totals:
        answer = max(answer, totals["answer_tokens"] / totals["finished"])
    return totals["prompt_tokens"] / started, answer


def cache_hit_rate(totals: Mapping[Counter, float]) -> float | None:
    """Returns the share of the prompts' tokens that was found in the prefix cache."""
    if "cached_tokens" in totals and totals.get("prompt_tokens"):
        return min(1.0, totals["cached_tokens"] / totals["prompt_tokens"])
    if "cache_hits" in totals and totals.get("cache_queries"):
        return min(1.0, totals["cache_hits"] / totals["cache_queries"])
    return None


def workload_of(history: History, name: str, context: int | None) -> Workload:
    """Returns the workload of a history that has requests. `context` is the model's, if known."""
    mean_prompt, mean_answer = mean_lengths(history.totals)
    prompt = min(MAX_TOKENS, max(MIN_INPUT_TOKENS, round(mean_prompt or 0)))
    answer = min(MAX_TOKENS, max(1, round(mean_answer or 0)))
    histograms, counts = history.periods[0].histograms, history.counts
    prompt_spread = _spread_of_one(counts["prompt_tokens"], counts["started"])
    answer_spread = _spread_of_one(counts.get("answer_tokens"), counts.get("finished"))
    prompts = _lengths(histograms.get("prompt"), prompt, prompt_spread)
    answers = _lengths(histograms.get("answer"), answer, answer_spread)
    if context and context > prompt + answer:
        prompts = np.minimum(prompts, context - answer - 1)
        answers = np.minimum(answers, context - prompt - 1)

    # A prefix that all share is shorter than the shortest prompts. Any more is a session's history.
    cached = (cache_hit_rate(history.totals) or 0) * prompt
    shared = max(0, int(min(cached, 0.9 * prompts[SIZES // 50], prompt - MIN_INPUT_TOKENS)))
    own = np.maximum(1, prompts - shared)
    built_in = (catalogue.workloads()[each] for each in SLA_FROM)
    alike = min(built_in, key=lambda each: abs(math.log((each.input_tokens or 1) / prompt)))
    return Workload(
        name=name,
        title=TITLE,
        about=ABOUT,
        sla=alike.sla,
        task=alike.task,
        input_tokens=prompt,
        output_tokens=answer,
        prompt_sizes=_as_multiples(own),
        answer_sizes=_as_multiples(answers),
        shared_prefix_tokens=shared,
        cached_history_share=round(min(0.99, (cached - shared) / (prompt - shared)), 2),
    )


def _as_multiples(lengths: Floats) -> tuple[float, ...]:
    return tuple(np.round(lengths / lengths.mean(), 3).tolist())


def _lengths(histogram: Histogram | None, mean: float, spread: float | None) -> Floats:
    """Returns equally likely lengths, in order, that have this mean and the histogram's shape.

    vLLM's buckets are wide, so lengths that hardly vary would seem to fill one. They are narrowed
    to `spread`, their standard deviation, if that is known. With no histogram they take it on.
    """
    count = SIZES * POINTS_FOR_EACH_SIZE
    normal = np.vectorize(NormalDist().inv_cdf)
    scores = normal((np.arange(count) + 0.5) / count)
    if histogram and histogram.edges and histogram.edges[0] > 0:
        # Between two edges, the lengths are taken to be log-normal.
        edges = np.array([histogram.edges[0] / 2, *histogram.edges, 2 * histogram.edges[-1]])
        shares = np.array([0, *histogram.at_or_below, histogram.count]) / histogram.count
        used = slice(np.flatnonzero(shares <= RAREST)[-1], np.argmax(shares >= 1 - RAREST) + 1)
        at_edges = normal(shares[used].clip(RAREST, 1 - RAREST))
        lengths = np.exp(np.interp(scores, at_edges, np.log(edges[used])))
    else:
        lengths = np.exp(scores * math.sqrt(math.log1p(((spread or 0) / mean) ** 2)))
    lengths = lengths.reshape(SIZES, -1).mean(axis=1)
    lengths *= mean / lengths.mean()
    if spread is not None and spread < 0.7 * lengths.std():
        lengths = mean + (lengths - mean) * spread / lengths.std()
    at_least_one: Floats = np.maximum(1, lengths)
    return at_least_one


def _spread_of_one(tokens: Floats | None, requests: Floats | None) -> float | None:
    """Estimates one request's standard deviation, from how the mean moves between windows."""
    if tokens is None or requests is None:
        return None
    has_requests = (requests > 0.5) & ~np.isnan(tokens)
    counts = requests[has_requests]
    if len(counts) < LEAST_WINDOWS:
        return None
    jumps = np.diff(tokens[has_requests] / counts)
    return math.sqrt(float(np.mean(jumps**2 / (1 / counts[1:] + 1 / counts[:-1]))))
