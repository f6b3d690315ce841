"""The edits that the pages make to a selection of candidates, and the choices that they offer."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare.examples import OPENING_MODELS
from bench.compare.leaderboard import distinct_workloads
from bench.core import catalogue, hardware, thinking
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.default_sla import default_sla
from bench.core.endpoint_access import EndpointAccess
from bench.core.evidence import Estimated, Evidence
from bench.core.hardware import gpu_of
from bench.core.matching import same_prompts, workload_differences
from bench.core.run import Run
from bench.core.setups import SETTINGS, EngineSettings
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.memory.needs import chosen_settings
from bench.service.library import Library
from bench.service.resolver import (
    Selection,
    StoredRuns,
    gpu_for,
    hardware_for,
    pinned_runs,
    resolve,
    workload_for,
)

OPENING = Selection(tuple(CandidateSpec(model=name) for name in OPENING_MODELS))
"""The selection that the app opens on, which an address with no parameters stands for."""


def selection_of_runs(run_ids: Sequence[str]) -> Selection:
    return Selection(tuple(CandidateSpec(model=run_id) for run_id in run_ids))


def usual_sla(library: Library, selection: Selection) -> Sla:
    """Returns the SLA that applies while the user has entered none, as in `sizeup compare`."""

    def work_out() -> Sla:
        runs = [each.run for each in resolve(library, selection, Sla()) if each.run]
        return default_sla(runs, workload_for(selection, library.runs()))

    return library.remember(("usual SLA", library.revision(), selection), work_out)


def model_of(spec: CandidateSpec, stored: StoredRuns) -> str:
    """Returns the name of the model that a spec names, itself or through a run."""
    return stored[spec.model].model if spec.model in stored else catalogue.display_name(spec.model)


def spec_of_row(evidence: Evidence) -> CandidateSpec:
    """Returns the spec that finds a ranking's row again: its run, or else what was estimated."""
    if not isinstance(evidence, Estimated):
        return CandidateSpec(model=evidence.id)
    settings = EngineSettings(precision=evidence.setup.settings.precision)
    return CandidateSpec(model=evidence.model, gpu=gpu_of(evidence.setup), settings=settings)


def with_gpu_and_workload(selection: Selection, stored: StoredRuns) -> Selection:
    """Fills in the GPU and the workload, so that they stay when a pinned run is taken out."""
    return Selection(selection.specs, gpu_for(selection, stored), shown_workload(selection, stored))


def shown_workload(selection: Selection, stored: StoredRuns) -> Workload:
    """Returns the workload that the picker shows, and that a benchmark would run."""
    return selection.workload or _as_built_in(workload_for(selection, stored))


def _as_built_in(workload: Workload) -> Workload:
    """Returns the built-in workload that a source's workload amounts to, or else that workload."""
    workload = workload.with_thinking(0)
    built_in = catalogue.workloads().get(workload.name)
    if built_in and workload.second_hand and not workload_differences(workload, built_in):
        return built_in
    return workload


def is_on_workload(run: Run, workload: Workload) -> bool:
    return not workload_differences(run.workload, workload) or same_prompts(run.workload, workload)


def unpinned(
    selection: Selection, stored: StoredRuns, indexes: Sequence[int] | None = None
) -> Selection:
    """Replaces pinned runs with their set-ups: those at `indexes`, or by default all."""
    selection = with_gpu_and_workload(selection, stored)
    models = [model_of(spec, stored) for spec in selection.specs]
    for index, run in pinned_runs(selection, stored).items():
        if indexes is None or index in indexes:
            # An example's settings were nobody's choice, unless they tell two candidates apart.
            keeps_settings = not run.built_in or models.count(run.model) > 1
            selection = selection.with_spec(index, _spec_of(run, selection.gpu, keeps_settings))
    return selection


def _spec_of(run: Run, shared_gpu: str | None, keeps_settings: bool) -> CandidateSpec:
    setup = replace(run.setup, settings=thinking.settings_to_repeat(run))
    if setup.endpoint:
        return CandidateSpec(
            model=run.model,
            gpu=setup.gpu,
            settings=setup.settings.of_requests(),
            endpoint=setup.endpoint,
            access=EndpointAccess(typed_http=run.access.typed_http),
        )
    chosen = chosen_settings(run.model, setup)
    values = {setting.name: setting.value(chosen) for setting in SETTINGS if not setting.automatic}
    return CandidateSpec(
        model=run.model,
        gpu=None if gpu_of(setup) == shared_gpu else gpu_of(setup),
        settings=EngineSettings(**values) if keeps_settings else EngineSettings(),
    )


def on_gpu(selection: Selection, stored: StoredRuns, gpu: str) -> Selection:
    """Moves every server to the GPU, and unpins runs on another. An endpoint stays where it is."""
    pinned = pinned_runs(selection, stored).items()
    moved = [n for n, run in pinned if gpu_of(run.setup) != gpu and not run.setup.endpoint]
    selection = unpinned(selection, stored, moved)
    specs = (spec if spec.endpoint else replace(spec, gpu=None) for spec in selection.specs)
    return selection._replace(specs=tuple(specs), gpu=gpu)


def on_workload(selection: Selection, stored: StoredRuns, workload: Workload) -> Selection:
    """Changes the workload, and unpins the runs of another."""
    pinned = pinned_runs(selection, stored).items()
    moved = [n for n, run in pinned if not is_on_workload(run, workload)]
    return unpinned(selection, stored, moved)._replace(workload=workload)


def with_run(selection: Selection, stored: StoredRuns, run: Run) -> Selection:
    """Pins a run in its model's place, or else the first, and moves to its GPU and workload."""
    models = [model_of(spec, stored) for spec in selection.specs]
    place = models.index(run.model) if run.model in models else 0
    selection = on_workload(selection, stored, run.workload.with_thinking(0))
    selection = on_gpu(selection, stored, gpu_of(run.setup))
    return selection.with_spec(place, CandidateSpec(model=run.id))


def with_card_counts_in_settings(selection: Selection) -> Selection:
    """Sets tensor parallelism from the number of cards, so that it survives a change of GPU."""

    def with_count(spec: CandidateSpec) -> CandidateSpec:
        cards = None if spec.endpoint else hardware_for(spec, selection.gpu)
        count = hardware.read(cards).count if cards else 1
        if count == 1:
            return spec
        return replace(spec, settings=replace(spec.settings, tensor_parallel_size=count))

    return selection._replace(specs=tuple(map(with_count, selection.specs)))


def showing_runs(
    selection: Selection, candidates: Sequence[Candidate], run_ids: Sequence[str]
) -> Selection:
    """Pins any of these runs that was passed over in favour of an older but fuller one."""
    for index, candidate in enumerate(candidates):
        for run_id in run_ids:
            if run_id in candidate.passed_over:
                selection = selection.with_spec(index, CandidateSpec(model=run_id))
    return selection


def showing_tuned_runs(
    selection: Selection, candidates: Sequence[Candidate], tuned: Sequence[Run]
) -> Selection:
    """Pins each tuned run in the place of its model, whose settings were only the start."""
    free = {n: x.evidence for n, x in enumerate(candidates) if not x.evidence.setup.endpoint}
    for run in tuned:
        indexes = [n for n, x in free.items() if catalogue.display_name(x.model) == run.model]
        if not indexes:
            continue
        precision = run.setup.settings.precision
        indexes.sort(key=lambda n: free[n].setup.settings.precision != precision)
        index = next((n for n in indexes if free[n].id == run.id), indexes[0])
        if free.pop(index).id != run.id:
            selection = selection.with_spec(index, CandidateSpec(model=run.id))
    return selection


class Choices(NamedTuple):
    models: list[str]
    gpus: list[str]
    workloads: list[Workload]


def choices(library: Library) -> Choices:
    """Lists what the pickers offer: the catalogue first, then what only stored runs have."""

    def work_out() -> Choices:
        runs, built_in = library.runs().values(), list(catalogue.workloads().values())
        models = [model.name for model in catalogue.models().values()]
        gpus = [gpu.name for gpu in hardware.gpus()]
        servers = (run.setup for run in runs if run.setup.gpu or not run.setup.endpoint)
        others = [x for x in distinct_workloads(runs) if _as_built_in(x) not in built_in]
        return Choices(
            list(dict.fromkeys([*models, *sorted({run.model for run in runs})])),
            list(dict.fromkeys([*gpus, *sorted(set(map(gpu_of, servers)))])),
            built_in + others,
        )

    return library.remember(("choices", library.revision()), work_out)
