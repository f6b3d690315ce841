"""Works out from a file's content which evaluation tool wrote it, and reads it."""

import re
from dataclasses import dataclass, field

from bench.core.errors import InputError
from bench.formats.logs import harness, inspect_ai
from bench.formats.logs.log import Log
from bench.formats.text import decode, json_items, looks_like_json

TOOLS = f"{harness.TOOL} or {inspect_ai.TOOL}"
_HINT = re.compile(rb'"(doc_id|eval|n-shot)"\s*:')
"""A quick check for these tools' keys, so that a large file of another kind is not parsed twice."""


@dataclass
class LogFile:
    """What one file holds: logs of items, or the summary of a run of lm-evaluation-harness."""

    logs: list[Log] = field(default_factory=list)
    summary: harness.Summary | None = None


def read_logs(name: str, data: bytes) -> LogFile | None:
    """Reads an evaluation tool's file, or returns None if the file is of another kind."""
    try:
        if data.startswith(b"PK\x03\x04"):
            log = inspect_ai.read_archive(name, data)
            return LogFile([log]) if log else None
        if _HINT.search(data) or _HINT.search(data[:4096].replace(b"\0", b"")):  # or UTF-16
            return _from_json(name, decode(name, data))
    except KeyError as error:
        raise InputError(f"{name}: the field {error} is missing.") from error
    except (TypeError, ValueError, AttributeError, OverflowError, IndexError) as error:
        raise InputError(f"{name} does not hold what its tool writes ({error}).") from error
    return None


def _from_json(name: str, text: str) -> LogFile | None:
    values = [value for _, value in json_items(name, text)] if looks_like_json(text) else []
    first = next(iter(values), None)
    if harness.is_sample(first):
        return LogFile(harness.read(name, values))
    if harness.is_results(first):
        return LogFile(summary=harness.summary_of(values[0]))
    if inspect_ai.is_log(first):
        return LogFile([inspect_ai.read(name, values[0], values[0].get("samples") or ())])
    return None
