"""Evaluates one candidate of a job, asking only for the answers that the store lacks."""

import secrets
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace
from sqlite_utils import Database

from bench.core import catalogue, thinking
from bench.core.candidate import CandidateSpec
from bench.core.evaluation import Evaluation
from bench.core.run import run_id
from bench.core.setups import Setup
from bench.core.task import Item, Task
from bench.core.time_limits import ANSWER_TIMEOUT_S
from bench.evaluate.marker import ReplyCache
from bench.evaluate.session import EvaluationContext, EvaluationEnded, evaluate
from bench.evaluate.task_requests import TaskRequests, answer_identity
from bench.jobs.engine_runner import EngineRunner
from bench.measure.address import Credentials, parse_address
from bench.measure.preflight import Launch
from bench.measure.server import JobContext
from bench.store import evaluations
from bench.store.jobs import Job
from bench.store.transaction import writing


def reply_cache(db: Database, only_in: str | None = None) -> ReplyCache:
    """Returns the store's cache of replies. `only_in` narrows it to one evaluation's."""
    return ReplyCache(
        partial(evaluations.cached_reply, db, only_in=only_in),
        partial(evaluations.cached_judgement, db, only_in=only_in),
    )


def new_evaluation(model: str, setup: Setup, task: Task) -> Evaluation:
    return Evaluation(
        id=run_id(model, f"eval-{secrets.token_hex(3)}"),
        model=model,
        task=task,
        setup=setup,
        state="running",
        created_at=datetime.now(UTC),
    )


def evaluate_candidate(
    db: Database,
    job: Job,
    index: int,
    items: Sequence[Item],
    launch: Launch,
    runner: EngineRunner,
    context: JobContext,
    judge_key: Credentials | None,
) -> int:
    """Evaluates a candidate, and returns how many of its answers came from earlier jobs.

    The evaluation is filed under the place `index` of the job, and resumed if one is there.
    """
    order, task = job.order, job.order.task
    assert task is not None
    alike = _of_same_answerer(db, launch)
    begun_id = evaluations.evaluations_of_job(db, job.id).get(index)
    requests = TaskRequests(task, items, launch.model, launch.setup)
    if not (order.asks_again or begun_id):
        for stored in alike:
            if _is_reusable(db, stored, requests):
                evaluations.link_to_job(db, stored.id, job.id, index)
                return task.count
    # Answers from files that have changed since the job began are not pooled with new ones.
    resumed = next((stored for stored in alike if stored.id == begun_id), None)
    if resumed:
        evaluation = replace(resumed, state="running")
    else:
        evaluation = new_evaluation(launch.model, launch.setup, task)
    with writing(db):
        if begun_id and begun_id != evaluation.id:
            evaluations.abandon_evaluation(db, begun_id)
        evaluations.save_evaluation(db, evaluation)
        evaluations.link_to_job(db, evaluation.id, job.id, index)
    evaluation_context = EvaluationContext(
        ask=partial(runner.ask, launch),
        kept=reply_cache(db, evaluation.id if order.asks_again else None),
        cancel=context.cancel,
        report=context.report,
        timeout_s=max(order.timeout_s, ANSWER_TIMEOUT_S if order.benchmarks else 0),
        at_once=order.items_at_once,
        judge_key=judge_key,
    )
    with closing(evaluate(requests, evaluation_context)) as results:
        for result in results:
            if isinstance(result, EvaluationEnded):
                ended = result
            elif result:
                evaluations.add_answers(db, evaluation.id, result)
    earlier = alike[0].warnings if alike and ended.kept else ()
    warnings = tuple(dict.fromkeys((*earlier, *ended.warnings)))
    evaluations.save_evaluation(db, replace(evaluation, state="finished", warnings=warnings))
    return 0 if begun_id else ended.kept


def _own_evaluations(db: Database) -> list[Evaluation]:
    everything = evaluations.list_evaluations(db)
    return [each for each in everything if each.source == "measured" and not each.built_in]


def _of_same_answerer(db: Database, launch: Launch) -> list[Evaluation]:
    """Lists the evaluations of the same files, or the same endpoint, and thinking mode."""

    def identity(model: str, setup: Setup) -> object:
        return model, answer_identity(setup), thinking.mode_as_sent(model, setup)

    wanted = identity(launch.model, launch.setup)
    return [each for each in _own_evaluations(db) if identity(each.model, each.setup) == wanted]


def _is_reusable(db: Database, stored: Evaluation, requests: TaskRequests) -> bool:
    """Tells whether a stored evaluation already has a marked answer to each of the requests."""
    old, new = stored.task, requests.task
    same_task = (old.key, old.name) == (new.key, new.name)
    same_items = old.count == new.count and (old.seed == new.seed or old.count == old.size)
    if not (stored.state == "finished" and same_task and same_items):
        return False
    replies = {answer.number: answer.reply for answer in evaluations.load_answers(db, stored.id)}
    if any(
        requests.lacked_room(item, replies[item.number])
        for item in requests.items
        if item.number in replies
    ):
        return False
    return evaluations.is_all_ours_and_marked(db, stored.id)


def launch_as_last_time(
    db: Database, spec: CandidateSpec, task: Task, items: Sequence[Item]
) -> Launch | None:
    """Returns the launch of a candidate's last evaluation, if all its answers are stored.

    This lets a candidate be marked afresh while its server cannot be reached.
    """
    model, precision = catalogue.display_name(spec.model), spec.settings.precision
    if spec.endpoint:
        place = parse_address(spec.endpoint).url
    else:
        place, precision = catalogue.choose_checkpoint(spec.model, precision)
    for stored in _own_evaluations(db):
        setup = stored.setup
        if stored.model != model or (setup.endpoint or setup.checkpoint) != place:
            continue
        # A checkpoint's files set its precision, unless it was narrowed to FP8 on loading.
        is_implied = not (precision or spec.endpoint or setup.settings.precision == "fp8")
        if setup.settings.precision != precision and not is_implied:
            continue
        setup = replace(setup, settings=replace(setup.settings, thinking=spec.settings.thinking))
        requests = TaskRequests(task, items, stored.model, setup)
        if all(evaluations.cached_reply(db, requests.digest(item)) for item in requests.items):
            return Launch(stored.model, setup.served_name or stored.model, setup)
        return None
    return None
