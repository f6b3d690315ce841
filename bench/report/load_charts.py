"""Builds the charts of throughput and latency against load, for one run or several."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.core.document import Chart, Guide, Owner, Series, Style
from bench.core.run import Run
from bench.core.sla import METRIC_NAMES, Limit, Metric, Sla
from bench.core.step import Step
from bench.stats import predicted_band, predicted_users
from bench.stats.capacity import capacity
from bench.stats.percentiles import latency_bounds
from bench.stats.users import user_capacity

PREDICTED = "Dashed lines are predicted, and the shading is their likely range."
AS_RUN = "Solid lines are real runs, at their own lengths."
PAST_THE_LIMIT = 5
CAPACITY_LINES = "Vertical lines mark capacity."
SHORT_STEPS = (
    "Vertical lines mark capacity. Capacity leaves room for bursts, which a short test may not see."
)


class ChartedRun(NamedTuple):
    """A run to draw, with its name in the legend and its colour."""

    owner: Owner
    name: str
    run: Run

    @property
    def predicted(self) -> bool:
        return self.run.is_simulated

    @property
    def label(self) -> str:
        return f"{self.name}, {wording.origin(self.run)}" if self.predicted else self.name


def load_charts(shown: Sequence[ChartedRun], sla: Sla, as_curves: bool = False) -> list[Chart]:
    """Returns a chart of throughput, and one of latency for each limit of the SLA.

    Runs of sessions also get one of the prefix cache's hit rate. They are bar charts if every run
    has a single step, unless `as_curves` is set.
    """
    limits: list[tuple[Metric, float, Limit | None]] = [
        (limit.metric, limit.percentile, limit) for limit in sla.limits
    ]
    limits = limits or [("ttft", 99, None), ("tpot", 99, None)]
    if all(len(charted.run.steps) == 1 for charted in shown) and not as_curves:
        charts = [_throughput_bars(shown), *(_latency_bars(shown, *limit) for limit in limits)]
    else:
        charts = [
            _throughput_curve(shown),
            *(_latency_curve(shown, sla, *limit) for limit in limits),
        ]
        if _has_user_axis(shown):
            charts.append(_hit_rate_curve(shown, sla))
    return [chart for chart in charts if chart.series]


def with_estimates(
    shown: Sequence[ChartedRun], behind: Sequence[ChartedRun], sla: Sla
) -> list[Chart]:
    """Returns the load charts, with each published point in front of Sizeup's estimate for it."""
    owners = {charted.owner for charted in behind}
    lengths = wording.listed(
        list(dict.fromkeys(charted.run.workload.lengths() for charted in behind))
    )
    note = f"Diamonds are the reported points. Dashed lines are Sizeup's estimates, at {lengths}."

    def restyled(series: Series) -> Series:
        if series.owner not in owners:
            return series
        is_point = series.style == "line"
        return replace(series, style="crosses" if is_point else series.style, in_legend=is_point)

    charts = load_charts([*shown, *behind], sla)
    all_series = [series for chart in charts for series in chart.series]
    if not any(series.style == "line" and series.owner in owners for series in all_series):
        return load_charts(shown, sla)  # the points give no load, so a curve has no place for them
    return [replace(chart, series=list(map(restyled, chart.series)), note=note) for chart in charts]


def before_beside_after(
    before: Sequence[ChartedRun], after: Sequence[ChartedRun], sla: Sla
) -> list[Chart]:
    """Charts two predictions for each model. The earlier one is dotted, and has no band."""
    earlier = {chart.key: chart.series for chart in load_charts(before, sla)}
    note = "Dashed lines are after the change, with their range. Dotted lines are before it."
    charts = []
    for chart in load_charts(after, sla):
        lines = (series for series in earlier.get(chart.key, []) if series.style != "band")
        dotted = [replace(series, style="dashed", in_legend=False) for series in lines]
        charts.append(replace(chart, series=chart.series + dotted, note=note))
    return charts


def _has_user_axis(shown: Sequence[ChartedRun]) -> bool:
    return all(charted.run.workload.has_sessions for charted in shown)


def _has_rate_axis(shown: Sequence[ChartedRun]) -> bool:
    steps = (step for charted in shown for step in charted.run.steps)
    return not _has_user_axis(shown) and any(step.rate or step.users for step in steps)


def _is_predicted_by_rate(run: Run) -> bool:
    return not run.workload.has_sessions and predicted_band.is_predicted_curve(run)


def _points(
    charted: ChartedRun, by_rate: bool, figure: Callable[[Step], float | None]
) -> list[tuple[float, float]]:
    """Returns a run's (load, figure) pairs in order of load.

    A run with no arrival rates is placed on a rate axis by the rate that it completed.
    """
    steps = [step for step in charted.run.steps if step.valid]
    steps = [step for step in steps if step.rate] or steps
    scale = predicted_users.users_scale(charted.run)

    def load_of(step: Step) -> float | None:
        if by_rate:
            return step.rate or step.throughput_rps
        return step.users * scale if step.users else step.concurrency

    pairs = zip(map(load_of, steps), map(figure, steps), strict=True)
    return sorted((x, y) for x, y in pairs if x and y is not None and math.isfinite(y))


def _curves(
    shown: Sequence[ChartedRun],
    figure: Callable[[Step], float | None],
    suffix: str = "",
    only: Sequence[ChartedRun] | None = None,
) -> list[Series]:
    """Returns a line for each run, through its mean at each load, with repeated loads as points.

    A `suffix` makes it a secondary line, such as the median. `only` limits the runs that are drawn,
    while all of `shown` still decide the axis and the legend.
    """
    series = []
    predicted_owners = {charted.owner for charted in shown if charted.predicted}
    for charted in shown if only is None else only:
        points = _points(charted, _has_rate_axis(shown), figure)
        loads = sorted({x for x, _ in points})
        visits = [[y for x, y in points if x == load] for load in loads]
        if points:
            means = [sum(ys) / len(ys) for ys in visits]
            main_style: Style = "predicted" if charted.predicted else "line"
            series.append(
                Series(
                    name=charted.label + suffix,
                    owner=charted.owner,
                    x=loads,
                    y=means,
                    style="dashed" if suffix else main_style,
                    in_legend=not suffix
                    and (charted.predicted or charted.owner not in predicted_owners),
                )
            )
        if len(points) > len(loads) and not suffix:
            x, y = [x for x, _ in points], [y for _, y in points]
            series.append(
                Series(
                    name=charted.name,
                    owner=charted.owner,
                    x=x,
                    y=y,
                    style="points",
                    in_legend=False,
                )
            )
    return series


def _load_label(shown: Sequence[ChartedRun]) -> str:
    if _has_user_axis(shown):
        return "Users at once on one server"
    return "Offered load (req/s)" if _has_rate_axis(shown) else "Concurrent clients"


def _throughput_curve(shown: Sequence[ChartedRun]) -> Chart:
    series, unit = _curves(shown, lambda step: step.throughput_rps), "Completed (req/s)"
    bands = [_throughput_band(charted) for charted in shown if _is_predicted_by_rate(charted.run)]
    if len({line.owner for line in series}) < len({charted.owner for charted in shown}):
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


def _hit_rate_curve(shown: Sequence[ChartedRun], sla: Sla) -> Chart:
    def hits_pct(step: Step) -> float | None:
        hit_rate = step.telemetry.prefix_cache_hit_rate
        return None if hit_rate is None else 100 * hit_rate

    guides = _capacity_guides(shown, sla, in_users=True)
    notes = ["It falls once users' histories are evicted between their turns."]
    if any(charted.predicted for charted in shown):
        notes.append("Dashed lines are predicted.")
    if guides:
        notes.append(CAPACITY_LINES)
    return Chart(
        key="hit_rate_curve",
        title="Prefix cache hit rate against users",
        x_label=_load_label(shown),
        y_label="Prompt tokens found in the cache (%)",
        series=_curves(shown, hits_pct),
        guides=guides,
        note=" ".join(notes),
    )


def _band(charted: ChartedRun, rates: list[float], lows: list[float], highs: list[float]) -> Series:
    x, y = rates + rates[::-1], lows + highs[::-1]
    return Series(name=charted.label, owner=charted.owner, x=x, y=y, style="band", in_legend=False)


def _throughput_band(charted: ChartedRun) -> Series:
    quick, _, slow = predicted_band.slowdowns(charted.run)
    saturation_rps = predicted_band.saturation_rps(charted.run)
    top_rps = max(step.rate or 0 for step in charted.run.steps)
    rates = sorted({saturation_rps / slow, min(top_rps, saturation_rps / quick), top_rps})
    return _band(
        charted,
        rates,
        [saturation_rps / slow] * len(rates),
        [min(rate, saturation_rps / quick) for rate in rates],
    )


def _latency_band(charted: ChartedRun, metric: Metric, rank: float) -> Series | None:
    """Returns a prediction's error band, cut off where a slower server would be overloaded."""
    rates = [step.rate or 0 for step in charted.run.steps if not step.overloaded]
    lows, values, highs = (
        [predicted_band.latency_ms(charted.run, metric, rank, rate, slowdown) for rate in rates]
        for slowdown in predicted_band.slowdowns(charted.run)
    )
    top = 2 * max(values)
    return _band(charted, rates, lows, [min(ms, top) for ms in highs]) if top < math.inf else None


def _predicted_by_users(
    shown: Sequence[ChartedRun],
    charted: ChartedRun,
    metric: Metric,
    rank: float,
    limit: Limit | None,
) -> list[Series]:
    """Returns the line and band of a predicted curve of users, up to well past the SLA's limit."""
    run = charted.run

    def at(step: Step) -> tuple[float, float, float]:
        users = (step.users or 0) * predicted_users.users_scale(run)
        return predicted_users.latency_ms(run, metric, rank, users)

    top_ms = PAST_THE_LIMIT * max(limit.ms if limit else 0, 2 * at(run.steps[0])[1])

    def figure(edge: int) -> Callable[[Step], float | None]:
        return lambda step: min(at(step)[edge], 2 * top_ms) if at(step)[1] <= top_ms else None

    lows, highs = (_points(charted, False, figure(edge)) for edge in (0, 2))
    band = _band(charted, [x for x, _ in lows], [y for _, y in lows], [y for _, y in highs])
    return [*_curves(shown, figure(1), only=[charted]), band] if lows else []


def _guides(limit: Limit | None) -> list[Guide]:
    return [Guide("y", limit.ms, f"SLA {wording.number(limit.ms)} ms")] if limit else []


def _capacity_guides(shown: Sequence[ChartedRun], sla: Sla, in_users: bool) -> list[Guide]:
    """Returns an upright line at each capacity that lies within the measured loads."""
    guides = []
    for charted in shown:
        result = (user_capacity if in_users else capacity)(charted.run, sla)
        if result.kind == "estimate" and result.value:
            guides.append(Guide("x", result.value, "Capacity", charted.owner))
    return guides


def latency_curve_key(metric: Metric, rank: float) -> str:
    """Returns the `key` of the chart of this latency percentile against load."""
    return f"latency_curve:{metric}:{rank:g}"


def _latency_curve(
    shown: Sequence[ChartedRun], sla: Sla, metric: Metric, rank: float, limit: Limit | None
) -> Chart:
    real = [charted for charted in shown if not charted.predicted]
    predicted = [charted for charted in shown if charted.predicted]
    tail = _curves(shown, lambda step: latency_bounds(step, metric, rank).exact, only=real)
    detailed = [] if predicted else real  # beside bands, medians and capacities are only clutter
    medians = []
    if rank != 50:
        medians = _curves(shown, lambda step: step.median_ms(metric), ", median", detailed)
    capacity_marks = _capacity_guides(detailed, sla, _has_user_axis(shown)) if limit else []

    def predicted_ms(step: Step) -> float | None:
        # An overloaded step's latency depends only on how long it was simulated for.
        return None if step.overloaded else latency_bounds(step, metric, rank).high

    for charted in predicted:
        if _has_user_axis(shown) and len(charted.run.steps) > 1:
            tail += _predicted_by_users(shown, charted, metric, rank, limit)
        else:
            tail += _curves(shown, predicted_ms, only=[charted])
    curves = (charted for charted in predicted if _is_predicted_by_rate(charted.run))
    tail += filter(None, (_latency_band(charted, metric, rank) for charted in curves))
    notes = []
    if predicted:
        notes.append(PREDICTED)
    if predicted and real:
        notes.append(AS_RUN)
    if medians:
        notes.append("Dotted lines are medians.")
    if capacity_marks:
        notes.append(CAPACITY_LINES if _has_user_axis(shown) else SHORT_STEPS)
    return Chart(
        key=latency_curve_key(metric, rank),
        title=f"p{rank:g} {METRIC_NAMES[metric]} against load",
        x_label=_load_label(shown),
        y_label=f"{METRIC_NAMES[metric]} (ms)",
        series=tail + medians,
        guides=_guides(limit) + capacity_marks,
        log_y=True,
        note=" ".join(notes),
    )


def _bars(
    shown: Sequence[ChartedRun], figures: dict[str, Callable[[Step], float | None]]
) -> list[Series]:
    bars = []
    for charted in shown:
        values = {label: figure(charted.run.steps[0]) for label, figure in figures.items()}
        known = {
            label: value
            for label, value in values.items()
            if value is not None and math.isfinite(value)
        }
        if known:
            labels = [wording.number(value) for value in known.values()]
            y = [*known.values()]
            bars.append(
                Series(
                    name=charted.label,
                    owner=charted.owner,
                    x=[*known],
                    y=y,
                    style="bars",
                    labels=labels,
                )
            )
    return bars


def _throughput_bars(shown: Sequence[ChartedRun]) -> Chart:
    series, unit = (
        _bars(shown, {"One server": lambda step: step.throughput_rps}),
        "Completed (req/s)",
    )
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
    shown: Sequence[ChartedRun], metric: Metric, rank: float, limit: Limit | None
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


def speed_trade_off(shown: Sequence[ChartedRun]) -> Chart:
    """Charts each user's tokens a second against the server's total, with a point for each step."""
    series = []
    for charted in shown:
        steps = list(charted.run.steps)
        if charted.predicted and charted.run.workload.has_sessions:  # throughput falls after this
            del steps[1 + steps.index(max(steps, key=lambda x: x.output_tokens_per_s or 0)) :]
        points = sorted(
            (step.output_tokens_per_s, 1000 / tpot)
            for step in steps
            if step.valid and step.output_tokens_per_s and (tpot := step.median_ms("tpot"))
        )
        if points:
            x, y = [x for x, _ in points], [y for _, y in points]
            style: Style = "predicted" if charted.predicted else "points"
            series.append(Series(name=charted.label, owner=charted.owner, x=x, y=y, style=style))
    return Chart(
        title="Speed for each user against total throughput",
        x_label="All users (output tokens/s)",
        y_label="One user (tokens/s, median)",
        series=series,
        note="Each point is a step. Up and to the right is better.",
    )
