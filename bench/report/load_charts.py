"""Charts of what the runs did under load."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.core.document import Chart, Guide, Owner, Series, Style
from bench.core.run import Run
from bench.core.sla import METRIC_NAMES, Limit, Metric, Sla
from bench.core.step import Step
from bench.stats import predicted_band
from bench.stats.capacity import capacity
from bench.stats.percentiles import latency_bounds

PREDICTED = "Dashed lines are predicted, and the shading is their band."
AS_RUN = "Solid lines are real runs, at their own lengths."
SHORT_STEPS = "Upright lines mark capacity, which allows for short steps seeing milder bursts."


class Shown(NamedTuple):
    owner: Owner
    name: str
    run: Run

    @property
    def predicted(self) -> bool:
        return self.run.source == "predicted"

    @property
    def label(self) -> str:
        return f"{self.name}, {wording.origin(self.run)}" if self.predicted else self.name


def load_charts(shown: Sequence[Shown], sla: Sla, as_curves: bool = False) -> list[Chart]:
    """Curves where the runs have them, and bars where each is one point."""
    limits: list[tuple[Metric, float, Limit | None]] = [
        (x.metric, x.percentile, x) for x in sla.limits
    ]
    limits = limits or [("ttft", 99, None), ("tpot", 99, None)]
    if all(len(side.run.steps) == 1 for side in shown) and not as_curves:
        charts = [_throughput_bars(shown), *(_latency_bars(shown, *limit) for limit in limits)]
    else:
        charts = [
            _throughput_curve(shown),
            *(_latency_curve(shown, sla, *limit) for limit in limits),
        ]
    return [chart for chart in charts if chart.series]


def with_estimates(shown: Sequence[Shown], behind: Sequence[Shown], sla: Sla) -> list[Chart]:
    """Each reported point stands out in front of Sizeup's own curve for it."""
    owners = {side.owner for side in behind}
    lengths = wording.listed(list(dict.fromkeys(side.run.workload.lengths() for side in behind)))
    note = f"Diamonds are the reported points. Dashed lines are Sizeup's estimates, at {lengths}."

    def restyled(series: Series) -> Series:
        if series.owner not in owners:
            return series
        is_point = series.style == "line"
        return replace(series, style="crosses" if is_point else series.style, in_legend=is_point)

    charts = load_charts([*shown, *behind], sla)
    if not any(x.style == "line" and x.owner in owners for one in charts for x in one.series):
        return load_charts(shown, sla)  # the points give no load, so a curve has no place for them
    return [replace(x, series=list(map(restyled, x.series)), note=note) for x in charts]


def before_beside_after(before: Sequence[Shown], after: Sequence[Shown], sla: Sla) -> list[Chart]:
    """Two predictions for each model. The earlier one is dotted, and has no band."""
    earlier = {chart.key: chart.series for chart in load_charts(before, sla)}
    note = "Dashed lines are after the change, with their band. Dotted lines are before it."
    charts = []
    for chart in load_charts(after, sla):
        lines = (x for x in earlier.get(chart.key, []) if x.style != "band")
        dotted = [replace(x, style="dashed", in_legend=False) for x in lines]
        charts.append(replace(chart, series=chart.series + dotted, note=note))
    return charts


def _by_rate(shown: Sequence[Shown]) -> bool:
    return any(step.rate for side in shown for step in side.run.steps)


def _points(
    side: Shown, by_rate: bool, figure: Callable[[Step], float | None]
) -> list[tuple[float, float]]:
    """A run with no arrival rates is placed on a rate axis by what it completed."""
    steps = [step for step in side.run.steps if step.valid]
    steps = [step for step in steps if step.rate] or steps
    loads = [(step.rate or step.throughput_rps) if by_rate else step.concurrency for step in steps]
    pairs = zip(loads, map(figure, steps), strict=True)
    return sorted((x, y) for x, y in pairs if x and y is not None and math.isfinite(y))


def _curves(
    shown: Sequence[Shown],
    figure: Callable[[Step], float | None],
    suffix: str = "",
    only: Sequence[Shown] | None = None,
) -> list[Series]:
    """A line through the mean at each load; repeat visits also show as points."""
    found, predicted = [], {side.owner for side in shown if side.predicted}
    for side in shown if only is None else only:
        points = _points(side, _by_rate(shown), figure)
        loads = sorted({x for x, _ in points})
        visits = [[y for x, y in points if x == load] for load in loads]
        if points:
            means = [sum(ys) / len(ys) for ys in visits]
            found.append(
                Series(
                    name=side.label + suffix,
                    owner=side.owner,
                    x=loads,
                    y=means,
                    style="dashed" if suffix else "predicted" if side.predicted else "line",
                    in_legend=not suffix and (side.predicted or side.owner not in predicted),
                )
            )
        if len(points) > len(loads) and not suffix:
            x, y = [x for x, _ in points], [y for _, y in points]
            found.append(
                Series(name=side.name, owner=side.owner, x=x, y=y, style="points", in_legend=False)
            )
    return found


def _load_label(shown: Sequence[Shown]) -> str:
    return "Offered load (req/s)" if _by_rate(shown) else "Concurrent clients"


def _throughput_curve(shown: Sequence[Shown]) -> Chart:
    series, unit = _curves(shown, lambda step: step.throughput_rps), "Completed (req/s)"
    bands = [
        _throughput_band(side) for side in shown if predicted_band.is_predicted_curve(side.run)
    ]
    if len({one.owner for one in series}) < len({side.owner for side in shown}):
        by_tokens = _curves(shown, lambda step: step.output_tokens_per_s)
        if len(by_tokens) > len(series):
            series, unit = by_tokens, "Output (tokens/s)"
            bands = []  # they are in requests
    return Chart(
        key="throughput_curve",
        title="Throughput against load",
        x_label=_load_label(shown),
        y_label=unit,
        series=series + bands,
    )


def _band(side: Shown, rates: list[float], lows: list[float], highs: list[float]) -> Series:
    x, y = rates + rates[::-1], lows + highs[::-1]
    return Series(name=side.label, owner=side.owner, x=x, y=y, style="band", in_legend=False)


def _throughput_band(side: Shown) -> Series:
    quick, _, slow = predicted_band.slowdowns(side.run)
    most, top = (
        predicted_band.saturation_rps(side.run),
        max(step.rate or 0 for step in side.run.steps),
    )
    rates = sorted({most / slow, min(top, most / quick), top})
    return _band(side, rates, [most / slow] * len(rates), [min(r, most / quick) for r in rates])


def _latency_band(side: Shown, metric: Metric, rank: float) -> Series | None:
    """Its top is cut off where a slower server would be overloaded."""
    rates = [step.rate or 0 for step in side.run.steps if not step.overloaded]
    lows, values, highs = (
        [predicted_band.latency_ms(side.run, metric, rank, rate, slowdown) for rate in rates]
        for slowdown in predicted_band.slowdowns(side.run)
    )
    top = 2 * max(values)
    return _band(side, rates, lows, [min(ms, top) for ms in highs]) if top < math.inf else None


def _guides(limit: Limit | None) -> list[Guide]:
    return [Guide("y", limit.ms, f"SLA {wording.number(limit.ms)} ms")] if limit else []


def latency_curve_key(metric: Metric, rank: float) -> str:
    """Returns the `key` of the chart of this latency percentile against load."""
    return f"latency_curve:{metric}:{rank:g}"


def _latency_curve(
    shown: Sequence[Shown], sla: Sla, metric: Metric, rank: float, limit: Limit | None
) -> Chart:
    seen, guessed = ([side for side in shown if side.predicted == kind] for kind in (False, True))
    tail = _curves(shown, lambda step: latency_bounds(step, metric, rank).exact, only=seen)
    in_full = [] if guessed else seen  # beside bands, medians and knees would only be clutter
    median = _curves(shown, lambda step: step.median_ms(metric), ", median", in_full) * (rank != 50)
    knees = [
        Guide("x", found.value, "Capacity", side.owner)
        for side in in_full
        if limit and (found := capacity(side.run, sla)).kind == "estimate" and found.value
    ]

    def predicted_ms(step: Step) -> float | None:
        # An overloaded step's latency depends only on how long it was simulated for.
        return None if step.overloaded else latency_bounds(step, metric, rank).high

    tail += _curves(shown, predicted_ms, only=guessed)
    curves = (side for side in guessed if predicted_band.is_predicted_curve(side.run))
    tail += filter(None, (_latency_band(side, metric, rank) for side in curves))
    notes = (
        [PREDICTED] * bool(guessed)
        + [AS_RUN] * bool(guessed and seen)
        + ["Dotted lines are medians."] * bool(median)
    )
    return Chart(
        key=latency_curve_key(metric, rank),
        title=f"p{rank:g} {METRIC_NAMES[metric]} against load",
        x_label=_load_label(shown),
        y_label=f"{METRIC_NAMES[metric]} (ms)",
        series=tail + median,
        guides=_guides(limit) + knees,
        log_y=True,
        note=" ".join(notes + [SHORT_STEPS] * bool(knees)),
    )


def _bars(
    shown: Sequence[Shown], figures: dict[str, Callable[[Step], float | None]]
) -> list[Series]:
    found = []
    for side in shown:
        values = {label: figure(side.run.steps[0]) for label, figure in figures.items()}
        known = {label: v for label, v in values.items() if v is not None and math.isfinite(v)}
        if known:
            labels = [wording.number(value) for value in known.values()]
            y = [*known.values()]
            found.append(
                Series(
                    name=side.label, owner=side.owner, x=[*known], y=y, style="bars", labels=labels
                )
            )
    return found


def _throughput_bars(shown: Sequence[Shown]) -> Chart:
    series, unit = _bars(shown, {"One server": lambda s: s.throughput_rps}), "Completed (req/s)"
    if not series:
        series = _bars(shown, {"One server": lambda step: step.output_tokens_per_s})
        unit = "Output (tokens/s)"
    return Chart(
        key="throughput_bars",
        title="Throughput, at the one load given",
        x_label="",
        y_label=unit,
        series=series,
    )


def _latency_bars(
    shown: Sequence[Shown], metric: Metric, rank: float, limit: Limit | None
) -> Chart:
    figures: dict[str, Callable[[Step], float | None]] = {
        "p50": lambda step: step.median_ms(metric),
        f"p{rank:g}": lambda step: latency_bounds(step, metric, rank).exact,
    }
    return Chart(
        key=f"latency_bars:{metric}:{rank:g}",
        title=f"{METRIC_NAMES[metric]}, at the one load given",
        x_label="",
        y_label=f"{METRIC_NAMES[metric]} (ms)",
        series=_bars(shown, figures),
        guides=_guides(limit),
    )


def speed_trade_off(shown: Sequence[Shown]) -> Chart:
    series = []
    for side in shown:
        points = sorted(
            (step.output_tokens_per_s, 1000 / tpot)
            for step in side.run.steps
            if step.valid and step.output_tokens_per_s and (tpot := step.median_ms("tpot"))
        )
        if points:
            x, y = [x for x, _ in points], [y for _, y in points]
            style: Style = "predicted" if side.predicted else "points"
            series.append(Series(name=side.label, owner=side.owner, x=x, y=y, style=style))
    return Chart(
        title="Speed for each user against total throughput",
        x_label="All users (output tokens/s)",
        y_label="One user (tokens/s, median)",
        series=series,
        note="Each point is a step. Up and to the right is better.",
    )
