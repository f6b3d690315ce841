"""Ranks every set-up that has a run of one workload, by the same rules as a comparison."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare import best_run
from bench.compare.assess import MISSES, assess_fleet, assess_server, with_bill
from bench.compare.assessment import Assessment
from bench.compare.pricing import with_prices
from bench.compare.ranking import rank_candidates, ranking_key
from bench.compare.request import RankBy
from bench.core.assumptions import Assumptions
from bench.core.candidate import Candidate
from bench.core.candidate_names import names_on_each_gpu
from bench.core.evidence import evidence_from
from bench.core.hardware import gpu_of
from bench.core.prices import PriceBook
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.workload import Workload


class RankedRow(NamedTuple):
    """One set-up's row in a ranking."""

    assessment: Assessment
    on_pareto_front: bool
    """No other set-up is both as cheap and as capable."""
    tied: bool = False
    """It cannot be told apart from the leader, or it is a leader that has such a rival."""

    @property
    def name(self) -> str:
        return self.assessment.name

    @property
    def gpu(self) -> str:
        return gpu_of(self.assessment.evidence.setup)


def _without_predictions(runs: Iterable[Run]) -> list[Run]:
    return [run for run in runs if run.source != "predicted"]


def distinct_workloads(runs: Iterable[Run]) -> list[Workload]:
    """Returns one workload for each group of runs that can be ranked together."""
    return list(best_run.by_workload(_without_predictions(runs)))


def set_ups(runs: Iterable[Run], workload: Workload) -> list[list[Run]]:
    """Returns the runs on a workload, grouped by set-up."""
    return best_run.by_set_up(best_run.on_workload(_without_predictions(runs), workload))


def assess_run(run: Run, sla: Sla) -> Assessment:
    """Assesses a run before any price or traffic. Its steps are dropped, to save memory."""
    assumptions = Assumptions(sla=sla)
    # A ranking shows no letters, so every row can be "a".
    server = assess_server(Candidate(evidence_from(run)), "a", run.model, assumptions)
    # Headroom is slow to compute, and affects the order only of set-ups that miss the SLA.
    assessed = assess_fleet(server, assumptions, with_headroom=server.capacity.kind in MISSES)
    summary = replace(run, steps=(), answers=())
    return replace(assessed, candidate=Candidate(evidence_from(summary)))


def ranked(
    unpriced_set_ups: Sequence[Assessment], assumptions: Assumptions, book: PriceBook, by: RankBy
) -> list[RankedRow]:
    """Prices the set-ups and ranks them, best first. Those with unknown figures come last."""
    assumptions = replace(assumptions, priority="cost" if by == "cost" else "throughput")
    assessments = _priced(unpriced_set_ups, assumptions, book)
    order, tied = _order(assessments, assumptions, by)
    points = [trade_off(each) for each in assessments]
    front = _pareto_front(filter(None, points))
    return [RankedRow(assessments[index], points[index] in front, index in tied) for index in order]


def _priced(
    unpriced_set_ups: Sequence[Assessment], assumptions: Assumptions, book: PriceBook
) -> list[Assessment]:
    candidates = with_prices([each.candidate for each in unpriced_set_ups], book)
    names = names_on_each_gpu([each.evidence for each in unpriced_set_ups])
    return [
        with_bill(replace(each, candidate=candidate, name=name), assumptions)
        for each, candidate, name in zip(unpriced_set_ups, candidates, names, strict=True)
    ]


def _order(
    assessments: Sequence[Assessment], assumptions: Assumptions, by: RankBy
) -> tuple[list[int], set[int]]:
    """Returns the indices in ranked order, and those that tie for the lead.

    Set-ups that lack the figure being ranked are placed after the others and not compared with
    them, so that they cannot make the result inconclusive.
    """

    def can_be_ranked(each: Assessment) -> bool:
        if each.ruled_out:  # it goes last, whatever its figures
            return True
        figure = each.price if by == "cost" else each.capacity.value or each.tokens_per_s
        return bool(each.passes and figure)

    rankable = [index for index, each in enumerate(assessments) if can_be_ranked(each)]
    rank_order = rank_candidates([assessments[index] for index in rankable], assumptions)
    rest = [index for index, each in enumerate(assessments) if not can_be_ranked(each)]
    order = [rankable[index] for index in rank_order.order] + sorted(
        rest, key=lambda index: ranking_key(assessments[index], assumptions)
    )
    if by == "tokens":  # this figure has no interval, so it has no ties
        order.sort(key=lambda index: -(assessments[index].tokens_per_s or -math.inf))
    # The sort is stable, so this only moves those that fail, or are not known to pass, to the end.
    order.sort(
        key=lambda index: (bool(assessments[index].ruled_out), not assessments[index].passes)
    )
    return order, set() if by == "tokens" else {rankable[index] for index in rank_order.tied}


def has_a_leader(rows: Sequence[RankedRow], by: RankBy) -> bool:
    """Tells whether the best row that meets the SLA has the figure that the ranking is by."""
    best = next((row.assessment for row in rows if row.assessment.passes), None)
    if best is None:
        return False
    figures = {
        "cost": best.price,
        "capacity": best.capacity.value,
        "tokens": best.tokens_per_s,
    }
    return bool(figures[by])


def unpriced_gpus(rows: Sequence[RankedRow], by: RankBy) -> tuple[str, ...]:
    """Returns the hardware that meets the SLA, but that a ranking by cost has no price for."""
    if by != "cost":
        return ()
    unpriced = {row.gpu for row in rows if row.assessment.passes and not row.assessment.price}
    return tuple(sorted(unpriced))


def trade_off(assessed: Assessment) -> tuple[float, float] | None:
    """Returns the monthly cost and the capacity, if both are known."""
    monthly, capacity_rps = assessed.bill.monthly, assessed.capacity.value
    return (monthly, capacity_rps) if monthly and capacity_rps else None


def _pareto_front(points: Iterable[tuple[float, float]]) -> set[tuple[float, float]]:
    """Returns the points that have more capacity than every cheaper point."""
    front, best = set(), 0.0
    for monthly, capacity_rps in sorted(points, key=lambda point: (point[0], -point[1])):
        if capacity_rps > best:
            front.add((monthly, capacity_rps))
            best = capacity_rps
    return front
