"""Makes commands start sooner. Most of a short command's time goes on imports."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 200_000


def import_sqlite_utils_without_pandas() -> None:
    """Saves about half a second.

    sqlite-utils imports pandas if it can, only so as to store pandas' timestamps, which Sizeup
    never gives it. pandas is hidden just for that moment, so anything else can still import it.
    """
    if "pandas" in sys.modules:
        return
    sys.modules["pandas"] = None  # type: ignore[assignment]  # None makes its import fail
    try:
        import sqlite_utils  # noqa: F401
    finally:
        del sys.modules["pandas"]


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Spares a short command the collections that walk every imported module and free nothing.

    A benchmark must not use it, as each rare collection is a long pause.
    """
    usual = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS, *usual[1:])
    atexit.register(gc.freeze)  # Python's own last collections then skip those modules too
    try:
        yield
    finally:
        gc.set_threshold(*usual)
