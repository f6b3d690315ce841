"""Evaluates one side of a job, asking only for the answers that the store lacks."""

import secrets
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace
from sqlite_utils import Database

from bench import catalogue, thinking
from bench.evaluate.marker import ReplyCache
from bench.evaluate.requests import Requests, answerer
from bench.evaluate.session import EvaluationContext, EvaluationEnded, evaluate
from bench.evaluation import Evaluation
from bench.jobs.station import Station
from bench.measure.address import Credentials, parse_address
from bench.measure.preflight import Launch
from bench.measure.server import Surroundings
from bench.order import Side
from bench.run import run_id
from bench.setups import Setup
from bench.store import evaluations
from bench.store.jobs import Job
from bench.store.transaction import writing
from bench.task import Item, Task
from bench.time_limits import ANSWER_TIMEOUT_S


def kept_in(db: Database, only_in: str | None = None) -> ReplyCache:
    return ReplyCache(
        partial(evaluations.kept_reply, db, only_in=only_in),
        partial(evaluations.kept_judgement, db, only_in=only_in),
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


def evaluate_side(
    db: Database,
    job: Job,
    index: int,
    items: Sequence[Item],
    launch: Launch,
    station: Station,
    around: Surroundings,
    judge_key: Credentials | None,
) -> int:
    """Gives how many of its answers came from earlier jobs."""
    order, task = job.order, job.order.task
    assert task is not None
    alike = _alike(db, launch)
    begun = evaluations.evaluations_of_job(db, job.id).get(index)
    requests = Requests(task, items, launch.model, launch.setup)
    same = None if order.asks_again else next((x for x in alike if _is_same(db, x, requests)), None)
    if same and not begun:
        evaluations.give_to_job(db, same.id, job.id, index)
        return task.count
    # Answers from files that have changed since the job began are not pooled with new ones.
    own = next((one for one in alike if one.id == begun), None)
    own = replace(own, state="running") if own else new_evaluation(launch.model, launch.setup, task)
    with writing(db):
        if begun and begun != own.id:
            evaluations.abandon_evaluation(db, begun)
        evaluations.save_evaluation(db, own)
        evaluations.give_to_job(db, own.id, job.id, index)
    context = EvaluationContext(
        ask=partial(station.ask, launch),
        kept=kept_in(db, own.id if order.asks_again else None),
        cancel=around.cancel,
        report=around.report,
        timeout_s=max(order.timeout_s, ANSWER_TIMEOUT_S if order.benchmarks else 0),
        at_once=order.items_at_once,
        judge_key=judge_key,
    )
    with closing(evaluate(requests, context)) as results:
        for result in results:
            if isinstance(result, EvaluationEnded):
                ended = result
            elif result:
                evaluations.add_answers(db, own.id, result)
    earlier = alike[0].warnings if alike and ended.kept else ()
    warnings = tuple(dict.fromkeys((*earlier, *ended.warnings)))
    evaluations.save_evaluation(db, replace(own, state="finished", warnings=warnings))
    return 0 if begun else ended.kept


def _own(db: Database) -> list[Evaluation]:
    everything = evaluations.list_evaluations(db)
    return [one for one in everything if one.source == "measured" and not one.built_in]


def _alike(db: Database, launch: Launch) -> list[Evaluation]:
    """Those of the same files, or the same endpoint, in the same thinking mode."""

    def identity(model: str, setup: Setup) -> object:
        return model, answerer(setup), thinking.spelt_out(model, setup).thinking

    wanted = identity(launch.model, launch.setup)
    return [one for one in _own(db) if identity(one.model, one.setup) == wanted]


def _is_same(db: Database, one: Evaluation, requests: Requests) -> bool:
    had, task = one.task, requests.task
    same_items = had.count == task.count and (had.seed == task.seed or had.count == had.size)
    if one.state != "finished" or (had.key, had.name) != (task.key, task.name) or not same_items:
        return False
    replies = {answer.number: answer.reply for answer in evaluations.load_answers(db, one.id)}
    if any(
        requests.lacked_room(x, replies[x.number]) for x in requests.items if x.number in replies
    ):
        return False
    return evaluations.is_all_ours_and_marked(db, one.id)


def launch_as_last_time(
    db: Database, side: Side, task: Task, items: Sequence[Item]
) -> Launch | None:
    """For a side that cannot be run just now, if every answer that it needs is kept."""
    if side.endpoint:
        wanted = (parse_address(side.endpoint).url, side.settings.precision)
    else:
        wanted = catalogue.choose_checkpoint(side.model, side.settings.precision)
    for one in _own(db):
        had = one.setup
        place, precision = had.endpoint or had.checkpoint, had.settings.precision
        if one.model != catalogue.display_name(side.model) or place != wanted[0]:
            continue
        if wanted[1] != precision and (wanted[1] or side.endpoint or precision == "fp8"):
            continue
        setup = replace(had, settings=replace(had.settings, thinking=side.settings.thinking))
        requests = Requests(task, items, one.model, setup)
        if all(evaluations.kept_reply(db, requests.digest(item)) for item in requests.items):
            return Launch(one.model, had.served_name or one.model, setup)
        return None
    return None
