"""Fetches a candidate's missing answers from its server. It runs on the same host as the engine."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from time import monotonic
from typing import NamedTuple

from bench import wording
from bench.core import thinking
from bench.core.errors import EngineError, EngineHungError
from bench.core.evaluation import Reply
from bench.core.task import Item
from bench.evaluate.client import ReplyBatch, RetryingClient
from bench.evaluate.phrasing import ChatRequest, Phrasing
from bench.evaluate.task_requests import TaskRequests
from bench.measure.address import HEADER_ADVICE, KEY_PLACES, Address
from bench.measure.preflight import Launch
from bench.measure.server import ProgressCallback, Server

OWN_ENGINE_AT_ONCE = 128
ENDPOINT_AT_ONCE = 16
"""Gentle on a server that has other users, and within most hosted APIs' limits."""
NO_THOUGHTS = (
    "Thinking was turned on, but no answer contains any, so the server may have ignored it."
)
Replies = list[tuple[int, Reply]]
"""Each with its item's number."""


class FetchPlan(NamedTuple):
    """The items that have no stored answer, and how to ask for them."""

    requests: TaskRequests
    missing: list[Item]
    timeout_s: float
    at_once: int | None
    span: tuple[float, float]
    """The part of the progress bar that it fills."""


class FetchWarnings(NamedTuple):
    """The last thing that a fetch yields: what the user should know about its answers."""

    warnings: list[str]


def fetch_replies(
    launch: Launch, server: Server, plan: FetchPlan, report: ProgressCallback
) -> Generator[Replies | FetchWarnings, None, None]:
    """Starts the server if need be, and yields its replies in batches, and then any warnings."""
    requests, missing, total = plan.requests, plan.missing, len(plan.requests.items)
    to_send = (chat_request(requests, item) for item in missing)
    with _connected(server, launch, report) as (address, check):
        phrasing = phrasing_for(address, launch)
        at_once = plan.at_once or (ENDPOINT_AT_ONCE if requests.endpoint else OWN_ENGINE_AT_ONCE)
        has_answered_before = len(missing) < total
        client = RetryingClient(
            phrasing, at_once, plan.timeout_s, server.around.cancel, has_answered_before
        )
        progress = ProgressReporter("Item", total, len(missing), report, plan.span)
        with closing(client.ask(to_send, check)) as batches:
            for batch in batches:
                if client.answers_with_thinking and requests.thinking == thinking.switch(False):
                    raise EngineError(
                        f"{launch.served_name} still thinks with thinking off, so it or its server "
                        "has no such switch. Turn thinking on to evaluate it as it is."
                    )
                yield batch
                progress.add(batch, client)
    unheeded = (
        requests.thinking == thinking.switch(True)
        and client.answered
        and not client.answers_with_thinking
    )
    warnings = list(phrasing.warnings)
    if unheeded:
        warnings.append(NO_THOUGHTS)
    yield FetchWarnings(warnings)


def chat_request(requests: TaskRequests, item: Item) -> ChatRequest:
    """Returns the request for an item, tagged with the item's number."""
    is_default = partial(requests.is_default, item)
    return ChatRequest(requests.body(item), is_default, item.number, requests.room(item))


def phrasing_for(address: Address, launch: Launch) -> Phrasing:
    """Returns the phrasing that a candidate's server is first tried with."""
    advice = "Check the API key" if address.api_key else "Give an API key"
    return Phrasing(address, launch.served_name, f"{advice} ({KEY_PLACES}). {HEADER_ADVICE}")


@contextmanager
def _connected(
    server: Server, launch: Launch, report: ProgressCallback
) -> Iterator[tuple[Address, Callable[[], None]]]:
    """Yields the server's address, and a check that raises if its engine has gone.

    The engine is stopped afterwards, since judging the answers needs none.
    """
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


class ProgressReporter:
    """Reports how many items are done, and the time left, within one span of the progress bar."""

    def __init__(
        self, what: str, total: int, left: int, report: ProgressCallback, span: tuple[float, float]
    ) -> None:
        self.what, self.total, self.left, self.report, self.span = what, total, left, report, span
        self.done, self.started_at = 0, monotonic()

    def add(self, batch: ReplyBatch, client: RetryingClient) -> None:
        self.done, self.left = self.done + len(batch), self.left - len(batch)
        so_far, (start, end) = self.total - self.left, self.span
        stage = f"{self.what} {so_far:,} of {self.total:,}"
        if client.pause_left_s > 1:
            stage += f", waiting {wording.duration(client.pause_left_s)} as the server asks"
        left_s = (monotonic() - self.started_at) / self.done * self.left if self.done else 0
        self.report(stage, start + (end - start) * so_far / self.total, left_s)
