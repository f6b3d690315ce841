"""Checks whether a measured step can be trusted, and words the warnings about it."""

import numpy as np

from bench import wording
from bench.core.step import Step
from bench.core.workload import Workload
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
    good = load.records.succeeded()
    if step.lacks_tpot and load.untimed:
        messages.append(UNTIMED[load.untimed.most_common(1)[0][0]])
    if load.counted_by_chunk and load.untimed["not streamed"]:
        messages.append("The server reported no token usage, so each word counts as one token.")
    elif load.counted_by_chunk:
        messages.append(
            "The server reported no token usage, so each chunk counts as one token. If it packs "
            "several into a chunk, tokens/s is too low and TPOT too high."
        )
    elif workload.force_length and (good["output_tokens"] != good["asked_tokens"]).any():
        messages.append(
            "The server did not keep to the output length asked for, so real lengths were "
            "recorded. A model that writes less will look faster: compare the lengths."
        )
    if load.cut_by_server:
        messages.append(
            "Some answers had no limit of their own and were cut off by the server's, so they are "
            "shorter than the model would write. Give the requests max_tokens, or a longer context."
        )
    if load.thoughts.cut_off and not workload.force_length:
        messages.append(
            "Some replies reached their limit while the model was still thinking, and so hold no "
            "answer. Whole ones would cost more: allow more output or thinking tokens."
        )
    if step.input_tokens and workload.input_tokens and not workload.upload:
        allowed = workload.input_tokens * (0.15 + workload.length_spread)
        excess = step.input_tokens - workload.input_tokens
        if not -allowed <= excess <= allowed + template_tokens + 16 * (workload.turns - 1):
            messages.append(
                f"The server counted prompts far {'longer' if excess > 0 else 'shorter'} than the "
                f"{workload.input_tokens:,} tokens asked for. Check its template and truncation."
            )
    hit_rate = step.telemetry.prefix_cache_hit_rate
    if hit_rate and step.input_tokens and not workload.upload:
        expected = (workload.cached_tokens() + template_tokens) / step.input_tokens
        if hit_rate > expected + 0.1 and not step.telemetry.preemptions:
            messages.append(
                "The prefix cache was hit more than this workload allows. Other traffic may be "
                "reaching the server: measure it alone."
            )
    if load.cached_share and load.cached_share > _cacheable_share(step, workload):
        messages.append(
            "The server's usage says that it had cached more of the prompts than they have in "
            "common, so it may look faster than it is. Turn off any cache of prompts or answers."
        )
    if THERMAL in (step.telemetry.throttling or ()):
        messages.append(
            "The GPU slowed itself because of heat. Improve its cooling and measure again."
        )
    return tuple(messages)


def request_warnings(workload: Workload, salts: bool, is_vllm: bool) -> list[str]:
    """Returns warnings about how the requests that are sent differ from the user's traffic."""
    if not workload.as_written:
        return [wording.not_as_written(workload.unsent)] if workload.unsent else []
    if salts and is_vllm:
        return []
    why = "is not known to heed" if salts else "refuses"
    return [
        f"The server {why} cache_salt, so a request that is sent again, in this run or after "
        "another, may come from its cache and look faster than it is. Check the cache hits, and "
        "use a file with more requests than are sent, or turn the cache off."
    ]


def _cacheable_share(step: Step, workload: Workload) -> float:
    """Returns the share of the prompts that a cache could rightly hold, with a margin.

    That is the shared prefix and the chat template. An upload's shared prefix is not known.
    """
    if workload.has_own_prompts:
        return 1.0 if workload.as_written else 0.9
    if not (step.input_tokens and workload.input_tokens):
        return 1.0
    template = 0 if workload.upload else max(0, step.input_tokens - workload.input_tokens)
    return (workload.cached_tokens() + template) / step.input_tokens + 0.2
