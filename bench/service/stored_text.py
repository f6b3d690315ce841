"""Indexes the users' text in a store, and finds which uploads are copies of one another.

One file can be stored many times: as it was uploaded, as a task's items for each choice of columns,
and as prompts for each instruction. Nothing records that, so copies are found by their lines.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from sqlite_utils import Database

from bench.core.errors import InputError
from bench.core.task import Item
from bench.core.workload import Prompt, Upload, Workload
from bench.formats.task_columns import Columns
from bench.formats.tasks import read_task
from bench.service.task_choice import FILE, TaskChoice
from bench.store import erasure

SHARED_ROWS = 0.1
"""Two texts are copies if they share this many distinctive lines for each row of the shorter."""


class _Request(msgspec.Struct):
    messages: list[dict[str, Any]] = []


class Text(NamedTuple):
    """The lines of one upload, by which its copies are recognised."""

    rows: int
    distinctive: frozenset[str]
    """The lines that only one row has. That leaves out instructions and greetings."""
    repeated: frozenset[str]

    def is_copy_of(self, other: "Text") -> bool:
        shared = len(self.distinctive & other.distinctive)
        return shared > 0 and shared >= SHARED_ROWS * min(self.rows, other.rows)

    def contains(self, passage: str) -> bool:
        return all(line in self.repeated or line in self.distinctive for line in _lines([passage]))


class TaskFile(NamedTuple):
    """A task's file as it was uploaded on a page."""

    name: str
    readings: frozenset[str]
    """The digests of the items that the file gives, one for each choice of columns."""


class StoredText:
    """Everything in the `uploads` table, by kind and then by digest."""

    def __init__(self, db: Database) -> None:
        self.texts: dict[str, Text] = {}
        self.files: dict[str, TaskFile] = {}
        self.choices: dict[str, TaskChoice] = {}
        self.workloads: dict[str, Workload] = {}
        self.first_prompts: dict[str, Prompt] = {}
        files = []
        for digest in erasure.list_uploads(db):
            kind = digest.rpartition("-")[0]
            if kind == FILE:
                files.append(digest)
            elif kind == "task" and (choice := erasure.read_upload(db, digest, TaskChoice)):
                self.choices[digest] = choice
            elif kind == "workload" and (workload := erasure.read_upload(db, digest, Workload)):
                self.workloads[digest] = workload
            elif kind == "items":
                items = erasure.read_upload(db, digest, tuple[Item, ...]) or ()
                self.texts[digest] = _text(_request_lines(item.request) for item in items)
            elif not kind:
                self._add_upload(digest, erasure.read_upload(db, digest, Upload) or Upload())
        for digest in files:
            self._add_file(digest, *erasure.read_upload(db, digest, tuple[str, bytes]) or ("", b""))

    def _add_upload(self, digest: str, upload: Upload) -> None:
        rows = [_lines(message.content for message in prompt.messages) for prompt in upload.prompts]
        if upload.original and upload.original.requests:  # these also hold any images
            written = map(_request_lines, upload.original.requests)
            rows = [plain | more for plain, more in zip(rows, written, strict=False)]
        self.texts[digest] = _text(rows)
        if upload.prompts:
            self.first_prompts[digest] = upload.prompts[0]

    def _add_file(self, digest: str, name: str, data: bytes) -> None:
        chosen = (choice.columns for choice in self.choices.values() if choice.source == digest)
        readings: dict[str, Text] = {}
        for columns in {Columns(), *chosen}:
            with suppress(InputError):
                read = read_task(name, data, columns)
                readings[read.task.digest] = _text(
                    _request_lines(item.request) for item in read.items
                )
        self.files[digest] = TaskFile(name, frozenset(readings))
        rows = max((text.rows for text in readings.values()), default=0)
        lines = frozenset(line for text in readings.values() for line in text.distinctive)
        self.texts[digest] = Text(rows, lines, frozenset())

    def copies_of(self, digests: Iterable[str]) -> set[str]:
        """Returns the digests of all stored copies of these uploads, including themselves."""
        asked = set(digests)
        copies = self._alike(asked)
        copies |= {digest for digest, file in self.files.items() if file.readings & asked}
        # A file leads on to what was read from its other columns.
        return copies | self._alike(copies & self.files.keys())

    def _alike(self, digests: set[str]) -> set[str]:
        stored = digests & self.texts.keys()
        return stored | {
            digest
            for digest, text in self.texts.items()
            if any(text.is_copy_of(self.texts[other]) for other in stored)
        }


def _text(rows: Iterable[frozenset[str]]) -> Text:
    distinct = set(rows)
    counts = Counter(line for row in distinct for line in row)
    once = frozenset(line for line, count in counts.items() if count == 1)
    return Text(len(distinct), once, frozenset(counts.keys() - once))


def _lines(passages: Iterable[str]) -> frozenset[str]:
    return frozenset(line.strip() for text in passages for line in text.splitlines()) - {""}


def _request_lines(request: str) -> frozenset[str]:
    try:
        return _lines(_contents(msgspec.json.decode(request, type=_Request).messages))
    except msgspec.DecodeError:  # a bundle can hold anything, and must not block every deletion
        return _lines([request])


def _contents(messages: Iterable[dict[str, Any]]) -> Iterator[str]:
    for message in messages:
        content = message.get("content") or ""
        for part in content if isinstance(content, list) else [content]:
            yield str(part.get("text", part) if isinstance(part, dict) else part)
