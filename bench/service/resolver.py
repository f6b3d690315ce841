"""Finds the evidence for the candidates that a user names, for pages and commands alike.

`select` turns what was named into a `Selection`, and `resolve` finds each candidate's evidence.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare.best_run import by_workload
from bench.core import catalogue, hardware
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.evidence import Missing, evidence_from
from bench.core.hardware import UNKNOWN_GPU, gpu_of
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.formats.list_prices import names_an_api
from bench.service.hosted_apis import api_candidate
from bench.service.library import Library
from bench.service.lookup import USUAL_WORKLOAD
from bench.service.model_evidence import (
    keeping_what_does_not_fit,
    model_candidates,
    runs_of_model,
    runs_on_workload,
)
from bench.service.usual_gpu import usual_gpu

StoredRuns = Mapping[str, Run]


class Selection(NamedTuple):
    """The candidates that the user has named, with the GPU and the workload to compare them on.

    A spec that names a run is pinned to that run. A GPU or a workload of None follows the pinned
    runs, and with none of those it is the default.
    """

    specs: tuple[CandidateSpec, ...]
    gpu: str | None = None
    workload: Workload | None = None

    def with_spec(self, index: int, spec: CandidateSpec) -> "Selection":
        return self._replace(specs=(*self.specs[:index], spec, *self.specs[index + 1 :]))

    def without(self, index: int) -> "Selection":
        return self._replace(specs=(*self.specs[:index], *self.specs[index + 1 :]))


def select(
    library: Library,
    specs: Sequence[CandidateSpec],
    gpu: str | None = None,
    workload: Workload | None = None,
) -> Selection:
    """Starts a selection from what a command or an address names.

    Where neither the user nor a pinned run gives the GPU or the workload, it takes those on which
    the user has run most of the models, and otherwise the defaults. Other people's runs choose them
    only for a model that cannot be estimated.
    """
    selection, stored = Selection(tuple(specs), gpu, workload), _with_trials(library, specs)
    if not _models(selection, stored):
        return selection
    own = {id_: run for id_, run in stored.items() if not run.built_in}
    if _has_runs(selection, stored, own):
        moved = _where_most_have_runs(selection, stored, own)
        # Nothing can be estimated for an endpoint's unknown GPU.
        is_dead_end = moved.gpu == UNKNOWN_GPU and not _all_have_evidence(library, moved)
        return selection if is_dead_end and _all_have_evidence(library, selection) else moved
    moved = _where_most_have_runs(selection, stored, stored)
    return selection if moved == selection or _all_have_evidence(library, selection) else moved


def resolve(library: Library, selection: Selection, sla: Sla) -> list[Candidate]:
    """Returns a candidate for each spec, in their order, with its best evidence and no prices."""
    stored = _with_trials(library, selection.specs)
    workload = workload_for(selection, stored)
    pinned = {n: library.load(run.id) for n, run in pinned_runs(selection, stored).items()}
    models = _on_gpu(_models(selection, stored), gpu_for(selection, stored))
    candidates = {n: Candidate(evidence_from(run)) for n, run in pinned.items()}
    candidates |= model_candidates(library, models, list(pinned.values()), workload, sla)
    if len(selection.specs) > 1:
        some_run = any(each.run for each in candidates.values())
        candidates = {
            n: keeping_what_does_not_fit(each, some_run) for n, each in candidates.items()
        }
    servers = list(candidates.values())
    return [
        candidates.get(n) or api_candidate(library, spec.model, workload, servers, sla)
        for n, spec in enumerate(selection.specs)
    ]


def pinned_runs(selection: Selection, stored: StoredRuns) -> dict[int, Run]:
    """Returns the runs that are named by their ids, by the candidate's index."""
    specs = enumerate(selection.specs)
    return {n: stored[spec.model] for n, spec in specs if spec.model in stored}


def gpu_for(selection: Selection, stored: StoredRuns) -> str:
    """Returns the GPU for the models that name none of their own."""
    runs = pinned_runs(selection, stored).values()
    servers = (run for run in runs if run.setup.gpu or not run.setup.endpoint)
    return selection.gpu or next((gpu_of(run.setup) for run in servers), None) or usual_gpu(stored)


def workload_for(selection: Selection, stored: StoredRuns) -> Workload:
    """Returns the workload that the models are compared on."""
    if selection.workload:
        return selection.workload
    if not (pinned := pinned_runs(selection, stored)):
        return catalogue.workloads()[USUAL_WORKLOAD]
    # Runs of one workload can differ a little in their lengths. Their order must not matter.
    first_group = next(iter(by_workload(pinned.values()).values()))
    return min((run.workload for run in first_group), key=repr).with_thinking(0)


def hardware_for(spec: CandidateSpec, shared_gpu: str | None) -> str | None:
    """Returns the exact name of the cards that a model would run on, or None if it is unknown."""
    gpu, count = spec.gpu or shared_gpu, spec.settings.tensor_parallel_size
    if gpu is None or gpu == UNKNOWN_GPU:
        return None
    cards = hardware.read(gpu)
    return cards.with_count(count).name if count > 1 else cards.name


def _with_trials(library: Library, specs: Sequence[CandidateSpec]) -> StoredRuns:
    """Returns the listed runs, and any tuning's trial that is named, as trials are not listed."""
    listed = library.runs()
    trials = [x.model for x in specs if x.model not in listed and library.has_run(x.model)]
    return listed | {run.id: run for run in library.load_all(trials)} if trials else listed


def _models(selection: Selection, stored: StoredRuns) -> dict[int, CandidateSpec]:
    """Returns the specs that name a model, and so neither a run nor a hosted API."""
    return {
        n: spec
        for n, spec in enumerate(selection.specs)
        if spec.model not in stored and not names_an_api(spec.model)
    }


def _on_gpu(models: Mapping[int, CandidateSpec], shared_gpu: str) -> dict[int, CandidateSpec]:
    """Gives each model its exact hardware. An endpoint runs on whatever it runs on."""
    return {
        n: spec if spec.endpoint else replace(spec, gpu=hardware_for(spec, shared_gpu))
        for n, spec in models.items()
    }


def _all_have_evidence(library: Library, selection: Selection) -> bool:
    candidates = resolve(library, selection, Sla())
    return not any(isinstance(candidate.evidence, Missing) for candidate in candidates)


def _has_runs(selection: Selection, stored: StoredRuns, among: StoredRuns) -> bool:
    return any(runs_of_model(among, spec.model) for spec in _models(selection, stored).values())


def _where_most_have_runs(selection: Selection, stored: StoredRuns, among: StoredRuns) -> Selection:
    """Moves the selection to the GPU and workload on which most models have runs in `among`.

    Among equals, the defaults win.
    """
    models, pinned = _models(selection, stored), list(pinned_runs(selection, stored).values())
    pinned_gpu = next(filter(None, (hardware.name_of(run.setup) for run in pinned)), None)
    fixed_gpu = selection.gpu or pinned_gpu
    fixed_workload = workload_for(selection, stored) if selection.workload or pinned else None
    runs = {n: runs_of_model(among, spec.model) for n, spec in models.items()}
    default = (fixed_gpu or usual_gpu(stored), workload_for(selection, stored))
    others = {
        (fixed_gpu or gpu_of(run.setup), fixed_workload or run.workload)
        for own in runs.values()
        for run in own
    }

    def models_with_runs(choice: tuple[str, Workload]) -> int:
        gpu, workload = choice
        usable = runs_on_workload(runs, _on_gpu(models, gpu), pinned, workload)
        return sum(map(bool, usable.values()))

    gpu, workload = max((default, *sorted(others, key=repr)), key=models_with_runs)
    if gpu != gpu_for(selection, stored):
        selection = selection._replace(gpu=gpu)
    if workload != workload_for(selection, stored):
        selection = selection._replace(workload=workload)
    return selection
