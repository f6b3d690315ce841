"""What to try on one card: every catalogue model and precision, with what speaks for it."""

from collections.abc import Callable
from contextlib import suppress
from typing import get_args

from msgspec.structs import replace

from bench import catalogue
from bench.assumptions import Assumptions
from bench.decide import leaderboard
from bench.errors import InputError
from bench.memory.fit import Fit, GpuMemory
from bench.memory.subject import find_subject
from bench.predict.rough import SMALL_MODEL
from bench.prices import Book
from bench.report.shortlist import Row
from bench.service.library import Library
from bench.service.predicting import second_opinions
from bench.service.pricing import book_for
from bench.service.speaking import Evidence, Lack, Wanted, speak_for
from bench.setups import EngineSettings, Precision
from bench.sla import Sla
from bench.stats.capacity import capacity
from bench.workload import Workload

Progress = Callable[[int, int], None]
"""Told how many are done, and of how many."""


def catalogue_set_ups() -> list[tuple[catalogue.Model, Precision]]:
    """FP8 needs no checkpoint of its own, as vLLM can quantise on loading."""
    return [
        (model, precision)
        for model in catalogue.models().values()
        for precision in get_args(Precision)
        if precision in model.checkpoints or precision == "fp8"
    ]


def shortlist(
    library: Library,
    gpu: str,
    workload: Workload,
    given: Assumptions,
    fallback: Book | None = None,
    progress: Progress | None = None,
) -> list[Row]:
    """The ranked ones first, in their order."""
    key = ("shortlist", library.revision(), gpu, workload, given.sla)
    rows = library.remember(key, lambda: _rows(library, gpu, workload, given.sla, progress))
    rankable = {row.standing.run.id: row for row in rows if row.standing and not row.remark}
    standings = [row.standing for row in rankable.values() if row.standing]
    book = book_for(library, [one.run for one in standings], None, fallback)
    entries = leaderboard.ranked(standings, given, book, "cost")
    if not any(entry.side.price for entry in entries):  # on one card, capacity gives that order too
        entries = leaderboard.ranked(standings, given, book, "capacity")
    ranked = [rankable[entry.side.run.id]._replace(entry=entry) for entry in entries]
    rest = (row for row in rows if not row.standing or row.remark)
    return ranked + sorted(rest, key=lambda row: row.standing is None)


def _rows(
    library: Library, gpu: str, workload: Workload, sla: Sla, progress: Progress | None
) -> list[Row]:
    rows: list[Row] = []
    set_ups = catalogue_set_ups()
    hardware = None if gpu == leaderboard.UNKNOWN_GPU else gpu
    for model, precision in set_ups:
        if progress:
            progress(len(rows), len(set_ups))
        wanted = Wanted(model.name, hardware, EngineSettings(precision=precision))
        (found,) = speak_for(library, {0: wanted}, [], workload, sla).values()
        row = Row(model, precision, _fit(model, precision, gpu, workload))
        rows.append(_with_evidence(library, row, found, sla))
    return rows


def _with_evidence(library: Library, row: Row, found: Evidence | Lack, sla: Sla) -> Row:
    if isinstance(found, Lack):
        return row._replace(remark="" if row.fit and not row.fit.fits else found.why)
    # On one card every row has the card's price, whatever one row's source says that it paid.
    run = replace(found.run, claims=replace(found.run.claims, server_price=None))
    estimate = second_opinions(library, [run]).get(run.id)
    return row._replace(
        standing=leaderboard.standing(run, sla),
        estimate=capacity(estimate, sla) if estimate else None,
        remark="Too small for the estimate to hold." if SMALL_MODEL in run.warnings else "",
    )


def _fit(model: catalogue.Model, precision: Precision, gpu: str, workload: Workload) -> Fit | None:
    """At the context that the workload needs. None for hardware that the catalogue lacks."""
    count, _, name = gpu.rpartition(" × ")
    if (card := catalogue.find_gpu(name)) is None:
        return None
    settings = EngineSettings(max_model_len=min(workload.context_needed(), model.shape.context))
    with suppress(InputError):
        spread = replace(settings, tensor_parallel_size=int(count or 1))
        return find_subject(model.key, precision).on(GpuMemory.of(card), spread)
    return None
