"""Evaluates one candidate of a job, and stores each answer as it comes."""

import secrets
from collections.abc import Collection, Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace
from sqlite_utils import Database

from bench.core import catalogue
from bench.core.candidate import CandidateSpec
from bench.core.evaluation import Evaluation
from bench.core.job_order import JobOrder
from bench.core.run import run_id
from bench.core.setups import Setup
from bench.core.task import Item, Task
from bench.core.time_limits import ANSWER_TIMEOUT_S
from bench.evaluate.session import (
    AnsweredBy,
    EvaluationContext,
    EvaluationEnded,
    ModelChangedError,
    evaluate,
)
from bench.evaluate.task_requests import TaskRequests
from bench.jobs import kept_answers
from bench.jobs.engine_runner import EngineRunner
from bench.measure.address import Credentials, parse_address
from bench.measure.preflight import Launch
from bench.measure.server import JobContext
from bench.store import evaluations
from bench.store.jobs import Job
from bench.store.transaction import writing

ANOTHER_MODEL = (
    "Its endpoint's replies name another model than they used to, so its earlier marks and "
    "benchmarks are no longer used with these marks."
)


def new_evaluation(model: str, setup: Setup, task: Task, source: Evaluation | None) -> Evaluation:
    """Starts an evaluation. `source` is the one whose answers it marks again, if there is one."""
    evaluation = Evaluation(
        id=run_id(model, f"eval-{secrets.token_hex(3)}"),
        model=model,
        task=task,
        setup=setup,
        state="running",
        created_at=datetime.now(UTC),
    )
    if source is None:
        return evaluation
    return replace(
        evaluation,
        answers_from=source.id,
        answered_by=source.answered_by,
        fallback_cause=source.fallback_cause,
        warnings=source.warnings,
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
    stored = evaluations.list_evaluations(db)
    alike = kept_answers.of_same_answerer(stored, launch.model, launch.setup)
    filed = evaluations.evaluations_of_job(db, job.id)
    begun_id = filed.get(index)
    requests = TaskRequests(task, items, launch.model, launch.setup)
    if not begun_id and (reusable := _reusable(db, order, alike, requests, filed.values())):
        if order.fallback:
            evaluations.save_evaluation(db, _with_fallback(reusable, order))
        evaluations.link_to_job(db, reusable.id, job.id, index)
        return 0 if reusable.id in filed.values() else task.count
    # Answers from files that have changed since the job began are not pooled with new ones.
    resumed = next((each for each in alike if each.id == begun_id), None)
    kept = kept_answers.KeptAnswers(kept_answers.NOTHING)
    # An endpoint's old answers must not be set beside a new speed, or among new answers.
    has_new_results = order.benchmarks or (resumed and not resumed.answers_from)
    if not (order.asks_again or (requests.endpoint and has_new_results)):
        others = [each for each in alike if each is not resumed]
        kept = kept_answers.for_a_job(db, others, requests)
    if resumed:
        evaluation = replace(resumed, state="running")
        cache = kept_answers.either(kept_answers.within(db, resumed.id), kept.cache)
    else:
        evaluation = new_evaluation(launch.model, launch.setup, task, kept.source)
        evaluation, cache = _with_fallback(evaluation, order), kept.cache
    with writing(db):
        if begun_id and begun_id != evaluation.id:
            evaluations.abandon_evaluation(db, begun_id)
        evaluations.save_evaluation(db, evaluation)
        evaluations.link_to_job(db, evaluation.id, job.id, index)
    evaluation_context = EvaluationContext(
        ask=partial(runner.ask, launch),
        kept=cache,
        cancel=context.cancel,
        report=context.report,
        timeout_s=answer_timeout_s(order),
        at_once=order.items_at_once,
        judge_key=judge_key,
        answered_by=evaluation.answered_by,
    )
    try:
        with closing(evaluate(requests, evaluation_context)) as results:
            for result in results:
                if isinstance(result, EvaluationEnded):
                    ended = result
                elif isinstance(result, AnsweredBy):
                    evaluation = _answered_by(result.model, evaluation, alike)
                    evaluations.save_evaluation(db, evaluation)
                elif result:
                    evaluations.add_answers(db, evaluation.id, result)
    except ModelChangedError as change:
        _set_aside(db, evaluation, change)
        raise
    warnings = tuple(dict.fromkeys((*evaluation.warnings, *ended.warnings)))
    evaluations.save_evaluation(db, replace(evaluation, state="finished", warnings=warnings))
    return 0 if begun_id else ended.kept


def _answered_by(model: str, evaluation: Evaluation, earlier: Sequence[Evaluation]) -> Evaluation:
    """Records the model that the replies name, and warns if the endpoint used to name another."""
    before = next((each.answered_by for each in earlier if each.answered_by), model)
    warnings = (ANOTHER_MODEL,) if evaluation.setup.endpoint and before != model else ()
    return replace(evaluation, answered_by=model, warnings=(*evaluation.warnings, *warnings))


def _set_aside(db: Database, evaluation: Evaluation, change: ModelChangedError) -> None:
    """Makes sure that no reply from before a change of model is used again."""
    with writing(db):
        evaluations.forget_judgements(db, evaluation.id)
        if change.is_the_judge:
            return
        # This name matches no other, so the endpoint's earlier evaluations become outdated too.
        both = f"{change.before}, then {change.after}"
        evaluations.save_evaluation(db, replace(evaluation, answered_by=both, state="incomplete"))
        evaluations.withdraw_answers(db, evaluation.id)


def answer_timeout_s(order: JobOrder) -> float:
    """Returns how long to wait for an answer. A benchmark's own time-out may be far too short."""
    return max(order.timeout_s, ANSWER_TIMEOUT_S if order.benchmarks else 0)


def _with_fallback(evaluation: Evaluation, order: JobOrder) -> Evaluation:
    """Records that the job gave up structured output, and whether this server was the cause."""
    if not (fallback := order.fallback):
        return evaluation
    if evaluation.fallback_cause:
        return evaluation
    is_own = (fallback.model, fallback.endpoint) == (evaluation.model, evaluation.setup.endpoint)
    warnings = tuple(dict.fromkeys((*evaluation.warnings, fallback.sentence(is_own))))
    return replace(evaluation, fallback_cause=fallback.cause if is_own else None, warnings=warnings)


def _reusable(
    db: Database,
    order: JobOrder,
    alike: Sequence[Evaluation],
    requests: TaskRequests,
    of_this_job: Collection[str],
) -> Evaluation | None:
    """Returns a stored evaluation that already is what the job would make.

    One that rests on an endpoint, as candidate or as judge, counts only within its own job.
    """
    must_be_fresh = order.asks_again or requests.endpoint or requests.task.scoring.judge
    usable = (each for each in alike if each.id in of_this_job or not must_be_fresh)
    return next((each for each in usable if _is_reusable(db, each, requests)), None)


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


def evaluation_with_all_answers(
    db: Database, launch: Launch, task: Task, items: Sequence[Item]
) -> Evaluation | None:
    """Returns the latest evaluation of this candidate, if a job would need to ask it nothing."""
    alike = kept_answers.of_same_answerer(
        evaluations.list_evaluations(db), launch.model, launch.setup
    )
    if not alike:
        return None
    requests = TaskRequests(task, items, launch.model, launch.setup)
    kept = kept_answers.for_a_job(db, alike, requests)
    has_all = all(kept.cache.reply(requests.digest(item)) for item in requests.items)
    return (kept.source or alike[0]) if has_all else None


def launch_as_last_time(
    db: Database, spec: CandidateSpec, task: Task, items: Sequence[Item]
) -> Launch | None:
    """Returns the launch of a candidate's last evaluation, if a job would need to ask it nothing.

    This lets its answers be marked in a new way while its server cannot be reached.
    """
    model, precision = catalogue.display_name(spec.model), spec.settings.precision
    if spec.endpoint:
        place = parse_address(spec.endpoint).url
    else:
        place, precision = catalogue.choose_checkpoint(spec.model, precision)
    for stored in evaluations.list_evaluations(db):
        setup = stored.setup
        if stored.source != "measured" or stored.built_in or stored.model != model:
            continue
        if (setup.endpoint or setup.checkpoint) != place:
            continue
        # A checkpoint's files set its precision, unless it was narrowed to FP8 on loading.
        is_implied = not (precision or spec.endpoint or setup.settings.precision == "fp8")
        if setup.settings.precision != precision and not is_implied:
            continue
        setup = replace(setup, settings=replace(setup.settings, thinking=spec.settings.thinking))
        launch = Launch(stored.model, setup.served_name or stored.model, setup)
        as_asked = task.in_free_text() if stored.fallback_cause else task
        return launch if evaluation_with_all_answers(db, launch, as_asked, items) else None
    return None
