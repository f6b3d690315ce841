"""Every set-up that has a run of one workload, in the order that a comparison would give."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from bench.compare import best_run
from bench.compare.assess import MISSES, assess_fleet, assess_server, with_bill
from bench.compare.assessment import Assessment
from bench.compare.pricing import with_prices
from bench.compare.ranking import rank_candidates, ranking_key
from bench.core.assumptions import Assumptions
from bench.core.candidate import Candidate
from bench.core.candidate_names import names_on_each_gpu
from bench.core.evidence import evidence_from
from bench.core.hardware import gpu_of
from bench.core.prices import PriceBook
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.workload import Workload

Ranking = Literal["cost", "capacity", "tokens"]


class RankedRow(NamedTuple):
    """One set-up's row in a ranking."""

    assessment: Assessment
    on_front: bool
    """No other set-up is both as cheap and as capable."""
    tied: bool = False
    """It cannot be told apart from the leader, or it is a leader that has such a rival."""

    @property
    def name(self) -> str:
        return self.assessment.name

    @property
    def gpu(self) -> str:
        return gpu_of(self.assessment.evidence.setup)


def _real(runs: Iterable[Run]) -> list[Run]:
    return [run for run in runs if run.source != "predicted"]


def distinct_workloads(runs: Iterable[Run]) -> list[Workload]:
    return list(best_run.by_workload(_real(runs)))


def set_ups(runs: Iterable[Run], workload: Workload) -> list[list[Run]]:
    return best_run.by_set_up(best_run.on_workload(_real(runs), workload))


def standing(run: Run, sla: Sla) -> Assessment:
    """Assesses a run before any price or traffic. Its steps are dropped, to save memory."""
    assumptions = Assumptions(sla=sla)
    server = assess_server(Candidate(evidence_from(run)), "a", run.model, assumptions)
    # Only where it misses the SLA can its headroom decide anything.
    assessed = assess_fleet(server, assumptions, with_headroom=server.capacity.kind in MISSES)
    summary = replace(run, steps=(), answers=())
    return replace(assessed, candidate=Candidate(evidence_from(summary)))


def ranked(
    standings: Sequence[Assessment], given: Assumptions, book: PriceBook, by: Ranking
) -> list[RankedRow]:
    """Unknowns come last."""
    given = replace(given, priority="cost" if by == "cost" else "throughput")
    field = _priced(standings, given, book)
    order, tied = _order(field, given, by)
    points = [trade_off(one) for one in field]
    front = _pareto_front(filter(None, points))
    return [RankedRow(field[n], points[n] in front, n in tied) for n in order]


def _priced(
    standings: Sequence[Assessment], given: Assumptions, book: PriceBook
) -> list[Assessment]:
    candidates = with_prices([each.candidate for each in standings], book)
    names = names_on_each_gpu([each.evidence for each in standings])
    return [
        with_bill(replace(each, candidate=candidate, name=name), given)
        for each, candidate, name in zip(standings, candidates, names, strict=True)
    ]


def _order(
    field: Sequence[Assessment], given: Assumptions, by: Ranking
) -> tuple[list[int], set[int]]:
    """What has no figure to be ranked by cannot hold up the verdict on the rest."""

    def has_figure(one: Assessment) -> bool:
        figure = one.price if by == "cost" else one.capacity.value or one.tokens_per_s
        return bool(one.ruled_out or (one.passes and figure))

    known = [n for n, one in enumerate(field) if has_figure(one)]
    ruling = rank_candidates([field[n] for n in known], given)
    rest = [n for n, one in enumerate(field) if not has_figure(one)]
    order = [known[n] for n in ruling.order] + sorted(
        rest, key=lambda n: ranking_key(field[n], given)
    )
    if by == "tokens":  # which have no interval, so no gap in them can be called clear or close
        order.sort(key=lambda n: -(field[n].tokens_per_s or -math.inf))
    order.sort(key=lambda n: (bool(field[n].ruled_out), not field[n].passes))
    return order, set() if by == "tokens" else {known[n] for n in ruling.tied}


def has_a_leader(entries: Sequence[RankedRow], by: Ranking) -> bool:
    """Tells whether the best entry that meets the SLA has the figure that the ranking is by."""
    best = next((entry.assessment for entry in entries if entry.assessment.passes), None)
    if best is None:
        return False
    figures = {
        "cost": best.price,
        "capacity": best.capacity.value,
        "tokens": best.tokens_per_s,
    }
    return bool(figures[by])


def unpriced_gpus(entries: Sequence[RankedRow], by: Ranking) -> tuple[str, ...]:
    """Returns the hardware that meets the SLA, but that a ranking by cost has no price for."""
    if by != "cost":
        return ()
    unpriced = {
        entry.gpu for entry in entries if entry.assessment.passes and not entry.assessment.price
    }
    return tuple(sorted(unpriced))


def trade_off(side: Assessment) -> tuple[float, float] | None:
    """Monthly cost and capacity, where both are known."""
    monthly, capacity_rps = side.bill.monthly, side.capacity.value
    return (monthly, capacity_rps) if monthly and capacity_rps else None


def _pareto_front(points: Iterable[tuple[float, float]]) -> set[tuple[float, float]]:
    """Going up in cost, each point with more capacity than all before it."""
    front, best = set(), 0.0
    for monthly, capacity_rps in sorted(points, key=lambda point: (point[0], -point[1])):
        if capacity_rps > best:
            front.add((monthly, capacity_rps))
            best = capacity_rps
    return front
