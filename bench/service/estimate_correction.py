"""Corrects a rough estimate by how far the estimates of benchmarked set-ups missed on that card.

Much of an estimate's error comes from the machine, which models share. Without this, comparing a
measured model with an estimated one would show that error as a gap between them.
"""

import dataclasses
from contextlib import suppress
from typing import NamedTuple

from bench import wording
from bench.compare.work_done import short_work
from bench.core import catalogue, hardware
from bench.core.errors import InputError
from bench.core.evidence import is_bare_claim
from bench.core.run import Run
from bench.core.workload import Workload
from bench.predict.basis import NO_LENGTHS, Basis
from bench.predict.basis_choice import basis_for_set_up, stated_settings
from bench.predict.learning import NOTABLE_CORRECTION, Miss, learn
from bench.predict.misses import miss_of
from bench.predict.rough import is_too_small_to_estimate, roofline
from bench.predict.simulable import speed_arguments, why_not_simulable
from bench.predict.simulator import Requests
from bench.service.library import Library

MOST_BENCHMARKS = 8
MOST_TRIES = 4
"""How many runs of one model and precision are tried, to find one that shows its speed."""
WIDEST_BAND = 10.0


class Benchmark(NamedTuple):
    """A run that estimates can learn from, and how far its own estimate missed it."""

    run: Run
    miss: Miss


def corrected(library: Library, basis: Basis) -> Basis:
    """Returns a rough basis with what the store's benchmarks teach of its hardware.

    A calibrated basis is returned as it is, and so is one with no benchmark to learn from.
    """
    if (own_error := basis.own_error) is None or (cards := hardware.of(basis.setup)) is None:
        return basis
    on_these_cards = _benchmarks(library, cards.name, basis.workload)
    # One card shows the machine's speed, but nothing of the link between several.
    benchmarks = on_these_cards or _benchmarks(library, cards.card_name, basis.workload)
    if not benchmarks:
        return basis
    bands = roofline().bands
    machine_error = basis.machine_error if on_these_cards else bands.machine_error(["dense"])
    lesson = learn(machine_error, bands.by_load, [each.miss for each in benchmarks])

    def error(asked: Requests) -> float:
        before = basis.error(asked)
        after = min(WIDEST_BAND, lesson.error(before, own_error(asked)))
        return after if on_these_cards else max(before, after)

    kind = "benchmark" if len(benchmarks) == 1 else "benchmarks"
    models = wording.listed(list(dict.fromkeys(each.run.model for each in benchmarks)))
    run_ids = wording.listed([each.run.id for each in benchmarks])
    taught = dataclasses.replace(
        basis,
        server=basis.server.slowed(lesson.slowdown),
        error=error,
        own_error=lambda asked: min(WIDEST_BAND, round(lesson.own_error(own_error(asked)), 3)),
        correction=round(lesson.slowdown, 4),
        credit=f"{basis.credit} It is corrected by the {kind} {run_ids}.",
    )
    if abs(lesson.slowdown - 1) < NOTABLE_CORRECTION:
        return taught
    return taught.with_warnings(
        f"The estimate is made {wording.slower_or_faster(lesson.slowdown)}, to agree with the "
        f"{kind} of {models} on this card."
    )


def is_corrected(library: Library, cards: hardware.Hardware, workload: Workload) -> bool:
    """Tells whether the store has benchmarks that correct the estimates on these cards."""
    return any(_benchmarks(library, name, workload) for name in (cards.name, cards.card_name))


def _benchmarks(library: Library, cards: str, workload: Workload) -> list[Benchmark]:
    """Returns the user's benchmarks on these cards, or else the public ones of this workload.

    Public runs are from other people's machines, so they count only where they may be a rival.
    """
    revision = library.revision()

    def on_the_cards(built_in: bool) -> list[Run]:
        runs = (run for run in library.runs().values() if run.built_in == built_in)
        return [run for run in runs if hardware.name_of(run.setup) == cards and _can_teach(run)]

    def identity(of: Workload) -> tuple[object, ...]:
        return of.label, of.mean_lengths

    def public() -> list[Benchmark]:
        runs = on_the_cards(True)
        return _best_of(
            library, [run for run in runs if identity(run.workload) == identity(workload)]
        )

    own = library.remember(
        ("benchmarks", cards, revision), lambda: _best_of(library, on_the_cards(False))
    )
    return own or library.remember(("public", cards, identity(workload), revision), public)


def _best_of(library: Library, newest_first: list[Run]) -> list[Benchmark]:
    """Picks one run of each model and precision: its newest finished search, or else its newest."""

    def is_finished_search(run: Run) -> bool:
        return bool(run.searched_sla and run.setup.command and run.state == "finished")

    by_set_up: dict[tuple[str, str | None], list[Run]] = {}
    for run in sorted(newest_first, key=is_finished_search, reverse=True):
        by_set_up.setdefault((run.model, run.setup.settings.precision), []).append(run)
    found = []
    for runs in by_set_up.values():
        for run in runs[:MOST_TRIES]:
            if miss := _miss(library.load(run.id)):
                found.append(Benchmark(run, miss))
                break
        if len(found) == MOST_BENCHMARKS:
            break
    return found


def _can_teach(run: Run) -> bool:
    """Tells whether a run was made on a plain vLLM server, of a model that can be estimated."""
    model, setup = catalogue.find_model(run.model), run.setup
    is_vllm = setup.engine == "vllm" or not (setup.engine or setup.endpoint)
    is_unusual = setup.variant or speed_arguments(setup.settings)
    return bool(
        model
        and not is_too_small_to_estimate(model.shape)
        and is_vllm
        and not (is_unusual or why_not_simulable(setup.settings))
        and (run.source in ("measured", "imported") or run.built_in)
        and run.state != "running"
    )


def _miss(run: Run) -> Miss | None:
    if is_bare_claim(run) or short_work(run):
        return None
    with suppress(InputError):
        estimate = basis_for_set_up(run, run.setup.gpu, stated_settings(run), ())
        if NO_LENGTHS in estimate.warnings or (miss := miss_of(run, estimate)) is None:
            return None
        # A run of no stated precision is taken to be in 16 bits, unless it is too quick for that.
        is_too_quick = miss.slowdown < 1 / estimate.error(estimate.sample)
        is_assumed = (
            not run.setup.settings.precision and estimate.setup.settings.precision == "16-bit"
        )
        return None if is_assumed and is_too_quick else miss
    return None
