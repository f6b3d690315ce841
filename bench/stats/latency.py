"""Gives a run's latency at a given load on one server."""

import math
from functools import partial

import numpy as np

from bench.core.run import Run
from bench.core.sla import Metric, Sla
from bench.core.step import Step
from bench.stats import predicted_band
from bench.stats.capacity import curve_of, supported_rate
from bench.stats.curve import Tail, tail_of
from bench.stats.latency_result import STEP_NOISE, Latency
from bench.stats.percentiles import Bounds, counted_latencies_ms, latency_bounds, meets, percentile
from bench.stats.run_cache import per_run


@per_run
def step_for_load(run: Run, sla: Sla, load_rps: float | None) -> Step | None:
    """Returns the lightest passing step that covers the load.

    Failing that, it returns the heaviest passing step, or the lightest step if none passes.
    """

    steps = _by_load(run)
    best = next((load for load, step in reversed(steps) if meets(step, sla)), None)
    if best is None:
        return steps[0][1] if steps else None
    wanted = min(load_rps or math.inf, best)
    return next(step for load, step in steps if load >= wanted and meets(step, sla))


@per_run
def _by_load(run: Run) -> list[tuple[float, Step]]:
    """Returns the valid steps with their loads, lightest first. Open loops are preferred."""
    steps = [step for step in run.steps if step.valid]
    open_loops = [step for step in steps if step.rate]
    loads = (
        (supported_rate(run, step) or step.output_tokens_per_s or 0, step)
        for step in open_loops or steps
    )
    return sorted(loads, key=lambda pair: (pair[1].users or 0, pair[0], pair[1].rate or 0))


def latency_at(run: Run, sla: Sla, metric: Metric, rank: float, load_rps: float | None) -> Latency:
    """Returns a latency percentile at a load, from the fitted curve or else from a real step."""
    if predicted_band.is_predicted_curve(run):
        return _predicted(run, sla, metric, rank, load_rps)
    if load_rps and (fitted := _on_curve(run, metric, rank, load_rps)):
        return fitted
    step = step_for_load(run, sla, load_rps)
    if step is None:
        return Latency(None, 0, math.inf, "with no valid step" if run.steps else "not measured")
    number = next(index for index, other in enumerate(run.steps) if other is step)
    return _at_step(run, number, metric, rank)


@per_run
def _at_step(run: Run, number: int, metric: Metric, rank: float) -> Latency:
    step = run.steps[number]
    bounds = latency_bounds(step, metric, rank)
    exact = bounds.exact if bounds.high < math.inf else None
    if exact and step.records:
        key = f"error of {metric} p{rank:g} in step {number}"
        tail = run.analysis.saved_result(key, Tail, partial(_tail_of_step, step, metric, rank))
        spread = math.exp(2 * tail.error)
        bounds = Bounds(max(tail.body_ms, exact / spread) / STEP_NOISE, exact * spread * STEP_NOISE)
    single = len(run.steps) == 1 and run.source == "reported"
    where = "at the reported load" if single else f"at the tested load of {step.describe_load()}"
    if run.is_simulated:
        where = f"predicted at {step.describe_load()}"
        bounds = Bounds(*step.band_ms.get(metric, {}).get(f"p{rank:g}", ()))
    return Latency(exact, bounds.low, bounds.high, where)


def _tail_of_step(step: Step, metric: Metric, rank: float) -> Tail:
    values = counted_latencies_ms(step, metric)
    return tail_of(values[~np.isnan(values)], rank)


@per_run
def _on_curve(run: Run, metric: Metric, rank: float, load_rps: float) -> Latency | None:
    """Interpolates the fitted curve at the load, or at its nearest end. None if there is none."""
    curve = curve_of(run)
    if not curve.levels or (metric == "tpot" and any(step.lacks_tpot for step in run.steps)):
        return None
    rate = float(np.clip(load_rps, curve.rates[0], curve.rates[-1]))
    position = float(np.interp(rate, curve.rates, np.arange(len(curve.rates))))
    levels, fraction = curve.speeds(metric, rank), position % 1
    speeds = (1 - fraction) * levels[:, math.floor(position)] + fraction * levels[
        :, math.ceil(position)
    ]
    if not speeds[0] > 0:
        return None
    where = f"at {rate:.3g} req/s a server"
    if not math.isclose(rate, load_rps):
        end = "lightest" if rate > load_rps else "heaviest"
        where = f"at {rate:.3g} req/s, the {end} load measured"
    slowest = percentile(speeds, 2.5)
    high = 1 / slowest if slowest else math.inf
    return Latency(float(1 / speeds[0]), 1 / percentile(speeds, 97.5), high, where)


def _predicted(run: Run, sla: Sla, metric: Metric, rank: float, load_rps: float | None) -> Latency:
    step = step_for_load(run, sla, None)
    best_rate = step.rate if step else None
    rate = load_rps or best_rate or 0
    low, value, high = (
        predicted_band.latency_ms(run, metric, rank, rate, slowdown)
        for slowdown in predicted_band.slowdowns(run)
    )
    where = f"predicted at {rate:.3g} req/s a server"
    return Latency(value if value < math.inf else None, low, high, where)
