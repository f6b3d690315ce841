"""Builds the shortlist for one card: every catalogue model and precision, with its evidence."""

from collections.abc import Callable
from contextlib import suppress
from typing import get_args

from msgspec.structs import replace

from bench.compare import leaderboard
from bench.compare.report.shortlist import ShortlistRow
from bench.compare.users import with_pace
from bench.core import catalogue, hardware, thinking
from bench.core.assumptions import Assumptions
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.errors import InputError
from bench.core.evidence import Benchmarked, Estimated, Missing
from bench.core.fleet import Fleet
from bench.core.prices import PriceBook
from bench.core.run import Run
from bench.core.setups import EngineSettings, Precision
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.memory.fit import Fit, GpuMemory
from bench.memory.subject import find_subject
from bench.predict.rough import is_too_small_to_estimate
from bench.service.estimates import estimates_beside
from bench.service.fleets import fleet_of
from bench.service.library import Library
from bench.service.model_evidence import model_candidates
from bench.service.pricing import book_for
from bench.service.resolver import hardware_for
from bench.service.shortlist_settings import ShortlistSettings

Progress = Callable[[int, int], None]
"""Called with the number of rows that are done, and the number in all."""
NO_SETTINGS = ShortlistSettings()


def catalogue_set_ups() -> list[tuple[catalogue.Model, Precision]]:
    return [
        (model, precision)
        for model in catalogue.models().values()
        for precision in get_args(Precision)
        if model.runs_in(precision)
    ]


def shortlist(
    library: Library,
    gpu: str,
    workload: Workload,
    assumptions: Assumptions,
    progress: Progress | None = None,
    own: PriceBook | None = None,
    settings: ShortlistSettings = NO_SETTINGS,
) -> list[ShortlistRow]:
    """Returns the rows for a card: those that can be ranked, best first, and then the rest.

    `own` holds prices that overrule the store's.
    """
    asked = (hardware_of(gpu, settings), workload, settings, assumptions.sla)
    key = ("shortlist", library.revision(), *asked)
    with library.open():  # so that the rows share one connection
        rows = library.remember(key, lambda: _rows(library, *asked, progress))
    assessed = [row.assessment for row in rows if row.assessment]
    assumptions = with_pace(assumptions, [workload], (each.user_rps for each in assessed))
    book = book_for(library, [each.candidate for each in assessed], own)
    run_ids = [each.evidence.id for each in assessed if isinstance(each.evidence, Benchmarked)]
    curves = estimates_beside(library, library.load_all(run_ids), assumptions)

    def simulate_fleets() -> dict[str, Fleet | None]:
        estimated = [row.estimate for row in rows if row.estimate]
        runs, found = [*library.load_all(run_ids), *estimated], {}
        for done, run in enumerate(runs):
            if progress and workload.has_sessions:  # other fleets take no time to speak of
                progress(done, len(runs))
            found[run.id] = fleet_of(library, run, assumptions.sla)
        return found

    fleets = library.remember(("fleets", *key), simulate_fleets) if assumptions.peak else {}

    def billed(row: ShortlistRow) -> ShortlistRow:
        if row.assessment is None:
            return row
        return row._replace(
            assessment=leaderboard.billed(row.assessment, assumptions, book, curves, fleets)
        )

    return _in_order(list(map(billed, rows)), assumptions)


def hardware_of(gpu: str, settings: ShortlistSettings) -> str:
    """Returns the name of one server's cards, whose number the settings may give."""
    return hardware_for(CandidateSpec(model="", settings=settings.shared), gpu) or gpu


def _in_order(rows: list[ShortlistRow], assumptions: Assumptions) -> list[ShortlistRow]:
    rankable = {
        row.assessment.evidence.id: row for row in rows if row.assessment and not row.why_unranked
    }
    assessments = [row.assessment for row in rankable.values() if row.assessment]
    # All rows are on the same card, so with no price, capacity gives the order that cost would.
    has_prices = any(each.price for each in assessments)
    entries = leaderboard.in_order(assessments, assumptions, "cost" if has_prices else "capacity")
    ranked = [rankable[entry.assessment.evidence.id]._replace(entry=entry) for entry in entries]
    rest = (row for row in rows if not row.assessment or row.why_unranked)
    return ranked + sorted(rest, key=lambda row: row.assessment is None)


def _rows(
    library: Library,
    gpu: str,
    workload: Workload,
    settings: ShortlistSettings,
    sla: Sla,
    progress: Progress | None,
) -> list[ShortlistRow]:
    rows: list[ShortlistRow] = []
    wanted = settings.shared.precision
    set_ups = [each for each in catalogue_set_ups() if wanted in (None, each[1])]
    known_gpu = None if gpu == hardware.UNKNOWN_GPU else gpu
    for model, precision in set_ups:
        if progress:
            progress(len(rows), len(set_ups))
        own = settings.of(model.name, precision)
        spec = CandidateSpec(model=model.name, gpu=known_gpu, settings=own)
        candidate = model_candidates(library, {0: spec}, [], workload, sla)[0]
        row = ShortlistRow(model, precision, _fit(model, own, gpu, workload), own)
        rows.append(_with_evidence(row, candidate, sla))
    return rows if wanted else _without_oversized(rows)


def _without_oversized(rows: list[ShortlistRow]) -> list[ShortlistRow]:
    """Drops rows that do not fit. A model that never fits keeps one, to say what it would take."""
    fitting = {row.model.key for row in rows if not row.is_too_big}

    def is_shown(row: ShortlistRow) -> bool:
        is_usual = row.precision == catalogue.usual_precision(row.model.key)
        return not row.is_too_big or (is_usual and row.model.key not in fitting)

    return list(filter(is_shown, rows))


def _with_evidence(row: ShortlistRow, candidate: Candidate, sla: Sla) -> ShortlistRow:
    if isinstance(missing := candidate.evidence, Missing):
        return row._replace(why_unranked=missing.remedies if missing.is_too_big else missing.reason)
    assert candidate.run is not None
    return row._replace(
        assessment=leaderboard.assess_run(candidate.run, sla),
        why_unranked=_why_unranked(candidate.run, row.model),
        estimate=candidate.run if isinstance(candidate.evidence, Estimated) else None,
    )


def _why_unranked(run: Run, model: catalogue.Model) -> str:
    """Says why a run's figures cannot be ranked. It is empty if they can."""
    is_rough = run.prediction is not None and run.prediction.calibrated_on is None
    if is_rough and is_too_small_to_estimate(model.shape):
        return "It is not ranked, as estimates are unreliable for so small a model."
    return ""


def _fit(
    model: catalogue.Model, settings: EngineSettings, gpu: str, workload: Workload
) -> Fit | None:
    """Works out the memory fit at the workload's context. It is None for an unknown card."""
    cards = hardware.read(gpu)
    if (card := cards.gpu) is None:
        return None
    needed = thinking.with_thinking(workload, settings).context_needed()
    context = settings.max_model_len or min(needed, model.shape.context)
    with suppress(InputError):
        spread = replace(settings, max_model_len=context, tensor_parallel_size=cards.count)
        return find_subject(model.key, settings.precision).fit_on(GpuMemory.of(card), spread)
    return None
