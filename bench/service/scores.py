"""The scores that speak for a question's candidates, and the task that the user means."""

import difflib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.core.candidate import Candidate
from bench.core.errors import InputError
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Score
from bench.core.evidence import HostedApi, ServedModel
from bench.core.question import Question
from bench.core.task import Task
from bench.core.workload import Workload
from bench.formats.task_columns import Columns, ColumnsError
from bench.formats.tasks import ReadTask, read_task
from bench.formats.text import read_file
from bench.report.repeat_commands import TaskArguments, task_arguments
from bench.service import evaluation_lookup, hosted_apis, tasks
from bench.service.library import Library
from bench.store.uploads import save_upload


class NamedTask(NamedTuple):
    """What a name for a task may mean."""

    name: str
    variants: tuple[Task, ...]
    """With another scorer, instruction or limit. The fullest is first, and then the newest."""
    read: ReadTask | None = None

    def options(self, task: Task) -> TaskArguments:
        """For a command that asks that variant."""
        if self.read is None:
            return task_arguments(task, task.name, None)
        return task_arguments(task, self.name, self.read.task)


def with_scores(library: Library, question: Question, task: Task | None) -> Question:
    """A candidate with no evaluation keeps None, which is unknown and never zero."""
    models = question.evidence
    scores, safety = (
        scores_for(library, models, task),
        scores_for(library, models, _safety(library, models, task)),
    )
    if question.assumptions.priority != "safety" and not all(safety):
        safety = [None] * len(models)
    candidates = (
        _at_its_own_lengths(replace(candidate, score=score, safety=safe))
        for candidate, score, safe in zip(question.candidates, scores, safety, strict=True)
    )
    return replace(question, candidates=tuple(candidates), task=task.name if task else "")


def wholes(library: Library, question: Question) -> list[EvaluationWithAnswers | None]:
    """The items and answers behind each score, or behind the safety scores if there is no task."""
    scores = [one.score if question.task else one.safety for one in question.candidates]
    return [library.whole(score.evaluation) if score else None for score in scores]


def scores_for(
    library: Library, models: Sequence[ServedModel], task: Task | None
) -> list[Score | None]:
    found = (task and _evaluation(library, served, task) for served in models)
    return [library.score(one.id) if one else None for one in found]


def _safety(library: Library, models: Sequence[ServedModel], task: Task | None) -> Task | None:
    if task and task.scoring.scorer == "refusal":
        return task
    stored = [one for one in _stored_tasks(library) if one.scoring.scorer == "refusal"]
    return most_had(library, stored, models) if stored else None


def _evaluation(library: Library, served: ServedModel, task: Task) -> Evaluation | None:
    """One that covers the task, or else its fullest on other items of it, which can be paired."""

    def find() -> Evaluation | None:
        stored = list(library.evaluations().values())
        model, setup = served.model, served.setup
        if isinstance(served, HostedApi):
            made = [one for one in stored if hosted_apis.listed_as(one) == served.model]
            if not made:
                return None
            same_task = min(made, key=lambda one: one.task.key != task.key)
            model, setup = same_task.model, same_task.setup
        alike = (
            one
            for one in stored
            if one.state == "finished"
            and one.task.key == task.key
            and evaluation_lookup.score_applies_to(one, model, setup)
        )
        covering = evaluation_lookup.evaluation_for(library, model, setup, task)
        return covering or max(alike, key=lambda one: one.task.count, default=None)

    key = (
        "evaluation",
        library.revision(),
        isinstance(served, HostedApi),
        served.model,
        served.setup,
        task,
    )
    return library.remember(key, find)


def _at_its_own_lengths(candidate: Candidate) -> Candidate:
    """Bills an API for the tokens that it really took, where the task is the workload."""
    api, score = candidate.evidence, candidate.score
    if not (score and isinstance(api, HostedApi) and api.workload.name == score.task):
        return candidate
    if not (score.input_tokens and score.output_tokens):
        return candidate
    tokens_in, tokens_out = (max(1, round(x)) for x in (score.input_tokens, score.output_tokens))
    workload = replace(api.workload, input_tokens=tokens_in, output_tokens=tokens_out)
    return replace(candidate, evidence=replace(api, workload=workload))


def _stored_tasks(library: Library) -> list[Task]:
    newest_first = dict.fromkeys(one.task for one in library.evaluations().values())
    return sorted(newest_first, key=lambda task: task.size - task.count)


def named_task(library: Library, name: str) -> NamedTask:
    """A built-in task, a file, a stored or imported task, or the task of an evaluation's id."""
    stored, path = _stored_tasks(library), Path(os.path.expanduser(name))
    if evaluation := library.evaluations().get(name):
        return NamedTask(name, (evaluation.task,))
    namesakes = [x for x in stored if x.name.casefold() in (name.casefold(), path.name.casefold())]
    if name in tasks.BUILT_IN:
        read = tasks.built_in(name)
    elif os.path.isfile(path):
        read = _read(path, namesakes, library)
    elif namesakes and len(path.parts) == 1:
        return NamedTask(name, tuple(namesakes))
    elif exact := tuple(one for one in stored if one.name == name):
        return NamedTask(name, exact)
    else:
        known = list(dict.fromkeys([*tasks.BUILT_IN, *(one.name for one in stored)]))
        close = difflib.get_close_matches(name[:100], known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The tasks are: {', '.join(known[:20])}."
        raise InputError(f"{name[:100]!r} is neither a file nor a task. {hint}")
    if namesakes:  # whose answers can be marked again, if only the labels were corrected
        evaluation_lookup.keep_task(library, read.task, read.items)
    same_items = (one for one in stored if one.digest == read.task.digest)
    return NamedTask(name, tuple(dict.fromkeys((*same_items, read.task))), read)


def _read(path: Path, namesakes: Sequence[Task], library: Library) -> ReadTask:
    """By the columns that it was evaluated with, so that they are named only once."""
    data, digests = read_file(path), {task.digest for task in namesakes}
    used = (Columns(task.input_column, task.expected_column) for task in namesakes)
    readings, errors = [], []
    for columns in dict.fromkeys((*used, Columns())):
        try:
            readings.append(read_task(path.name, data, columns))
        except InputError as error:
            errors.append(error)
            continue
        if readings[-1].task.digest in digests:
            return readings[-1]
    if readings:
        return readings[0]
    advice = other_version(library, namesakes[0], ()) if namesakes else ""
    if not advice and isinstance(errors[0], ColumnsError):
        advice = "Give that to `evaluate`, `measure` or `tune`, and comparisons will follow it."
    raise InputError(f"{errors[0]} {advice}".strip()) from errors[0]


def other_version(library: Library, task: Task, digests: Iterable[str]) -> str:
    """How to reach marks under this task's name that are on none of these items. Else nothing."""
    stored, known = library.evaluations().values(), set(digests)
    others = [x.id for x in stored if x.task.name == task.name and x.task.digest not in known]
    if not others:
        return ""
    return (
        f"For the stored marks on other items or columns of {task.name}, give --task {others[0]}."
    )


def passed_over(library: Library, task: Task, models: Sequence[ServedModel]) -> list[str]:
    """Says which other instructions or scorers of the task these candidates have marks on."""
    others = {
        found.task.key: found
        for other in _stored_tasks(library)
        if other.digest == task.digest and other.key != task.key
        for served in models
        if (found := _evaluation(library, served, other))
    }

    def what_differs(other: Task) -> str:
        if other.instruction != task.instruction:
            return "another instruction"
        return "other options" if other.scoring == task.scoring else "another scorer or labels"

    return [
        f"Passed over: {wording.count(one.task.count, 'item')} with {what_differs(one.task)}. "
        f"For those, give --task {one.id}."
        for one in list(others.values())[:3]
    ]


def most_had(library: Library, variants: Sequence[Task], models: Sequence[ServedModel]) -> Task:
    """The one that most candidates have, and of those the first. Never chosen by its result."""
    best, most = variants[0], -1
    for task in variants:
        had = sum(_evaluation(library, served, task) is not None for served in models)
        if had > most:
            best, most = task, had
        if had == len(models):
            break
    return best


def workload_of(library: Library, named: NamedTask, task: Task) -> Workload:
    """The task's own requests, kept so that an estimate can read them."""
    items = named.read.items if named.read else library.items(task.digest)
    if task.scoring.scorer == "imported" or not items:
        raise InputError(f"The requests of {task.name} are not here, so it cannot be the workload.")
    workload, upload = tasks.as_workload(task, items)
    with library.open() as db:
        save_upload(db, upload)
    return workload
