"""Finds stalls: spans in which a server started no answer, with no queue or client to blame."""

import math

import numpy as np

from bench.core.request_records import Floats, Records
from bench.core.step import Step

SHORTEST_S = 0.2
PREFILL_MARGIN = 1.5


def stalls_s(step: Step, prompt_s: float) -> list[float]:
    """Returns how long each of the step's stalls lasted. `prompt_s` is TTFT at a light load."""
    records = step.records
    if records is None or step.median_ms("ttft") is None:
        return []
    answered = np.flatnonzero(np.isfinite(records["first_token_s"]))
    order = answered[np.argsort(records["first_token_s"][answered], kind="stable")]
    first_tokens_s = records["first_token_s"][order]
    # A silence runs from the last first token, or from when someone began to wait, to the next.
    waiting_since = np.minimum.accumulate(records["sent_s"][order][::-1])[::-1]
    starts = np.maximum(np.append(0.0, first_tokens_s[:-1]), waiting_since)
    is_long = first_tokens_s - starts > max(SHORTEST_S, (1 + PREFILL_MARGIN) * prompt_s)
    if step.window_s:
        is_long &= (first_tokens_s > step.window_s[0]) & (starts < step.window_s[1])
    if not is_long.any() or not _is_streamed(records, answered, prompt_s):
        return []
    token_s = step.latency_ms.get("tpot", {}).get("p50", 0) / 1000
    lengths_s = []
    for start_s, end_s in zip(
        starts[is_long].tolist(), first_tokens_s[is_long].tolist(), strict=True
    ):
        waiting = (records["sent_s"] <= start_s + token_s) & (records["first_token_s"] >= end_s)
        prompts = float(_prompt_sizes(records)[waiting].sum())
        prefill_s = prompt_s * (1 + PREFILL_MARGIN * prompts) + 2 * token_s
        if (
            end_s - start_s > prefill_s
            and _client_was_awake(records, start_s, end_s)
            and not _was_queueing(records, start_s, end_s, prefill_s)
        ):
            # It showed only once a first token was overdue, about one arrival after it began.
            seen_s = end_s - max(start_s, float(records["sent_s"][waiting].min()) + prompt_s)
            lengths_s.append(seen_s + min(1 / (step.rate or math.inf), seen_s / 2))
    return lengths_s


def _is_streamed(records: Records, answered: np.ndarray, prompt_s: float) -> bool:
    """Returns whether answers were streamed. If they arrive whole, a busy server looks silent."""
    writing_s = (records["last_token_s"] - records["first_token_s"])[answered]
    return bool(writing_s.mean() > 0.05 * prompt_s)


def _prompt_sizes(records: Records) -> Floats:
    """Returns each prompt's length as a multiple of the median, and at least 1."""
    tokens = records["input_tokens"]
    known = tokens[tokens > 0]
    return np.fmax(1, tokens / np.median(known)) if len(known) else np.ones(len(tokens))


def _client_was_awake(records: Records, start_s: float, end_s: float) -> bool:
    """Returns whether the client sent a request in the middle of the silence, and none late."""
    margin_s = (end_s - start_s) / 4
    sent, scheduled = records["sent_s"], records["scheduled_s"]
    late = (sent - scheduled > margin_s) & (sent > start_s) & (scheduled < end_s)
    return bool(((sent > start_s + margin_s) & (sent < end_s - margin_s)).any() and not late.any())


def _was_queueing(records: Records, start_s: float, end_s: float, prefill_s: float) -> bool:
    """Returns whether a full server explains the silence.

    A queue stands while the server is full, and moves as soon as an answer ends.
    """
    began = np.isfinite(records["first_token_s"])
    ended = np.where(records.ok, records["last_token_s"], records["done_s"])
    firsts, lasts = np.sort(records["first_token_s"][began]), np.sort(ended[began])
    moments = np.append(firsts, (start_s + end_s) / 2)
    writing = np.searchsorted(firsts, moments, "right") - np.searchsorted(lasts, moments, "right")
    was_full = writing[-1] > writing.max() / 2
    return bool(was_full and ((lasts > end_s - prefill_s) & (lasts < end_s)).any())
