"""Evaluates one candidate: what is kept first, then the server's answers, then the judge's."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from threading import Event
from typing import NamedTuple

from bench.errors import CancelledError, EngineError
from bench.evaluate.asker import Asker
from bench.evaluate.asking import ENDPOINT_AT_ONCE, Asking, Progress, Replies, Warned
from bench.evaluate.manner import Manner, Question
from bench.evaluate.marker import Kept, Marker
from bench.evaluate.requests import THINKING_ROOM, Requests
from bench.evaluation import Answered
from bench.measure.address import Credentials, address_with
from bench.measure.endpoint import describe
from bench.measure.server import Report
from bench.task import Item

KEPT_IN_A_BATCH = 2000
JUDGES_KEY = "Name the variable that holds the judge's own key with --judge-api-key-env."


@dataclass(frozen=True)
class Means:
    """What an evaluation needs from whoever runs it."""

    ask: Callable[[Asking, Report], Generator[Replies | Warned, None, None]]
    """Called only if an answer is missing, so that no engine starts for nothing."""
    kept: Kept
    cancel: Event
    report: Report
    timeout_s: float
    at_once: int | None = None
    judge_key: Credentials | None = None


class Ended(NamedTuple):
    kept: int
    """How many answers did not have to be asked for."""
    warnings: tuple[str, ...]


def evaluate(requests: Requests, means: Means) -> Generator[list[Answered] | Ended, None, None]:
    """An item that a judge marks comes twice: with its answer, and then with its mark."""
    marker, missing = Marker(requests.task.scoring, means.kept), []
    for start in range(0, len(requests.items), KEPT_IN_A_BATCH):
        batch = []
        for item in requests.items[start : start + KEPT_IN_A_BATCH]:
            asked = requests.digest(item)
            reply = means.kept.reply(asked)
            if reply is None or requests.lacked_room(item, reply):
                missing.append((item, asked))
            else:
                batch.append(marker.mark(item, asked, reply))
        yield batch
        if means.cancel.is_set():
            raise CancelledError("Cancelled.")
    warnings: list[str] = []
    if missing:
        if marker.judge:  # so that a wrong address costs no engine start
            _judges_manner(marker, means)
        warnings += yield from _answers(requests, missing, marker, means)
    if marker.waiting:
        warnings += yield from _judgements(marker, len(requests.items), means)
    yield Ended(len(requests.items) - len(missing), tuple(warnings))


def _answers(
    requests: Requests, missing: Sequence[tuple[Item, str]], marker: Marker, means: Means
) -> Generator[list[Answered], None, list[str]]:
    span, digests = (0, 0.5 if marker.judge else 1), {x.number: (x, asked) for x, asked in missing}
    asking = Asking(requests, [item for item, _ in missing], means.timeout_s, means.at_once, span)
    warnings: list[str] = []
    with closing(means.ask(asking, means.report)) as batches:
        for batch in batches:
            if isinstance(batch, Warned):
                warnings += batch.warnings
            else:
                yield [marker.mark(*digests[number], reply) for number, reply in batch]
    return warnings


def _judges_manner(marker: Marker, means: Means) -> Manner:
    assert marker.judge is not None
    address = address_with(marker.judge.endpoint, means.judge_key)
    try:
        return Manner(address, describe(address, [marker.judge.model]).name, JUDGES_KEY)
    except EngineError as error:
        raise EngineError(f"The judge cannot be asked. {error}") from error


def _judgements(
    marker: Marker, total: int, means: Means
) -> Generator[list[Answered], None, list[str]]:
    def questions() -> Iterator[Question]:
        for waiting in marker.waiting:
            yield Question(marker.request_for(waiting), lambda _: True, waiting, THINKING_ROOM)

    manner, at_once = _judges_manner(marker, means), means.at_once or ENDPOINT_AT_ONCE
    asker = Asker(manner, at_once, means.timeout_s, means.cancel, marker.has_judged)
    progress = Progress("Judging", total, len(marker.waiting), means.report, (0.5, 1))
    try:
        with closing(asker.ask(questions())) as batches:
            for batch in batches:
                yield [marker.judged(waiting, reply) for waiting, reply in batch]
                progress.add(batch, asker)
    except EngineError as error:
        raise EngineError(
            f"The judge could not mark the answers, which are kept. {error}"
        ) from error
    return manner.warnings
