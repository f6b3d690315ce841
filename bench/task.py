"""A task: items with known right answers, how they are asked, and how the answers are marked."""

import hashlib
import json
import random
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bench import body
from bench.access import EndpointAccess
from bench.errors import InputError, check_range
from bench.workload import MAX_TOKENS

Scorer = Literal["label", "exact", "number", "contains", "json", "judge", "refusal", "imported"]
JUDGED: tuple[Scorer, ...] = ("judge", "refusal")
MAX_ITEMS = 200_000
MAX_INSTRUCTION = 50_000


class Item(Struct, frozen=True, array_like=True):
    number: int
    """Its place in the file, from 1. Candidates are paired by it."""
    request: str
    """The body as written, in JSON, with `messages` and without the model's name."""
    expected: tuple[str, ...]
    """The right answer, and any others that are as good. For `contains`, all that must appear."""


class Judge(Struct, frozen=True, omit_defaults=True):
    model: str
    endpoint: str
    api_key_env: str | None = None
    access: EndpointAccess = EndpointAccess()

    def without_access(self) -> "Judge":
        """Gives the same judge without the names of any of the user's variables or files."""
        return Judge(self.model, self.endpoint)


class Scoring(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It never changes a request, so another one needs no new answers."""

    scorer: Scorer
    labels: tuple[str, ...] = ()
    """Those of the whole file, also where only a sample is asked."""
    schema: str = ""
    """A JSON Schema that an answer must meet."""
    rubric: str = ""
    judge: Judge | None = None


class Task(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Small enough for an order. Its items are kept apart, under `digest`."""

    name: str
    digest: str
    """Of all the file's items, whatever the limit."""
    size: int
    scoring: Scoring
    instruction: str = ""
    """It opens the first user message, since some models refuse a system message."""
    max_tokens: int = 1024
    """For an item that sets no limit of its own."""
    max_tokens_given: bool = False
    """By the user, so that a model that thinks gets no more."""
    extra_body: str = ""
    limit: int | None = None
    seed: int = 0
    input_column: str | None = None
    expected_column: str | None = None
    """As the user named them, where the file alone would not give them."""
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
        """The same for any two whose marks can be compared, item by item."""
        if self.stated_key:
            return self.stated_key
        judge = self.scoring.judge
        scoring = replace(self.scoring, judge=judge and judge.without_access())
        limit = (self.max_tokens, self.max_tokens_given)
        return _digest((self.digest, scoring, self.instruction, limit, self.extra_body))

    def sample(self, items: Sequence[Item]) -> list[Item]:
        """In a seeded order, so that any first part is a fair sample and a higher limit adds."""
        shuffled = list(items)
        random.Random(self.seed).shuffle(shuffled)
        return shuffled[: self.count]

    def request(self, item: Item) -> dict[str, Any]:
        """Exactly what is sent, but for the model's name and its thinking."""
        written: dict[str, Any] = json.loads(item.request)
        first = next((x for x in written["messages"] if x["role"] == "user"), None)
        if self.instruction and first and isinstance(first["content"], list):
            first["content"].insert(0, {"type": "text", "text": self.instruction})
        elif self.instruction and first:
            first["content"] = f"{self.instruction}\n\n{first['content']}"
        usual: dict[str, Any] = {"temperature": 0}
        if body.limit_of(written) is None:
            usual["max_tokens"] = self.max_tokens
        return body.merged(usual | written, json.loads(self.extra_body or "{}"))


def digest_of(items: Sequence[Item]) -> str:
    return f"items-{_digest(items)}"


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
