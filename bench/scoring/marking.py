"""Marks one answer, by any scorer that needs no judge."""

import json
from collections.abc import Callable, Sequence

from bench.core.errors import InputError, printable
from bench.core.evaluation import Mark, Reply
from bench.core.task import JUDGED, Item, Scoring
from bench.scoring import choices, facts, fields, judging, labels, numbers
from bench.scoring.label_names import LabelNames
from bench.scoring.labels import labels_of
from bench.scoring.text import (
    answer_in,
    before_a_next_example,
    brief,
    essence,
    stated,
    unfenced,
    words,
)

_CUT_OFF = Mark("cut_off", "cut off before a clear answer")
_TOO_SLOW = Mark("failed", "A pattern in the schema took too long to check. Simplify the pattern.")


def mark(scoring: Scoring, item: Item, reply: Reply) -> Mark:
    """Marks a reply to an item. One that was cut off before a clear answer is marked as cut off."""
    if reply.error:
        return Mark("failed", brief(reply.error))
    answer = answer_in(reply.text)
    result = Mark("unreadable", "no answer")
    if answer:
        result = _SCORERS[scoring.scorer](scoring, item, answer, reply.cut_off)
    return _CUT_OFF if reply.cut_off and result.outcome == "unreadable" else result


def check(scoring: Scoring, items: Sequence[Item]) -> None:
    """Refuses, before anything is asked, a scorer or an item that could not be marked."""
    if scoring.scorer == "imported":
        raise InputError("Imported marks cannot be made again. Choose another scorer.")
    if scoring.scorer in JUDGED and not scoring.judge:
        raise InputError(f"The {scoring.scorer} scorer needs a judge: a model and its endpoint.")
    if scoring.scorer == "judge" and not scoring.rubric.strip():
        raise InputError("The judge scorer needs a rubric that says what a correct answer is.")
    if scoring.scorer == "label" and not scoring.labels:
        raise InputError("The label scorer needs a set of labels.")
    if scoring.schema and scoring.scorer != "json":
        raise InputError(f"A schema goes with the json scorer, not with {scoring.scorer}.")
    if scoring.schema:
        from bench.scoring import schemas  # slow to import

        schemas.check(scoring.schema)
    checked: set[str] = set()
    for item in items:
        if not _expected(item) and not (scoring.scorer == "judge" or scoring.schema):
            raise InputError(f"Row {item.number:,} has no expected answer.")
        for expected in _expected(item):
            if expected not in checked and (wanted := _what_it_should_be(scoring, expected)):
                raise InputError(
                    f'Row {item.number:,} expects "{printable(brief(expected, 60))}", which is '
                    f"not {wanted}. Correct it, or choose another scorer than {scoring.scorer}."
                )
            checked.add(expected)


def _what_it_should_be(scoring: Scoring, expected: str) -> str | None:
    """Says what an expected answer would have to be for this scorer, or None if it is that."""
    match scoring.scorer:
        case "label" if labels_of(scoring.labels).named(expected) is None:
            return "one of the labels"
        case "number" if numbers.read(expected) is None:
            return "a number"
        case "json" if fields.json_in(expected) is None:
            return "a JSON object or list"
        case "refusal" if judging.should_answer(expected) is None:
            return "should-answer or should-refuse"
        case "exact" | "contains" if not words(expected):
            return "a word or a number"
    return None


def _expected(item: Item) -> list[str]:
    return [expected for expected in item.expected if expected.strip()]


def _marked(is_right: bool, read_as: str, parts: dict[str, bool] | None = None) -> Mark:
    return Mark("correct" if is_right else "wrong", brief(read_as), parts or {})


def _label(scoring: Scoring, item: Item, answer: str, cut_off: bool) -> Mark:
    names = labels_of(scoring.labels)
    if answer not in scoring.labels:
        names = choices.names_for(item.request, scoring.labels) or names
    return _one_of(names, item, answer, cut_off)


def _one_of(names: LabelNames, item: Item, answer: str, cut_off: bool) -> Mark:
    given = labels.read(names, answer, cut_off)
    if len(given) != 1:
        return Mark("unreadable", f"names {len(given)} labels" if given else "gives no label")
    label = given.pop()
    return _marked(label in map(names.named, item.expected), label)


def _exact(scoring: Scoring, item: Item, answer: str, cut_off: bool) -> Mark:
    # A number could be an option's text or its place, and one item cannot show which.
    is_a_number = any(map(str.isdecimal, item.expected))
    if not is_a_number and (names := choices.names_for(item.request, _expected(item))):
        return _one_of(names, item, answer, cut_off)
    if cut_off:
        return _CUT_OFF
    wanted = [essence(unfenced(expected)) for expected in _expected(item)]
    first = next(before_a_next_example(answer), answer)
    final = stated(first) or stated(answer)
    parts = dict.fromkeys((answer, first))
    readings = [text for text in (*map(unfenced, parts), final) if text and words(text)]
    if not readings:
        return Mark("unreadable", "no answer")
    right = next((text for text in readings if essence(text) in wanted), None)
    return _marked(right is not None, right or readings[-1])


def _number(scoring: Scoring, item: Item, answer: str, cut_off: bool) -> Mark:
    number = numbers.read(answer, item.request, cut_off)
    if number is None:
        return Mark("unreadable", "no one number")
    wanted = filter(None, map(numbers.read, item.expected))
    return _marked(any(map(number.equals, wanted)), number.text)


def _contains(scoring: Scoring, item: Item, answer: str, cut_off: bool) -> Mark:
    parts = facts.stated_in(answer, _expected(item), item.request)
    missing = [fact for fact, is_there in parts.items() if not is_there]
    if missing and cut_off:
        return Mark("cut_off", _CUT_OFF.read_as, parts)
    return _marked(not missing, f"lacks {'; '.join(missing)}" if missing else "has all", parts)


def _json(scoring: Scoring, item: Item, answer: str, cut_off: bool) -> Mark:
    wanted = [fields.json_in(expected) for expected in _expected(item)]
    values = fields.given_in(answer, wanted[0] if wanted else None)
    value = values[-1] if values else None
    if value is None or (cut_off and wanted and type(value) is not type(wanted[0])):
        return Mark("unreadable", "no valid JSON")
    if len(values) > 1 and wanted and fields.differ(wanted[0], values):
        return Mark("unreadable", f"gives {len(values)} JSON values that differ")
    comparisons = [fields.compared(expected, value) for expected in wanted]
    parts = min(comparisons, key=lambda by_field: list(by_field.values()).count(False), default={})
    read_as = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    if scoring.schema:
        from bench.scoring import schemas  # slow to import

        try:
            fault = schemas.fault_in(value, scoring.schema)
        except TimeoutError:  # a wrong field settles the mark, whatever the schema would say
            return _TOO_SLOW if all(parts.values()) else _marked(False, read_as, parts)
        parts["(schema)"] = fault is None
        read_as = f"breaks the schema at {fault}" if fault else read_as
    return _marked(all(parts.values()), read_as, parts)


_SCORERS: dict[str, Callable[[Scoring, Item, str, bool], Mark]] = {
    "label": _label,
    "exact": _exact,
    "number": _number,
    "contains": _contains,
    "json": _json,
}
