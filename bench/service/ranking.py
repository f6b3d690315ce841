"""Answers a `RankRequest`: ranks every set-up that has a run of one workload."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare import best_run, leaderboard
from bench.compare.assessment import Assessment
from bench.compare.leaderboard import RankedRow
from bench.compare.request import RankBy, RankRequest
from bench.core.assumptions import Assumptions
from bench.core.default_sla import default_sla
from bench.core.errors import InputError
from bench.core.prices import PriceBook
from bench.core.run import Run, RunSize
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.service.assumptions import assumptions_from
from bench.service.library import Library
from bench.service.lookup import find_workload
from bench.service.pricing import book_for
from bench.store import analyses
from bench.store.runs import extents


class Leaderboard(NamedTuple):
    """A ranking, with the workload and assumptions that it was made for."""

    workload: Workload
    assumptions: Assumptions
    by: RankBy
    entries: list[RankedRow]


def workloads(library: Library, first: Sequence[Run] = ()) -> list[Workload]:
    """Lists the workloads that can be ranked, starting with those of the runs in `first`."""
    return leaderboard.distinct_workloads([*first, *library.runs().values()])


def rank(
    library: Library,
    workload: Workload,
    assumptions: Assumptions,
    by: RankBy,
    own: PriceBook | None = None,
) -> Leaderboard:
    """Ranks a workload's set-ups by the evidence, prices and rules that a comparison would use."""
    assessments = assess_set_ups(library, workload, assumptions.sla)
    book = book_for(library, [each.candidate for each in assessments], own)
    return Leaderboard(
        workload, assumptions, by, leaderboard.ranked(assessments, assumptions, book, by)
    )


def rank_workload(library: Library, request: RankRequest) -> Leaderboard:
    """Ranks the set-ups of the workload that a request names. It must have at least one."""
    assumptions = assumptions_from(request.assumptions)
    workload = find_workload(library, request.workload)
    if request.assumptions.sla is None:
        assumptions = replace(assumptions, sla=default_sla([], workload))
    board = rank(library, workload, assumptions, request.by)
    if not board.entries:
        names = ", ".join(dict.fromkeys(workload.name for workload in workloads(library)))
        raise InputError(f"No run is of {board.workload.label}. The store has runs of: {names}.")
    return board


def assess_set_ups(library: Library, workload: Workload, sla: Sla) -> list[Assessment]:
    """Assesses the best run of each set-up against the SLA, before prices and traffic."""

    def compute() -> list[Assessment]:
        groups = leaderboard.set_ups(library.runs().values(), workload)
        with library.open() as db:
            sizes = extents(db, [run.id for group in groups if len(group) > 1 for run in group])
            with analyses.Reader(db) as reader:
                return [_assess_best_run(reader, group, sizes, sla) for group in groups]

    return library.remember(("assessed set-ups", library.revision(), workload, sla), compute)


def _assess_best_run(
    reader: analyses.Reader, group: Sequence[Run], sizes: dict[str, RunSize], sla: Sla
) -> Assessment:
    assessed: dict[str, Assessment] = {}

    def assess(run: Run) -> Assessment:
        if run.id not in assessed:
            with reader.run(run) as with_steps:
                assessed[run.id] = leaderboard.assess_run(with_steps, sla)
        return assessed[run.id]

    def can_answer(run: Run) -> bool:
        return assess(run).capacity.kind != "unknown"

    if len(group) == 1:
        return assess(group[0])
    return assess(best_run.best_of(group, sizes, can_answer))
