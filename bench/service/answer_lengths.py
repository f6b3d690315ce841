"""Finds how long a model's answers and thinking are, for an estimate that cannot measure them."""

from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from bench.core import catalogue, thinking
from bench.core.evaluation import Evaluation
from bench.core.run import Run
from bench.core.setups import EngineSettings
from bench.core.workload import Workload
from bench.service import tasks
from bench.service.library import Library


class Observed(NamedTuple):
    """The mean output tokens that some requests really got, and the part that was thinking."""

    output_tokens: float
    thinking_share: float = 0.0


def with_known_lengths(
    library: Library, model: str, settings: EngineSettings, workload: Workload
) -> tuple[EngineSettings, Workload]:
    """Returns the settings and workload to estimate with, so that any thinking is paid for.

    Requests that are sent as written get the length that they were seen to have, or else the one
    that their file suggests. Raises `InputError` if the model thinks for an unknown length.
    """
    thinking.check(model, settings, workload)
    name, thinks = catalogue.display_name(model), thinking.will_think(model, settings, workload)
    if (
        thinks is not None
        and thinking.chosen_mode(EngineSettings(), workload.extra_body) is not None
    ):
        settings = replace(settings, thinking="on" if thinks else "off")
    runs = _runs_as_written(library, workload)
    if not thinks or settings.thinking_tokens:
        return settings, _with_answer_length(library, name, workload, runs)
    stored = library.runs().values()
    if workload.second_hand and any((x.model, x.workload) == (name, workload) for x in stored):
        return settings, workload  # another tool's lengths for this model include its thinking
    own = (run for run in runs if run.model == name and thinking.run_thinks(run))
    observed = next(map(_observed, own), None) or _when_scored(library, name, workload)
    if observed is None:
        raise thinking.length_needed(model)
    tokens = round(observed.output_tokens * observed.thinking_share)
    mode = "on" if thinking.is_switchable(model) else settings.thinking
    return (
        replace(settings, thinking=mode, thinking_tokens=tokens or None),
        replace(workload, output_tokens=max(1, round(observed.output_tokens) - tokens)),
    )


def _runs_as_written(library: Library, workload: Workload) -> list[Run]:
    """Lists the runs that sent these very requests and got answers, newest first."""
    if not workload.as_written:
        return []
    sent = (workload.upload, workload.extra_body)
    runs = (
        library.load(run.id)
        for run in library.runs().values()
        if run.source == "measured" and (run.workload.upload, run.workload.extra_body) == sent
    )
    return [run for run in runs if any(step.output_tokens for step in run.steps)]


def _observed(run: Run) -> Observed:
    steps = [step for step in run.steps if step.output_tokens]
    mean = fmean([x.output_tokens or 0 for x in steps], [x.requests or 1 for x in steps])
    return Observed(mean, thinking.share_of(run) or 0.0)


def _with_answer_length(
    library: Library, model: str, workload: Workload, runs: list[Run]
) -> Workload:
    """Gives requests as written a length without thinking: the model's own, or else another's."""
    if not workload.as_written or workload.output_tokens:
        return workload
    seen = [(x.model, _observed(x).output_tokens) for x in runs if not thinking.run_thinks(x)]
    seen += _scored_lengths(library, workload, thinks=False)
    if lengths := [tokens for _, tokens in sorted(seen, key=lambda each: each[0] != model)]:
        return replace(workload, output_tokens=max(1, round(lengths[0])))
    return replace(workload, output_tokens=workload.likely_output_tokens)


def _when_scored(library: Library, model: str, workload: Workload) -> Observed | None:
    """Returns the length of the model's answers to the workload's task, with thinking on."""
    lengths = _scored_lengths(library, workload, thinks=True)
    return next((Observed(tokens) for name, tokens in lengths if name == model), None)


def _scored_lengths(library: Library, workload: Workload, thinks: bool) -> list[tuple[str, float]]:
    """Lists each model that was scored on these very requests, with its answers' mean tokens."""

    def sent_them(evaluation: Evaluation) -> bool:
        task = evaluation.task
        items = library.items(task.digest)
        return bool(items) and tasks.as_workload(task, items)[0].upload == workload.upload

    def did_think(evaluation: Evaluation) -> bool:
        settings = thinking.settings_when_scored(evaluation)
        return (
            settings.thinking != "off" and thinking.thinks(evaluation.model, settings) is not False
        )

    def work_out() -> list[tuple[str, float]]:
        return [
            (each.model, tokens)
            for each in library.evaluations().values()
            if (each.task.name, each.state) == (workload.name, "finished")
            if did_think(each) == thinks and sent_them(each)
            if (tokens := library.score(each.id).output_tokens)
        ]

    key = ("scored lengths", library.revision(), workload.name, workload.upload, thinks)
    return list(library.remember(key, work_out)) if workload.as_written else []
