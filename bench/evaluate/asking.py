"""Asks a candidate's server for the answers that are missing. It runs beside the engine."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from time import monotonic
from typing import NamedTuple

from bench import thinking, wording
from bench.errors import EngineError, EngineHungError
from bench.evaluate.asker import Asker, Batch
from bench.evaluate.manner import Manner, Question
from bench.evaluate.requests import Requests
from bench.evaluation import Reply
from bench.measure.address import HEADER_ADVICE, KEY_PLACES, Address
from bench.measure.preflight import Launch
from bench.measure.server import Report, Server
from bench.task import Item

OWN_ENGINE_AT_ONCE = 128
ENDPOINT_AT_ONCE = 16
"""Gentle on a server that has other users, and within most hosted APIs' limits."""
NO_THOUGHTS = "Thinking was asked to be on, but no answer shows that the server heeded that."
Replies = list[tuple[int, Reply]]
"""Each with its item's number."""


class Asking(NamedTuple):
    requests: Requests
    missing: list[Item]
    timeout_s: float
    at_once: int | None
    span: tuple[float, float]
    """Its part of the progress."""


class Warned(NamedTuple):
    warnings: list[str]


def ask(
    launch: Launch, server: Server, asking: Asking, report: Report
) -> Generator[Replies | Warned, None, None]:
    requests, missing, total = asking.requests, asking.missing, len(asking.requests.items)
    questions = (
        Question(
            requests.body(item),
            partial(requests.is_default, item),
            item.number,
            requests.room(item),
        )
        for item in missing
    )
    with _reached(server, launch, report) as (address, check):
        advice = "Check the API key" if address.api_key else "Give an API key"
        manner = Manner(address, launch.served_name, f"{advice} ({KEY_PLACES}). {HEADER_ADVICE}")
        at_once = asking.at_once or (ENDPOINT_AT_ONCE if requests.endpoint else OWN_ENGINE_AT_ONCE)
        asker = Asker(manner, at_once, asking.timeout_s, server.around.cancel, len(missing) < total)
        progress = Progress("Item", total, len(missing), report, asking.span)
        with closing(asker.ask(questions, check)) as batches:
            for batch in batches:
                if asker.thought and requests.thinking == thinking.switch(False):
                    raise EngineError(
                        f"{launch.served_name} still thinks with thinking off, so it or its server "
                        "has no such switch. Leave thinking unset."
                    )
                yield batch
                progress.add(batch, asker)
    unheeded = requests.thinking == thinking.switch(True) and asker.answered and not asker.thought
    yield Warned([*manner.warnings, *([NO_THOUGHTS] if unheeded else [])])


@contextmanager
def _reached(
    server: Server, launch: Launch, report: Report
) -> Iterator[tuple[Address, Callable[[], None]]]:
    """With a check that raises if the server is gone. A judge needs no engine, so it then stops."""
    cancel = server.around.cancel
    with server:
        address = server.reach(launch, lambda stage: report(stage, 0, 0), timed=False)
        if (engine := server.engine) is None:
            yield address, lambda: None
            return
        try:
            yield address, engine.check_running
        except EngineError as error:
            if not isinstance(error, EngineHungError):
                engine.check_healthy(cancel)
            raise
        engine.check_healthy(cancel)  # or its last items failed because it was dying


class Progress:
    def __init__(
        self, what: str, total: int, left: int, report: Report, span: tuple[float, float]
    ) -> None:
        self.what, self.total, self.left, self.report, self.span = what, total, left, report, span
        self.done, self.started_at = 0, monotonic()

    def add(self, batch: Batch, asker: Asker) -> None:
        self.done, self.left = self.done + len(batch), self.left - len(batch)
        so_far, (start, end) = self.total - self.left, self.span
        stage = f"{self.what} {so_far:,} of {self.total:,}"
        if asker.waits_s > 1:
            stage += f", waiting {wording.duration(asker.waits_s)} as the server asks"
        left_s = (monotonic() - self.started_at) / self.done * self.left if self.done else 0
        self.report(stage, start + (end - start) * so_far / self.total, left_s)
