"""Builds the details of one run: tables of its steps and its set-up, and charts of one step."""

import shlex

import numpy as np

from bench import wording
from bench.core import thinking
from bench.core.document import Chart, Guide, Owner, Series, Table
from bench.core.run import Run
from bench.core.setups import ENGINE_ARGS, PRECISION, SERVER_SETTINGS
from bench.core.sla import METRIC_NAMES, Metric, Sla
from bench.core.step import Step
from bench.core.workload import Workload
from bench.stats.percentiles import goodput_rps, meets_limit, percentile
from bench.stats.step_summary import in_flight

MAX_POINTS = 1500
MOST_PREDICTED_ROWS = 11


def ranks_to_show(metric: Metric, sla: Sla | None) -> list[float]:
    """Returns the percentiles that a table gives for a latency: the median, and the SLA's.

    A latency that the SLA does not limit takes the percentile of its first limit, or else p99.
    """
    limits = sla.limits if sla else ()
    own = [limit for limit in limits if limit.metric == metric] or limits[:1]
    return sorted({50, *([limit.percentile for limit in own] or [99])})


def percentile_ms(step: Step, metric: Metric, rank: float) -> float | None:
    """Returns a percentile of the requests that succeeded, if the step states it or has them."""
    stated = step.latency_ms.get(metric, {}).get(f"p{rank:g}")
    if stated is not None or not (counted := step.counted()):
        return stated
    latencies = counted.succeeded().latency_ms(metric)
    latencies = latencies[np.isfinite(latencies)]
    return percentile(latencies, rank) if len(latencies) else None


def steps_table(run: Run, sla: Sla | None) -> Table:
    """Returns a table with a row for each step, without the columns that no step fills."""
    latencies = [
        f"{name} {' / '.join(f'p{rank:g}' for rank in ranks_to_show(metric, sla))} (ms)"
        for metric, name in METRIC_NAMES.items()
    ]
    headers = ["Load", "Requests", "Failed", "req/s", "Goodput", "tokens/s", *latencies]
    headers += ["Thinking (% of output)", "Answer starts, p50 (ms)", "Cache hits (%)", "Note"]
    rows = [_step_row(step, sla) for step in _steps_to_show(run, sla)]
    filled = [
        column
        for column in range(len(headers))
        if column == 0 or any(row[column].strip("?/ ") for row in rows)
    ]
    return Table(
        [headers[column] for column in filled], [[row[column] for column in filled] for row in rows]
    )


def _steps_to_show(run: Run, sla: Sla | None) -> list[Step]:
    """Thins a long predicted curve, but keeps the two steps between which it breaks the SLA."""
    count = len(run.steps)
    if run.prediction is None or count <= MOST_PREDICTED_ROWS:
        return list(run.steps)
    places = {
        round(row * (count - 1) / (MOST_PREDICTED_ROWS - 3))
        for row in range(MOST_PREDICTED_ROWS - 2)
    }
    missing = (
        place
        for place, step in enumerate(run.steps)
        if sla and any(meets_limit(step, limit) is False for limit in sla.limits)
    )
    if first_miss := next(missing, None):
        places |= {first_miss - 1, first_miss}
    return [run.steps[place] for place in sorted(places)]


def _step_row(step: Step, sla: Sla | None) -> list[str]:
    def cell(value: float | None) -> str:
        return "?" if value is None else wording.number(value)

    def latencies(metric: Metric) -> str:
        ranks = ranks_to_show(metric, sla)
        return " / ".join(cell(percentile_ms(step, metric, rank)) for rank in ranks)

    hit_rate = step.telemetry.prefix_cache_hit_rate
    return [
        step.describe_load(),
        *map(cell, (step.requests, step.failed, step.throughput_rps)),
        cell(goodput_rps(step, sla) if sla else None),
        cell(step.output_tokens_per_s),
        *map(latencies, METRIC_NAMES),
        cell(100 * step.thinking.share if step.thinking else None),
        cell(step.thinking.answer_ms if step.thinking else None),
        cell(None if hit_rate is None else 100 * hit_rate),
        _step_note(step),
    ]


def _step_note(step: Step) -> str:
    if step.set_aside:
        return f"set aside: {step.set_aside}"
    if not step.valid:
        return "invalid"
    return "overloaded" if step.overloaded else ""


def environment_table(run: Run) -> Table:
    """Returns a table of all that is known of what a run was measured on."""
    setup, other_gib = run.setup, run.setup.other_memory_gib
    hosts = (setup.host, *(step.host for step in run.steps))
    facts = {
        "Run": run.id,
        "Source": wording.source(run),
        "Credit": run.credit,
        "Checkpoint": setup.checkpoint,
        "Revision": setup.revision,
        "Precision": setup.settings.precision,
        "Thinking": thinking.stated_mode(run),
        "Variant": setup.variant,
        "Engine": _engine(run) or wording.UNKNOWN,
        "Command": shlex.join(setup.command),
        "Engine variables": shlex.join(setup.environment or ()),
        "KV cache": f"{setup.kv_cache_tokens:,} tokens" if setup.kv_cache_tokens else None,
        "GPU memory held by others": None
        if other_gib is None
        else wording.with_unit(other_gib, "GiB"),
        "Endpoint": setup.endpoint,
        "GPU": setup.gpu or wording.UNKNOWN,
        "Settings": _stated_settings(run),
        "Host": ", then ".join(dict.fromkeys(filter(None, hosts))),
        "Driver": setup.driver,
        "Workload": f"{run.workload.label}: {run.workload.lengths()}",
        "Think time": _think_time(run.workload),
        "Requests": _how_requests_were_sent(run.workload),
        "Extra body": run.workload.extra_body,
        "Seed": None if run.seed is None else str(run.seed),
        "Extends": run.extends,
    }
    return Table([], [[name, value] for name, value in facts.items() if value])


def stated_setup(run: Run) -> list[str]:
    """Lists the main facts that an imported run states about its server, as "Name: value"."""
    facts = {
        "Precision": run.setup.settings.precision,
        "Variant": run.setup.variant,
        "Engine": _engine(run),
        "GPU": run.setup.gpu,
        "Settings": _stated_settings(run),
    }
    return [f"{name}: {value}" for name, value in facts.items() if value]


def _engine(run: Run) -> str:
    return " ".join(filter(None, (run.setup.engine, run.setup.engine_version)))


def _stated_settings(run: Run) -> str:
    """Words the settings that are not at their default, unless the run's command shows them."""
    settings = run.setup.settings
    server_settings = (*SERVER_SETTINGS, ENGINE_ARGS)
    stated = [
        setting
        for setting in server_settings
        if setting is not PRECISION and setting.value(settings) != setting.default
    ]
    return (
        "" if run.setup.command else ", ".join(str(setting.trait(settings)) for setting in stated)
    )


def telemetry_table(step: Step) -> Table:
    """Returns a table of what the GPU and the engine did during a step."""
    telemetry = step.telemetry
    hit_rate = telemetry.prefix_cache_hit_rate
    throttling = (
        wording.UNKNOWN
        if telemetry.throttling is None
        else ", ".join(telemetry.throttling) or "none"
    )
    figures = {
        "GPU utilisation": wording.with_unit(telemetry.gpu_utilisation_pct, "%"),
        "Peak GPU memory": wording.with_unit(telemetry.peak_memory_gib, "GiB"),
        "Power": wording.with_unit(telemetry.power_w, "W"),
        "Energy": wording.with_unit(telemetry.energy_j, "J"),
        "Peak temperature": wording.with_unit(telemetry.peak_temperature_c, "°C"),
        "Throttling": throttling,
        "Peak KV cache": wording.with_unit(telemetry.peak_kv_cache_pct, "%"),
        "Preemptions": wording.number(telemetry.preemptions),
        "Prefix cache hits": wording.with_unit(None if hit_rate is None else 100 * hit_rate, "%"),
    }
    return Table([], [list(row) for row in figures.items()])


def _thinning_slice(count: int) -> slice:
    """Returns a slice that takes evenly spaced points, at most `MAX_POINTS` of `count`."""
    return slice(None, None, 1 + count // MAX_POINTS)


def step_charts(step: Step, owner: Owner, metric: Metric, sla: Sla) -> list[Chart]:
    """Charts one step's latency distribution, its latency over time, its queue and its GPU.

    A step with no per-request records has no charts.
    """
    counted, records = step.counted(), step.records
    if not counted or not records or not counted.ok.any():
        return []
    name = METRIC_NAMES[metric]
    limits = [limit for limit in sla.limits if limit.metric == metric]
    latencies = np.sort(counted.latency_ms(metric))
    latencies = latencies[~np.isnan(latencies)]
    shares = 100 * np.arange(1, len(latencies) + 1) / max(1, len(latencies))
    keep = np.flatnonzero(np.isfinite(latencies))[::-1][_thinning_slice(len(latencies))][::-1]
    distribution = Chart(
        title=f"Distribution of {name}",
        x_label=f"{name} (ms)",
        y_label="Requests at or under it (%)",
        series=[_series(name, owner, latencies[keep].tolist(), shares[keep].tolist())],
        guides=[Guide("x", limit.ms, f"SLA for p{limit.percentile:g}") for limit in limits],
    )
    successes = records.succeeded()
    thinned = _thinning_slice(len(successes))
    times, ms = successes["scheduled_s"][thinned], successes.latency_ms(metric)[thinned]
    known = ~np.isnan(ms)
    timeline = Chart(
        title=f"{name} through the step",
        x_label="Sent at (s)",
        y_label=f"{name} (ms)",
        series=[
            Series(
                name=name,
                owner=owner,
                x=times[known].tolist(),
                y=ms[known].tolist(),
                style="points",
            )
        ],
        guides=[Guide("y", limit.ms, "SLA") for limit in limits],
    )
    moments = np.linspace(0, step.duration_s or 1, 300)
    flight = _series("In flight", owner, moments.tolist(), in_flight(records, moments).tolist())
    queue = Chart(
        title="Queue",
        x_label="Time (s)",
        y_label="Requests",
        series=[flight, *_telemetry_series(step, {"Waiting in vLLM": ("waiting", "neutral")})],
    )
    gauges: dict[str, tuple[str, Owner]] = {
        "GPU busy": ("gpu_utilisation_pct", owner),
        "KV cache used": ("kv_cache_pct", "neutral"),
    }
    gpu = Chart(
        title="GPU and KV cache",
        x_label="Time (s)",
        y_label="%",
        series=_telemetry_series(step, gauges),
    )
    return [chart for chart in (distribution, timeline, queue, gpu) if chart.series]


def _series(name: str, owner: Owner, x: list[float], y: list[float | None]) -> Series:
    return Series(name=name, owner=owner, x=x, y=y, style="trace")


def _telemetry_series(step: Step, fields: dict[str, tuple[str, Owner]]) -> list[Series]:
    samples = step.telemetry.samples
    times = [sample.at_s for sample in samples]
    return [
        _series(name, owner, times, [getattr(sample, field) for sample in samples])
        for name, (field, owner) in fields.items()
        if any(getattr(sample, field) is not None for sample in samples)
    ]


def _think_time(workload: Workload) -> str | None:
    if workload.think_time_s is None:
        return None
    return f"{wording.number(workload.think_time_s)} s on average"


def _how_requests_were_sent(workload: Workload) -> str | None:
    if workload.as_written:
        return "sent as written"
    return f"rewritten, without {wording.some_names(workload.unsent)}" if workload.unsent else None
