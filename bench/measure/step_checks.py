"""Checks whether a measured step can be trusted, and words the warnings about it."""

import numpy as np

from bench.core.step import Step
from bench.core.workload import TURN_TEMPLATE_TOKENS, Workload
from bench.measure.connections import OUT_OF_SOCKETS
from bench.measure.endpoint import server_message
from bench.measure.gpu import THERMAL
from bench.measure.load import Load
from bench.measure.stream import Untimed
from bench.stats.percentiles import percentile

LAG_ALLOWANCES = ((90, 10.0, "p50"), (99, 100.0, "p99"))
"""For each percentile of the client's lag: the ms that it may reach, and the TTFT figure.

The lag may also reach a fifth of that figure, if that is more.
"""
UNTIMED: dict[Untimed, str] = {
    "bundled": (
        "The server packs several tokens into its first chunk and does not say how many, so TPOT "
        "is unknown. Have it send each token as it is made, or limit end-to-end time instead."
    ),
    "buffered": (
        "Answers arrived all at once, as through a proxy that buffers them, so TPOT is unknown and "
        "TTFT is the time of the whole answer. Turn the buffering off, or measure behind the proxy."
    ),
    "not streamed": (
        "The server does not stream its answers, so TPOT is unknown and TTFT is the time of the "
        "whole answer. Limit end-to-end time instead."
    ),
}
LENGTH_TOLERANCE = 0.02
"""The share by which a step's output may miss the length asked for, and still be the same work."""
MOST_SHARED = 0.9
"""The most that different prompts of a file are taken to have in common."""
NO_USAGE = (
    "The server reported no token usage, so each {} counts as one token. If that is too few, "
    "tokens per second are too low and TPOT is too high."
)
OTHER_OUTPUT_LENGTH = (
    "The server did not keep to the output length asked for, so these figures are for answers of "
    "another length. Measure your own requests instead, or use a server that supports ignore_eos."
)
SHORTER_PROMPTS = (
    "The server counted prompts far shorter than the {:,} tokens that were sent, so it may be "
    "cutting them short. Give it a longer context, and measure again."
)
LONGER_PROMPTS = (
    "The server counted prompts far longer than the {:,} tokens that were sent, so it did more "
    "work than was asked. Check what its chat template or gateway adds, and measure again."
)
CUT_BY_SERVER = (
    "Some answers were cut off by the server's own limit, so whole ones would cost more. Give the "
    "requests max_tokens, or give the server a longer context."
)
CUT_WHILE_THINKING = (
    "Some replies reached their limit while the model was still thinking, so they hold no answer. "
    "Whole replies would cost more. Allow more output tokens, and measure again."
)
TOO_MUCH_CACHED = (
    "The server had cached more of the prompts than they have in common, so it may look faster "
    "than it is. Measure it with no other traffic, and with any cache of answers turned off."
)
REPEATS_MAY_BE_CACHED = (
    "The server may have answered repeated requests from its cache, so it may look faster than it "
    "is. Use a file with more requests than the test sends, or turn the server's cache off."
)
OVERHEATED = "The GPU slowed itself because of heat. Improve its cooling and measure again."


def invalid_reason(load: Load, step: Step) -> str | None:
    """Returns why the step is invalid if the client was the bottleneck, or else None."""
    if OUT_OF_SOCKETS in load.first_errors:
        return "The client ran out of sockets. Raise `ulimit -n`, or lower the load."
    send_lag_s = load.records["sent_s"] - load.records["scheduled_s"]
    for rank, allowed_ms, figure in LAG_ALLOWANCES:
        # Among a handful of samples a high percentile is one hiccup, so ignore the worst.
        lags = [np.sort(lag)[:-1] for lag in (send_lag_s, load.loop_lag_s) if len(lag) > 1]
        lag_ms = 1000 * max((percentile(lag, rank) for lag in lags), default=0)
        if lag_ms > max(allowed_ms, step.latency_ms.get("ttft", {}).get(figure, 0) / 5):
            return (
                f"The client could not keep up: it ran {lag_ms:,.0f} ms late at p{rank}. Free a "
                "CPU core for it, or lower the load."
            )
    return None


def warnings(load: Load, step: Step, workload: Workload, template_tokens: int) -> tuple[str, ...]:
    """Returns what the user should know about how the server handled the step."""
    messages = [
        f"Some requests failed ({cause})"
        + ("." if workload.is_private else f": {server_message(detail)}")
        for cause, detail in load.first_errors.items()
    ]
    if step.lacks_tpot and load.untimed:
        messages.append(UNTIMED[load.untimed.most_common(1)[0][0]])
    if load.counted_by_chunk:
        messages.append(NO_USAGE.format("word" if load.untimed["not streamed"] else "chunk"))
    elif workload.force_length and _ignored_the_output_length(load):
        messages.append(OTHER_OUTPUT_LENGTH)
    if load.cut_by_server:
        messages.append(CUT_BY_SERVER)
    if load.thoughts.cut_off and not workload.force_length:
        messages.append(CUT_WHILE_THINKING)
    messages += _prompt_length_warnings(load, step, workload, template_tokens)
    if _was_cached_too_much(load, step, workload, template_tokens):
        messages.append(TOO_MUCH_CACHED)
    if THERMAL in (step.telemetry.throttling or ()):
        messages.append(OVERHEATED)
    return tuple(messages)


def unsalted_warnings(load: Load, has_repeats: bool) -> tuple[str, ...]:
    """Warns if requests as written may have been cached, by a server that may ignore the salt.

    `has_repeats` says whether the run has by now sent some request twice.
    """
    if load.cached_share is None:
        return (REPEATS_MAY_BE_CACHED,) if has_repeats else ()
    is_suspect = load.cached_share > (0 if has_repeats else MOST_SHARED)
    return (REPEATS_MAY_BE_CACHED,) if is_suspect else ()


def _ignored_the_output_length(load: Load) -> bool:
    good = load.records.succeeded()
    written, asked = good["output_tokens"].sum(), good["asked_tokens"].sum()
    return bool(abs(written - asked) > LENGTH_TOLERANCE * asked)


def _prompt_length_warnings(
    load: Load, step: Step, workload: Workload, template_tokens: int
) -> list[str]:
    """Compares generated prompts with the server's count. A file's lengths are only estimates."""
    totals = load.prompts
    if totals.planned:
        sent, counted = round(totals.planned / totals.requests), totals.counted / totals.requests
        allowed = 0.15 * sent
    elif workload.upload or not (step.input_tokens and workload.input_tokens):
        return []
    else:
        sent, counted = workload.input_tokens, step.input_tokens
        allowed = sent * (0.15 + workload.length_spread)
    excess = counted - sent
    if excess < -allowed:
        return [SHORTER_PROMPTS.format(sent)]
    if excess > allowed + template_tokens + TURN_TEMPLATE_TOKENS * (workload.turns - 1):
        return [LONGER_PROMPTS.format(sent)]
    return []


def _was_cached_too_much(load: Load, step: Step, workload: Workload, template_tokens: int) -> bool:
    """Tells whether the server's metrics or usage show more cache hits than the prompts allow."""
    hit_rate = step.telemetry.prefix_cache_hit_rate
    if workload.has_sessions or load.prompts.planned:
        totals = load.prompts
        new_share = totals.new / max(1, totals.planned, totals.counted)
        highest = max(0 if step.telemetry.preemptions else hit_rate or 0, load.cached_share or 0)
        return highest > 1 - new_share + min(0.2, 0.6 * new_share)
    if hit_rate and step.input_tokens and not workload.upload:
        expected = (workload.cached_tokens() + template_tokens) / step.input_tokens
        if hit_rate > expected + 0.1 and not step.telemetry.preemptions:
            return True
    return bool(load.cached_share and load.cached_share > _cacheable_share(step, workload))


def _cacheable_share(step: Step, workload: Workload) -> float:
    """Returns the share of the prompts that a cache could rightly hold, with a margin.

    That is the shared prefix and the chat template. An upload's shared prefix is not known.
    """
    if workload.has_own_prompts:
        return 1.0 if workload.as_written else MOST_SHARED
    if not (step.input_tokens and workload.input_tokens):
        return 1.0
    template = 0 if workload.upload else max(0, step.input_tokens - workload.input_tokens)
    return (workload.cached_tokens() + template) / step.input_tokens + 0.2
