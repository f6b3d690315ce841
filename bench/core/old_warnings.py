"""Brings the warnings that earlier releases stored with a run up to date."""

import re
from collections.abc import Iterable

_RETIRED = (
    "This model thinks before answering, and no tokens are added",
    "This GPU cannot compute in FP8",
    "This machine's nvcc is too old",
    "Some servers, such as vLLM 0.26, fail a request",
    "The GPU's temperature had not settled",
    "It was interrupted, and went on from its last step",
)
"""How each warning that is no longer given begins."""
TRACE_BY_ITS_AVERAGE = (
    "Capacity is the trace's average rate, so give your traffic as an average too."
)
"""This marked a curve of 0.2.0 whose rates are a trace's average, and not its peak."""
_FLAG = re.compile(r" \(--(as-written|natural-stop)\)")


def still_current(warnings: Iterable[str]) -> list[str]:
    """Drops retired warnings, and takes out command-line flags, since a page may show the rest."""
    return [_FLAG.sub("", text) for text in warnings if not text.startswith(_RETIRED)]
