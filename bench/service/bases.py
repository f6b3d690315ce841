"""Finds the simulated server that stands in for a run or a model, under any other settings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from bench.core import catalogue, hardware, thinking
from bench.core.errors import InputError
from bench.core.run import Run
from bench.core.setups import GPUS, SERVER_SETTINGS, EngineSettings
from bench.core.workload import Workload
from bench.memory.subject import can_be_sized
from bench.predict.basis import Basis, only_mean_lengths
from bench.predict.basis_choice import (
    basis_for_model,
    basis_for_run,
    basis_for_set_up,
    has_same_timings,
    stated_settings,
)
from bench.predict.calibration import usable_steps
from bench.predict.file_lengths import FileLengths
from bench.predict.other_settings import basis_under
from bench.predict.query import PredictionQuery, workload_for
from bench.predict.simulable import check_settings, why_not_simulable
from bench.service.estimate_correction import corrected
from bench.service.file_lengths import lengths_behind
from bench.service.library import Library
from bench.store.runs import runs_to_calibrate_on, stamp_of

Changes = Mapping[str, Any]
"""New values for fields of `EngineSettings`, by name."""
NO_LONGER_CALIBRATED = (
    "This is a rough estimate. The timings of run {} do not hold for another precision, other "
    "cards or other engine arguments."
)


def basis_of(library: Library, run: Run) -> Basis:
    """Returns what the simulator needs in order to stand in for a run's server."""
    # A run that can be calibrated on needs nothing else from the store, so only its stamp matters.
    self_contained = bool(run.observation or usable_steps(run))

    def find() -> Basis:
        basis = basis_for_run(_as_repeated(run), runs_to_calibrate_on(db, run.model))
        if basis.calibrated_on == run.id:
            lengths = lengths_behind(library, run.workload) if run.workload.is_replayed else None
            trace = lengths.as_trace(workload_for(basis, PredictionQuery())) if lengths else ()
            return dataclasses.replace(basis, trace=trace)
        return _with_its_file(library, run, corrected(library, basis))

    with library.open() as db:
        key = ("basis", run.id, stamp_of(db, run.id) if self_contained else library.revision())
        return library.remember(key, find)


def _with_its_file(library: Library, run: Run, basis: Basis) -> Basis:
    """Gives a basis the lengths of the run's file, if it had one and they are known."""
    if (lengths := lengths_behind(library, run.workload)) is None:
        return basis
    workload = replace(basis.workload, shared_prefix_tokens=lengths.shared)
    warnings = tuple(text for text in basis.warnings if text != only_mean_lengths(run.workload))
    with_lengths = basis.with_workload(workload, lengths)
    return dataclasses.replace(with_lengths, sla=basis.sla, warnings=warnings)


def _as_repeated(run: Run) -> Run:
    return replace(run, setup=replace(run.setup, settings=thinking.settings_to_repeat(run)))


def changed_basis(library: Library, run: Run, changes: Changes, gpu: str | None = None) -> Basis:
    """Returns the basis for a run's server with other settings, or on other cards.

    It keeps the run's calibration wherever its timings still hold.
    """
    if not (changes or gpu):
        return basis_of(library, run)
    key = ("changed basis", run.id, library.revision(), gpu, *sorted(changes.items()))
    return library.remember(key, lambda: _changed_basis(library, run, changes, gpu))


def _changed_basis(library: Library, original: Run, changes: Changes, gpu: str | None) -> Basis:
    run = _as_repeated(original)
    settings = with_changes(run.model, stated_settings(run), changes)
    if gpu:
        count = changes.get(GPUS.name, hardware.read(gpu).count)
        settings = replace(settings, tensor_parallel_size=count)
    elif GPUS.name in changes and run.setup.gpu:
        cards = hardware.read(run.setup.gpu).with_count(settings.tensor_parallel_size)
        gpu = cards.name
    wanted = replace(run.setup, gpu=gpu or run.setup.gpu, settings=settings)
    check_settings(settings, calibrated=True)
    before = None if why_not_simulable(run.setup.settings, True) else basis_of(library, original)
    has_server_changes = any(setting.name in changes for setting in SERVER_SETTINGS)
    if before and before.calibrated_on == run.id and has_same_timings(run, wanted):
        basis = basis_under(run, before, settings)
    else:
        card = wanted.gpu or ""
        is_known = hardware.read(card).gpu or hardware.is_a_family(card)
        if not ((is_known and can_be_sized(run.model)) or has_same_timings(run, wanted)):
            raise InputError(
                f"The timings of run {run.id} do not hold for this set-up, and a rough estimate "
                "needs a known model and GPU. Benchmark it instead."
            )
        with library.open() as db:
            others = runs_to_calibrate_on(db, run.model)
            if run.prediction and not (has_server_changes or gpu):
                others = (other for other in others if other.id == run.prediction.calibrated_on)
            basis = corrected(library, basis_for_set_up(run, wanted.gpu, settings, others))
        if before and before.calibrated_on == run.id:
            basis = basis.with_requests_of(before)
        else:
            basis = _with_its_file(library, run, basis)
        if before and before.calibrated_on and not basis.calibrated_on:
            basis = basis.with_warnings(NO_LONGER_CALIBRATED.format(before.calibrated_on))
    return _with_other_thinking(run, basis, settings)


def with_changes(model: str, settings: EngineSettings, changes: Changes) -> EngineSettings:
    """Returns a model's settings with these changes, checked. Thinking tokens turn thinking on."""
    changed = replace(settings, **changes)
    if changes.get("thinking") == "off" and "thinking_tokens" not in changes:
        changed = replace(changed, thinking_tokens=None)
    if changes.get("thinking_tokens") and "thinking" not in changes:
        changed = replace(changed, thinking="on" if thinking.is_switchable(model) else None)
    changed = replace(changed, thinking_tokens=changed.thinking_tokens or None)
    thinking.check(model, changed)
    return changed


def _with_other_thinking(run: Run, basis: Basis, settings: EngineSettings) -> Basis:
    """Lengthens or shortens the run's answers by the change in its thinking tokens."""
    own = run.setup.settings
    if (own.thinking, own.thinking_tokens) == (settings.thinking, settings.thinking_tokens):
        return basis
    will_think = thinking.will_think(run.model, settings, run.workload)
    if thinking.run_thinks(run) and not own.thinking_tokens:
        if will_think and not settings.thinking_tokens:
            return basis
        raise InputError(
            f"The answers of run {run.id} include thinking of no set length, so other thinking "
            "cannot be simulated from it. Benchmark it instead."
        )
    if will_think and not settings.thinking_tokens:
        raise thinking.length_needed(run.model)
    tokens = settings.thinking_tokens or 0
    answers = basis.sample.answers + tokens - basis.workload.thinking_tokens
    return dataclasses.replace(
        basis,
        workload=basis.workload.with_thinking(tokens),
        sample=basis.sample._replace(answers=answers.clip(1)),
    )


def basis_of_model(
    library: Library,
    name: str,
    gpu: str,
    settings: EngineSettings,
    workload: Workload,
    lengths: FileLengths | None = None,
) -> Basis:
    """Returns the basis for a model on a GPU, calibrated on its runs if the store allows.

    `lengths` are those of the file that the workload stands for.
    """
    asked = with_defaults_filled_in(name, gpu, settings, workload)

    def find() -> Basis:
        basis = corrected(library, basis_for_model(*asked, runs_to_calibrate_on(db, asked[0])))
        return basis.with_workload(basis.workload, lengths) if lengths else basis

    with library.open() as db:
        return library.remember(("basis", *asked, lengths, library.revision()), find)


def with_defaults_filled_in(
    name: str, gpu: str, settings: EngineSettings, workload: Workload
) -> tuple[str, str, EngineSettings, Workload]:
    """Returns the model's usual name, its precision and cards, and its thinking in the workload."""
    thinking.check(name, settings)
    workload = thinking.with_thinking(workload, settings)
    precision = settings.precision or catalogue.usual_precision(name)
    cards = max(hardware.read(gpu).count, settings.tensor_parallel_size)
    settings = replace(settings, precision=precision, tensor_parallel_size=cards)
    return catalogue.display_name(name), gpu, settings, workload
