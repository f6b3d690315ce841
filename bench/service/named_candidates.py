"""Turns the names in a command or a Python call into candidates, and refuses any with no evidence.

A page shows such a candidate and offers to benchmark it. A command has no second step, so it stops
with an error that says what to do.
"""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare.best_run import by_workload
from bench.compare.report.evidence_wording import why_no_evidence
from bench.core import catalogue, hardware
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.default_sla import default_sla
from bench.core.errors import InputError
from bench.core.evaluation import Evaluation
from bench.core.evidence import Evidence, Missing
from bench.core.option_groups import THE_TASK, WorkloadChanges, WorkloadOptions
from bench.core.run import Run
from bench.core.setups import EngineSettings
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.formats.list_prices import names_an_api
from bench.report.repeat_commands import TaskArguments, measure_command
from bench.service import model_names
from bench.service.library import Library
from bench.service.lookup import USUAL_WORKLOAD, find_hardware, find_workload, runs_named
from bench.service.model_evidence import best_candidate, runs_of_model
from bench.service.resolver import resolve, select, workload_for
from bench.service.workloads import with_think_time
from bench.store.runs import check_not_deleted

OTHER_MODELS = (
    "For a model that is not in the catalogue, give its Hugging Face id, folder or config.json."
)


class NamedCandidates(NamedTuple):
    candidates: list[Candidate]
    workload: Workload
    """The one that the models are compared on."""

    @property
    def default_sla(self) -> Sla:
        """The SLA that applies if the user gives none."""
        return default_sla([each.run for each in self.candidates if each.run], self.workload)

    @property
    def evidence(self) -> list[Evidence]:
        return [candidate.evidence for candidate in self.candidates]


def changed_workload(
    library: Library, name: str | None, changes: WorkloadChanges
) -> str | Workload | None:
    """Returns the named workload with these changes, or only its name if there are none."""
    if not changes.chosen():
        return name
    if name in (None, THE_TASK):
        changes.refuse(changes.chosen(), "without the name or the file of a --workload")
    return find_changed_workload(library, name or "", changes)


def find_changed_workload(library: Library, name: str, changes: WorkloadChanges) -> Workload:
    workload = find_workload(library, name, context_tokens=changes.scale_to_context)
    return with_think_time(workload, WorkloadOptions(think_time=changes.think_time))


def candidates_named(
    library: Library,
    specs: Sequence[CandidateSpec],
    workload: str | Workload | None,
    sla: Sla | None,
    on_task: TaskArguments | None = None,
) -> NamedCandidates:
    """Returns a candidate with its best evidence for each spec.

    A spec may name a run by its label. If the workload is a task's requests, `on_task` names that
    task in any command that an error suggests. An `sla` of None means the default one.
    """
    if sla is None:  # the runs settle the SLA, and the SLA then picks the best among them
        sla = _find(library, specs, workload, Sla()).default_sla
    found = _find(library, specs, workload, sla)
    for candidate in found.candidates:
        if isinstance(missing := candidate.evidence, Missing) and candidate.to_measure:
            if missing.needs_thinking_length:
                raise InputError(f"{missing.reason} For example, add --thinking-tokens 500.")
            target = _where_it_is_served(library, candidate.to_measure)
            command = measure_command([target], missing.workload, sla, on_task)
            raise InputError(f"{why_no_evidence(missing)} To measure it: {command}")
    return found


def _find(
    library: Library, specs: Sequence[CandidateSpec], workload: str | Workload | None, sla: Sla
) -> NamedCandidates:
    named = {
        n: best_candidate(library, runs, sla)
        for n, spec in enumerate(specs)
        if (runs := runs_named(library, spec.model))
    }
    models = {n: x for n, x in enumerate(specs) if n not in named and not names_an_api(x.model)}
    named_runs = [candidate.run for candidate in named.values() if candidate.run]
    if isinstance(workload, Workload) and _is_a_task(workload) and named_runs:
        _check_are_of(workload, named_runs)
        workload = None  # the runs give it, with the arrivals that they had
    _check_options_apply(specs, named_runs, models, bool(workload))
    if isinstance(workload, str):
        workload = find_workload(library, workload, [spec.model for spec in models.values()])
    exact = list(specs)
    for n, candidate in named.items():
        exact[n] = CandidateSpec(model=candidate.evidence.id)
    for n, spec in models.items():
        _check_is_known(library, spec.model)
        if spec.gpu:
            count = spec.settings.tensor_parallel_size
            exact[n] = replace(spec, gpu=find_hardware(library, spec.gpu, count))

    selection = select(library, exact, workload=workload)
    candidates = [named.get(n, found) for n, found in enumerate(resolve(library, selection, sla))]
    pinned = {x.run.id: x.run for x in named.values() if x.run}
    return NamedCandidates(candidates, workload_for(selection, pinned))


def measure_commands(
    candidates: Sequence[Candidate], workload: Workload, sla: Sla, on_task: TaskArguments | None
) -> list[str]:
    """Returns the commands that would give better evidence: one for each hardware and settings."""
    alike: dict[tuple[object, ...], list[CandidateSpec]] = {}
    for spec in filter(None, (candidate.to_measure for candidate in candidates)):
        if not spec.model.lower().endswith(".json"):  # a config has no weights to measure
            alike.setdefault((spec.settings, spec.gpu, spec.endpoint), []).append(spec)
    commands = (measure_command(specs, workload, sla, on_task) for specs in alike.values())
    return list(dict.fromkeys(commands))  # a command names no card, so two cards can share one


def _is_a_task(workload: Workload) -> bool:
    """A file's think time or scale may have been changed, and a task's never is."""
    return bool(workload.upload) and not (workload.has_sessions or workload.given_context_tokens)


def _check_are_of(workload: Workload, runs: Sequence[Run]) -> None:
    """Refuses a named run that was not sent a task's requests."""
    for run in runs:
        if run.workload.upload != workload.upload:
            raise InputError(
                f"Run {run.id} was not sent the requests of {workload.name} as they are scored. "
                "Name a run that was measured with this task, or leave out --workload task."
            )


def _check_options_apply(
    specs: Sequence[CandidateSpec],
    runs: Sequence[Run],
    models: dict[int, CandidateSpec],
    has_workload: bool,
) -> None:
    """Refuses options that no model could use, and runs that a model could follow in two ways."""
    if not models:
        is_narrowed = any(spec.gpu or spec.settings != EngineSettings() for spec in specs)
        if is_narrowed or (has_workload and runs):
            raise InputError(
                "--gpu, --workload and engine settings find a model's evidence, and no model is "
                "named. Leave them out."
            )
        return
    has_gpu = all(spec.gpu for spec in models.values())
    if not has_gpu and len({hardware.name_of(run.setup) for run in runs}) > 1:
        raise InputError("The runs named are on different hardware. Give --gpu for the models.")
    if not has_workload and len(by_workload(runs)) > 1:
        raise InputError(
            "The runs named are of different workloads. Give --workload for the models."
        )


def only_evaluated(library: Library, name: str) -> Evaluation | None:
    """Returns a model's latest evaluation, if it has no run and cannot be estimated."""
    own = (each for each in library.evaluations().values() if each.source == "measured")
    latest = next((each for each in own if each.model.casefold() == name.casefold()), None)
    is_timed = latest and (runs_named(library, name) or model_names.is_known(library, name))
    return None if is_timed else latest


def spec_of_evaluation(evaluation: Evaluation) -> CandidateSpec:
    setup = evaluation.setup
    model = setup.served_name or setup.checkpoint or evaluation.model
    return CandidateSpec(model=model, endpoint=setup.endpoint)


def _check_is_known(library: Library, name: str) -> None:
    """Refuses a model that has no run and cannot be estimated, and says what it may be instead."""
    if model_names.is_known(library, name):
        return
    if evaluation := only_evaluated(library, name):
        usual = catalogue.workloads()[USUAL_WORKLOAD]
        command = measure_command([spec_of_evaluation(evaluation)], usual, default_sla([], usual))
        raise InputError(
            f"{evaluation.model} has been evaluated, but a verdict needs its speed too. To "
            f"measure it: {command}"
        )
    with library.open() as db:
        check_not_deleted(db, name)
    matches = model_names.models_like(library, name)
    if matches and not _runs_like(library, name, cutoff=0.9):
        raise InputError(f"{model_names.no_such_model(name, matches)} {OTHER_MODELS}")
    close = _runs_like(library, name, cutoff=0.6)
    hint = f"Did you mean {close[0]}?" if close else "`sizeup runs` lists the runs."
    raise InputError(f"There is no run, label or model {name[:100]!r}. {hint} {OTHER_MODELS}")


def _runs_like(library: Library, name: str, cutoff: float) -> list[str]:
    """Returns the run's id or label that is spelt most like `name`, if any is close enough."""
    names = [text for run in library.runs().values() for text in (run.id, run.label)]
    return difflib.get_close_matches(name[:100], names, n=1, cutoff=cutoff)


def _where_it_is_served(library: Library, spec: CandidateSpec) -> CandidateSpec:
    """Points at the model's endpoint if it is known only there, as it has no files to start."""
    runs = runs_of_model(library.runs(), spec.model)
    if spec.endpoint or not runs or not all(run.setup.endpoint for run in runs):
        return spec
    newest = runs[0]
    return CandidateSpec(
        model=newest.setup.served_name or spec.model,
        endpoint=newest.setup.endpoint,
        gpu=newest.setup.gpu,
        api_key_env=newest.api_key_env,
        access=newest.access,
    )
