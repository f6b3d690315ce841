"""Every set-up that has a run of one workload, in the order that a comparison would give."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from bench import hardware, wording
from bench.assumptions import Assumptions
from bench.decide import cost, evidence
from bench.decide.assessment import MISSES, Assessment, assess_run
from bench.decide.candidate import names_of
from bench.decide.pricing import entrants_of, score_key
from bench.decide.ranking import merit, rule
from bench.prices import Book
from bench.run import Run
from bench.sla import Sla
from bench.stats.capacity import capacity
from bench.workload import Workload

Ranking = Literal["cost", "capacity", "tokens"]
UNKNOWN_GPU = f"GPU {wording.UNKNOWN}"


class Entry(NamedTuple):
    name: str
    gpu: str
    side: Assessment
    on_front: bool
    tied: bool = False
    """The first is not clear of it, or is the first and not clear of another."""


def gpu_of(run: Run) -> str:
    return hardware.name_of(run.setup) or UNKNOWN_GPU


def _real(runs: Iterable[Run]) -> list[Run]:
    return [run for run in runs if run.source != "predicted"]


def distinct_workloads(runs: Iterable[Run]) -> list[Workload]:
    return list(evidence.by_workload(_real(runs)))


def set_ups(runs: Iterable[Run], workload: Workload) -> list[list[Run]]:
    return evidence.by_set_up(evidence.on_workload(_real(runs), workload))


def standing(run: Run, sla: Sla) -> Assessment:
    """How a run does before any price or traffic, without its steps."""
    missed = capacity(run, sla).kind in MISSES  # only then can its headroom decide anything
    found = assess_run(run, "a", run.model, Assumptions(sla=sla), with_headroom=missed)
    return replace(found, run=replace(run, steps=(), answers=()))


def ranked(
    standings: Sequence[Assessment], given: Assumptions, book: Book, by: Ranking
) -> list[Entry]:
    """Unknowns come last."""
    given = replace(given, priority="cost" if by == "cost" else "throughput")
    field = _priced(standings, given, book)
    order, tied = _order(field, given, by)
    points = [trade_off(one) for one in field]
    front = _pareto_front(filter(None, points))
    return [
        Entry(field[n].name, gpu_of(field[n].run), field[n], points[n] in front, n in tied)
        for n in order
    ]


def _priced(standings: Sequence[Assessment], given: Assumptions, book: Book) -> list[Assessment]:
    runs, field = [one.run for one in standings], []
    for one, entrant, name in zip(standings, entrants_of(runs, book), _names(runs), strict=True):
        candidate = replace(one.candidate, name=name, prices=entrant.prices)
        bill = cost.bill(candidate, given, given.pay)
        price = cost.server_month(candidate, given, given.pay)
        field.append(replace(one, candidate=candidate, bill=bill, price=price))
    return field


def _names(runs: Sequence[Run]) -> list[str]:
    """The GPU has a column of its own, so only runs on the same one need telling apart."""
    on_gpu = [replace(run, model=f"{gpu_of(run)}\n{score_key(run)}") for run in runs]
    return [name.partition("\n")[2] for name in names_of(on_gpu)]


def _order(
    field: Sequence[Assessment], given: Assumptions, by: Ranking
) -> tuple[list[int], set[int]]:
    """What has no figure to be ranked by cannot hold up the verdict on the rest."""

    def has_figure(one: Assessment) -> bool:
        figure = one.price if by == "cost" else one.candidate.capacity.value or one.tokens_per_s
        return bool(one.ruled_out or (one.passes and figure))

    known = [n for n, one in enumerate(field) if has_figure(one)]
    ruling = rule([field[n] for n in known], given)
    rest = [n for n, one in enumerate(field) if not has_figure(one)]
    order = [known[n] for n in ruling.order] + sorted(rest, key=lambda n: merit(field[n], given))
    if by == "tokens":  # which have no interval, so no gap in them can be called clear or close
        order.sort(key=lambda n: -(field[n].tokens_per_s or -math.inf))
    order.sort(key=lambda n: (bool(field[n].ruled_out), not field[n].passes))
    return order, set() if by == "tokens" else {known[n] for n in ruling.tied}


def has_a_leader(entries: Sequence[Entry], by: Ranking) -> bool:
    """Tells whether the best entry that meets the SLA has the figure that the ranking is by."""
    best = next((entry.side for entry in entries if entry.side.passes), None)
    if best is None:
        return False
    figures = {
        "cost": best.price,
        "capacity": best.candidate.capacity.value,
        "tokens": best.tokens_per_s,
    }
    return bool(figures[by])


def unpriced_gpus(entries: Sequence[Entry], by: Ranking) -> tuple[str, ...]:
    """Returns the hardware that meets the SLA, but that a ranking by cost has no price for."""
    if by != "cost":
        return ()
    unpriced = {entry.gpu for entry in entries if entry.side.passes and not entry.side.price}
    return tuple(sorted(unpriced))


def trade_off(side: Assessment) -> tuple[float, float] | None:
    """Monthly cost and capacity, where both are known."""
    monthly, capacity_rps = side.bill.monthly, side.candidate.capacity.value
    return (monthly, capacity_rps) if monthly and capacity_rps else None


def _pareto_front(points: Iterable[tuple[float, float]]) -> set[tuple[float, float]]:
    """Going up in cost, each point with more capacity than all before it."""
    front, best = set(), 0.0
    for monthly, capacity_rps in sorted(points, key=lambda point: (point[0], -point[1])):
        if capacity_rps > best:
            front.add((monthly, capacity_rps))
            best = capacity_rps
    return front
