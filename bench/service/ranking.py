"""Answers a `RankRequest`: ranks every set-up that has a run of one workload."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare import best_run, leaderboard
from bench.compare.assessment import Assessment
from bench.compare.leaderboard import PutOffFleets, RankedRow
from bench.compare.request import RankBy, RankRequest
from bench.compare.users import with_pace
from bench.core import hardware
from bench.core.assumptions import MAX_CANDIDATES, Assumptions
from bench.core.candidate import CandidateSpec
from bench.core.default_sla import default_sla
from bench.core.errors import InputError
from bench.core.evidence import is_bare_claim
from bench.core.fleet import Fleet
from bench.core.prices import PriceBook
from bench.core.run import Run, RunSize
from bench.core.setups import EngineSettings
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.predict.fleets import best_possible_fleet
from bench.service.assumptions import assumptions_from
from bench.service.estimates import estimates_beside
from bench.service.fleets import fleet_of, needs_calibration
from bench.service.library import Library
from bench.service.model_evidence import model_candidates
from bench.service.named_candidates import find_changed_workload
from bench.service.pricing import book_for
from bench.service.traffic import fleets_of, with_the_workloads_traffic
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
    set_ups = assess_set_ups(library, workload, assumptions.sla)
    assessments = [each.assessment for each in set_ups]
    claims = [each for each in assessments if each.run and is_bare_claim(each.run)]
    if estimates := _estimates_for_claims(library, claims, workload, assumptions.sla):
        estimated = [leaderboard.assess_run(run, assumptions.sla) for run in estimates]
        replaced = {each.evidence.id for each in claims if each.run and each.run.built_in}
        assessments = [*estimated, *(x for x in assessments if x.evidence.id not in replaced)]
    assumptions = with_pace(assumptions, [workload], (each.user_rps for each in assessments))
    fleets: dict[str, Fleet | None] = {}
    curves, put_off = {}, None
    if assumptions.peak:
        is_a_trace = workload.arrival == "trace"
        ids = [x.assessment.evidence.id for x in set_ups if x.is_closed_loop or is_a_trace]
        if assumptions.sla.limits or is_a_trace:  # only then is a curve simulated
            curves = estimates_beside(library, library.load_all(ids), assumptions)
        fleets, put_off = _fleets(library, set_ups, workload, assumptions.sla)
        fleets |= fleets_of(library, estimates, assumptions.sla)
    book = book_for(library, [each.candidate for each in assessments], own)
    entries = leaderboard.ranked(assessments, assumptions, book, by, curves, fleets, put_off)
    return Leaderboard(workload, assumptions, by, entries)


def _estimates_for_claims(
    library: Library, claims: Sequence[Assessment], workload: Workload, sla: Sla
) -> list[Run]:
    """Estimates the set-up of each bare claim, if none says enough to be held to the SLA."""
    if any(each.passes is not None for each in claims):
        return []
    specs = dict(enumerate(dict.fromkeys(_spec_to_estimate(x.run) for x in claims if x.run)))
    runs = (each.run for each in model_candidates(library, specs, [], workload, sla).values())
    return [run for run in runs if run and run.source == "predicted"]


def _spec_to_estimate(claim: Run) -> CandidateSpec:
    settings = EngineSettings(precision=claim.setup.settings.precision)
    return CandidateSpec(model=claim.model, gpu=hardware.name_of(claim.setup), settings=settings)


def rank_workload(library: Library, request: RankRequest) -> Leaderboard:
    """Ranks the set-ups of the workload that a request names. It must have at least one."""
    assumptions = assumptions_from(request.assumptions)
    workload = find_changed_workload(library, request.workload, request.changes)
    if request.assumptions.sla is None:
        assumptions = replace(assumptions, sla=default_sla([], workload))
    assumptions = with_the_workloads_traffic(library, assumptions, workload, request.assumptions)
    board = rank(library, workload, assumptions, request.by)
    if not board.entries:
        names = ", ".join(dict.fromkeys(workload.name for workload in workloads(library)))
        raise InputError(f"No run is of {board.workload.label}. The store has runs of: {names}.")
    return board


class _SetUp(NamedTuple):
    assessment: Assessment
    is_closed_loop: bool
    """Its run has requests, but none that arrived at a set rate."""
    needs_calibration: bool
    best_possible_fleet: Fleet | None


def assess_set_ups(library: Library, workload: Workload, sla: Sla) -> list[_SetUp]:
    """Assesses the best run of each set-up against the SLA, before prices and traffic."""

    def compute() -> list[_SetUp]:
        groups = leaderboard.set_ups(library.runs().values(), workload)
        with library.open() as db:
            sizes = extents(db, [run.id for group in groups if len(group) > 1 for run in group])
            with analyses.Reader(db) as reader:
                return [_assess_best_run(reader, group, sizes, sla) for group in groups]

    return library.remember(("assessed set-ups", library.revision(), workload, sla), compute)


def _fleets(
    library: Library, set_ups: Sequence[_SetUp], workload: Workload, sla: Sla
) -> tuple[dict[str, Fleet | None], PutOffFleets]:
    """Finds the fleets of the set-ups that may meet the SLA.

    The slow ones are put off, if there are more of them than a comparison could hold.
    """
    known: dict[str, Fleet | None] = library.remember(
        ("fleets of set-ups", library.revision(), workload, sla), dict
    )

    def fleet(run_id: str) -> Fleet | None:
        if run_id not in known:
            with (
                library.open() as db,
                analyses.Reader(db) as reader,
                reader.run(listed[run_id]) as whole,
            ):
                known[run_id] = fleet_of(library, whole, sla)
        return known[run_id]

    listed = library.runs()
    wanted = {
        each.assessment.evidence.id: each
        for each in set_ups
        if each.assessment.passes or workload.arrival == "trace"
    }
    slow = {run_id: x.best_possible_fleet for run_id, x in wanted.items() if x.needs_calibration}
    if len(slow) <= MAX_CANDIDATES:
        slow = {}
    with library.open():  # so that the runs share one connection
        fleets = {run_id: fleet(run_id) for run_id in wanted if run_id not in slow}
    return fleets, PutOffFleets({run_id: best for run_id, best in slow.items() if best}, fleet)


def _assess_best_run(
    reader: analyses.Reader, group: Sequence[Run], sizes: dict[str, RunSize], sla: Sla
) -> _SetUp:
    assessed: dict[str, _SetUp] = {}

    def assess(run: Run) -> _SetUp:
        if run.id not in assessed:
            with reader.run(run) as whole:
                steps = [step for step in whole.steps if step.valid]
                is_closed = any(x.records for x in steps) and not any(
                    x.rate or x.users for x in steps
                )
                is_slow = needs_calibration(whole)
                best = best_possible_fleet(whole, sla) if is_slow else None
                assessed[run.id] = _SetUp(
                    leaderboard.assess_run(whole, sla), is_closed, is_slow, best
                )
        return assessed[run.id]

    def can_answer(run: Run) -> bool:
        return assess(run).assessment.capacity.kind != "unknown"

    if len(group) == 1:
        return assess(group[0])
    return assess(best_run.best_of(group, sizes, can_answer))
