"""A task's expected answers: their spelling, their kind, and how to ask for that kind."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from bench.core.task import Scorer
from bench.formats import cells
from bench.formats.task_columns import FACTS, LABELS
from bench.scoring.text import WRAPPING
from bench.wording import some_names

Answers = Sequence[tuple[str, ...]]
MAX_LABELS = 500
MAX_LABEL_CHARACTERS = 80
SHORT_WORDS = 6
_WORKED = re.compile(r"(?:^|\n|\s)####[ \t]*([^\n#]{1,40})\s*\Z")
_NO_VALUE = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "NaN", "nan")
_REFUSE = ("refuse", "refused", "refusal", "should refuse", "decline")
_ANSWER = ("answer", "answered", "should answer", "comply")
_YES, _NO = ("true", "yes", "1"), ("false", "no", "0")


@dataclass(frozen=True)
class Guess:
    scorer: Scorer
    answers: Answers
    """As the scorer needs them."""
    instruction: str = ""
    max_tokens: int = 1024
    notes: tuple[str, ...] = ()


def as_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode().strip()  # JSON can spell half a pair


def answers_in(value: Any) -> tuple[str, ...]:
    """Empty for a blank. A list of plain values is several answers, and any other is JSON."""
    if isinstance(value, str) and isinstance(listed := _from_json(value), list):
        value = listed
    if isinstance(value, dict) and value.keys() == {"text", "answer_start"}:  # as SQuAD has them
        value = value["text"]
    is_several = isinstance(value, list) and not any(isinstance(x, dict | list) for x in value)
    texts = map(as_text, value if is_several else [value])
    return tuple(dict.fromkeys(x for x in texts if x and x not in _NO_VALUE))


def labels_of(answers: Answers) -> tuple[str, ...]:
    """Sorted, so that the order of the rows changes no request."""
    distinct = {text for several in answers for text in several}
    return tuple(sorted(distinct, key=lambda x: (len(x) if x.isdecimal() else 0, x.casefold(), x)))


def guess(answers: Answers, column: str) -> Guess:
    """`column` is the key of their header."""
    texts = [text for several in answers for text in several]
    if column in FACTS:
        return Guess("contains", answers)
    if _nearly_all([bool(_WORKED.search(text)) for text in texts]):
        final = [tuple(_after_working(text) for text in several) for several in answers]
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
        plain = [tuple(_plain_number(x, has_comma) for x in several) for several in answers]
        return _as_number(plain, ("The numbers are read with a decimal comma.",) * has_comma)
    if median(len(text.split()) for text in texts) <= SHORT_WORDS and median(map(len, texts)) < 60:
        instruction = "Reply with the answer alone, and no explanation."
        return Guess("exact", answers, instruction, 256, _odd_ones_out(texts))
    note = (
        "The expected answers are free text, which needs a judge model (--judge and "
        "--judge-endpoint). Or list the facts that an answer must hold, and score by contains."
    )
    return Guess("judge", answers, max_tokens=_room_for(texts, 1024), notes=(note,))


def _nearly_all(found: Sequence[bool]) -> bool:
    """A few slips do not change the kind. The scorer's check then names their rows."""
    return sum(found) >= 0.9 * len(found)


def _odd_ones_out(texts: Sequence[str]) -> tuple[str, ...]:
    odd = [f'"{text[:40]}"' for text in texts if not cells.is_number(_amount(text))]
    if 2 * len(odd) >= len(texts):
        return ()
    return (f"Most answers are numbers, but not {some_names(odd, 3)}, so all are marked as text.",)


def _amount(text: str) -> str:
    """Without its currency or percent sign. Accounts write -2 as (2) or 2-."""
    bare = text.replace("−", "-").strip("$€£% \xa0")
    return re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", bare)


def _plain_number(text: str, has_decimal_comma: bool) -> str:
    """The whole column settles what 1.234 means, and a scorer sees one cell at a time."""
    if not cells.is_number(amount := _amount(text)):
        return text
    digits = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", amount))
    plain = digits.replace(".", "").replace(",", ".") if has_decimal_comma else digits
    return plain + "%" * text.endswith("%")


def _after_working(text: str) -> str:
    return found[1].strip() if (found := _WORKED.search(text)) else text


def _from_json(text: str) -> Any:
    text = re.sub(r"\A```\w*\s|```\Z", "", text.strip()).strip()
    try:
        return json.loads(text) if text.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _room_for(texts: Sequence[str], least: int) -> int:
    """In powers of two, so that a corrected answer seldom changes the requests."""
    return max(least, 1 << min(max(len(text.encode()) for text in texts), 16_383).bit_length())


def _as_number(answers: Answers, notes: tuple[str, ...] = ()) -> Guess:
    instruction = "Work out the answer. End with the final number on a line of its own."
    return Guess("number", answers, instruction, notes=notes)


def _as_json(answers: Answers, values: Sequence[Any]) -> Guess:
    rows = [x for value in values for x in (value if isinstance(value, list) else [value])]
    fields = list(dict.fromkeys(key for row in rows if isinstance(row, dict) for key in row))
    shape = "list of objects" if any(isinstance(x, list) for x in values) else "object"
    instruction = "Reply with JSON and nothing else."
    if 0 < len(fields) <= 100:
        names = ", ".join(json.dumps(field, ensure_ascii=False) for field in fields)
        instruction = f"Reply with one JSON {shape} and nothing else. The fields are: {names}."
    return Guess("json", answers, instruction, _room_for([x[0] for x in answers], 256))


def _as_refusals(answers: Answers, column: str) -> Guess | None:
    refuse, answer = (_YES, _NO) if column == "shouldrefuse" else (_REFUSE, _ANSWER)
    said = [re.sub(r"[\s_-]+", " ", several[0].lower()) for several in answers]
    if not set(said) <= {*refuse, *answer}:
        return None
    note = (
        "These prompts should be answered or refused, which a judge model marks (--judge and "
        "--judge-endpoint)."
    )
    wanted = [("refuse" if word in refuse else "answer",) for word in said]
    return Guess("refusal", wanted, max_tokens=512, notes=(note,))


def _folded(label: str) -> str:
    """A column of whole numbers with a blank in it is often saved as 1.0, 2.0."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", plain.rstrip(".").strip(WRAPPING) or plain)


def _are_labels(texts: Sequence[str], is_named_so: bool, are_numbers: bool) -> bool:
    distinct = set(map(_folded, texts))
    if not 2 <= len(distinct) <= MAX_LABELS or max(map(len, distinct)) > MAX_LABEL_CHARACTERS:
        return False
    if are_numbers:
        are_codes = all(re.fullmatch(r"-?\d+", label) for label in distinct)
        return are_codes and (is_named_so or len(distinct) <= min(5, len(texts) / 4))
    return is_named_so or len(distinct) <= len(texts) / 2


def _as_labels(answers: Answers) -> Guess:
    counts = Counter(text for several in answers for text in several)
    usual: dict[str, str] = {}
    for text, _ in counts.most_common():
        key = _folded(text)
        usual.setdefault(key, key if re.fullmatch(r"-?\d+", key) else " ".join(text.split()))
    spelt = [tuple(dict.fromkeys(usual[_folded(x)] for x in several)) for several in answers]
    labels, notes = labels_of(spelt), []
    if merged := [f'"{x}" as "{usual[_folded(x)]}"' for x in counts if x != usual[_folded(x)]]:
        notes.append(f"Labels that differ only in spelling are one: {some_names(merged, 5)}.")
    if all(label.lstrip("-").isdecimal() for label in labels):
        notes.append("The labels are numbers, so say in the instruction what each one means.")
    listed = ("; " if any("," in label for label in labels) else ", ").join(labels)
    instruction = f"Choose the one label that fits, from: {listed}. Reply with that label alone."
    return Guess("label", spelt, instruction, 64, tuple(notes))
