"""Every set-up that has a run of one workload, ranked."""

from collections.abc import Sequence
from typing import NamedTuple

from bench.compare import best_run, leaderboard
from bench.compare.assessment import Assessment
from bench.compare.leaderboard import RankedRow, Ranking
from bench.compare.request import RankRequest
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.prices import PriceBook
from bench.core.run import Extent, Run
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.service.assumptions import assumptions_from
from bench.service.library import Library
from bench.service.lookup import find_workload
from bench.service.pricing import book_for
from bench.store import analyses
from bench.store.runs import extents


class Board(NamedTuple):
    workload: Workload
    assumptions: Assumptions
    by: Ranking
    entries: list[RankedRow]


def workloads(library: Library, first: Sequence[Run] = ()) -> list[Workload]:
    return leaderboard.distinct_workloads([*first, *library.runs().values()])


def rank(
    library: Library,
    workload: Workload,
    given: Assumptions,
    by: Ranking,
    own: PriceBook | None = None,
    fallback: PriceBook | None = None,
) -> Board:
    """By the evidence, prices and rules that a comparison of any of them would use."""
    found = standings(library, workload, given.sla)
    known = book_for(library, [one.candidate for one in found], own, fallback)
    return Board(workload, given, by, leaderboard.ranked(found, given, known, by))


def rank_workload(library: Library, request: RankRequest) -> Board:
    """Ranks the set-ups of the workload that a request names. It must have at least one."""
    assumptions = assumptions_from(request.assumptions)
    board = rank(library, find_workload(library, request.workload), assumptions, request.by)
    if not board.entries:
        names = ", ".join(dict.fromkeys(workload.name for workload in workloads(library)))
        raise InputError(f"No run is of {board.workload.label}. The store has runs of: {names}.")
    return board


def standings(library: Library, workload: Workload, sla: Sla) -> list[Assessment]:
    def work_out() -> list[Assessment]:
        groups = leaderboard.set_ups(library.runs().values(), workload)
        with library.open() as db:
            sizes = extents(db, [run.id for group in groups if group[1:] for run in group])
            with analyses.Reader(db) as reader:
                return [_best_standing(reader, group, sizes, sla) for group in groups]

    return library.remember(("standings", library.revision(), workload, sla), work_out)


def _best_standing(
    reader: analyses.Reader, group: Sequence[Run], sizes: dict[str, Extent], sla: Sla
) -> Assessment:
    found: dict[str, Assessment] = {}

    def standing(run: Run) -> Assessment:
        if run.id not in found:
            with reader.run(run) as whole:
                found[run.id] = leaderboard.standing(whole, sla)
        return found[run.id]

    def can_answer(run: Run) -> bool:
        return standing(run).capacity.kind != "unknown"

    return standing(best_run.best_of(group, sizes, can_answer) if group[1:] else group[0])
