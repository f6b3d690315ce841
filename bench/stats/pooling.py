"""Pools several tests of one load into one step, so that the luckiest of them does not count."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from msgspec.structs import replace

from bench.core.request_records import Record, Records
from bench.core.sla import METRIC_NAMES, Metric
from bench.core.step import Step
from bench.stats.percentiles import percentile

_NORMAL = NormalDist()
_TIME_COLUMNS = Record._fields[:5]


def pooled_step(repeats: Sequence[Step]) -> Step:
    """Returns the step that running these tests one after another would have given.

    Its percentiles are exact if every test has its requests. Otherwise they are estimated, and lie
    between the lowest and the highest that the tests state.
    """
    if len(repeats) == 1:
        return repeats[0]
    records = _joined_records(repeats)
    latencies = {metric: _pooled_latency(repeats, metric, records) for metric in METRIC_NAMES}
    requests = _total([step.requests for step in repeats])
    failed = _total([step.failed for step in repeats])
    return replace(
        repeats[0],
        requests=None if requests is None else round(requests),
        failed=None if failed is None else round(failed),
        throughput_rps=_overall_pace(repeats, "throughput_rps"),
        output_tokens_per_s=_overall_pace(repeats, "output_tokens_per_s"),
        input_tokens=_mean(repeats, [step.input_tokens for step in repeats]),
        output_tokens=_mean(repeats, [step.output_tokens for step in repeats]),
        latency_ms={metric: figures for metric, figures in latencies.items() if figures},
        overloaded=any(step.overloaded for step in repeats),
        duration_s=_total([step.duration_s for step in repeats]),
        window_s=None,
        records=records,
    )


def _total(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values))


def _weights(steps: Sequence[Step]) -> list[float]:
    """Weighs steps by their successful requests, or equally if any does not state them."""
    counts = [float((step.requests or 0) - (step.failed or 0)) for step in steps]
    return counts if min(counts) > 0 else [1.0] * len(steps)


def _mean(steps: Sequence[Step], values: Sequence[float | None]) -> float | None:
    known = [pair for pair in zip(values, _weights(steps), strict=True) if pair[0] is not None]
    if not known:
        return None
    return sum((value or 0) * weight for value, weight in known) / sum(pair[1] for pair in known)


def _overall_pace(steps: Sequence[Step], name: str) -> float | None:
    """Returns all the work done over all the time taken, which is a harmonic mean of the paces."""
    paces = [getattr(step, name) for step in steps]
    if 0 in paces:
        return _mean(steps, paces)
    seconds_each = _mean(steps, [pace and 1 / pace for pace in paces])
    return seconds_each and 1 / seconds_each


def _joined_records(steps: Sequence[Step]) -> Records | None:
    """Puts the steps' counted requests end to end in time. Returns None if any step lacks them."""
    tables, start_s = [], 0.0
    for step in steps:
        if not (counted := step.counted()):
            return None
        table = counted.table.copy()
        for column in _TIME_COLUMNS:
            table[column] += start_s
        tables.append(table)
        start_s = float(np.nanmax(table["done_s"]))
    return Records(np.concatenate(tables))


def _pooled_latency(
    repeats: Sequence[Step], metric: Metric, records: Records | None
) -> dict[str, float]:
    """Returns the mean and the percentiles that all the tests of this metric state."""
    steps = [step for step in repeats if step.latency_ms.get(metric)]
    if not steps:
        return {}
    stated = [step.latency_ms[metric] for step in steps]
    values = records.latency_ms(metric) if records else np.array([])
    values = values[np.isfinite(values)]
    pooled = {}
    for name in (name for name in stated[0] if all(name in figures for figures in stated)):
        if name == "mean":
            pooled[name] = _mean(steps, [figures[name] for figures in stated]) or 0.0
        elif len(values):
            pooled[name] = percentile(values, float(name[1:]))
        else:
            pooled[name] = _mixed_percentile(stated, _weights(steps), name)
    return pooled


def _mixed_percentile(
    stated: Sequence[dict[str, float]], weights: Sequence[float], name: str
) -> float:
    """Estimates a percentile of all the tests' requests together, from each test's percentiles.

    If a test states too few to draw its distribution, this gives the highest, which is a bound.
    """
    low, high = (pick(figures[name] for figures in stated) for pick in (min, max))
    curves = [_distribution(figures) for figures in stated]
    if low in (0, high) or name == "p100" or min(map(len, curves)) < 2:
        return high
    for _ in range(40):
        middle = math.sqrt(low * high)
        share = np.average([_share_under(curve, middle) for curve in curves], weights=weights)
        low, high = (middle, high) if 100 * share < float(name[1:]) else (low, middle)
    return high


def _distribution(figures: dict[str, float]) -> list[tuple[float, float]]:
    """Returns each percentile as its log latency and its normal score, in rising order."""
    ranks = {float(name[1:]): ms for name, ms in figures.items() if name != "mean"}
    scores = {
        math.log(ms): _NORMAL.inv_cdf(rank / 100)
        for rank, ms in sorted(ranks.items())
        if ms and 0 < rank < 100
    }
    return sorted(scores.items())


def _share_under(curve: list[tuple[float, float]], ms: float) -> float:
    """Returns the share of requests under `ms`, taking each span of the curve as log-normal."""
    log_ms = math.log(ms)
    end = next((i for i in range(1, len(curve)) if curve[i][0] >= log_ms), len(curve) - 1)
    (start_log, start_score), (end_log, end_score) = curve[end - 1 : end + 1]
    slope = (end_score - start_score) / (end_log - start_log)
    return _NORMAL.cdf(start_score + slope * (log_ms - start_log))
