"""Says what tells apart the rows of a list that would otherwise look the same."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from os.path import commonprefix

DIFFERS_BY = "Differs by"
"""The header of a list's column for `what_differs`."""
LONGEST_VALUE = 44
Settings = Mapping[str, str | None]
"""A row's settings by their names, such as {"token limit": "64"}. None is unknown or not set."""


def what_differs(groups: Sequence[Hashable], settings: Sequence[Settings]) -> list[str]:
    """Words, for each row, those of its settings that are not the same throughout its group.

    For example, "scorer: exact; token limit: 64". A row that is alone in its group gets "".
    """
    rows = [{name: " ".join((text or "").split()) for name, text in x.items()} for x in settings]
    values: dict[tuple[Hashable, str], set[str]] = defaultdict(set)
    for group, row in zip(groups, rows, strict=True):
        for name, value in row.items():
            values[group, name].add(value)
    return [
        "; ".join(
            f"{name}: {_excerpt(value, values[group, name] - {value})}"
            for name, value in row.items()
            if value and len(values[group, name]) > 1
        )
        for group, row in zip(groups, rows, strict=True)
    ]


def _excerpt(text: str, others: Collection[str]) -> str:
    """Shortens long text to the part where it departs from the other text that is most like it."""
    if len(text) <= LONGEST_VALUE:
        return text
    shared = max(len(commonprefix([text, other])) for other in others)  # noqa: RUF071
    start = max(0, min(shared - LONGEST_VALUE // 3, len(text) - LONGEST_VALUE))
    if start:
        start = text.find(" ", start, shared) + 1 or start
    end = start + LONGEST_VALUE
    opening, closing = ("“…", "…”") if text.startswith("“") else ("…", "…")
    return f"{opening if start else ''}{text[start:end]}{closing if end < len(text) else ''}"
