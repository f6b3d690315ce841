"""Evaluates one candidate: uses stored answers, fetches the missing ones, then asks the judge."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from threading import Event
from typing import NamedTuple

from msgspec.structs import replace

from bench.core.errors import CancelledError, EngineError
from bench.core.evaluation import Reply, ReplyToStore
from bench.core.task import Item, Judge
from bench.evaluate.client import RetryingClient
from bench.evaluate.fetch import (
    ENDPOINT_AT_ONCE,
    FetchPlan,
    FetchWarnings,
    ProgressReporter,
    Replies,
)
from bench.evaluate.marker import Marker, ReplyCache
from bench.evaluate.phrasing import ChatRequest, Phrasing
from bench.evaluate.task_requests import THINKING_ROOM, TaskRequests
from bench.measure.address import Credentials, address_with
from bench.measure.endpoint import describe_served_model
from bench.measure.server import ProgressCallback
from bench.scoring.text import answer_in

KEPT_IN_A_BATCH = 2000
JUDGE_IGNORES_THE_SCHEMA = (
    "The judge, {}, ignores structured output, so its verdicts were read from free text."
)
JUDGES_KEY = (
    "Name the variable that holds the judge's own key, as in "
    "`sizeup evaluate MODEL --task TASK --judge-api-key-env JUDGE_KEY`."
)


@dataclass(frozen=True)
class EvaluationContext:
    """What an evaluation needs from whoever runs it."""

    ask: Callable[[FetchPlan, ProgressCallback], Generator[Replies | FetchWarnings, None, None]]
    """Called only if an answer is missing, so that no engine starts for nothing."""
    kept: ReplyCache
    cancel: Event
    report: ProgressCallback
    timeout_s: float
    at_once: int | None = None
    judge_key: Credentials | None = None
    answered_by: str = ""
    """The model that gave the answers so far, if the evaluation is being resumed."""


class AnsweredBy(NamedTuple):
    """Yielded once, when a reply first names the model that gave it."""

    model: str


class ModelChangedError(EngineError):
    """The replies of a candidate or of its judge began to name another model."""

    def __init__(self, url: str, before: str, after: str, is_the_judge: bool) -> None:
        super().__init__(
            f"The model behind {url} changed part-way: its replies named {before}, and now name "
            f"{after}. Sizeup stopped, so that two models' work is not scored as one. Once only "
            "one model answers there, evaluate again or resume the job, which starts afresh."
        )
        self.before, self.after, self.is_the_judge = before, after, is_the_judge


class SameModelCheck:
    """Stops an evaluation whose replies begin to name another model."""

    def __init__(self, url: str, model: str = "", is_the_judge: bool = False) -> None:
        self.url, self.model, self.is_the_judge = url, model, is_the_judge

    def passed(self, reply: Reply) -> Reply:
        """Returns the reply without its model's name. Raises if that has changed."""
        self.model = self.model or reply.model
        if reply.model not in ("", self.model):
            raise ModelChangedError(self.url, self.model, reply.model, self.is_the_judge)
        return replace(reply, model="")


class EvaluationEnded(NamedTuple):
    """The last thing that an evaluation yields."""

    kept: int
    """How many answers did not have to be asked for."""
    warnings: tuple[str, ...]


def evaluate(
    requests: TaskRequests, context: EvaluationContext
) -> Generator[list[ReplyToStore] | AnsweredBy | EvaluationEnded, None, None]:
    """Yields a candidate's marked answers in batches, and then an `EvaluationEnded`.

    An item that a judge marks comes twice: with its answer, and then with its mark.
    """
    marker, missing = Marker(requests.task, context.kept), []
    for start in range(0, len(requests.items), KEPT_IN_A_BATCH):
        batch = []
        for item in requests.items[start : start + KEPT_IN_A_BATCH]:
            digest = requests.digest(item)
            reply = context.kept.reply(digest)
            if reply is None or requests.lacked_room(item, reply):
                missing.append((item, digest))
            else:
                batch.append(marker.mark(item, digest, reply))
        yield batch
        if context.cancel.is_set():
            raise CancelledError("Cancelled.")
    warnings: list[str] = []
    if missing:
        if marker.judge:  # so that a wrong address costs no engine start
            phrasing_for_judge(marker.judge, context.judge_key)
        warnings += yield from _answers(requests, missing, marker, context)
    if marker.waiting:
        warnings += yield from _judgements(marker, len(requests.items), context)
    yield EvaluationEnded(len(requests.items) - len(missing), tuple(warnings))


def _answers(
    requests: TaskRequests,
    missing: Sequence[tuple[Item, str]],
    marker: Marker,
    context: EvaluationContext,
) -> Generator[list[ReplyToStore] | AnsweredBy, None, list[str]]:
    """Fetches and marks the missing answers, each given with its digest. Returns any warnings."""
    span = (0, 0.5 if marker.judge else 1)
    by_number = {item.number: (item, digest) for item, digest in missing}
    plan = FetchPlan(
        requests, [item for item, _ in missing], context.timeout_s, context.at_once, span
    )
    warnings: list[str] = []
    same_model = SameModelCheck(requests.endpoint or "the engine", context.answered_by)
    with closing(context.ask(plan, context.report)) as batches:
        for batch in batches:
            if isinstance(batch, FetchWarnings):
                warnings += batch.warnings
                continue
            was_named = bool(same_model.model)
            replies = [(number, same_model.passed(reply)) for number, reply in batch]
            if same_model.model and not was_named:
                yield AnsweredBy(same_model.model)
            yield [marker.mark(*by_number[number], reply) for number, reply in replies]
    return warnings


def phrasing_for_judge(judge: Judge, key: Credentials | None) -> Phrasing:
    """Checks that the judge can be reached, and returns how to address it."""
    address = address_with(judge.endpoint, key)
    try:
        return Phrasing(address, describe_served_model(address, [judge.model]).name, JUDGES_KEY)
    except EngineError as error:
        raise EngineError(f"The judge cannot be asked. {error}") from error


def _judgements(
    marker: Marker, total: int, context: EvaluationContext
) -> Generator[list[ReplyToStore], None, list[str]]:
    """Has the judge mark the replies that wait for it. Returns any warnings."""

    def requests_to_judge() -> Iterator[ChatRequest]:
        for waiting in marker.waiting:
            yield ChatRequest(marker.request_for(waiting), lambda _: True, waiting, THINKING_ROOM)

    assert marker.judge is not None
    phrasing = phrasing_for_judge(marker.judge, context.judge_key)
    at_once = context.at_once or ENDPOINT_AT_ONCE
    client = RetryingClient(phrasing, at_once, context.timeout_s, context.cancel, marker.has_judged)
    progress = ProgressReporter("Judging", total, len(marker.waiting), context.report, (0.5, 1))
    same_model, gave_json = SameModelCheck(phrasing.url, is_the_judge=True), False
    try:
        with closing(client.ask(requests_to_judge())) as batches:
            for batch in batches:
                yield [marker.judged(waiting, same_model.passed(reply)) for waiting, reply in batch]
                gave_json |= any(answer_in(reply.text).startswith("{") for _, reply in batch)
                progress.add(batch, client)
    except ModelChangedError:
        raise
    except EngineError as error:
        raise EngineError(
            f"The judge could not mark the answers, which are kept. {error}"
        ) from error
    if client.answered and phrasing.takes_a_schema and not gave_json:
        return [*phrasing.warnings, JUDGE_IGNORES_THE_SCHEMA.format(phrasing.model)]
    return phrasing.warnings
