"""Tries one item on a candidate's server, to learn whether it gives structured output."""

import json
from collections.abc import Generator
from typing import NamedTuple

from msgspec.structs import replace

from bench.core import thinking
from bench.core.answer_format import FallbackCause
from bench.core.errors import EngineError, EngineHungError
from bench.core.evaluation import Reply
from bench.core.task import Item, Task
from bench.evaluate.client import NoItemAnsweredError, RetryingClient
from bench.evaluate.fetch import chat_request, phrasing_for
from bench.evaluate.task_requests import TaskRequests
from bench.measure.preflight import Launch
from bench.measure.server import ProgressCallback, Server
from bench.scoring.text import answer_in

STAGE = "Trying structured output"


class FormatTrial(NamedTuple):
    """The item to try, and how to ask it."""

    task: Task
    item: Item
    timeout_s: float
    will_be_timed: bool
    """Whether a benchmark follows on the same engine, which then needs a warm start."""


class _Tried(NamedTuple):
    reply: Reply
    has_thought: bool


def try_structured_output(
    launch: Launch, server: Server, trial: FormatTrial, report: ProgressCallback
) -> Generator[FallbackCause, None, None]:
    """Yields why the server cannot be asked for structured output, or nothing if it can.

    The item is sent without the instruction, so that only a server which enforces the schema can
    meet it. An engine that this starts is left running.
    """
    address = server.reach(launch, lambda stage: report(stage, 0, 0), timed=trial.will_be_timed)
    phrasing, engine, cancel = phrasing_for(address, launch), server.engine, server.around.cancel
    report(STAGE, 0, 0)

    def ask(task: Task) -> _Tried | None:
        requests = TaskRequests(task, [trial.item], launch.model, launch.setup)
        client = RetryingClient(phrasing, 1, trial.timeout_s, cancel, has_answered_before=False)
        to_send = iter([chat_request(requests, trial.item)])
        try:
            replies = [reply for batch in client.ask(to_send) for _, reply in batch]
        except EngineError as error:
            if engine and not isinstance(error, EngineHungError):
                engine.check_healthy(cancel)
            if isinstance(error, NoItemAnsweredError):
                return None
            raise
        return _Tried(replies[0], client.answers_with_thinking > 0)

    structured = ask(replace(trial.task, instruction=""))
    in_free_text = trial.task.in_free_text()
    if structured is None:
        if ask(in_free_text):  # otherwise the fault lies elsewhere, and the job will meet it
            yield "refused"
    elif _breaks_the_schema(structured.reply, trial.task.response_schema):
        yield "ignored"
    elif thinking.thinks(launch.model, launch.setup.settings) and not structured.has_thought:
        # Without a reasoning parser, vLLM enforces the schema from the very first token.
        free = ask(in_free_text)
        if free and free.has_thought:
            yield "stopped_thinking"


def _breaks_the_schema(reply: Reply, schema: str) -> bool:
    """Tells whether the reply cannot have been held to the schema."""
    from bench.scoring import schemas  # slow to import

    answer = answer_in(reply.text)
    if reply.error or reply.cut_off:
        return bool(answer) and not answer.startswith(("{", "["))
    try:
        return schemas.fault_in(json.loads(answer, strict=False), schema) is not None
    except TimeoutError:
        return False
    except (ValueError, RecursionError):
        return True
