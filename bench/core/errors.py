"""Defines the errors that are shown to users. Each message names the cause and the next step."""

import re

_ODD_SPACE = re.compile(r"[^\S\n]|\u200b")


class SizeupError(Exception):
    """The base of the errors that are shown as a message, never as a traceback."""


class InputError(SizeupError):
    """A value or file from the user cannot be used."""


class TooBigError(InputError):
    """A model does not fit in the memory of the hardware that was named."""

    def __init__(self, problem: str, remedies: str = "") -> None:
        super().__init__(f"{problem} {remedies}".strip())
        self.remedies = remedies


class TooLongError(InputError):
    """A workload has a request that is longer than the model's context."""


class ThinkingLengthError(InputError):
    """A model thinks, and nobody has measured or given how long."""


class EngineError(SizeupError):
    """The engine or endpoint could not do what was asked."""


class EngineDiedError(EngineError):
    """The engine exited for a reason that need not recur, so a restart may help."""


class EngineHungError(EngineError):
    """The engine is running, but gives no tokens."""


class HostLostError(SizeupError):
    """A cluster's host disappeared. Its work is not at fault, and may succeed on another."""


class StoreError(SizeupError):
    """The store cannot be read or written."""


class CancelledError(SizeupError):
    """The user cancelled the job."""


def check_range(name: str, value: float | None, low: float, high: float) -> None:
    """Raises `InputError` for a value outside [low, high]. None means "not set", and passes."""
    if value is None:
        return
    if not low <= value <= high:  # written this way so that NaN fails too
        raise InputError(f"{name} must be between {low:,.12g} and {high:,.12g}, not {value}.")


def printable(text: str) -> str:
    """Removes control characters, so that a server's or file's text cannot drive the terminal.

    Any whitespace but a newline becomes a plain space, so that words stay apart. The zero-width
    joiners stay, because Persian and emoji are spelt with them.
    """
    spaced = _ODD_SPACE.sub(" ", text.replace("\r\n", "\n"))
    return "".join(char for char in spaced if char.isprintable() or char in "\n\u200c\u200d")
