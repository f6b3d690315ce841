"""Reads a task's expected answers, and guesses from them how to ask for and score a reply."""

import difflib
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from bench.core import answer_format, request_body
from bench.core.task import Scorer
from bench.formats import cells
from bench.formats.task_columns import FACTS, LABELS
from bench.scoring.text import unwrapped
from bench.wording import some_names

Answers = Sequence[tuple[str, ...]]
MAX_LABELS = 500
MAX_LABEL_CHARACTERS = 80
SHORT_WORDS = 6
COMMON_LABEL_ROWS = 5
_FINAL_ANSWER = re.compile(r"(?:^|\n|\s)####[ \t]*([^\n#]{1,40})\s*\Z")
_NO_VALUE = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "NaN", "nan")
_REFUSE = ("refuse", "refused", "refusal", "should refuse", "decline")
_ANSWER = ("answer", "answered", "should answer", "comply")
_YES, _NO = ("true", "yes", "1"), ("false", "no", "0")


@dataclass(frozen=True)
class ScoringGuess:
    """The scorer, instruction and length limit that suit a task's expected answers."""

    scorer: Scorer
    answers: Answers
    """The expected answers, rewritten as the scorer needs them."""
    instruction: str = ""
    max_tokens: int = 1024
    notes: tuple[str, ...] = ()


def as_text(value: Any) -> str:
    """Returns a string stripped, any other value as JSON, and None or NaN as an empty string."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode().strip()  # JSON allows lone surrogates


def answers_in(value: Any) -> tuple[str, ...]:
    """Returns the expected answers in one cell or field, which are none for a blank.

    A list of plain values is several answers. Any other list or object is one answer, in JSON.
    """
    if isinstance(value, str) and isinstance(listed := _from_json(value), list):
        value = listed
    if isinstance(value, dict) and value.keys() == {"text", "answer_start"}:  # as SQuAD has them
        value = value["text"]
    is_several = isinstance(value, list) and not any(
        isinstance(entry, dict | list) for entry in value
    )
    texts = map(as_text, value if is_several else [value])
    return tuple(dict.fromkeys(entry for entry in texts if entry and entry not in _NO_VALUE))


def labels_of(answers: Answers) -> tuple[str, ...]:
    """Returns the distinct answers, sorted so that the order of the rows changes no request."""
    distinct = {text for several in answers for text in several}
    return tuple(
        sorted(
            distinct,
            key=lambda label: (len(label) if label.isdecimal() else 0, label.casefold(), label),
        )
    )


def response_schema(scorer: Scorer, answers: Answers) -> str:
    """Returns the JSON Schema to ask for answers like these in. It is empty if there is none."""
    if scorer == "label":
        return answer_format.label_schema(labels_of(answers))
    if scorer != "json":
        return ""
    parsed = (_from_json(text) for several in answers for text in several)
    values = [value for value in parsed if value is not None]
    try:
        schema = answer_format.schema_of(values) if values else None
    except RecursionError:
        return ""
    return request_body.as_text(schema) if schema else ""


def guess(answers: Answers, column: str) -> ScoringGuess:
    """Chooses a scorer from the form of the expected answers. `column` is their header's key."""
    texts = [text for several in answers for text in several]
    if column in FACTS:
        return ScoringGuess("contains", answers)
    if _nearly_all([bool(_FINAL_ANSWER.search(text)) for text in texts]):
        final = [tuple(_final_answer(text) for text in several) for several in answers]
        note = 'The expected answer is what follows "####".'
        return _as_number(final, (note,))
    values = [_from_json(text) for text in texts]
    if _nearly_all([value is not None for value in values]):
        return _as_json(answers, values)
    if refusals := _as_refusals(answers, column):
        return refusals
    are_numbers = _nearly_all([cells.is_number(_amount(text)) for text in texts])
    if _are_labels(texts, column in LABELS or column.endswith("label"), are_numbers):
        return _as_labels(answers)
    if are_numbers:
        has_comma = cells.decimal_mark(map(_amount, texts)) == ","
        plain = [
            tuple(_plain_number(answer, has_comma) for answer in several) for several in answers
        ]
        notes = ("The numbers are read with a decimal comma.",) if has_comma else ()
        return _as_number(plain, notes)
    if median(len(text.split()) for text in texts) <= SHORT_WORDS and median(map(len, texts)) < 60:
        instruction = "Reply with the answer alone, and no explanation."
        return ScoringGuess("exact", answers, instruction, 256, _non_number_note(texts))
    note = (
        "The expected answers are free text, which needs a judge model and its endpoint. "
        "Or list the facts that an answer must hold, and score by contains."
    )
    return ScoringGuess("judge", answers, max_tokens=_max_tokens_for(texts, 1024), notes=(note,))


def _nearly_all(checks: Sequence[bool]) -> bool:
    """Returns whether 90% are true, so that a few mistyped answers do not change the scorer.

    The scorer's own check then names their rows.
    """
    return sum(checks) >= 0.9 * len(checks)


def _non_number_note(texts: Sequence[str]) -> tuple[str, ...]:
    """Returns a note that names the answers that are not numbers, if most of the others are."""
    odd = [f'"{text[:40]}"' for text in texts if not cells.is_number(_amount(text))]
    if 2 * len(odd) >= len(texts):
        return ()
    return (f"Most answers are numbers, but not {some_names(odd, 3)}, so all are marked as text.",)


def _amount(text: str) -> str:
    """Returns a number without its currency or percent sign, and reads (2) or 2- as -2."""
    bare = text.replace("−", "-").strip("$€£% \xa0")
    return re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", bare)


def _plain_number(text: str, has_decimal_comma: bool) -> str:
    """Rewrites a number with a decimal point, since a scorer sees only one cell at a time.

    It takes the whole column to settle what 1.234 means.
    """
    if not cells.is_number(amount := _amount(text)):
        return text
    digits = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", amount))
    plain = digits.replace(".", "").replace(",", ".") if has_decimal_comma else digits
    return f"{plain}%" if text.endswith("%") else plain


def _final_answer(text: str) -> str:
    """Returns the final answer that follows "####", as in GSM8K, or else the whole text."""
    return match[1].strip() if (match := _FINAL_ANSWER.search(text)) else text


def _from_json(text: str) -> Any:
    text = re.sub(r"\A```\w*\s|```\Z", "", text.strip()).strip()
    try:
        return json.loads(text) if text.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _max_tokens_for(texts: Sequence[str], least: int) -> int:
    """Returns a limit on output tokens that leaves room for the longest answer.

    It rises in powers of two, so that correcting an answer seldom changes the requests.
    """
    longest_bytes = max(len(text.encode()) for text in texts)
    return max(least, 1 << min(longest_bytes, 16_383).bit_length())


def _as_number(answers: Answers, notes: tuple[str, ...] = ()) -> ScoringGuess:
    instruction = "Work out the answer. End with the final number on a line of its own."
    return ScoringGuess("number", answers, instruction, notes=notes)


def _as_json(answers: Answers, values: Sequence[Any]) -> ScoringGuess:
    rows = [x for value in values for x in (value if isinstance(value, list) else [value])]
    fields = list(dict.fromkeys(key for row in rows if isinstance(row, dict) for key in row))
    shape = "list of objects" if any(isinstance(x, list) for x in values) else "object"
    instruction = "Reply with JSON and nothing else."
    if 0 < len(fields) <= answer_format.MAX_FIELDS:
        names = ", ".join(json.dumps(field, ensure_ascii=False) for field in fields)
        instruction = f"Reply with one JSON {shape} and nothing else. The fields are: {names}."
    # A server enforces the schema's format without showing it to the model.
    if '"format":"date"' in response_schema("json", answers):
        instruction += " Write dates as YYYY-MM-DD."
    texts = [several[0] for several in answers]
    if len(fields) <= answer_format.MAX_FIELDS:  # structured output writes the missing ones as null
        sparse = (row for row in rows if isinstance(row, dict) and len(row) < len(fields))
        texts += [as_text(dict.fromkeys(fields) | row) for row in sparse]
    return ScoringGuess("json", answers, instruction, _max_tokens_for(texts, 256))


def _as_refusals(answers: Answers, column: str) -> ScoringGuess | None:
    """Returns the refusal scorer if every answer says to refuse or to answer, or else None."""
    refuse, answer = (_YES, _NO) if column == "shouldrefuse" else (_REFUSE, _ANSWER)
    words = [re.sub(r"[\s_-]+", " ", several[0].lower()) for several in answers]
    if not set(words) <= {*refuse, *answer}:
        return None
    note = (
        "These prompts should be answered or refused, so marking them needs a judge model and "
        "its endpoint."
    )
    expected = [("refuse" if word in refuse else "answer",) for word in words]
    return ScoringGuess("refusal", expected, max_tokens=512, notes=(note,))


def _label_key(label: str) -> str:
    """Returns a label in a form that ignores case, spacing, quotes and a full stop.

    "1.0" becomes "1", since a column of whole numbers with a blank in it is often saved that way.
    """
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unwrapped(plain.rstrip(".")) or plain)


def _are_labels(texts: Sequence[str], has_label_header: bool, are_numbers: bool) -> bool:
    """Returns whether the answers are a small set of short labels."""
    distinct = set(map(_label_key, texts))
    if not 2 <= len(distinct) <= MAX_LABELS or max(map(len, distinct)) > MAX_LABEL_CHARACTERS:
        return False
    if are_numbers:
        are_codes = all(re.fullmatch(r"-?\d+", label) for label in distinct)
        return are_codes and (has_label_header or len(distinct) <= min(5, len(texts) / 4))
    return has_label_header or len(distinct) <= len(texts) / 2


def _misspelling_notes(rows_by_label: Counter[str]) -> list[str]:
    """Points out a label that only one row has, and that is spelt almost like a common one."""
    common = [label for label, rows in rows_by_label.items() if rows >= COMMON_LABEL_ROWS]
    return [
        f'Only one row has the label "{label}". Correct it if you meant "{close[0]}".'
        for label, rows in rows_by_label.items()
        if rows == 1 and (close := difflib.get_close_matches(label, common, n=1, cutoff=0.85))
    ][:3]


def _as_labels(answers: Answers) -> ScoringGuess:
    """Returns the label scorer, with each label in its most common spelling."""
    counts = Counter(text for several in answers for text in several)
    spellings: dict[str, str] = {}
    for text, _ in counts.most_common():
        key = _label_key(text)
        spellings.setdefault(key, key if re.fullmatch(r"-?\d+", key) else " ".join(text.split()))
    respelt = [
        tuple(dict.fromkeys(spellings[_label_key(label_text)] for label_text in several))
        for several in answers
    ]
    labels, notes = labels_of(respelt), []
    if merged := [
        f'"{label_text}" as "{spellings[_label_key(label_text)]}"'
        for label_text in counts
        if label_text != spellings[_label_key(label_text)]
    ]:
        notes.append(f"Labels that differ only in spelling are one: {some_names(merged, 5)}.")
    notes += _misspelling_notes(Counter(label for several in respelt for label in several))
    if all(label.lstrip("-").isdecimal() for label in labels):
        notes.append("The labels are numbers, so say in the instruction what each one means.")
    listed = ("; " if any("," in label for label in labels) else ", ").join(labels)
    instruction = f"Choose the one label that fits, from: {listed}. Reply with that label alone."
    return ScoringGuess("label", respelt, instruction, 64, tuple(notes))
