"""From what the user names to the evidence for it."""

import difflib
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from bench import catalogue, hardware, wording
from bench.decide import evidence
from bench.errors import InputError
from bench.formats import list_prices
from bench.memory.named import can_be_sized
from bench.order import name_to_measure
from bench.report.repeat import TaskArguments, command_for
from bench.run import Run
from bench.service.apis import for_api
from bench.service.library import Library
from bench.service.lookup import USUAL_GPU, USUAL_WORKLOAD, find_hardware, find_workload
from bench.service.speaking import Evidence, Lack, Wanted, best, runs_of, runs_on, speak_for
from bench.setups import EngineSettings, Setup
from bench.sla import Sla
from bench.store.runs import check_not_deleted
from bench.workload import Workload


def measuring_commands(
    found: Sequence[Evidence], on_task: TaskArguments | None = None
) -> list[str]:
    """One for all the models that share their hardware and settings."""
    alike: dict[Setup, list[Run]] = {}
    for wish in (one.to_measure for one in found if one.to_measure):
        if not wish.model.lower().endswith(".json"):  # a config has no weights to measure
            alike.setdefault(wish.setup, []).append(wish)
    return [command_for([x.model for x in wishes], wishes[0], on_task) for wishes in alike.values()]


def resolve(
    library: Library,
    wanted: Sequence[Wanted],
    workload: str | Workload | None,
    sla: Sla,
    on_task: TaskArguments | None = None,
) -> list[Evidence]:
    """In the order given. What is left unsaid follows the runs named, or else the evidence.

    Where the workload is a task's, `on_task` names that task in any command to measure it.
    """
    found = {n: run for n, one in enumerate(wanted) if (run := _named(library, one.name, sla))}
    apis = [n for n, one in enumerate(wanted) if n not in found and list_prices.is_api(one.name)]
    models = {n: one for n, one in enumerate(wanted) if n not in found and n not in apis}
    narrowed = any(one.gpu or one.settings != EngineSettings() for one in wanted)
    if not models and (narrowed or (workload and found)):
        raise InputError(
            "--gpu, --workload and engine settings find a model's evidence, and no model is named. "
            "Leave them out."
        )
    named = [one.run for one in found.values()]
    load = find_workload(library, workload) if isinstance(workload, str) else workload
    if models:
        _check_named_agree(named, all(one.gpu for one in models.values()), bool(load))
    load = load or min((run.workload for run in named), key=repr, default=None)
    if models:
        load, for_models = _for_models(library, models, named, load, sla, on_task)
        found |= for_models
    rivals = [one.run for one in found.values()]
    load = load or catalogue.workloads()[USUAL_WORKLOAD]
    found |= {n: for_api(library, wanted[n].name, load, rivals, sla) for n in apis}
    return [found[n] for n in range(len(wanted))]


def _check_named_agree(named: Sequence[Run], has_gpu: bool, has_workload: bool) -> None:
    """A model follows the runs named, so with unlike ones their order would pick its evidence."""
    unlike = None
    if not has_gpu and len({hardware.name_of(run.setup) for run in named}) > 1:
        unlike = "on different hardware", "--gpu"
    elif not has_workload and len(evidence.by_workload(named)) > 1:
        unlike = "of different workloads", "--workload"
    if unlike:
        raise InputError(f"The runs named are {unlike[0]}. Give {unlike[1]} for the models.")


def _for_models(
    library: Library,
    models: dict[int, Wanted],
    named: Sequence[Run],
    workload: Workload | None,
    sla: Sla,
    on_task: TaskArguments | None,
) -> tuple[Workload, dict[int, Evidence]]:
    own = {n: _known_runs(library, one) for n, one in models.items()}
    models = {n: _with_exact_gpu(one, own[n]) for n, one in models.items()}
    gpu = next((hardware.name_of(run.setup) for run in named), None)
    gpu, workload = _most_evidenced(own, models, named, gpu, workload)
    found = {}
    for n, one in speak_for(library, _on(models, gpu), named, workload, sla).items():
        if isinstance(one, Lack):
            wish = _where_it_was_served(one.run, own[n])
            command = command_for([name_to_measure(wish)], wish, on_task)
            raise InputError(f"{one.sentence()} To measure it: {command}")
        found[n] = one
    return workload, found


def _where_it_was_served(wish: Run, runs: Sequence[Run]) -> Run:
    """A model that is known only at an endpoint has no files here to start."""
    if wish.setup.endpoint or not runs or not all(run.setup.endpoint for run in runs):
        return wish
    had = runs[0].setup
    setup = Setup(endpoint=had.endpoint, served_name=had.served_name, gpu=had.gpu)
    return replace(wish, setup=setup, api_key_env=runs[0].api_key_env, access=runs[0].access)


def _on(models: dict[int, Wanted], gpu: str | None) -> dict[int, Wanted]:
    return {n: one._replace(gpu=one.gpu or gpu) for n, one in models.items()}


def _named(library: Library, name: str, sla: Sla) -> Evidence | None:
    """By id, or else by label."""
    stored = library.runs()
    if library.has_run(name):  # also a tuning's trial, which is not listed
        return Evidence(library.load(name))
    label = " ".join(name.split()).casefold()
    labelled = [run for run in stored.values() if label and run.label.casefold() == label]
    if len(evidence.by_set_up(labelled)) > 1 or len(evidence.by_workload(labelled)) > 1:
        raise InputError(
            f"The label {name[:100]!r} is on runs of different set-ups: "
            f"{wording.listed([run.id for run in labelled[:5]])}. Name one by its id."
        )
    return best(library, labelled, sla, Counter()) if labelled else None


def _known_runs(library: Library, wanted: Wanted) -> list[Run]:
    found, stored = runs_of(library, wanted), library.runs().values()
    if found or can_be_sized(wanted.name):
        return found
    for one in library.evaluations().values():
        if one.model.casefold() == wanted.name.casefold() and one.source == "measured":
            usual = catalogue.workloads()[USUAL_WORKLOAD]
            setup = Setup(endpoint=one.setup.endpoint, served_name=one.setup.served_name)
            wish = Run(id="", model=one.model, source="measured", workload=usual, setup=setup)
            name = setup.served_name or one.setup.checkpoint or one.model
            raise InputError(
                f"{one.model} has been evaluated, but a verdict needs its speed too. To measure "
                f"it: {command_for([name], wish, None)}"
            )
    with library.open() as db:
        check_not_deleted(db, wanted.name)
    known = [*(x for run in stored for x in (run.id, run.label, run.model)), *catalogue.models()]
    close = difflib.get_close_matches(wanted.name[:100], known, n=1)
    hint = f"Did you mean {close[0]}?" if close else "`sizeup runs` lists the runs."
    raise InputError(
        f"There is no run, label or model {wanted.name[:100]!r}. {hint} A model that is not in the "
        "catalogue goes by its Hugging Face id, its folder or its config.json."
    )


def _with_exact_gpu(wanted: Wanted, runs: Sequence[Run]) -> Wanted:
    if not wanted.gpu:
        return wanted
    return wanted._replace(
        gpu=find_hardware(wanted.gpu, runs, wanted.settings.tensor_parallel_size)
    )


def _most_evidenced(
    own: dict[int, list[Run]],
    models: dict[int, Wanted],
    named: Sequence[Run],
    gpu: str | None,
    workload: Workload | None,
) -> tuple[str | None, Workload]:
    """The hardware and workload that most of the models have runs on, the user's own first."""
    usual = (gpu or USUAL_GPU, workload or catalogue.workloads()[USUAL_WORKLOAD])
    seen = (
        (gpu or hardware.name_of(run.setup), workload or run.workload)
        for runs in own.values()
        for run in runs
    )

    def support(choice: tuple[str | None, Workload]) -> tuple[int, int]:
        found = runs_on(own, _on(models, choice[0]), named, choice[1]).values()
        return sum(map(bool, found)), sum(any(not x.built_in for x in runs) for runs in found)

    return max((usual, *sorted(set(seen), key=repr)), key=support)
