"""A predicted step as a table and a timeline, and how a measurement of it turned out."""

from collections.abc import Sequence

import numpy as np

from bench import wording
from bench.core import hardware
from bench.core.document import Chart, Guide, Section, Series, Table
from bench.core.run import Run
from bench.core.sla import METRIC_NAMES, Metric, Sla
from bench.core.step import Step
from bench.report.load_charts import Shown
from bench.stats.percentiles import meets

MOMENTS = 90
FIGURES: tuple[tuple[Metric, str], ...] = (
    ("e2e", "mean"),
    ("ttft", "p50"),
    ("ttft", "p99"),
    ("tpot", "p50"),
    ("tpot", "p99"),
)


def _ms(step: Step, metric: Metric, rank: str) -> float | None:
    return step.latency_ms.get(metric, {}).get(rank)


def _with_band(step: Step, metric: Metric, rank: str) -> str:
    text = wording.number(_ms(step, metric, rank))
    band = step.band_ms.get(metric, {}).get(rank)
    return f"{text} ({wording.number(band[0])} to {wording.number(band[1])})" if band else text


def _error(predicted: Step, measured: Step, metric: Metric, rank: str) -> str:
    said, seen = _ms(predicted, metric, rank), _ms(measured, metric, rank)
    if not (said and seen):
        return wording.UNKNOWN
    low, high = predicted.band_ms.get(metric, {}).get(rank, (said, said))
    where = "inside" if low <= seen <= high else "outside"
    return f"{said / seen - 1:+.0%}, {where} the band".replace("-", "−")


def point_section(predicted: Run, measured: Run | None = None, sla: Sla | None = None) -> Section:
    """`measured` is a run that was made to test it."""
    step, seen = predicted.steps[0], measured.steps[-1] if measured and measured.steps else None
    rows = []
    for metric, rank in FIGURES:
        rows.append([f"{rank} {METRIC_NAMES[metric]} (ms)", _with_band(step, metric, rank)])
        if seen:
            rows[-1] += [wording.number(_ms(seen, metric, rank)), _error(step, seen, metric, rank)]
    notes = []
    if step.overloaded:
        notes.append(
            "It is predicted to be overloaded, so these grow for as long as the load lasts."
        )
    elif sla and sla.limits and not seen:
        verb = "meet" if meets(step, sla) else "miss"
        notes.append(
            f"It is predicted to {verb} {sla.describe()}, which only a measurement can show."
        )
    if measured and seen:
        gpus = [hardware.name_of(run.setup) for run in (predicted, measured)]
        if gpus[0] != gpus[1]:
            notes.append(
                "Predicted for {}, measured on {}.".format(*(g or "an unknown GPU" for g in gpus))
            )
        notes += [seen.invalid_reason] if seen.invalid_reason else []
        notes += [f"{seen.failed:,} requests failed."] if seen.failed else []
    headers = ["", wording.origin(predicted).capitalize(), *["Measured", "Error"] * bool(seen)]
    return Section(
        title=f"{predicted.model} at {step.describe_load()}, {predicted.workload.lengths()}",
        table=Table(headers, rows),
        footnote=" ".join(notes),
    )


def timeline(shown: Sequence[Shown], sla: Sla) -> list[Chart]:
    """A replayed trace through time: its arrivals, and the slowest request of each moment."""
    metric = sla.limits[0].metric if sla.limits else "ttft"
    name, arrivals, slowest = METRIC_NAMES[metric], [], []
    for side in shown:
        records = side.run.steps[0].records
        assert records is not None
        sent = records["scheduled_s"]
        counts, edges = np.histogram(sent, max(1, min(MOMENTS, len(sent) // 5)))
        worst = np.zeros(len(counts))
        places = (np.searchsorted(edges, sent, side="right") - 1).clip(0, len(counts) - 1)
        np.fmax.at(worst, places, records.latency_ms(metric))
        x, y = edges[:-1].tolist(), [ms or None for ms in worst.tolist()]
        slowest.append(Series(name=side.label, owner=side.owner, x=x, y=y, style="predicted"))
        rates = (counts / np.diff(edges)).tolist()
        arrivals = [Series(name="Arrivals", owner="neutral", x=x, y=rates, style="stairs")]
    return [
        Chart(title="The load, replayed", x_label="Time (s)", y_label="req/s", series=arrivals),
        Chart(
            title=f"Predicted {name} of the slowest request",
            x_label="Sent at (s)",
            y_label=f"{name} (ms)",
            series=slowest,
            guides=[Guide("y", limit.ms, "SLA") for limit in sla.limits[:1]],
            log_y=True,
        ),
    ]
