"""The type of everything that Sizeup says beside an answer: a note, with a code and a severity.

A rule finds notes and fills in their values. Each feature declares its kinds of note in one module,
with the sentence for each. Logic looks at a note's type and values, and never at its text.
"""

from abc import abstractmethod
from collections.abc import Iterable
from enum import IntEnum
from typing import ClassVar

from msgspec import Struct


class Severity(IntEnum):
    """How much a note bears on the answer. Greater is more severe."""

    LOW = 1
    """It explains a figure, and gives no reason to distrust it."""
    MEDIUM = 2
    """A figure may be off, which could change a close call."""
    HIGH = 3
    """The answer itself may be wrong. The user should not act on it without reading this."""


class Note(Struct, frozen=True):
    """One thing to tell the user. A subclass is a kind of note, and its fields are the values.

    For example:

        class HostsDiffer(Note, frozen=True):
            code, severity = "hosts_differ", Severity.MEDIUM
            hosts: tuple[str, ...]

            def text(self) -> str:
                return f"They were measured on {wording.listed(self.hosts)}."
    """

    code: ClassVar[str]
    """Names the kind of note in JSON. Scripts rely on it, so it never changes."""
    severity: ClassVar[Severity]

    @abstractmethod
    def text(self) -> str:
        """Words the note for the user."""

    def to_dict(self) -> dict[str, str]:
        return {"code": self.code, "severity": self.severity.name.lower(), "text": self.text()}


def texts(notes: Iterable[Note]) -> list[str]:
    return [note.text() for note in notes]


def without_repeats(notes: Iterable[Note]) -> list[Note]:
    """Keeps the first of any notes that are of one kind and have the same values."""
    unique: list[Note] = []
    for note in notes:  # by equality, since a note's values need not be hashable
        if note not in unique:
            unique.append(note)
    return unique
