"""Results by class or field, and the items on which models disagree. These hold the user's data."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from bench import wording
from bench.core.document import Section, Table
from bench.core.evaluation import EvaluationWithAnswers, MarkedReply, MarkOutcome
from bench.core.task import Item, Task
from bench.evaluate import accuracy_wording as words

MOST_ROWS, LONGEST_TEXT = 30, 300
SAID: dict[MarkOutcome, str] = {
    "correct": "Correct",
    "wrong": "Wrong",
    "unreadable": "Unreadable",
    "cut_off": "Cut off",
    "failed": "Failed",
}
Marks = dict[int, MarkedReply]
"""By item number, without the items that failed."""


def sections(
    names: Sequence[str],
    wholes: Sequence[EvaluationWithAnswers | None],
    limit: int,
    rows: int = MOST_ROWS,
) -> list[Section]:
    found = (breakdown(names, wholes, rows), disagreements(names, wholes, limit))
    return [section for section in found if section]


def breakdown(
    names: Sequence[str], wholes: Sequence[EvaluationWithAnswers | None], limit: int = MOST_ROWS
) -> Section | None:
    """The commonest classes or fields. None for a task that has neither."""
    known = [(name, whole) for name, whole in zip(names, wholes, strict=True) if whole]
    if not known:
        return None
    task, marks = known[0][1].evaluation.task, [_marks(whole) for _, whole in known]
    if task.scoring.scorer == "json":
        kind, tallies = "field", [Counter(_by_field(own, marks)) for own in marks]
    elif task.scoring.scorer in ("label", "refusal"):
        classes = _classes(_items(wholes))
        kind, tallies = "class", [Counter(_by_class(own, classes)) for own in marks]
    else:
        return None
    sizes: Counter[str] = Counter()
    for (group, _), count in (entry for tally in tallies for entry in tally.items()):
        sizes[group] += count
    rows = [
        [_short(group), *(_share(tally[group, True], tally[group, False]) for tally in tallies)]
        for group in sorted(sizes, key=lambda group: (-sizes[group], group))[:limit]
    ]
    if not rows:
        return None
    return Section(
        title=f"Results by {kind}{_standing(task)}",
        table=Table([kind.capitalize(), *(name for name, _ in known)], rows),
        footnote=f"The {limit} commonest of {len(sizes):,}." if len(sizes) > limit else "",
    )


def disagreements(
    names: Sequence[str], wholes: Sequence[EvaluationWithAnswers | None], limit: int
) -> Section | None:
    """Items that one got right and another did not, in the file's order."""
    known = [(name, whole) for name, whole in zip(names, wholes, strict=True) if whole]
    marks, items = [_marks(whole) for _, whole in known], _items(wholes)
    split = [
        number
        for number in sorted({number for own in marks for number in own})
        if len({own[number].mark.outcome == "correct" for own in marks if number in own}) == 2
    ]
    if not split:
        return None
    rows = [
        [*_asked(number, items.get(number)), *(_answered(own.get(number)) for own in marks)]
        for number in split[:limit]
    ]
    shown = f" The first {len(rows):,} are shown." if len(split) > limit else ""
    return Section(
        title=f"Where they disagree{_standing(known[0][1].evaluation.task)}",
        table=Table(["Item", "Expected", *(name for name, _ in known)], rows),
        footnote=f"They disagree on {wording.count(len(split), 'item')}.{shown}",
    )


def _standing(task: Task) -> str:
    kind = words.kind_of(bool(task.scoring.judge), task.is_smoke_test)
    return f" ({kind})" if kind else ""


def _marks(whole: EvaluationWithAnswers) -> Marks:
    return {one.number: one for one in whole.answers if one.mark.outcome != "failed"}


def _items(wholes: Sequence[EvaluationWithAnswers | None]) -> dict[int, Item]:
    return {item.number: item for whole in wholes if whole for item in whole.items}


def _classes(items: dict[int, Item]) -> dict[int, str]:
    """Labels that differ only in case are one class, under the first spelling."""
    spelt: dict[str, str] = {}
    labels = ((number, item.expected[0].strip()) for number, item in items.items() if item.expected)
    return {number: spelt.setdefault(label.casefold(), label) for number, label in labels}


def _by_class(own: Marks, classes: dict[int, str]) -> Iterator[tuple[str, bool]]:
    return ((classes[n], one.mark.outcome == "correct") for n, one in own.items() if n in classes)


def _by_field(own: Marks, everyone: Sequence[Marks]) -> Iterator[tuple[str, bool]]:
    """An answer that could not be read has every field wrong."""
    for number, one in own.items():
        fields = {
            name for marks in everyone if number in marks for name in marks[number].mark.parts
        }
        yield from ((name, one.mark.parts.get(name, False)) for name in fields)


def _share(right: int, wrong: int) -> str:
    total = right + wrong
    return f"{words.percent(right / total)} ({right:,} of {total:,})" if total else wording.UNKNOWN


def _short(text: str) -> str:
    """Both ends, since a question's point and an answer's result often come last."""
    text, half = text.strip(), LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else f"{text[:half]} … {text[-half:]}"


def _asked(number: int, item: Item | None) -> tuple[str, str]:
    if item is None:
        return str(number), wording.UNKNOWN
    messages = json.loads(item.request).get("messages", [])
    content = next((x.get("content") for x in reversed(messages) if x.get("role") == "user"), "")
    if isinstance(content, list):
        content = " ".join(map(_part, content))
    return f"{number}: {_short(content or '')}", _short(" | ".join(item.expected))


def _part(part: object) -> str:
    if not isinstance(part, dict):
        return str(part)
    return f"[{part.get('type')}]" if part.get("text") is None else str(part["text"])


def _answered(one: MarkedReply | None) -> str:
    if one is None:
        return "No mark"
    return ": ".join(filter(None, (SAID[one.mark.outcome], _short(one.reply.text))))
