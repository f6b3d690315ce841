"""Finds the task that the user named, and each candidate's score on it."""

import difflib
import os
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.core import thinking
from bench.core.candidate import Candidate
from bench.core.errors import InputError
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Score
from bench.core.evidence import HostedApi, ServedModel, WithRun
from bench.core.question import Question
from bench.core.task import Task
from bench.core.workload import Workload
from bench.formats.task_columns import Columns, ColumnsError
from bench.formats.tasks import ParsedTask, read_task
from bench.formats.text import read_file
from bench.jobs.kept_answers import of_same_answerer
from bench.report.repeat_commands import TaskArguments, task_arguments
from bench.service import evaluation_lookup, hosted_apis, tasks
from bench.service.library import Library
from bench.store.evaluations import evaluations_of_job
from bench.store.runs import job_of_run
from bench.store.uploads import save_upload


class NamedTask(NamedTuple):
    """The tasks that one name may refer to."""

    name: str
    variants: tuple[Task, ...]
    """They differ in scorer, instruction or limit. The largest come first, then the newest."""
    read: ParsedTask | None = None

    def options(self, task: Task) -> TaskArguments:
        """Returns the options with which a command would run one of the variants."""
        if self.read is None:
            return task_arguments(task, task.name, None)
        return task_arguments(task, self.name, self.read.task)


def with_scores(library: Library, question: Question, task: Task | None) -> Question:
    """Gives each candidate its score on the task, and its safety score.

    A candidate that has not been evaluated gets None, never zero.
    """
    models = question.evidence
    scores = scores_for(library, models, task)
    safety = scores_for(library, models, _safety_task(library, models, task))
    if question.assumptions.priority != "safety" and not all(safety):
        safety = [None] * len(models)
    known = [score for score in scores if score and score.input_tokens and score.output_tokens]
    candidates = (
        _with_scored_lengths(replace(candidate, score=score, safety=safe), task, known)
        for candidate, score, safe in zip(question.candidates, scores, safety, strict=True)
    )
    explained = (
        replace(each, unpaired_log=_unpaired_log(library, each.evidence, task))
        for each in candidates
    )
    return replace(question, candidates=tuple(explained), task=task.name if task else "")


def evaluations_behind_scores(
    library: Library, question: Question
) -> list[EvaluationWithAnswers | None]:
    """Loads the items and answers behind each score, or each safety score if there is no task."""
    scores = [each.score if question.task else each.safety for each in question.candidates]
    return [library.load_with_answers(score.evaluation) if score else None for score in scores]


def scores_for(
    library: Library, models: Sequence[ServedModel], task: Task | None
) -> list[Score | None]:
    """Returns each model's score on the task, or None where it has not been evaluated."""

    def score(served: ServedModel) -> Score | None:
        if not (evaluation := task and _evaluation(library, served, task)):
            return None
        found = library.score(evaluation.id)
        is_newer = _may_be_timed_as_another_model(library, served, evaluation)
        return replace(found, is_of_a_newer_model=True) if is_newer else found

    return list(map(score, models))


def _may_be_timed_as_another_model(
    library: Library, served: ServedModel, scored: Evaluation
) -> bool:
    """Tells whether a run is from before its endpoint was seen to name the model that was scored.

    That matters only if the endpoint has named another model too.
    """
    run = served.run if isinstance(served, WithRun) else None
    if not (run and run.created_at and scored.setup.endpoint and scored.answered_by):
        return False
    alike = of_same_answerer(library.evaluations().values(), scored.model, scored.setup)
    named = [each for each in alike if each.answered_by and not each.answers_from]
    since_change = list(takewhile(lambda each: each.answered_by == scored.answered_by, named))
    if len(since_change) in (0, len(named)) or not (first_seen := since_change[-1].created_at):
        return False
    if run.created_at.timestamp() >= first_seen.timestamp():
        return False
    with library.open() as db:  # a job's benchmark comes just before its own evaluation
        job_id = job_of_run(db, run.id)
        return job_id is None or since_change[-1].id not in evaluations_of_job(db, job_id).values()


def _unpaired_log(library: Library, served: ServedModel, task: Task | None) -> str:
    """Returns the task key of a model's imported log that has this task's name but not its key."""
    if task is None or task.scoring.scorer != "imported" or _evaluation(library, served, task):
        return ""
    namesakes = (
        other
        for other in _stored_tasks(library)
        if other.name == task.name and other.scoring.scorer == "imported"
    )
    return next((other.key for other in namesakes if _evaluation(library, served, other)), "")


def _safety_task(library: Library, models: Sequence[ServedModel], task: Task | None) -> Task | None:
    """Returns the refusal task that the most models have been evaluated on, if any."""
    if task and task.scoring.scorer == "refusal":
        return task
    stored = [each for each in _stored_tasks(library) if each.scoring.scorer == "refusal"]
    return most_evaluated(library, stored, models) if stored else None


def _evaluation(library: Library, served: ServedModel, task: Task) -> Evaluation | None:
    """Finds a model's evaluation on the task.

    If none covers all of the task's items, it takes the largest one on other items of the task,
    since the shared items can still be compared.
    """

    def find() -> Evaluation | None:
        stored = evaluation_lookup.current(library)
        model, setup = served.model, thinking.setup_of(served)
        if isinstance(served, HostedApi):
            of_this_api = [each for each in stored if hosted_apis.listed_as(each) == served.model]
            if not of_this_api:
                return None
            same_task = min(of_this_api, key=lambda each: each.task.key != task.key)
            model = same_task.model
            setup = replace(same_task.setup, settings=thinking.settings_when_scored(same_task))
        alike = (
            each
            for each in stored
            if each.state == "finished"
            and each.task.key == task.key
            and evaluation_lookup.score_applies_to(each, model, setup)
        )
        covering = evaluation_lookup.evaluation_for(library, model, setup, task)
        return covering or max(alike, key=lambda each: each.task.count, default=None)

    key = (
        "evaluation",
        library.revision(),
        isinstance(served, HostedApi),
        served.model,
        thinking.setup_of(served),
        task,
    )
    return library.remember(key, find)


def _with_scored_lengths(
    candidate: Candidate, task: Task | None, with_lengths: Sequence[Score]
) -> Candidate:
    """Bills an API for the tokens that it really took, where the task is the workload.

    One that has not been evaluated is billed for the tokens that its rivals took.
    """
    api = candidate.evidence
    scores = [score for score in with_lengths if score == candidate.score] or with_lengths
    if not (task and scores and isinstance(api, HostedApi)):
        return candidate
    borrowed = api.workload
    if borrowed.name not in (task.name, *(score.task for score in scores)):
        return candidate
    tokens_in = max(1, round(fmean(score.input_tokens or 0 for score in scores)))
    tokens_out = max(1, round(fmean(score.output_tokens or 0 for score in scores)))
    cached_share = borrowed.shared_prefix_tokens / (borrowed.input_tokens or tokens_in)
    workload = replace(
        borrowed,
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        shared_prefix_tokens=int(cached_share * tokens_in),
    )
    return replace(candidate, evidence=replace(api, workload=workload))


def _stored_tasks(library: Library) -> list[Task]:
    newest_first = dict.fromkeys(each.task for each in library.evaluations().values())
    return sorted(newest_first, key=lambda task: task.size - task.count)


def named_task(library: Library, name: str) -> NamedTask:
    """Looks a task up by a built-in name, a path, a stored task's name or an evaluation's id."""
    stored, path = _stored_tasks(library), Path(os.path.expanduser(name))
    if evaluation := library.evaluations().get(name):
        return NamedTask(name, (evaluation.task,))
    namesakes = [
        task for task in stored if task.name.casefold() in (name.casefold(), path.name.casefold())
    ]
    if name in tasks.BUILT_IN:
        read = tasks.built_in(name)
    elif os.path.isfile(path):
        read = _read_task_file(path, namesakes, library)
    elif namesakes and len(path.parts) == 1:
        return NamedTask(name, tuple(namesakes))
    elif exact := tuple(each for each in stored if each.name == name):
        return NamedTask(name, exact)
    else:
        known = list(dict.fromkeys([*tasks.BUILT_IN, *(each.name for each in stored)]))
        close = difflib.get_close_matches(name[:100], known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The tasks are: {', '.join(known[:20])}."
        raise InputError(f"{name[:100]!r} is neither a file nor a task. {hint}")
    if namesakes:  # if only the labels were corrected, stored answers can be marked again
        evaluation_lookup.keep_task(library, read.task, read.items)
    same_items = (each for each in stored if each.digest == read.task.digest)
    return NamedTask(name, tuple(dict.fromkeys((*same_items, read.task))), read)


def _read_task_file(path: Path, namesakes: Sequence[Task], library: Library) -> ParsedTask:
    """Reads a task's file by the columns that it was evaluated with, so the user need not repeat
    them.
    """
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
        advice = "Score a model with that option first, using `evaluate`. It is then remembered."
    raise InputError(f"{errors[0]} {advice}".strip()) from errors[0]


def other_version(library: Library, task: Task, digests: Iterable[str]) -> str:
    """Says how to reach stored marks on another version of this task. It is empty if there are
    none.
    """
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
        evaluation.task.key: evaluation
        for other in _stored_tasks(library)
        if other.digest == task.digest and other.key != task.key
        if other.scoring.scorer != "imported"  # a note says why such a log is left out
        for served in models
        if (evaluation := _evaluation(library, served, other))
    }

    def what_differs(other: Task) -> str:
        differences = {
            "another instruction": other.instruction != task.instruction,
            "structured output": other.response_schema and not task.response_schema,
            "free text": task.response_schema and not other.response_schema,
            f"a limit of {other.max_tokens:,} tokens": other.max_tokens != task.max_tokens,
            f"the {other.scoring.scorer} scorer": other.scoring.scorer != task.scoring.scorer,
        }
        return wording.listed([x for x, holds in differences.items() if holds]) or "other options"

    if not others:
        return []
    listed = "; ".join(f"{x.id}, with {what_differs(x.task)}" for x in list(others.values())[:3])
    return [f"These evaluations were not used: {listed}. To use one, give its id as --task."]


def most_evaluated(
    library: Library, variants: Sequence[Task], models: Sequence[ServedModel]
) -> Task:
    """Returns the variant that the most models were evaluated on. It never looks at the scores.

    Among equals it takes one that a server had to fall back to, since every model can be asked
    that, and otherwise the first.
    """
    best, most = variants[0], (-1, False)
    for task in variants:
        found = [each for served in models if (each := _evaluation(library, served, task))]
        if (standing := (len(found), any(each.fallback_cause for each in found))) > most:
            best, most = task, standing
        if len(found) == len(models):
            break
    return best


def needs_free_text(
    library: Library, task: Task, models: Sequence[ServedModel], is_chosen: bool
) -> bool:
    """Tells whether a structured task should give way to its version in free text.

    It should if a model's server has had to fall back. It also should if more of the models have
    marks in free text, unless `is_chosen` says that the user asked for structured output.
    """
    if not task.response_schema:
        return False
    structured = [_evaluation(library, served, task) for served in models]
    free = [_evaluation(library, served, task.in_free_text()) for served in models]
    if any(x and x.fallback_cause and not y for x, y in zip(free, structured, strict=True)):
        return True
    return not is_chosen and free.count(None) < structured.count(None)


def workload_of(library: Library, named: NamedTask, task: Task) -> Workload:
    """Makes a workload of the task's requests, and stores them for estimates to read."""
    items = named.read.items if named.read else library.items(task.digest)
    if task.scoring.scorer == "imported" or not items:
        raise InputError(f"The requests of {task.name} are not here, so it cannot be the workload.")
    workload, upload = tasks.as_workload(task, items)
    with library.open() as db:
        save_upload(db, upload)
    return workload
