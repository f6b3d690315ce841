"""Computes, when a run is stored, what rankings will ask of its requests."""

import itertools

from bench.core.run import Run
from bench.core.sla import METRIC_NAMES, Limit, Sla, parse_sla
from bench.stats.capacity import capacity
from bench.stats.percentiles import SUMMARY_PERCENTILES, latency_bounds


def precompute(run: Run) -> None:
    """Fills the run's analysis for the common percentiles and SLAs.

    That also saves each step's latencies, which serve any other percentile.
    """
    if run.is_simulated or not any(step.records for step in run.steps):
        return
    for metric, rank in itertools.product(METRIC_NAMES, SUMMARY_PERCENTILES):
        capacity(run, Sla((Limit(metric, float(rank), 86_400_000),)))
        for step in run.steps:
            latency_bounds(step, metric, rank)
    for sla in (Sla(), parse_sla(run.workload.sla), run.searched_sla or Sla()):
        capacity(run, sla)
