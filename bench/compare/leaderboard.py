"""Ranks every set-up that has a run of one workload, by the same rules as a comparison."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare import best_run
from bench.compare.assess import assess_fleet, assess_server, reassessed
from bench.compare.assessment import Assessment, Bill
from bench.compare.pairwise import compare_pair
from bench.compare.pricing import with_prices
from bench.compare.request import RankBy
from bench.compare.servers import peaks_by_month, servers_for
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

SURE_ROWS = 3
"""So many leading rows always get their bills, however many fleets must be simulated for that."""


class PutOffFleets(NamedTuple):
    """The fleets that are simulated only if their rows could lead the ranking, by run id."""

    best_possible: Mapping[str, Fleet]
    simulate: Callable[[str], Fleet | None]


class RankedRow(NamedTuple):
    """One set-up's row in a ranking."""

    assessment: Assessment
    rank: int | None = None
    """Its place, from 1. It has none if it fails a requirement or lacks the figure ranked by,
    or if a row above it has only a lower bound on that figure."""
    tied: bool = False
    """It cannot be told apart from the first, or it is a first that has such a rival."""
    on_pareto_front: bool = False
    """No other set-up is both as cheap and as capable."""
    is_lower_bound: bool = False
    """Its fleet was not simulated, so its bill holds only the least that the budget could be."""

    @property
    def is_claim(self) -> bool:
        """Whether it rests on a bare claim, and so is ranked only against other claims."""
        return _is_claim(self.assessment)

    @property
    def is_tie_unsure(self) -> bool:
        """Whether it is tied only by the least that it could cost."""
        return self.tied and self.is_lower_bound and self.rank is None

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
    put_off: PutOffFleets | None = None,
) -> list[RankedRow]:
    """Prices the set-ups and ranks them, best first. Bare claims follow, in a ranking of their own.

    `estimates` and `fleets` are as a `Question` holds them.
    """
    names = names_on_each_gpu([each.evidence for each in unpriced_set_ups])
    named = {
        each.evidence.id: replace(each, name=name)
        for each, name in zip(unpriced_set_ups, names, strict=True)
    }
    unsimulated = dict(put_off.best_possible) if put_off else {}
    in_use = {**(fleets or {}), **unsimulated}

    def bill(run_id: str) -> Assessment:
        return billed(named[run_id], assumptions, book, estimates or {}, in_use)

    assessed = {run_id: bill(run_id) for run_id in named}
    bounded = {x for x in unsimulated if not _needs_no_fleet(assessed[x], assumptions)}
    # Simulating can only raise a bill, so a row that is behind at its best possible stays behind.
    while put_off and bounded:
        with_runs, _ = _claims_apart(list(assessed.values()))
        leaders = _sorted(with_runs, assumptions, by)[:SURE_ROWS]
        run_id = next((x.evidence.id for x in leaders if x.evidence.id in bounded), None)
        if run_id is None:
            break
        bounded.remove(run_id)
        del unsimulated[run_id]
        in_use[run_id] = put_off.simulate(run_id)
        assessed[run_id] = bill(run_id)
    rows = in_order(list(assessed.values()), assumptions, by)
    return list(_without_unsure_figures(rows, unsimulated, bounded, by))


def _needs_no_fleet(assessed: Assessment, assumptions: Assumptions) -> bool:
    """Tells whether one server carries the peak all year, even at its lowest capacity."""
    lowest_rps = assessed.capacity.at_worst or assessed.capacity.for_budget
    if not lowest_rps:
        return False
    servers = servers_for(max(peaks_by_month(assumptions, 12)), lowest_rps, assumptions)
    return servers == 1 + assumptions.spares and not assessed.replicas


def _without_unsure_figures(
    rows: Iterable[RankedRow], unsimulated: Container[str], bounded: Container[str], by: RankBy
) -> Iterator[RankedRow]:
    """Takes the best possible fleets out of the rows, with every figure that rests on one."""
    is_place_sure = True
    for row in rows:
        assessed, bill = row.assessment, row.assessment.bill
        if assessed.evidence.id in unsimulated:
            assessed = replace(assessed, fleet=None)
        if assessed.evidence.id in bounded:
            least = Bill(
                servers_low=bill.servers or bill.servers_low,
                monthly_low=bill.monthly or bill.monthly_low,
                per_1000_requests_full=bill.per_1000_requests_full,
                per_million_tokens_full=bill.per_million_tokens_full,
            )
            assessed = replace(assessed, bill=least, load_rps=None, spare_rps=None, spare_pct=None)
            row = row._replace(is_lower_bound=True, on_pareto_front=False)
            is_place_sure = is_place_sure and by != "cost"
        rank = row.rank if is_place_sure or row.is_claim else None
        yield row._replace(assessment=assessed, rank=rank)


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


def _sorted(group: Sequence[Assessment], assumptions: Assumptions, by: RankBy) -> list[Assessment]:
    def sort_key(each: Assessment) -> tuple[object, ...]:
        figure = _figure(each, assumptions, by)
        pace = -(each.capacity.value or 0), -(each.tokens_per_s or 0)
        standing = bool(each.ruled_out), not each.passes, bool(each.open_questions)
        return standing, figure is None, figure or 0, pace, each.evidence.id

    return sorted(group, key=sort_key)


def _rows(group: Sequence[Assessment], assumptions: Assumptions, by: RankBy) -> list[RankedRow]:
    """Orders by the figure that is shown. Ties are marked, and move nothing."""

    def has_a_rank(each: Assessment) -> bool:
        qualifies = each.passes and not (each.ruled_out or each.open_questions)
        return bool(qualifies) and _figure(each, assumptions, by) is not None

    ordered = _sorted(group, assumptions, by)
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
