"""Fits latency against arrival rate through a run's open-loop steps, with its sampling error.

The curve is held as 1 ÷ latency. In a queue, and in a batching engine, latency grows like 1 ÷
(saturation − rate), so its reciprocal is nearly straight and reaches zero at saturation.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, partial
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from bench.core.request_records import Floats, Records
from bench.core.run_analysis import Analysis
from bench.core.sla import Metric
from bench.core.step import Step
from bench.core.workload import Workload
from bench.stats.arrival_bunching import gap_spread, pressure, relative_work
from bench.stats.background_faults import (
    Failures,
    Flags,
    Stalls,
    counted_rows,
    find_failures,
    find_stalls,
    sustainable,
)
from bench.stats.percentiles import counted_latencies_ms, percentile
from bench.stats.random_draws import DRAWS

BATCHES = 8
MAX_DRIFT = 0.05
"""The cap on drift between repeat steps. More is a batching engine's response to luck."""
MIN_TAIL_LEFT = 0.1
"""The least share of a percentile's tail that failures leave to the successes."""
ENDLESS_MS = 1e9
"""Stands in for a failed request's latency in an average."""
# The five below were set on the tuning seeds of benchmarks/search_accuracy.py.
ERROR_SCALE = 0.8
LEFT_AFTER_LUCK = 0.63
"""The share of a percentile's error that remains once Poisson rates are corrected for luck."""
THIN_TAIL_ERROR = 0.1
WORK_ERROR = 1.3
UNSEEN_BUNCH_SHIFT = 0.15


class Level(NamedTuple):
    """All of a run's counted requests at one arrival rate."""

    rate: float
    """The offered rate, corrected for the luck of the arrivals."""
    offered: float
    records: Records
    steps: Sequence[Step]
    background_failures: Flags | None = None
    """Flags the requests that are background failures, which any load would have brought."""

    def latencies_ms(self, metric: Metric) -> Floats:
        """Returns each request's latency. It uses the steps' saved arrays, and not `records`."""
        return np.concatenate([counted_latencies_ms(step, metric) for step in self.steps])


class _LevelSummary(NamedTuple):
    """A level without its requests, which is small enough to save."""

    rate: float
    offered: float
    requests: int
    step_indexes: list[int]
    """The indexes of its steps among the run's open-loop steps."""


class _Outline(NamedTuple):
    """A run's stable levels, and its saturation."""

    levels: list[_LevelSummary]
    max_rps: float = math.inf
    """The highest rate that the server can complete. It is infinite if none overloaded it."""
    error: float = 0.0
    """The standard error of the logarithm of `max_rps`."""


class Tail(NamedTuple):
    """A high percentile of some latencies, and how well it is known."""

    latency_ms: float
    error: float = 0.0
    """The standard error of the latency's logarithm."""
    body_ms: float = 0.0
    """A lower percentile, which many requests lie beyond."""
    slope: float = 0.0
    """The slope of log latency against the log of the share of requests beyond it."""


class Curve:
    """A run's stable load levels, and the fits through them, which no limit in ms affects."""

    def __init__(
        self, steps: Sequence[Step], workload: Workload, analysis: Analysis | None = None
    ) -> None:
        """Saves whatever needs the requests in `analysis`, so a later curve need not read them."""
        self.steps, self.analysis = steps, analysis or Analysis()
        self.failures = find_failures(sustainable(steps))
        open_steps = open_loop(steps)
        self._has_failures = any(step.failed for step in open_steps)
        compute = partial(_outline, open_steps, gap_spread(workload))
        outline = self.analysis.saved_result("outline", _Outline, compute)
        self.levels = [_pooled(level, open_steps, self.failures) for level in outline.levels]
        self.saturation = outline.max_rps * np.exp(outline.error * _noise(-1))
        self.rates = np.array([level.rate for level in self.levels])
        self._sizes = np.array([len(level.records) for level in self.levels], dtype=float)
        self._error_left = LEFT_AFTER_LUCK if gap_spread(workload) == 1 else 1.0

    @cached_property
    def stalls(self) -> Stalls:
        compute = partial(find_stalls, sustainable(self.steps))
        return self.analysis.saved_result("stalls", Stalls, compute)

    def speeds(self, metric: Metric, rank: float) -> Floats:
        """Returns draws of 1 ÷ the percentile at each level, or 0 where failures fill the tail."""
        answered = self.successes >= rank / 100 - 1e-12
        return np.where(answered, self.speeds_of_successes(metric, rank), 0.0)

    def speeds_of_successes(self, metric: Metric, rank: float) -> Floats:
        """Returns draws of 1 ÷ the latency that successes must keep to, never rising with load.

        Failures use up part of the tail, so a higher percentile of the successes is what counts.
        """

        def fit() -> Floats:
            # In logarithms, or one small step that was quick by luck outweighs a long slow one.
            return np.exp(falling_fit(-self._log_latencies(metric, rank), self._sizes))

        return self.analysis.result(("speeds", metric, rank), fit)

    def _log_latencies(self, metric: Metric, rank: float) -> Floats:
        """Returns draws of the log of each level's percentile, with a column for each level."""
        # The share of the successes that may miss the limit, once failures have had their part.
        allowed = 1 - rank / 100 / np.maximum(self.successes.T, 1e-9)
        allowed = np.maximum(allowed, MIN_TAIL_LEFT * (1 - rank / 100))
        tails = [
            self._level_tail(index, metric, rank, share)
            for index, share in enumerate(allowed[:, 0].tolist())
        ]
        latency_ms, error, body_ms, slope = np.array(tails).T[:, :, None]
        noise = np.array([_noise(index) for index in range(len(tails))])
        logs = np.log(np.maximum(latency_ms, 1e-6)) + error * noise
        if self._has_failures:
            logs += slope * np.log(allowed[:, :1] / allowed)
        # However thin the tail's evidence, it is no quicker than the bulk below it.
        draws: Floats = np.maximum(logs, np.log(np.maximum(body_ms, 1e-6)))
        return draws.T

    def _level_tail(self, index: int, metric: Metric, rank: float, allowed: float) -> Tail:
        def compute() -> Tail:
            latencies = self.levels[index].latencies_ms(metric)
            finite = latencies[np.isfinite(latencies)]
            if not len(finite) and np.isinf(latencies).all():  # every request failed
                return Tail(ENDLESS_MS)
            return tail_of(finite, 100 * (1 - allowed), self._error_left)

        key = f"tail of {metric} p{rank:g} at level {index}"
        return self.analysis.saved_result(key, Tail, compute)

    @cached_property
    def successes(self) -> Floats:
        """Draws of the share of requests that succeed at each level, never rising with load."""
        if not self._has_failures:
            return np.ones((DRAWS, len(self.levels)))
        columns = []
        for index, level in enumerate(self.levels):
            failed = ~level.records.ok
            if level.background_failures is not None:
                failed &= ~level.background_failures  # they are taken from every level below
            error = math.sqrt(design_effect(failed) / max(1, int(failed.sum())))
            columns.append(1 - (failed.mean() * np.exp(error * _noise(index))).clip(0, 1))
        fit = falling_fit(np.column_stack(columns), self._sizes)
        return fit * (1 - self.failures.share)[:, None]

    @cached_property
    def rate_error(self) -> Floats:
        """Draws of a factor on the rate, for the work that requests bring and the server's pace."""
        error = self.analysis.saved_result("work error", float, self._work_error)
        return np.exp(math.hypot(WORK_ERROR * error, _drift(self.steps)) * _noise(-2))

    def _work_error(self) -> float:
        """Returns the relative error of the total output tokens, as a compound Poisson sum."""
        work = np.concatenate(
            [level.records["output_tokens"][level.records.ok] for level in self.levels]
        )
        return math.sqrt(float((work**2).sum())) / float(work.sum()) if work.sum() > 0 else 0.0


def open_loop(steps: Sequence[Step]) -> list[Step]:
    """Returns the valid steps that were sent at a set rate and have their requests."""
    return [
        step
        for step in steps
        if step.valid and step.rate is not None and step.records and step.requests
    ]


def _drift(steps: Sequence[Step]) -> float:
    """Returns the relative error of the server's mean pace, from TPOT in repeats of one rate."""
    visits: dict[float | None, list[float]] = defaultdict(list)
    for step in open_loop(steps):
        if not step.overloaded and (ms := step.median_ms("tpot")):
            visits[step.rate].append(math.log(ms))
    repeated = [logs for logs in visits.values() if len(logs) > 1]
    count = sum(map(len, repeated))
    squares = sum((log - fmean(logs)) ** 2 for logs in repeated for log in logs)
    return min(MAX_DRIFT, math.sqrt(squares / (count - len(repeated)) / count)) if count else 0.0


def _outline(steps: Sequence[Step], spread: float) -> _Outline:
    """Groups open-loop steps into levels by rate, and finds which are stable and which overload."""
    if not steps:
        return _Outline([])
    work = relative_work(steps)
    by_rate: dict[float, list[int]] = defaultdict(list)
    for index, step in enumerate(steps):
        by_rate[_sustained_rate(step)].append(index)
    rates = sorted(by_rate)
    groups = [[steps[index] for index in by_rate[rate]] for rate in rates]
    sizes = np.array([sum(s.requests or 0 for s in group) for group in groups], dtype=float)
    stable_sizes = np.array(
        [sum(s.requests or 0 for s in group if not s.overloaded) for group in groups]
    )
    # A queue that grew by chance is overruled by more stable requests at that rate or above.
    is_stable = falling_fit((stable_sizes / sizes)[None, :], sizes)[0] > 0.5
    stable, overloaded = [], []
    for rate, group, level_is_stable in zip(rates, groups, is_stable, strict=True):
        if level_is_stable:
            stable.append(_corrected(rate, by_rate[rate], steps, spread, work))
        else:
            overloaded += [s for s in group if s.overloaded and s.throughput_rps]
    stable.sort(key=lambda level: level.rate)
    if not overloaded:
        return _Outline(stable)
    best = max(overloaded, key=lambda step: step.throughput_rps or 0)
    # An engine whose batch is still growing has not shown its best; a longer stable level may have.
    longer = [level.offered for level in stable if level.requests >= 2 * (best.requests or 0)]
    most = max([best.throughput_rps or 0, *longer])
    return _Outline(stable, most, max(0.025, 1 / math.sqrt(best.requests or 1)))


def _corrected(
    rate: float, step_indexes: list[int], steps: Sequence[Step], spread: float, work: list[Floats]
) -> _LevelSummary:
    """Returns a level whose rate is corrected for how bunched its steps' arrivals were."""
    counts, pressures = [], []
    for index in step_indexes:
        step = steps[index]
        assert step.records is not None
        assert step.rate is not None
        counts.append(len(step.records.table[counted_rows(step)]))
        pressures.append(pressure(step.records, step.rate, spread, work[index]))
    return _LevelSummary(
        rate * float(np.average(pressures, weights=counts)), rate, sum(counts), step_indexes
    )


def _pooled(summary: _LevelSummary, open_steps: Sequence[Step], failures: Failures) -> Level:
    """Returns the level with its steps' requests, which are joined only when first needed."""
    steps = [open_steps[index] for index in summary.step_indexes]

    def pool() -> Records:
        tables = [step.records.table[counted_rows(step)] for step in steps if step.records]
        return Records(np.concatenate(tables) if len(tables) > 1 else tables[0])

    background = (
        np.concatenate([failures.among(step) for step in steps]) if failures.loads else None
    )
    return Level(
        summary.rate, summary.offered, Records.lazy(summary.requests, pool), steps, background
    )


def _sustained_rate(step: Step) -> float:
    """Returns the rate that a step shows the server to sustain.

    For a short burst that is the pace at which it was served, which can be below the offered rate.
    """
    assert step.rate is not None
    assert step.records is not None
    answered = (step.throughput_rps or 0) * len(step.records) / max(1, int(step.records.ok.sum()))
    return answered if 0 < answered < 0.98 * step.rate and not step.overloaded else step.rate


def tail_of(values: Floats, rank: float, error_left: float = 1) -> Tail:
    """Returns a percentile of the latencies, with its error and the shape of the tail below it.

    The error of the miss rate, widened for bunching, is carried to latency along the tail's
    slope (Woodruff's interval). Slope and bunching are read where the tail is still well
    populated: a step that happened to see no bad bunch must not look precise for it.
    """
    if not len(values):
        return Tail(0.0)
    latency = percentile(values, rank)
    if not 0 < latency < math.inf:
        return Tail(latency)
    tail = 1 - rank / 100
    body_tail = min(max(4 * tail, 0.2), (1 + tail) / 2)
    body = max(percentile(values, 100 * (1 - body_tail)), latency / 1000)
    slope = math.log(latency / body) / math.log(body_tail / tail)
    tail_requests = len(values) * tail
    miss_rate_error = math.sqrt(design_effect(values > body) / tail_requests)
    thin_error = THIN_TAIL_ERROR / math.sqrt(tail_requests)
    error = math.hypot(error_left * ERROR_SCALE * slope * miss_rate_error, thin_error)
    return Tail(latency, min(1.5, error), body, slope)


def design_effect(flags: Flags) -> float:
    """Returns how many correlated requests are worth one independent one, by batch means."""
    count = len(flags)
    flagged = int(np.count_nonzero(flags))
    if count < 2 * BATCHES or flagged in (0, count):
        return 1.0
    # In plain Python, since a call to NumPy costs more than sums over so few batches.
    edges = [batch * count // BATCHES for batch in range(BATCHES + 1)]
    totals = np.add.reduceat(flags, edges[:-1], dtype=np.int64).tolist()
    shares = [
        total / (end - start) for total, (start, end) in zip(totals, pairwise(edges), strict=True)
    ]
    mean_share = sum(shares) / BATCHES
    between_batches: float = sum((share - mean_share) ** 2 for share in shares) / (BATCHES - 1)
    between_requests = flagged / count * (1 - flagged / count)
    return max(1.0, between_batches * count / BATCHES / between_requests)


def falling_fit(values: Floats, weights: Floats) -> Floats:
    """Returns the best never-rising fit to each row: a weighted isotonic regression.

    It uses the min-max formula, for all rows at once.
    """
    # By column, so that each operation runs along all the rows.
    totals = np.vstack([np.zeros(len(values)), np.cumsum((values * weights).T, axis=0)])
    mass = np.append(0, np.cumsum(weights))[:, None]
    fit = np.full(values.T.shape, np.inf)
    for start in range(len(fit)):
        means = (totals[start + 1 :] - totals[start]) / (mass[start + 1 :] - mass[start])
        for end in range(len(means) - 2, -1, -1):
            np.maximum(means[end], means[end + 1], out=means[end])
        np.minimum(fit[start:], means, out=fit[start:])
    return fit.T


def crossing(rates: Floats, scores: Floats, threshold: float, end_rates: Floats) -> Floats:
    """Returns, for each draw, the rate at which a falling score drops below the threshold.

    `rates` starts at zero load. The score is zero at `end_rates`; where that is infinite and every
    level passes, so is the result. The curve's shape between two levels is unknown, so each draw
    bends it differently, and a wide gap gives a wide interval.
    """
    beyond = rates[None, :] >= end_rates[:, None]
    xs = np.column_stack([np.minimum(rates[None, :], end_rates[:, None]), end_rates])
    ys = np.column_stack([np.where(beyond, 0.0, scores), np.zeros(DRAWS)])
    first_miss = (ys < threshold - 1e-12).argmax(axis=1)
    rows, last_pass = np.arange(DRAWS), np.maximum(first_miss - 1, 0)
    above, below = ys[rows, last_pass], ys[rows, first_miss]
    fraction = ((above - threshold) / np.maximum(above - below, 1e-300)).clip(0, 1)
    start, end = xs[rows, last_pass], xs[rows, first_miss]
    gap = np.where(np.isinf(end), 0, end - start)
    # A narrow gap over which the score hardly falls has no room for a cliff.
    unknown = np.maximum(1 - below / np.maximum(above, 1e-300), 3 * gap / np.maximum(end, 1e-300))
    bend = np.exp(_bend() * np.minimum(unknown, 1))
    return np.where(np.isinf(end), np.inf, start + gap * fraction**bend)


@cache
def _noise(level: int) -> Floats:
    """Returns fixed t-distributed draws, so that the same evidence always gives the same interval.

    Each level has its own. Negative numbers are for saturation and for the rate's error.
    """
    draws = np.random.RandomState(level + 2).standard_t(BATCHES - 1, DRAWS // 2)
    # Mirrored pairs keep the noise centred. A finite step tends to miss the rarest bunches.
    noise = np.concatenate([draws, -draws]) + (UNSEEN_BUNCH_SHIFT if level >= 0 else 0)
    noise[0] = 0
    return noise


@cache
def _bend() -> Floats:
    """Returns fixed draws of how the curve bends between two levels."""
    bend = np.random.RandomState(0).standard_normal(DRAWS)
    bend[0] = 0
    return bend
