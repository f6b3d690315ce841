"""Ranks every set-up that has a run of one workload, by the same rules as a comparison."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare import best_run
from bench.compare.assess import assess_fleet, assess_server, reassessed
from bench.compare.assessment import Assessment
from bench.compare.pairwise import compare_pair
from bench.compare.pricing import with_prices
from bench.compare.request import RankBy
from bench.core.assumptions import Assumptions
from bench.core.candidate import Candidate
from bench.core.candidate_names import names_on_each_gpu
from bench.core.evidence import evidence_from, is_bare_claim
from bench.core.fleet import Fleet
from bench.core.hardware import gpu_of
from bench.core.prices import PriceBook
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.stats.multiple_comparisons import bonferroni_factor


class RankedRow(NamedTuple):
    """One set-up's row in a ranking."""

    assessment: Assessment
    rank: int | None = None
    """Its place, from 1. It has none if it fails a requirement or lacks the figure ranked by."""
    tied: bool = False
    """It cannot be told apart from the first, or it is a first that has such a rival."""
    on_pareto_front: bool = False
    """No other set-up is both as cheap and as capable."""

    @property
    def is_claim(self) -> bool:
        """Whether it rests on a bare claim, and so is ranked only against other claims."""
        return _is_claim(self.assessment)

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
    # A ranking shows no letters, so every row can be "a".
    server = assess_server(Candidate(evidence_from(run)), "a", run.model, Assumptions(sla=sla))
    summary = replace(run, steps=(), answers=())
    return replace(server, candidate=Candidate(evidence_from(summary)))


def ranked(
    unpriced_set_ups: Sequence[Assessment],
    assumptions: Assumptions,
    book: PriceBook,
    by: RankBy,
    estimates: Mapping[str, Run] | None = None,
    fleets: Mapping[str, Fleet | None] | None = None,
) -> list[RankedRow]:
    """Prices the set-ups and ranks them, best first. Bare claims follow, in a ranking of their own.

    `estimates` and `fleets` are as a `Question` holds them.
    """
    names = names_on_each_gpu([each.evidence for each in unpriced_set_ups])
    assessed = [
        billed(replace(each, name=name), assumptions, book, estimates or {}, fleets or {})
        for each, name in zip(unpriced_set_ups, names, strict=True)
    ]
    return in_order(assessed, assumptions, by)


def billed(
    set_up: Assessment,
    assumptions: Assumptions,
    book: PriceBook,
    estimates: Mapping[str, Run],
    fleets: Mapping[str, Fleet | None],
) -> Assessment:
    """Gives a set-up the bill and the unmet requirements that it has in a comparison.

    It is priced alone, so that no row's bill depends on what else is in the ranking.
    """
    (candidate,) = with_prices([set_up.candidate], book)
    estimate, fleet = estimates.get(set_up.evidence.id), fleets.get(set_up.evidence.id)
    server = reassessed(replace(set_up, candidate=candidate), assumptions, estimate, fleet)
    return assess_fleet(server, assumptions, with_headroom=False)


def in_order(
    set_ups: Sequence[Assessment], assumptions: Assumptions, by: RankBy
) -> list[RankedRow]:
    """Ranks set-ups that have their bills. Bare claims follow, in a ranking of their own."""
    assumptions = replace(assumptions, priority="cost" if by == "cost" else "throughput")
    return [row for group in _claims_apart(set_ups) for row in _rows(group, assumptions, by)]


def _is_claim(assessed: Assessment) -> bool:
    return assessed.run is not None and is_bare_claim(assessed.run)


def _claims_apart(set_ups: Sequence[Assessment]) -> tuple[list[Assessment], list[Assessment]]:
    return [x for x in set_ups if not _is_claim(x)], [x for x in set_ups if _is_claim(x)]


def _rows(group: Sequence[Assessment], assumptions: Assumptions, by: RankBy) -> list[RankedRow]:
    """Orders by the figure that is shown. Ties are marked, and move nothing."""

    def sort_key(each: Assessment) -> tuple[object, ...]:
        figure = _figure(each, assumptions, by)
        pace = -(each.capacity.value or 0), -(each.tokens_per_s or 0)
        standing = bool(each.ruled_out), not each.passes, bool(each.open_questions)
        return standing, figure is None, figure or 0, pace, each.evidence.id

    def has_a_rank(each: Assessment) -> bool:
        qualifies = each.passes and not (each.ruled_out or each.open_questions)
        return bool(qualifies) and _figure(each, assumptions, by) is not None

    ordered = sorted(group, key=sort_key)
    contenders = list(filter(has_a_rank, ordered))  # they sort before all the others
    # Tokens a second have no interval, so they have no ties.
    tied = set() if by == "tokens" else _tied_with_the_first(contenders, assumptions)
    points = [None if each.ruled_out else trade_off(each) for each in ordered]
    front = _pareto_front(filter(None, points))
    return [
        RankedRow(each, n + 1 if n < len(contenders) else None, n in tied, points[n] in front)
        for n, each in enumerate(ordered)
    ]


def _figure(assessed: Assessment, assumptions: Assumptions, by: RankBy) -> float | None:
    """Returns the figure that a set-up is ranked by, signed so that the lowest is the best."""
    if by == "cost":
        return assessed.bill.monthly if assumptions.peak else assessed.bill.per_1000_requests_full
    pace = assessed.capacity.value if by == "capacity" else assessed.tokens_per_s
    return -pace if pace else None


def _tied_with_the_first(contenders: Sequence[Assessment], assumptions: Assumptions) -> set[int]:
    """Returns the indices of those that the first is not clear of, with its own if there is any."""
    widening = bonferroni_factor(max(1, len(contenders) - 1))
    tied = {
        index
        for index, rival in enumerate(contenders[1:], 1)
        if compare_pair(contenders[0], rival, assumptions, widening).result != "clear"
    }
    return tied | {0} if tied else set()


def leading_group(rows: Sequence[RankedRow]) -> list[RankedRow]:
    """Leaves out the bare claims, unless there is nothing else."""
    return [row for row in rows if not row.is_claim] or list(rows)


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
