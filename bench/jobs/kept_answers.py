"""Decides which stored answers may be used instead of asking a model again.

A checkpoint that Sizeup starts is known by its files, so its answers hold for good. Anything can be
put behind an endpoint, so its answers serve only to resume an evaluation or to mark it anew.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from sqlite_utils import Database

from bench.core import thinking
from bench.core.evaluation import Evaluation, Reply
from bench.core.setups import Setup
from bench.evaluate.marker import ReplyCache
from bench.evaluate.task_requests import TaskRequests, answer_identity
from bench.store import evaluations


class KeptAnswers(NamedTuple):
    """The stored replies that one evaluation may use."""

    cache: ReplyCache
    source: Evaluation | None = None
    """The earlier evaluation that they come from, if this one only marks its answers again."""


def answerer(model: str, setup: Setup) -> object:
    """Returns a key that identifies who answers: the checkpoint or endpoint, and its thinking."""
    return model, answer_identity(setup), thinking.mode_as_sent(model, setup)


def of_same_answerer(stored: Iterable[Evaluation], model: str, setup: Setup) -> list[Evaluation]:
    """Returns those of the user's own evaluations that asked this model in this set-up."""
    wanted = answerer(model, setup)
    own = (each for each in stored if each.source == "measured" and not each.built_in)
    return [each for each in own if answerer(each.model, each.setup) == wanted]


def outdated_ids(stored: Iterable[Evaluation]) -> set[str]:
    """Returns the evaluations of endpoints whose answers a later evaluation has replaced.

    That is so if the endpoint has since been asked the same prompts, or has named another model.
    """
    dated = [(each.created_at, each) for each in stored if each.setup.endpoint and each.created_at]
    latest_model: dict[object, str] = {}
    asked_since: set[object] = set()
    outdated = set()
    for _, evaluation in sorted(dated, key=lambda pair: pair[0].timestamp(), reverse=True):
        who = answerer(evaluation.model, evaluation.setup)
        requests = (who, evaluation.task.prompts_key)
        model = evaluation.answered_by
        if requests in asked_since or (model and latest_model.get(who, model) != model):
            outdated.add(evaluation.id)
        if evaluation.answers_from:
            continue
        if model:
            latest_model.setdefault(who, model)
        if evaluation.state == "finished":
            asked_since.add(requests)
    return outdated


def for_a_job(db: Database, alike: Sequence[Evaluation], requests: TaskRequests) -> KeptAnswers:
    """Returns the answers that a new job may use. `alike` comes from `of_same_answerer`.

    An endpoint that already has marks on this very task is being evaluated again, so it gets none.
    """
    is_repeat = any(x.state == "finished" and x.task.key == requests.task.key for x in alike)
    return KeptAnswers(NOTHING) if requests.endpoint and is_repeat else to_mark(db, alike, requests)


def to_mark(db: Database, alike: Sequence[Evaluation], requests: TaskRequests) -> KeptAnswers:
    """Returns the latest answers to these requests. An endpoint's must be from one evaluation."""
    wanted, outdated = set(map(requests.digest, requests.items)), outdated_ids(alike)
    source = None
    for evaluation in (each for each in alike if each.id not in outdated):
        if held := wanted & evaluations.request_digests(db, evaluation.id):
            source = evaluation if held == wanted and evaluation.state != "running" else None
            break
    if source and requests.endpoint and not _is_a_new_marking(db, source, requests):
        source = None
    cache = within(db, source.id) if source else NOTHING
    if not requests.endpoint:
        cache = cache._replace(reply=partial(evaluations.cached_reply, db))
    return KeptAnswers(cache, source)


def _is_a_new_marking(db: Database, source: Evaluation, requests: TaskRequests) -> bool:
    """Tells whether the task would mark the source's answers in a way that it has not."""
    before, now = source.task.scoring, requests.task.scoring
    if before != now or (now.judge and source.state != "finished"):
        return True
    marked = {(x.request, x.expected) for x in evaluations.load_items(db, source.task.digest)}
    return any((item.request, item.expected) not in marked for item in requests.items)


def within(db: Database, evaluation_id: str) -> ReplyCache:
    """Returns the replies of one evaluation, and those of its judge."""
    return ReplyCache(
        partial(evaluations.cached_reply, db, only_in=evaluation_id),
        partial(evaluations.cached_judgement, db, evaluation_id=evaluation_id),
    )


def either(first: ReplyCache, second: ReplyCache) -> ReplyCache:
    """Returns a cache that looks in the second only for what the first lacks."""
    return ReplyCache(
        lambda asked: first.reply(asked) or second.reply(asked),
        lambda asked: first.judgement(asked) or second.judgement(asked),
    )


def _no_reply(_: str) -> Reply | None:
    return None


NOTHING = ReplyCache(_no_reply, _no_reply)
