"""Simulates a comparison before and after a change in its traffic."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare.assess import assess_servers
from bench.compare.assessment import Assessment
from bench.compare.decision import Decision, decide
from bench.core import hardware, thinking
from bench.core.candidate import Candidate
from bench.core.errors import InputError, TooBigError
from bench.core.evidence import DoesNotFit, Estimated, Evidence
from bench.core.fleet import Fleet
from bench.core.question import Question
from bench.core.run import Run
from bench.core.setups import EngineSettings
from bench.core.sla import Sla
from bench.core.trace_peaks import peak_of
from bench.core.workload import Upload
from bench.predict import query as predicted
from bench.predict.baseline import scaled_to_capacity, scaled_to_users
from bench.predict.basis import Basis
from bench.predict.simulable import OF_THE_ANSWERS
from bench.service import estimates
from bench.service.answer_lengths import with_known_lengths
from bench.service.bases import Changes, basis_of, basis_of_model, changed_basis, with_changes
from bench.service.file_lengths import with_its_rows
from bench.service.fleets import fleet_of_curve
from bench.service.library import Library
from bench.service.pricing import question_of
from bench.stats.users import user_capacity

NO_CHANGES: Changes = MappingProxyType({})


class WhatIf(NamedTuple):
    """The two decisions on simulated curves, which only the change sets apart."""

    before: Decision
    after: Decision
    uploads: tuple[Upload, ...] = ()
    """The rows that were replayed, which must be stored with the runs of `after`."""


def what_if(
    library: Library,
    question: Question,
    change: predicted.PredictionQuery,
    settings: Changes = NO_CHANGES,
    question_about: Callable[[Sequence[Candidate]], Question] | None = None,
) -> WhatIf:
    """Decides the comparison on simulated curves, without the change and with it.

    Each curve is scaled so that, with no change, it needs the servers that the verdict budgets.
    A trace is the traffic itself, so with one, both decisions are sized for its peak.

    Args:
        settings: Engine settings to change, for every model.
        question_about: Prices and scores candidates, which other cards or precisions need again.
    """
    assert not (change.spike and change.trace)
    sla, fleets, uploads = question.assumptions.sla, {}, [Upload(trace=change.trace)]
    before, after = list(question.candidates), list(question.candidates)
    for index, assessed in enumerate(assess_servers(question)):
        if (run := assessed.run) is None:
            if basis := _if_it_now_fits(library, assessed.evidence, settings):
                curve = estimates.curve(library, basis, change)
                fleets[curve.id] = fleet_of_curve(curve, basis, change, sla)
                after[index] = replace(after[index], evidence=Estimated(curve))
            continue
        own, basis = basis_of(library, run), basis_with(library, run, settings)
        if assessed.is_by_a_traces_peak and not own.trace:
            raise InputError(
                f"The trace of run {run.id} is not in this store. Give its file again."
            )
        unchanged = estimates.curve(library, own, predicted.PredictionQuery())
        baseline = _as_budgeted(assessed, unchanged, unchanged, sla)
        curve = estimates.curve(library, basis, change)
        if basis.calibrated_on == own.calibrated_on:
            curve = _as_budgeted(assessed, unchanged, curve, sla)
        fleets[curve.id] = _changed_fleet(assessed, baseline, own, curve, basis, change, sla)
        curve, upload = with_its_rows(library, curve, predicted.trace_for(basis, change))
        uploads.append(upload)
        fleets[baseline.id] = assessed.fleet
        before[index] = replace(before[index], evidence=Estimated(baseline))
        after[index] = replace(after[index], evidence=Estimated(curve))
    if settings:
        fresh = [Candidate(each.evidence) for each in after]
        ask = question_about or partial(question_of, library, assumptions=question.assumptions)
        after = list(ask(fresh).candidates)

    assumptions = question.assumptions
    asked = question.assuming(
        assumptions.at_peak_of(peak_of(change.trace)) if change.trace else assumptions
    )

    def decided(candidates: Sequence[Candidate]) -> Decision:
        simulated = tuple(candidates)
        return decide(replace(asked, candidates=simulated, peers=(), estimates={}, fleets=fleets))

    return WhatIf(before=decided(before), after=decided(after), uploads=tuple(uploads))


def _as_budgeted(assessed: Assessment, unchanged: Run, curve: Run, sla: Sla) -> Run:
    """Scales a curve as `unchanged` must be, to have the capacity that the verdict counts on."""
    assert assessed.run is not None
    if unchanged.workload.has_sessions:
        return scaled_to_users(user_capacity(assessed.run, sla).for_budget, unchanged, curve, sla)
    real_rps = assessed.capacity.for_budget
    return scaled_to_capacity(
        real_rps and real_rps / assessed.capacity_scale, unchanged, curve, sla
    )


def _changed_fleet(
    assessed: Assessment,
    baseline: Run,
    own: Basis,
    curve: Run,
    basis: Basis,
    change: predicted.PredictionQuery,
    sla: Sla,
) -> Fleet | None:
    """Returns the fleet after the change. Like the capacity, it starts from the verdict's own."""
    if assessed.fleet is None and not (change.trace or curve.workload.has_sessions):
        return None
    fleet = fleet_of_curve(curve, basis, change, sla)
    unchanged = fleet_of_curve(baseline, own, predicted.PredictionQuery(), sla)
    if not (
        fleet
        and unchanged
        and assessed.fleet
        and fleet.servers == unchanged.servers == assessed.fleet.servers
    ):
        return fleet
    ratios = zip(fleet.loads, assessed.fleet.loads, unchanged.loads, strict=True)
    loads = itertools.accumulate((load * real / simulated for load, real, simulated in ratios), max)
    return replace(fleet, loads=tuple(loads))


def basis_with(library: Library, run: Run, settings: Changes) -> Basis:
    """Returns a run's basis under settings that were given for every model."""
    return changed_basis(library, run, _for_one_model(run.model, run.setup.settings, settings))


def _for_one_model(model: str, own: EngineSettings, settings: Changes) -> Changes:
    """Leaves out any change of thinking that the model cannot take."""
    mode = settings.get("thinking", own.thinking or ("on" if own.thinking_tokens else None))
    asked = EngineSettings(thinking=mode, thinking_tokens=settings.get("thinking_tokens"))
    taken = thinking.as_far_as_it_can(model, asked)
    left_out = [each.name for each in OF_THE_ANSWERS if not each.value(taken)]
    return {name: value for name, value in settings.items() if name not in left_out}


def _if_it_now_fits(library: Library, evidence: Evidence, settings: Changes) -> Basis | None:
    """Returns the basis of a set-up that was too big, if it fits with these settings."""
    if not (settings and isinstance(evidence, DoesNotFit) and evidence.lacks == "memory"):
        return None
    model, own = evidence.model, evidence.setup.settings
    changed = with_changes(model, own, _for_one_model(model, own, settings))
    changed, known = with_known_lengths(library, model, changed, evidence.workload)
    cards = hardware.read(evidence.setup.gpu or "").with_count(changed.tensor_parallel_size)
    try:
        return basis_of_model(library, model, cards.name, changed, estimates.simulable(known))
    except TooBigError:
        return None
