"""Builds one candidate's request for each item, and the digest that its answer is stored under."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from bench.core import answer_format, request_body, thinking
from bench.core.evaluation import Reply
from bench.core.setups import EngineSettings, Setup
from bench.core.task import Item, Task
from bench.core.workload import TEMPLATE_TOKENS
from bench.scoring.text import answer_in

THINKING_ROOM = 8192
"""Tokens that are added to the task's usual limit for a model that thinks."""
BYTES_A_TOKEN = 2
"""Few enough for digits, code and Chinese, since a context that is too short fails items."""


def answer_identity(setup: Setup) -> tuple[str | None, ...]:
    """Returns the parts of a set-up that decide an answer. The card and the batching do not."""
    files = setup.checkpoint, setup.revision, setup.settings.precision
    return setup.endpoint, setup.served_name, *files, *setup.settings.changing_answers()


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:32]


class TaskRequests:
    """One candidate's requests for the sampled items of a task."""

    def __init__(self, task: Task, items: Sequence[Item], model: str, setup: Setup) -> None:
        self.task, self.items, self.endpoint = task, task.sample(items), setup.endpoint
        self.thinking = thinking.request_fields(model, setup.settings)
        self._fields_to_keep_tags = thinking.fields_to_keep_tags(model, setup)
        self._answerer = answer_identity(setup)
        room = _room_for(task, model, setup.settings)
        self._possible_room = room_if_seen_thinking(model, setup)
        self._task_with_room = msgspec.structs.replace(task, max_tokens=task.max_tokens + room)
        # A request that the file repeats is asked, and kept, once for each time.
        seen: Counter[str] = Counter()
        self._repeats = {}
        for item in items:
            if times := seen[item.request]:
                self._repeats[item.number] = times
            seen[item.request] = times + 1

    def body(self, item: Item) -> dict[str, Any]:
        """Returns what is sent for an item, except for the model's name."""
        return request_body.merged(
            self._fields_to_keep_tags | self._task_with_room.request(item), self.thinking
        )

    def digest(self, item: Item) -> str:
        """Returns the key of the item's answer, which is the same only if the answer would be."""
        return digest(self._answerer, self.body(item), self._repeats.get(item.number))

    def is_default(self, item: Item, field: str) -> bool:
        """Tells whether Sizeup chose a field, and so may drop it for a server that refuses it."""
        if field == answer_format.FIELD:  # a job drops it for all its candidates, or for none
            return False
        written = json.loads(item.request) | json.loads(self.task.extra_body or "{}")
        if field in request_body.LIMITS:
            return not self.task.max_tokens_given and request_body.limit_of(written) is None
        return field not in written

    def room(self, item: Item) -> int:
        """Returns the tokens to add to the item's limit if the model turns out to think."""
        return self._possible_room if self.is_default(item, "max_tokens") else 0

    def lacked_room(self, item: Item, kept: Reply) -> bool:
        """Tells whether a stored reply used up its limit on thinking, and would now get more."""
        has_no_answer = kept.cut_off and not answer_in(kept.text)
        return has_no_answer and not kept.had_room and self.room(item) > 0


def room_to_think(model: str, settings: EngineSettings) -> int:
    """Returns the tokens to add to a default limit for a model that is known to think."""
    if not thinking.thinks(model, settings):
        return 0
    return max(THINKING_ROOM, settings.thinking_tokens or 0)


def room_if_seen_thinking(model: str, setup: Setup) -> int:
    """Returns the tokens to add if an endpoint that is not known to think turns out to."""
    is_unknown = setup.settings.thinking is None and not room_to_think(model, setup.settings)
    return THINKING_ROOM if setup.endpoint and is_unknown else 0


def _room_for(task: Task, model: str, settings: EngineSettings) -> int:
    return 0 if task.max_tokens_given else room_to_think(model, settings)


def context_needed(task: Task, items: Sequence[Item], model: str, settings: EngineSettings) -> int:
    """Returns the context for the longest item and its answer, rounded up to a multiple of 256."""

    without_schema = task.in_free_text()  # the schema is no part of the prompt

    def tokens(item: Item) -> int:
        request = without_schema.request(item)
        prompt = len(msgspec.json.encode(request)) // BYTES_A_TOKEN
        return prompt + (request_body.limit_of(request) or 0)

    longest = max(map(tokens, task.sample(items))) + _room_for(task, model, settings)
    return math.ceil((longest + TEMPLATE_TOKENS) / 256) * 256
