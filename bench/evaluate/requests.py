"""What one candidate is asked for each item, and the digest that its answer is kept under."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from bench import body, thinking
from bench.setups import EngineSettings, Setup
from bench.task import Item, Task
from bench.workload import TEMPLATE_TOKENS, Original, Upload

THINKING_ROOM = 8192
"""Tokens that are added to the task's usual limit for a model that thinks."""
BYTES_A_TOKEN = 2
"""Few enough for digits, code and Chinese, since a context that is too short fails items."""


def answerer(setup: Setup) -> tuple[str | None, ...]:
    """What decides an answer, beside the request. The card and the batching do not."""
    files = setup.checkpoint, setup.revision, setup.settings.precision
    return setup.endpoint, setup.served_name, *files, *setup.settings.changing_answers()


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:32]


class Requests:
    def __init__(self, task: Task, items: Sequence[Item], model: str, setup: Setup) -> None:
        self.task, self.items, self.endpoint = task, task.sample(items), setup.endpoint
        self.thinking = thinking.request_fields(model, setup.settings)
        self._keeping_tags = thinking.fields_to_keep_tags(model, setup)
        self._answerer = answerer(setup)
        room = _room_to_think(task, model, setup.settings)
        self._roomy = msgspec.structs.replace(task, max_tokens=task.max_tokens + room)
        # A request that the file repeats is asked, and kept, once for each time.
        seen: Counter[str] = Counter()
        self._repeats = {}
        for item in items:
            if times := seen[item.request]:
                self._repeats[item.number] = times
            seen[item.request] = times + 1

    def body(self, item: Item) -> dict[str, Any]:
        return body.merged(self._keeping_tags | self._roomy.request(item), self.thinking)

    def digest(self, item: Item) -> str:
        return digest(self._answerer, self.body(item), self._repeats.get(item.number))

    def is_default(self, item: Item, field: str) -> bool:
        """Whether Sizeup chose the field, and so may drop it for a server that refuses it."""
        written = json.loads(item.request) | json.loads(self.task.extra_body or "{}")
        if field in body.LIMITS:
            return not self.task.max_tokens_given and body.limit_of(written) is None
        return field not in written


def _room_to_think(task: Task, model: str, settings: EngineSettings) -> int:
    if task.max_tokens_given or not thinking.thinks(model, settings):
        return 0
    return max(THINKING_ROOM, settings.thinking_tokens or 0)


def with_room_to_think(upload: Upload, task: Task, model: str, settings: EngineSettings) -> Upload:
    """For the task as a workload, so that an answer is timed at the length that is scored."""
    room = _room_to_think(task, model, settings)
    if not (room and upload.original):
        return upload
    requests = tuple(
        body.with_limit(text, task.max_tokens + room)
        if body.limit_of(json.loads(text)) == task.max_tokens
        else text
        for text in upload.original.requests
    )
    return msgspec.structs.replace(upload, original=Original(requests))


def context_needed(task: Task, items: Sequence[Item], model: str, settings: EngineSettings) -> int:
    """For the longest item and its answer, in whole 256s."""

    def tokens(item: Item) -> int:
        request = task.request(item)
        prompt = len(msgspec.json.encode(request)) // BYTES_A_TOKEN
        return prompt + (body.limit_of(request) or 0)

    longest = max(map(tokens, task.sample(items))) + _room_to_think(task, model, settings)
    return -(-(longest + TEMPLATE_TOKENS) // 256) * 256
