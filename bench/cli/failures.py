"""Gives each way in which a command can fail its message and its exit status.

Python and Typer exit 1 for every kind of failure, but CI reads that status as a regression.
"""

import os
import sys
import traceback
from contextlib import suppress

import typer

from bench.core.errors import CancelledError, SizeupError, printable

BAD_INPUT = 2
INTERNAL_ERROR = 70
"""EX_SOFTWARE in sysexits.h."""
CANCELLED = 130
BROKEN_PIPE = 141
"""What a shell reports for SIGPIPE."""


def report(error: BaseException) -> int:
    """Tells the user what went wrong, and returns the exit status."""
    if isinstance(error, SizeupError):
        _say(f"Error: {error}")
        return CANCELLED if isinstance(error, CancelledError) else BAD_INPUT
    if isinstance(error, BrokenPipeError):
        # Python flushes its output once more as it exits, which would fail in the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    if isinstance(error, typer.Abort):
        # Typer also turns any stray EOFError into an Abort. A prompt's own has no cause.
        return report(error.__cause__) if error.__cause__ else CANCELLED
    _say(
        f"Error: Sizeup met an internal error ({type(error).__name__}: {error}). This is a bug, "
        f"and says nothing about your models. {_saved_traceback(error)}"
    )
    return INTERNAL_ERROR


def status_of(ending: SystemExit) -> int | str | None:
    """Returns the exit status, which is 1 only if a command chose that by raising `typer.Exit`."""
    handled = ending.__context__
    if ending.code != 1 or isinstance(handled, typer.Exit):
        return ending.code
    return report(handled) if isinstance(handled, typer.Abort | BrokenPipeError) else BAD_INPUT


def _saved_traceback(error: BaseException) -> str:
    """Saves the traceback and says where, or gives it whole if it cannot be saved."""
    import tempfile  # slow to import

    text = "".join(traceback.format_exception(error))
    try:
        with tempfile.NamedTemporaryFile(prefix="sizeup-", suffix=".log", delete=False) as file:
            file.write(text.encode(errors="replace"))
    except OSError:
        return f"\n{text}"
    return f"The traceback is in {file.name}"


def _say(text: str) -> None:
    with suppress(OSError):  # the status must survive a closed stderr
        print(printable(text), file=sys.stderr)
