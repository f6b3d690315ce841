"""Finds the evaluation whose score holds for a candidate, and makes the order for a new one."""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from bench.core import catalogue, thinking
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.core.evaluation import Evaluation
from bench.core.job_order import JobOrder, specs_to_measure
from bench.core.request_body import thinking_asked
from bench.core.setups import Setup
from bench.core.task import Item, Task
from bench.core.time_limits import ANSWER_TIMEOUT_S
from bench.core.workload import MIN_INPUT_TOKENS, Workload
from bench.evaluate.marker import Marker
from bench.evaluate.task_requests import TaskRequests, answer_identity, digest
from bench.jobs import kept_answers
from bench.service.library import Library
from bench.store import evaluations
from bench.store.transaction import writing


def keep_task(library: Library, task: Task, items: Sequence[Item]) -> None:
    """Stores a task's items. An order holds only their digest, so this comes before its job."""
    with library.open() as db:
        if not evaluations.has_items(db, task.digest):
            evaluations.save_items(db, items)


def order_for(specs: Sequence[CandidateSpec], task: Task, items: Sequence[Item] = ()) -> JobOrder:
    """Returns the order to score these models, with no benchmark.

    Its workload only names the task, and is never sent. Thinking is off unless a model's settings,
    the task or one of its `items` asks for it.
    """
    if task.scoring.scorer == "imported":
        raise InputError(f"{task.name} was marked by another tool, so Sizeup cannot ask it.")
    workload = Workload(
        name=task.name,
        input_tokens=MIN_INPUT_TOKENS,
        output_tokens=1,
        force_length=False,
        extra_body=task.extra_body,
        asks_for_thinking=any(thinking_asked(json.loads(item.request)) for item in items),
    )
    return JobOrder(
        candidates=specs_to_measure(specs, workload),
        workload=workload,
        seed=task.seed,
        task=task,
        benchmarks=False,
        timeout_s=ANSWER_TIMEOUT_S,
    )


def evaluation_for(library: Library, model: str, setup: Setup, task: Task) -> Evaluation | None:
    """Returns the newest finished evaluation of this model that covers the task's items.

    Failing that, it makes one from answers that are kept, if there is one for every item.
    """
    own = [each for each in current(library) if score_applies_to(each, model, setup)]
    for evaluation in own:
        if evaluation.state == "finished" and _covers(evaluation.task, task):
            return evaluation
    latest = next((each for each in own if each.source == "measured" and not each.built_in), None)
    if latest is None or latest.state == "running" or task.scoring.scorer == "imported":
        return None
    key = ("from kept answers", latest.id, task, library.revision())
    return library.remember(key, lambda: _from_kept_answers(library, latest, task))


def current(library: Library) -> list[Evaluation]:
    """Returns the evaluations, newest first, without any that its endpoint has since outdated."""

    def work_out() -> list[Evaluation]:
        stored = library.evaluations().values()
        outdated = kept_answers.outdated_ids(stored)
        return [each for each in stored if each.id not in outdated]

    return library.remember(("current evaluations", library.revision()), work_out)


def identity(model: str, setup: Setup, task: Task) -> str:
    """Returns a digest that is the same for evaluations whose answers and marks would be."""
    return digest(model, answer_identity(setup), thinking.mode_as_sent(model, setup), task.key)


def _from_kept_answers(library: Library, latest: Evaluation, task: Task) -> Evaluation | None:
    """Marks and stores the answers that `latest`'s model gave before. None if any is missing."""
    if not (items := library.items(task.digest)):
        return None
    from bench.jobs.evaluating import new_evaluation  # slow to import

    model, setup = latest.model, latest.setup
    requests, answers = TaskRequests(task, items, model, setup), []
    with library.open() as db:
        if evaluations.was_deleted(db, identity(model, setup, task)):
            return None  # only an order from the user makes it again
        alike = kept_answers.of_same_answerer(library.evaluations().values(), model, setup)
        kept = kept_answers.to_mark(db, alike, requests)
        marker = Marker(task, kept.cache)
        for item in requests.items:
            request_digest = requests.digest(item)
            reply = marker.kept.reply(request_digest)
            if reply is None:
                return None
            answers.append(marker.mark(item, request_digest, reply))
            if marker.waiting:  # for a judge, whom only a job can ask
                return None
        made = replace(new_evaluation(model, setup, task, kept.source), state="finished")
        with writing(db):
            evaluations.save_evaluation(db, made)
            evaluations.add_answers(db, made.id, answers)
    return made


def _covers(asked: Task, wanted: Task) -> bool:
    """Says whether the task that was asked included every item of the one that is wanted."""
    same_sample = asked.seed == wanted.seed and asked.count >= wanted.count
    return asked.key == wanted.key and (same_sample or asked.count == asked.size)


def score_applies_to(evaluation: Evaluation, model: str, setup: Setup) -> bool:
    """Says whether an evaluation's score holds for this model in this set-up.

    A score belongs to a model under the settings that decide its answers, whatever the card.
    For a run, `setup` must come from `thinking.setup_of`.
    """
    scored = evaluation.setup
    if evaluation.model not in (model, catalogue.display_name(model)):
        return False
    scored_mode = thinking.settings_when_scored(evaluation).thinking
    wanted_mode = thinking.with_default_mode(evaluation.model, setup).thinking
    if scored.endpoint != setup.endpoint or scored_mode != wanted_mode:
        return False
    if not evaluation.built_in and _are_known_to_be_other_files(scored, setup):
        return False
    flags = [each.settings.changing_answers() for each in (scored, setup)]
    # For an endpoint, a setting that was not stated is unknown, and so is no difference.
    if flags[0] != flags[1] and (all(flags) or not scored.endpoint):
        return False
    scored_at, wanted_at = scored.settings.precision, setup.settings.precision
    if scored.endpoint:
        return scored_at is None or wanted_at is None or scored_at == wanted_at
    if wanted_at is None and catalogue.find_model(model):
        wanted_at = catalogue.choose_checkpoint(model, None)[1]
    return (scored_at or "16-bit") == (wanted_at or "16-bit")


def _are_known_to_be_other_files(scored: Setup, wanted: Setup) -> bool:
    # A revision shows that Sizeup loaded the files itself, so that they are known exactly.
    if not ((scored.revision and wanted.revision) or scored.endpoint):
        return False
    pairs = ((scored.checkpoint, wanted.checkpoint), (scored.revision, wanted.revision))
    return any(first and second and first != second for first, second in pairs)
