"""Summarises a step's requests into its figures: throughput, latency and overload."""

import itertools
from collections import Counter

import numpy as np
from msgspec.structs import replace

from bench.core.request_records import Floats, Records
from bench.core.sla import METRIC_NAMES
from bench.core.step import Step
from bench.stats.percentiles import percentile, summary

RAMP_LEVELS = 8
SETTLED_AFTER_REQUEST_TIMES = 4
"""A step shorter than this many request durations is a burst, not a steady load."""


def open_loop_step(
    records: Records,
    rate: float,
    sending_s: float,
    window_s: tuple[float, float],
    alone_s: float,
    cut_off: bool = False,
) -> Step:
    """Summarises requests that were sent at a set rate, and judges whether they overloaded.

    `sending_s` is how long sending lasted, and `alone_s` is a request's time on an idle server.
    `cut_off` says that a backlog ended the sending early.
    """
    good = records.succeeded()
    request_s = _request_s(good, 50)
    span_s, wait_growth_s = sending_s, _wait_growth_s(good)
    # Until a request's own time has passed, even an idle server is filling up.
    settled_s = max(1.2 * alone_s, min(_request_s(good, 90), sending_s / 2))
    growing = settled_s < 0.7 * sending_s and queue_is_growing(records, settled_s, sending_s)
    growing = growing or wait_growth_s > max(0.06 * sending_s, 2 * alone_s)
    backlog = growing or cut_off or wait_growth_s > max(0.02 * sending_s, alone_s / 2)
    if len(good) and (backlog or sending_s < SETTLED_AFTER_REQUEST_TIMES * request_s):
        # The server, not the schedule, set the pace. An idle server's own delay is not backlog.
        size = np.fmax(1, good["output_tokens"] / good["output_tokens"].mean())
        span_s = max(sending_s, float((good["last_token_s"] - alone_s * size).max()))
    # A burst can be over before any growth shows, and still leave the server far behind.
    fell_behind = span_s - sending_s > max(0.25 * sending_s, 2 * alone_s)
    overloaded = growing or cut_off or fell_behind
    throughput = len(good) / span_s
    tokens_per_s = float(good["output_tokens"].sum()) / span_s
    return _step(records, window_s, throughput, tokens_per_s, rate=rate, overloaded=overloaded)


def closed_loop_step(records: Records, clients: int, ramp_s: float, busy_until_s: float) -> Step:
    """Summarises the requests of a fixed number of clients.

    `busy_until_s` is when the first client found nothing left to send.
    """
    good = records.succeeded()
    end_s = float(records["done_s"].max(initial=0))
    start_s = ramp_s if (records["scheduled_s"] > ramp_s).any() else 0.0
    waiting_s = percentile(good.latency_ms("ttft"), 50) / 1000 if len(good) else 0.0
    if busy_until_s - start_s <= min(_request_s(good, 50), 5 * waiting_s):
        busy_until_s = end_s  # too brief to show more than the first prefill
    pace = _pace(good, start_s, busy_until_s)
    return _step(records, (start_s, busy_until_s), *pace, concurrency=clients)


def users_step(records: Records, users: int, window_s: tuple[float, float]) -> Step:
    """Summarises the turns of a fixed number of users. The priming comes before the window."""
    counted = records.scheduled_within(*window_s)
    duration_s = max(window_s[1], float(records["done_s"].max(initial=0)))
    if not len(counted):
        return Step(
            users=users,
            requests=0,
            failed=0,
            invalid_reason="No user sent a turn in the time that counts. Measure for longer.",
            window_s=window_s,
            duration_s=duration_s,
            records=records,
        )
    pace_rps = int(counted.ok.sum()) / max(window_s[1] - window_s[0], 1e-9)
    step = _step(records, window_s, pace_rps, 0.0)
    tokens_per_s = pace_rps * (step.output_tokens or 0)
    return replace(step, users=users, output_tokens_per_s=tokens_per_s, duration_s=duration_s)


def ramp_levels(step: Step) -> list[Step]:
    """Splits a ramp into the load levels that it passed through, followed by its hold.

    No request is in two of them.
    """
    records, clients = step.records, step.concurrency or 1
    ramp_s = step.window_s[0] if step.window_s else 0.0
    if records is None or not ramp_s:
        return [step]
    good, levels = records.succeeded(), []
    for start_s, end_s in itertools.pairwise(np.linspace(0, ramp_s, RAMP_LEVELS + 1).tolist()):
        part = Records(
            records.table[(records["scheduled_s"] >= start_s) & (records["scheduled_s"] < end_s)]
        )
        if len(part):
            present = max(1, round(0.5 + (clients - 1) * (start_s + end_s) / 2 / ramp_s))
            level = _step(part, (start_s, end_s), *_pace(good, start_s, end_s), concurrency=present)
            level = replace(level, thinking=step.thinking)
            levels.append(
                replace(level, invalid_reason=step.invalid_reason, set_aside=step.set_aside)
            )
    return [*levels, replace(step, records=records.scheduled_within(ramp_s, np.inf))]


def _pace(good: Records, start_s: float, end_s: float) -> tuple[float, float]:
    """Returns the requests and the output tokens completed a second within the span."""
    tokens = float((_share_generated_within(good, start_s, end_s) * good["output_tokens"]).sum())
    tokens_per_s = tokens / max(end_s - start_s, 1e-9)
    return tokens_per_s / (_mean(good["output_tokens"]) or 1), tokens_per_s


def in_flight(records: Records, moments: Floats) -> Floats:
    """Returns how many requests were under way at each of the moments."""
    started = np.searchsorted(records["scheduled_s"], moments, side="right")
    ended = np.searchsorted(np.sort(records["done_s"]), moments, side="right")
    return (started - ended).astype(np.float64)


def queue_is_growing(records: Records, start_s: float, end_s: float) -> bool:
    """Returns whether requests in flight rose through the span, beyond chance.

    The rise must also exceed 2% of the arrivals.
    """
    quarters = in_flight(records, np.linspace(start_s, end_s, 200)).reshape(4, -1).mean(axis=1)
    growth = quarters[3] - quarters[0]
    arrivals = 0.75 * len(records.scheduled_within(start_s, end_s))
    # In a steady system the number in flight varies by about its square root (M/G/∞).
    chance = 3 * np.sqrt(max(quarters.mean(), 1))
    steady_rise = quarters[2] > quarters[0] and quarters[3] > quarters[1:3].max()
    return bool(steady_rise and growth > max(chance, 0.02 * arrivals))


def _wait_growth_s(good: Records) -> float:
    """Returns how much longer the last fifth of the requests waited than the first fifth."""
    if len(good) < 10:
        return 0.0
    waits_ms = np.array_split(good.latency_ms("ttft"), 5)
    return float(np.median(waits_ms[-1]) - np.median(waits_ms[0])) / 1000


def _request_s(good: Records, rank: float) -> float:
    """Returns a percentile of the requests' end-to-end time, in seconds."""
    return percentile(good.latency_ms("e2e"), rank) / 1000 if len(good) else 0.0


def _share_generated_within(good: Records, start_s: float, end_s: float) -> Floats:
    """Returns the share of each answer that was generated within the span.

    An answer that crosses an edge then counts in part, and not wholly in or out.
    """
    last = good["last_token_s"]
    first = np.minimum(good["first_token_s"], last - 1e-9)
    share: Floats = (np.minimum(last, end_s) - np.maximum(first, start_s)) / (last - first)
    return share.clip(0, 1)


def _mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def _step(
    records: Records,
    window_s: tuple[float, float],
    throughput_rps: float,
    output_tokens_per_s: float,
    rate: float | None = None,
    concurrency: int | None = None,
    overloaded: bool = False,
) -> Step:
    counted = records.scheduled_within(*window_s)
    if not len(counted):
        counted, window_s = records, (0.0, float(records["scheduled_s"].max(initial=0)))
    good = counted.succeeded()
    latencies = {metric: summary(good.latency_ms(metric)) for metric in METRIC_NAMES}
    return Step(
        rate=rate,
        concurrency=concurrency,
        requests=len(counted),
        failed=len(counted) - len(good),
        throughput_rps=throughput_rps,
        output_tokens_per_s=output_tokens_per_s,
        input_tokens=_mean(good["input_tokens"]),
        output_tokens=_mean(good["output_tokens"]),
        latency_ms={metric: figures for metric, figures in latencies.items() if figures},
        failures=dict(Counter(counted.table["error"][~counted.ok].tolist())),
        overloaded=overloaded,
        window_s=window_s,
        duration_s=float(records["done_s"].max(initial=0)),
        records=records,
    )
