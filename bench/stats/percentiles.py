"""Percentiles of a step, and whether the step meets an SLA."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bench.records import Floats, Records
from bench.sla import Limit, Metric, Sla
from bench.step import Step

SUMMARY_PERCENTILES = (50, 90, 95, 99)
_MAYBE = float | None


class Bounds(NamedTuple):
    """What is known of a latency, in ms. Exact where the two are equal."""

    low: float = 0.0
    high: float = math.inf

    @property
    def exact(self) -> float | None:
        return self.low if self.low == self.high else None


def percentile(values: Floats, rank: float) -> float:
    """Nearest rank, so "p99 ≤ limit" says exactly that at most 1% of requests missed it."""
    index = max(0, math.ceil(len(values) * rank / 100 - 1e-9) - 1)
    return float(np.partition(values, index)[index])


def requests_needed(rank: float) -> int:
    """Fewer requests than this cannot show the percentile at all."""
    return math.ceil(100 / (100 - rank) - 1e-6)


def summary(values: Floats, ranks: Sequence[float] = SUMMARY_PERCENTILES) -> dict[str, float]:
    values = values[np.isfinite(values)]
    if not len(values):
        return {}
    by_rank = {f"p{rank:g}": percentile(values, rank) for rank in ranks}
    return {"mean": float(values.mean()), **by_rank}


def latency_bounds(step: Step, metric: Metric, rank: float) -> Bounds:
    """The percentile over all of a step's requests, counting failed ones as endless."""
    if step.records is not None:
        key = f"{metric} p{rank:g} in {step.window_s}"
        work_out = partial(_percentile_of_requests, step, metric, rank)
        ms = step.records.analysis.saved_result(key, _MAYBE, work_out)
        return Bounds() if ms is None else Bounds(ms, ms)
    if step.failed and step.requests:
        # A summary covers successes only, so the same request sits at a higher rank there.
        if rank > 100 * (1 - step.failed / step.requests):
            return Bounds(math.inf, math.inf)
        rank /= 1 - step.failed / step.requests
    given = _by_rank(step.latency_ms.get(metric, {}))
    ceilings = given + _by_rank(step.latency_below_ms.get(metric, {}))
    return Bounds(
        max((ms for at, ms in given if at <= rank), default=0.0),
        min((ms for at, ms in ceilings if at >= rank), default=math.inf),
    )


def counted_latencies_ms(step: Step, metric: Metric) -> Floats:
    """Returns the latency of each request in the step's counted window, in order of schedule."""
    assert step.records is not None

    def compute() -> Floats:
        return (step.counted() or Records.of([])).latency_ms(metric)

    return step.records.analysis.saved_array(f"{metric} in {step.window_s}", compute)


def _percentile_of_requests(step: Step, metric: Metric, rank: float) -> float | None:
    values = counted_latencies_ms(step, metric)
    values = values[~np.isnan(values)]
    hidden = metric == "tpot" and step.lacks_tpot  # which leaves only the failed ones
    return percentile(values, rank) if len(values) and not hidden else None


def _by_rank(figures: dict[str, float]) -> list[tuple[float, float]]:
    return [(float(key[1:]), ms) for key, ms in figures.items() if key != "mean"]


def applies(limit: Limit, step: Step) -> bool:
    """Answers of one token have no TPOT, so they cannot miss a limit on it."""
    return limit.metric != "tpot" or step.output_tokens != 1


def meets_limit(step: Step, limit: Limit) -> bool | None:
    """None where the step's figures cannot tell."""
    bounds = latency_bounds(step, limit.metric, limit.percentile)
    if bounds.low > limit.ms:
        return False
    return True if bounds.high <= limit.ms or not applies(limit, step) else None


def too_many_failures(step: Step, sla: Sla) -> bool:
    return bool(step.requests and (step.failed or 0) > step.requests * sla.max_failure_rate + 1e-9)


def meets(step: Step, sla: Sla) -> bool | None:
    answers = [meets_limit(step, limit) for limit in sla.limits]
    if step.overloaded or too_many_failures(step, sla) or False in answers:
        return False
    return None if None in answers else True


def goodput_rps(step: Step, sla: Sla) -> float | None:
    """Requests a second that succeeded within every latency limit."""
    records = step.counted()
    if records is None or step.throughput_rps is None:
        return None
    if step.lacks_tpot and any(limit.metric == "tpot" for limit in sla.limits):
        return None
    good = records.ok
    for limit in sla.limits:
        good = good & ~(records.latency_ms(limit.metric) > limit.ms)
    return step.throughput_rps * int(good.sum()) / max(1, int(records.ok.sum()))
