"""Works out ahead what the usual SLAs ask of a run's requests."""

import itertools

from bench.run import Run
from bench.sla import METRIC_NAMES, Limit, Sla, parse_sla
from bench.stats.capacity import capacity
from bench.stats.percentiles import SUMMARY_PERCENTILES, latency_bounds


def precompute(run: Run) -> None:
    if run.source == "predicted" or not any(step.records for step in run.steps):
        return
    for metric, rank in itertools.product(METRIC_NAMES, SUMMARY_PERCENTILES):
        capacity(run, Sla((Limit(metric, float(rank), 86_400_000),)))
        for step in run.steps:
            latency_bounds(step, metric, rank)
    for sla in (Sla(), parse_sla(run.workload.sla), run.searched_sla or Sla()):
        capacity(run, sla)
