"""Builds the tables of accuracy by class or field, and of the items on which models disagree.

These tables hold the user's own data.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from bench import wording
from bench.core.document import Section, Table
from bench.core.evaluation import EvaluationWithAnswers, MarkedReply, repeated_items
from bench.core.task import Item, Task
from bench.evaluate import accuracy_wording
from bench.evaluate.answer_list import (
    OUTCOME_NAMES,
    AnsweredItem,
    AnswerList,
    failed_parts,
    shortened,
)

MOST_ROWS, LONGEST_TEXT = 30, 300
Marks = dict[int, MarkedReply]
"""One model's answers by item number, without the items that failed."""


def sections(
    names: Sequence[str],
    evaluations: Sequence[EvaluationWithAnswers | None],
    limit: int,
    rows: int = MOST_ROWS,
) -> list[Section]:
    """Returns whichever of the two tables apply. `limit` caps disagreements, and `rows` classes."""
    tables = (breakdown(names, evaluations, rows), disagreements(names, evaluations, limit))
    return [section for section in tables if section]


def breakdown(
    names: Sequence[str],
    evaluations: Sequence[EvaluationWithAnswers | None],
    limit: int = MOST_ROWS,
) -> Section | None:
    """Returns each model's accuracy on the commonest classes or JSON fields.

    Returns None for a task that has neither.
    """
    known = [
        (name, evaluation)
        for name, evaluation in zip(names, evaluations, strict=True)
        if evaluation
    ]
    if not known:
        return None
    task, marks = known[0][1].evaluation.task, [_marks(evaluation) for _, evaluation in known]
    if task.scoring.scorer == "json":
        kind, tallies = "field", [Counter(_by_field(model_marks, marks)) for model_marks in marks]
    elif task.scoring.scorer in ("label", "refusal"):
        classes = _classes(_items(evaluations))
        kind, tallies = "class", [Counter(_by_class(model_marks, classes)) for model_marks in marks]
    else:
        return None
    sizes: Counter[str] = Counter()
    for tally in tallies:
        for (group, _), count in tally.items():
            sizes[group] += count
    rows = [
        [
            _short(group),
            *(_accuracy_cell(tally[group, True], tally[group, False]) for tally in tallies),
        ]
        for group in sorted(sizes, key=lambda group: (-sizes[group], group))[:limit]
    ]
    if not rows:
        return None
    return Section(
        title=f"Results by {kind}{_title_suffix(task)}",
        table=Table([kind.capitalize(), *(name for name, _ in known)], rows),
        footnote=f"The {limit} commonest of {len(sizes):,}." if len(sizes) > limit else "",
    )


def disagreements(
    names: Sequence[str], evaluations: Sequence[EvaluationWithAnswers | None], limit: int
) -> Section | None:
    """Returns the items that one model got right and another did not, in the file's order."""
    known = [
        (name, evaluation)
        for name, evaluation in zip(names, evaluations, strict=True)
        if evaluation
    ]
    if len(known) < 2:
        return None
    answers = AnswerList(*zip(*known, strict=True))
    if not (disputed := answers.views["disagreements"]):
        return None
    rows = [
        [*_item_cells(item), *map(_answer_cell, item.answers)]
        for item in map(answers.item, disputed[:limit])
    ]
    shown = f" The first {len(rows):,} are shown." if len(disputed) > limit else ""
    return Section(
        title=f"Where they disagree{_title_suffix(known[0][1].evaluation.task)}",
        table=Table(["Item", "Expected", *(name for name, _ in known)], rows),
        footnote=f"They disagree on {wording.count(len(disputed), 'item')}.{shown}",
    )


def _title_suffix(task: Task) -> str:
    kind = accuracy_wording.kind_of(bool(task.scoring.judge), task.is_smoke_test)
    return f" ({kind})" if kind else ""


def _marks(evaluation: EvaluationWithAnswers) -> Marks:
    repeats = repeated_items(evaluation)
    marked = (answer for answer in evaluation.answers if answer.mark.outcome != "failed")
    return {answer.number: answer for answer in marked if answer.number not in repeats}


def _items(evaluations: Sequence[EvaluationWithAnswers | None]) -> dict[int, Item]:
    return {
        item.number: item for evaluation in evaluations if evaluation for item in evaluation.items
    }


def _classes(items: dict[int, Item]) -> dict[int, str]:
    """Returns each item's class. Labels that differ only in case take the first spelling."""
    spellings: dict[str, str] = {}
    labels = ((number, item.expected[0].strip()) for number, item in items.items() if item.expected)
    return {number: spellings.setdefault(label.casefold(), label) for number, label in labels}


def _by_class(model_marks: Marks, classes: dict[int, str]) -> Iterator[tuple[str, bool]]:
    """Yields each answer's class, and whether it was correct."""
    return (
        (classes[number], answer.mark.outcome == "correct")
        for number, answer in model_marks.items()
        if number in classes
    )


def _by_field(model_marks: Marks, all_marks: Sequence[Marks]) -> Iterator[tuple[str, bool]]:
    """Yields each field of each answer, and whether it was right.

    An answer that could not be read has every field wrong.
    """
    for number, answer in model_marks.items():
        fields = {
            name for marks in all_marks if number in marks for name in marks[number].mark.parts
        }
        yield from ((name, answer.mark.parts.get(name, False)) for name in fields)


def _accuracy_cell(right: int, wrong: int) -> str:
    total = right + wrong
    if not total:
        return wording.UNKNOWN
    return f"{accuracy_wording.percent(right / total)} ({right:,} of {total:,})"


def _short(text: str) -> str:
    return shortened(text, LONGEST_TEXT)


def _item_cells(item: AnsweredItem) -> tuple[str, str]:
    if not (item.input or item.expected):
        return str(item.number), wording.UNKNOWN
    return f"{item.number}: {_short(item.input)}", _short(item.expected)


def _answer_cell(answer: MarkedReply | None) -> str:
    if answer is None or answer.mark.outcome == "failed":
        return "No mark"
    mark = OUTCOME_NAMES[answer.mark.outcome]
    if failed := failed_parts(answer.mark):
        mark += f" ({wording.some_names(failed, 5)})"
    return ": ".join(filter(None, (mark, _short(answer.reply.text))))
