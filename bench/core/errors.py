"""Errors whose message is meant for the user: it names the cause and the next step."""


class SizeupError(Exception):
    """Shown as a message, never as a traceback."""


class InputError(SizeupError):
    """A value or file from the user cannot be used."""


class TooBigError(InputError):
    """A model does not fit in the memory of the hardware that was named."""

    def __init__(self, problem: str, remedies: str = "") -> None:
        super().__init__(f"{problem} {remedies}".strip())
        self.remedies = remedies


class EngineError(SizeupError):
    """The engine or endpoint could not do what was asked."""


class EngineDiedError(EngineError):
    """The engine went away for no reason that would hold again, so a restart may help."""


class EngineHungError(EngineError):
    """The engine is running, but gives no tokens."""


class HostLostError(SizeupError):
    """A cluster's host went away, which says nothing about the work that it had."""


class StoreError(SizeupError):
    """The store cannot be read or written."""


class CancelledError(SizeupError):
    """The user cancelled the job."""


def check_range(name: str, value: float | None, low: float, high: float) -> None:
    """Refuse a value outside [low, high]. None stands for "not set" and passes."""
    if value is None:
        return
    if not low <= value <= high:  # as NaN never is
        raise InputError(f"{name} must be between {low:,.12g} and {high:,.12g}, not {value}.")


def printable(text: str) -> str:
    """A server's or a file's text must not reach the terminal as control codes."""
    return "".join(char for char in text if char.isprintable() or char == "\n")
