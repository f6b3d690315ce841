"""Chooses the SLA where the user gives none: that of the runs, or else that of the workload."""

from collections.abc import Iterable, Sequence

from bench.core.run import Run
from bench.core.sla import Limit, Metric, Sla, parse_sla
from bench.core.workload import Workload


def default_sla(runs: Sequence[Run], workload: Workload | None = None) -> Sla:
    """Returns the SLA that the runs were measured for, or else the one that suits their workload.

    Runs that were measured for different SLAs are all held to every limit of those. `workload`
    counts only if there is no run.
    """
    if asked := [sla for run in runs if (sla := run.searched_sla or run.step_sla)]:
        return _strictest(asked)
    workloads = [run.workload for run in runs] or ([workload] if workload else [])
    return _strictest([parse_sla(each.sla) for each in workloads] or [Sla()])


def _strictest(slas: Iterable[Sla]) -> Sla:
    distinct = sorted(set(slas), key=str)
    if len(distinct) == 1:
        return distinct[0]
    limits: dict[tuple[Metric, float], Limit] = {}
    for limit in (limit for sla in distinct for limit in sla.limits):
        key = (limit.metric, limit.percentile)
        limits[key] = min(limit, limits.get(key, limit), key=lambda each: each.ms)
    return Sla(tuple(limits.values()), min(sla.max_failure_rate for sla in distinct))
