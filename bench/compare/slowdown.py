"""Checks whether the second of two runs answers more slowly than the first at a like load."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.compare.pairwise import Estimate, clearly_above
from bench.compare.regression import CANNOT_TELL, FAILED, PASSED, Check
from bench.core.evidence import Evidence, WithRun
from bench.core.matching import workload_differences
from bench.core.run import SIMULATED, Run
from bench.core.sla import METRIC_NAMES, Metric, Sla
from bench.core.step import Step
from bench.stats.capacity import curve_of
from bench.stats.latency import latency_at
from bench.stats.latency_result import STEP_NOISE
from bench.stats.pooling import pooled_step
from bench.stats.users import user_capacity

MEDIAN = 50.0
LIKE_RATES = 0.02
"""Two arrival rates within this share of each other count as the same load."""


class _SharedLoad(NamedTuple):
    """A load at which both runs give latencies."""

    before: Run
    after: Run
    rps: float | None
    """None where each run has been cut down to one step at that load."""
    name: str


class _Change(NamedTuple):
    """One latency figure, in both runs."""

    name: str
    is_median: bool
    before: Estimate
    after: Estimate

    @property
    def ratio(self) -> float:
        return self.after.value / self.before.value

    def is_clearly_over(self, factor: float) -> bool:
        return clearly_above(self.after, self.before.scaled(factor))

    def may_be_over(self, factor: float) -> bool:
        if self.is_median:
            return not clearly_above(self.before.scaled(factor), self.after)
        return self.ratio > factor

    def __str__(self) -> str:
        was, now = wording.number(self.before.value), wording.number(self.after.value)
        return f"{self.name} went from {was} to {now} ms ({self.ratio - 1:+.0%})"


def check_slowdown(first: Evidence, second: Evidence, sla: Sla, most_pct: float) -> Check:
    """Checks that the three median latencies and the SLA's percentiles grew by at most `most_pct`.

    To pass, each median must be under that by more than noise. A tail is seldom known that well, so
    it only has to be under it.
    """
    if first.source in SIMULATED or second.source in SIMULATED:
        return _cannot_tell("a run is a prediction. Measure it.")
    if differences := workload_differences(first.workload, second.workload):
        return _cannot_tell(f"the runs differ in {wording.difference(differences[0])}.")
    load = None
    if isinstance(first, WithRun) and isinstance(second, WithRun):
        load = _on_both_curves(first.run, second.run) or _in_both_steps(first.run, second.run)
    if load is None:
        return _cannot_tell("the runs share no load. Measure both at one.")
    changes, one_sided = _changes(load, sla)
    factor, allowed = 1 + most_pct / 100, f"the {most_pct:g}% allowed"
    if over := _worst(change for change in changes if change.is_clearly_over(factor)):
        return Check(FAILED, f"Failed: at {load.name}, {over}, which is over {allowed}.")
    if one_sided or not changes:
        figure = one_sided[0] if one_sided else "latency"
        return _cannot_tell(f"{figure} at {load.name} is not known for both.")
    if close := _worst(change for change in changes if change.may_be_over(factor)):
        reason = f"at {load.name}, {close}, which is within noise of {allowed}"
        return _cannot_tell(f"{reason}. Measure longer.")
    return Check(PASSED, f"Passed: at {load.name}, at worst {_worst(changes)}, within {allowed}.")


def _cannot_tell(reason: str) -> Check:
    return Check(CANNOT_TELL, f"Cannot tell the slowdown: {reason}")


def _worst(changes: Iterable[_Change]) -> _Change | None:
    return max(changes, key=lambda change: change.ratio, default=None)


def _on_both_curves(before: Run, after: Run) -> _SharedLoad | None:
    """Picks half of the rate that both runs sustain: nearer the knee, queues swamp any change."""
    before_rates, after_rates = curve_of(before).rates, curve_of(after).rates
    if len(before_rates) < 2 or len(after_rates) < 2:
        return None
    lightest = max(before_rates[0], after_rates[0])
    heaviest = min(before_rates[-1], after_rates[-1])
    if lightest > heaviest:
        return None
    rps = float(max(lightest, heaviest / 2))
    return _SharedLoad(before, after, rps, f"{rps:.3g} req/s")


def _in_both_steps(before: Run, after: Run) -> _SharedLoad | None:
    """Picks the load that both runs tested with the most requests, and pools its repeats.

    An overloaded step is no baseline, as its latency depends only on how long it ran.
    """
    pairs = [
        (pooled_step(_tests_at(load, before)), pooled_step(repeats))
        for load in before.steps
        if load.valid and (repeats := _tests_at(load, after))
    ]
    pairs = [(first, second) for first, second in pairs if _is_steady(before, first)]
    if not pairs:
        return None
    first, second = max(pairs, key=lambda pair: min(step.requests or 1 for step in pair))
    before, after = replace(before, steps=(first,)), replace(after, steps=(second,))
    return _SharedLoad(before, after, None, first.describe_load())


def _is_steady(run: Run, step: Step) -> bool:
    """Tells whether a step is a fair baseline. Near the capacity in users, latency can jump."""
    if step.users and run.searched_sla:
        return step.users <= (user_capacity(run, run.searched_sla).low or 0)
    return not step.overloaded


def _tests_at(load: Step, run: Run) -> list[Step]:
    """Returns a run's valid steps at the same load as this one."""
    return [step for step in run.steps if step.valid and _same_load(load, step)]


def _same_load(first: Step, second: Step) -> bool:
    if first.rate and second.rate:
        return math.isclose(first.rate, second.rate, rel_tol=LIKE_RATES)
    if first.users or second.users:
        return first.users == second.users
    closed_loops = first.rate is None and second.rate is None and first.concurrency is not None
    return closed_loops and first.concurrency == second.concurrency


def _changes(load: _SharedLoad, sla: Sla) -> tuple[list[_Change], list[str]]:
    """Returns each figure that both runs give, and the names of those that only one does."""
    figures = [(metric, MEDIAN) for metric in METRIC_NAMES]
    figures += [(limit.metric, limit.percentile) for limit in sla.limits]
    changes, one_sided = [], []
    for metric, percentile in dict.fromkeys(figures):
        name = f"p{percentile:g} {METRIC_NAMES[metric]}"
        before = _latency(load.before, metric, percentile, load.rps)
        after = _latency(load.after, metric, percentile, load.rps)
        if before and after:
            changes.append(_Change(name, percentile == MEDIAN, before, after))
        elif before or after:
            one_sided.append(name)
    return changes, one_sided


def _latency(run: Run, metric: Metric, percentile: float, rps: float | None) -> Estimate | None:
    """Returns a latency whose interval is at least as wide as the noise between two steps.

    That holds even where its source gives no interval.
    """
    latency = latency_at(run, Sla(), metric, percentile, rps)
    if not latency.value:
        return None
    low, high = latency.value / STEP_NOISE, latency.value * STEP_NOISE
    return Estimate(latency.value, min(latency.low, low), max(latency.high, high))
