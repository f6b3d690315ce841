"""Limits the time that jsonschema spends on a schema's regular expressions.

jsonschema matches with `re`, which can take hours over a pattern such as `^([a-z]+ ?)+$` and
cannot be stopped. The `regex` library reads the same patterns, avoids most of that backtracking,
and takes a time limit. jsonschema has no setting for this, and uses patterns in four keywords, so
its modules are given a stand-in for `re`. Outside `time_limit` the stand-in changes nothing.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import regex
from jsonschema import _keywords, _legacy_keywords, _utils

from bench.core.errors import InputError, printable
from bench.scoring.text import brief

_seconds_left: ContextVar[float] = ContextVar("seconds_left")


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Makes validation raise `TimeoutError` once matching has used so much CPU time in all."""
    token = _seconds_left.set(seconds)
    try:
        yield
    finally:
        _seconds_left.reset(token)


class _LimitedRe:
    def __getattr__(self, name: str) -> Any:
        return getattr(re, name)

    def search(self, pattern: str, text: str) -> Any:
        seconds = _seconds_left.get(None)
        if seconds is None:
            return re.search(pattern, text)
        if seconds <= 0:
            raise TimeoutError
        started = time.thread_time()
        try:
            return regex.search(pattern, text, timeout=seconds)
        except regex.error as error:  # old drafts do not check the keys of patternProperties
            raise InputError(
                f"The schema's pattern {printable(brief(pattern))} is not valid: {error}."
            ) from None
        finally:
            _seconds_left.set(seconds - (time.thread_time() - started))


for _module in (_keywords, _legacy_keywords, _utils):
    _module.re = _LimitedRe()
