"""Prepares a task's requests to be timed, so that each answer is as long as when it is scored."""

import json
from contextlib import suppress
from threading import Event

from msgspec.structs import replace

from bench.core import request_body, thinking
from bench.core.errors import EngineError
from bench.core.job_order import JobOrder
from bench.core.workload import OriginalRequests, Upload
from bench.evaluate.client import RetryingClient
from bench.evaluate.phrasing import ChatRequest, Phrasing
from bench.evaluate.task_requests import room_if_seen_thinking, room_to_think
from bench.measure.address import Credentials, address_with
from bench.measure.preflight import Launch

TRIAL_REQUESTS = 2


def as_scored(
    upload: Upload, launch: Launch, order: JobOrder, credentials: Credentials | None, cancel: Event
) -> Upload:
    """Gives a thinking model more tokens wherever Sizeup chose a request's limit.

    An endpoint is first asked a few items, to see whether it thinks and which fields it takes.
    """
    limit = order.default_token_limit
    if not (limit and upload.original):
        return upload
    known_room = room_to_think(launch.model, launch.setup.settings)
    possible_room = room_if_seen_thinking(launch.model, launch.setup)
    extra_body = json.loads(order.workload.extra_body or "{}")

    def request_from(text: str) -> ChatRequest:
        written = json.loads(text)
        defaults: set[str] = set()
        if request_body.limit_of(written) == limit:
            defaults.update(request_body.LIMITS)
            written = json.loads(request_body.with_limit(text, limit + known_room))
        if written.get("temperature") == 0 and "temperature" not in extra_body:
            defaults.add("temperature")
        room = possible_room if "max_tokens" in defaults else 0
        return ChatRequest(written, defaults.__contains__, None, room)

    requests = [request_from(text) for text in upload.original.requests]
    bodies = [each.body for each in requests]
    if launch.setup.endpoint:
        phrasing = Phrasing(
            address_with(launch.setup.endpoint, credentials), launch.served_name, ""
        )
        switch = thinking.request_fields(launch.model, launch.setup.settings)
        # The last ones, since a short step does not reach them and find them in a prefix cache.
        trial = (
            each._replace(body=request_body.merged(each.body, switch))
            for each in requests[-TRIAL_REQUESTS:]
        )
        client = RetryingClient(phrasing, 1, order.timeout_s, cancel, has_answered_before=False)
        with suppress(EngineError):  # the warm-up meets the same fault, and explains it
            for _ in client.ask(trial):
                pass
        bodies = [client.first_body(each) for each in requests]
    return replace(upload, original=OriginalRequests(tuple(map(request_body.as_text, bodies))))
