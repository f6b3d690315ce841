"""Defines an accuracy task: items with known right answers, and how they are asked and marked."""

import hashlib
import json
import random
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bench.core import answer_format, request_body
from bench.core.endpoint_access import EndpointAccess
from bench.core.errors import InputError, check_range
from bench.core.workload import MAX_TOKENS

Scorer = Literal["label", "exact", "number", "contains", "json", "judge", "refusal", "imported"]
JUDGED: tuple[Scorer, ...] = ("judge", "refusal")
MAX_ITEMS = 200_000
MAX_INSTRUCTION = 50_000


class Item(Struct, frozen=True, array_like=True):
    """One request of a task, with its right answers."""

    number: int
    """Its place in the file, from 1. Candidates are paired by it."""
    request: str
    """The body as written, in JSON, with `messages` and without the model's name."""
    expected: tuple[str, ...]
    """The right answer, and any others that are as good. For `contains`, all that must appear."""


class Judge(Struct, frozen=True, omit_defaults=True):
    """The model that marks answers, and how to reach it."""

    model: str
    endpoint: str
    api_key_env: str | None = None
    access: EndpointAccess = EndpointAccess()

    def without_access(self) -> "Judge":
        """Returns the same judge without the names of any of the user's variables or files."""
        return Judge(self.model, self.endpoint)


class Scoring(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How answers are marked. It is no part of a request, so changing it needs no new answers."""

    scorer: Scorer
    labels: tuple[str, ...] = ()
    """The labels of the whole file, even if only a sample is asked."""
    schema: str = ""
    """A JSON Schema that an answer must meet."""
    rubric: str = ""
    judge: Judge | None = None


class Task(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Describes a task, without its items, so that a job's order can hold it.

    The items are stored apart, under `digest`.
    """

    name: str
    digest: str
    """The digest of all the file's items, whatever the limit."""
    size: int
    scoring: Scoring
    instruction: str = ""
    """It opens the first user message, since some models refuse a system message."""
    response_schema: str = ""
    """The JSON Schema that the server is asked to hold answers to. It is empty for free text."""
    max_tokens: int = 1024
    """The limit on the answer to an item that sets none of its own."""
    max_tokens_given: bool = False
    """Whether the user set `max_tokens`. If so, a model that thinks gets no more."""
    extra_body: str = ""
    limit: int | None = None
    seed: int = 0
    input_column: str | None = None
    expected_column: str | None = None
    """The columns as the user named them, where the file alone would not give them."""
    notes: tuple[str, ...] = ()
    """Sentences on how the file was read."""
    is_smoke_test: bool = False
    stated_key: str = ""
    """Stands for `key` where the fields cannot give it: after an import, or with texts removed."""

    def __post_init__(self) -> None:
        check_range("The number of items", self.size, 1, MAX_ITEMS)
        check_range("The limit", self.limit, 1, 10**9)
        check_range("The seed", self.seed, 0, 2**32)
        check_range("The longest answer in tokens", self.max_tokens, 1, MAX_TOKENS)
        if len(self.instruction) > MAX_INSTRUCTION:
            raise InputError(f"The instruction is over {MAX_INSTRUCTION:,} characters.")

    @property
    def count(self) -> int:
        """How many items are asked."""
        return min(self.size, self.limit or self.size)

    @property
    def key(self) -> str:
        """A digest that is the same for any two tasks whose marks can be compared item by item."""
        if self.stated_key:
            return self.stated_key
        judge = self.scoring.judge
        scoring = replace(self.scoring, judge=judge.without_access() if judge else None)
        limit = (self.max_tokens, self.max_tokens_given)
        parts = (self.digest, scoring, self.instruction, limit, self.extra_body)
        # Stored keys of tasks in free text must not change.
        return _digest((*parts, self.response_schema) if self.response_schema else parts)

    @property
    def prompts_key(self) -> str:
        """A digest that is the same for any two tasks that send the same prompts and sampling."""
        return _digest((self.digest, self.instruction, self.extra_body))

    def in_free_text(self) -> "Task":
        """Returns the same task without structured output."""
        return replace(self, response_schema="", stated_key="") if self.response_schema else self

    def sample(self, items: Sequence[Item]) -> list[Item]:
        """Returns the items to ask, shuffled by the seed.

        So any first part of them is a fair sample, and a higher limit only adds items.
        """
        shuffled = list(items)
        random.Random(self.seed).shuffle(shuffled)
        return shuffled[: self.count]

    def request(self, item: Item) -> dict[str, Any]:
        """Returns the body that is sent for an item, except for the model's name and thinking."""
        written: dict[str, Any] = json.loads(item.request)
        user_message = next(
            (message for message in written["messages"] if message["role"] == "user"), None
        )
        if self.instruction and user_message and isinstance(user_message["content"], list):
            user_message["content"].insert(0, {"type": "text", "text": self.instruction})
        elif self.instruction and user_message:
            user_message["content"] = f"{self.instruction}\n\n{user_message['content']}"
        defaults: dict[str, Any] = {"temperature": 0}
        if request_body.limit_of(written) is None:
            defaults["max_tokens"] = self.max_tokens
        if self.response_schema:
            written |= answer_format.request_field(self.response_schema)
        return request_body.merged(defaults | written, json.loads(self.extra_body or "{}"))


def digest_of(items: Sequence[Item]) -> str:
    """Returns the key under which these items are stored."""
    return f"items-{_digest(items)}"


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
