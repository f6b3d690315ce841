"""Chooses which of a task file's columns are the input, and which hold the expected answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench.core.errors import InputError
from bench.formats.prompts import decode_embedded_json, unwrap_request
from bench.formats.table import header_key
from bench.wording import some_names

TaskRow = Mapping[str, Any]
JOINER = " + "


def _keys(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_CONVERSATIONS = _keys("messages conversations conversation")
_INPUTS = (
    _keys("text input inputs prompt question ticket body message query problem"),
    _keys("""description content sentence review comment email tweet utterance request document
    article dialogue transcript tickettext ticketbody ticketdescription inputtext emailbody
    emailtext messagetext reviewtext userinput usermessage customermessage"""),
    _keys("instruction subject title headline"),
)
"""A group is looked at only if the file has none of those before it."""
_SENT_BEFORE_INPUT = _keys(
    "instruction subject ticketsubject title headline context contexts passage"
)
_SENT_AFTER_INPUT = _keys("choices options a b c d e")
"""These are sent with the input, which would make little sense without them."""
SYSTEM = _keys("system systemprompt systemmessage")
LABELS = _keys("label labels category class labeltext labelname intent sentiment topic tag")
FACTS = _keys("facts keyfacts keywords mustcontain contains")
_EXPECTED = (
    _keys("""label labels labeltext labelname expected answer answers target targets category class
    ideal output expectedoutput expectedanswer expectedlabel expectedresponse correctanswer gold
    goldlabel truelabel groundtruth reference referenceanswer answerkey shouldrefuse""")
    + FACTS,
    (*LABELS, *_keys("response completion solution summary result type tickettype queue")),
)
KNOWN = frozenset(sum((*_INPUTS, *_EXPECTED), (*_CONVERSATIONS, "id")))


@dataclass(frozen=True)
class Columns:
    """The columns that the user chose for a task.

    Each is a header, or several with `JOINER` between them. None means that it is to be guessed.
    """

    input: str | None = None
    expected: str | None = None
    """Several make a JSON object. The column of a conversation stands for its closing answer."""


class ColumnsError(InputError):
    """The user has to choose a task's columns, from `headers`.

    `advice` says how to do so with options. A page shows only the `problem`, beside its own form.
    """

    def __init__(self, problem: str, headers: Sequence[str], advice: str = "") -> None:
        super().__init__(f"{problem} {advice}" if advice else problem)
        self.problem = problem
        self.headers = tuple(headers)


def named_keys(columns: Columns) -> set[str]:
    """Returns the `header_key` of every column that the user named."""
    names = [name for name in (columns.input, columns.expected) if name]
    return {header_key(part) for name in names for part in (name, *name.split("+"))} - {""}


def conversation_in(header: str, value: Any) -> dict[str, Any] | None:
    """Returns a field as a request if it holds messages or a whole request, or else None."""
    value = decode_embedded_json(header, value)
    if isinstance(value, list) and value:
        is_turns = all(isinstance(turn, dict) and turn.keys() & {"role", "from"} for turn in value)
        return {"messages": value} if is_turns or header_key(header) in _CONVERSATIONS else None
    request, wrapper = unwrap_request({header: value})
    return request if wrapper else None


def choose(
    name: str, records: Sequence[TaskRow], headers: Sequence[str], chosen: Columns
) -> tuple[list[str], list[str]]:
    """Returns the headers of the input and those of the expected answer.

    Whichever the user did not name is guessed. It raises a `ColumnsError` if that is ambiguous.
    """
    filled = [
        header
        for header in headers
        if any(record.get(header) not in (None, "") for record in records)
    ]
    expected = _named(name, chosen.expected, headers) if chosen.expected else []
    conversations = {}
    for header in filled:
        if request := conversation_in(header, _first_value(records, header)):
            conversations[header] = request
    available = [header for header in filled if header not in expected or header in conversations]
    if chosen.input:
        inputs = _named(name, chosen.input, headers)
    else:
        possible_inputs = list(conversations) or _first_group(available, _INPUTS)
        main = _only_candidate(name, "input", possible_inputs, records, headers)
        others = [] if main in conversations else [header for header in available if header != main]
        inputs = [*_among(others, _SENT_BEFORE_INPUT), main, *_among(others, _SENT_AFTER_INPUT)]
    if not expected:
        candidates = _first_group([header for header in filled if header not in inputs], _EXPECTED)
        candidates += [
            header
            for header in inputs
            if header in conversations and _ends_in_an_answer(conversations[header])
        ]
        expected = [_only_candidate(name, "expected", candidates, records, headers)]
    if both := [header for header in expected if header in inputs and header not in conversations]:
        raise ColumnsError(f"{some_names(both)} cannot be both input and expected answer.", headers)
    if len(inputs) > 1 and (
        with_messages := [header for header in inputs if header in conversations]
    ):
        raise ColumnsError(
            f"{some_names(with_messages)} holds messages, so choose it alone.", headers
        )
    return inputs, expected


def _first_value(records: Sequence[TaskRow], header: str) -> Any:
    return next(record[header] for record in records if record.get(header) not in (None, ""))


def _ends_in_an_answer(request: dict[str, Any]) -> bool:
    turns = request.get("messages")
    last = turns[-1] if isinstance(turns, list) and turns else None
    role = last.get("role", last.get("from")) if isinstance(last, dict) else None
    return str(role).lower() in ("assistant", "gpt", "model", "bot")


def _among(headers: Sequence[str], keys: Sequence[str]) -> list[str]:
    """Returns the headers that match these keys, in the order of the keys."""
    return [header for key in dict.fromkeys(keys) for header in headers if _key(header) == key]


def _key(header: str) -> str:
    """Returns a header's key without the position that is added to a repeated header."""
    return header_key(header).rstrip("0123456789")


def _first_group(headers: Sequence[str], groups: Sequence[Sequence[str]]) -> list[str]:
    """Returns the headers that match the first group of keys that matches any."""
    return next(filter(None, (_among(headers, group) for group in groups)), [])


def _only_candidate(
    name: str,
    role: str,
    candidates: Sequence[str],
    records: Sequence[TaskRow],
    headers: Sequence[str],
) -> str:
    """Returns the one candidate column, or raises a `ColumnsError` if there are none or several.

    Several columns with the same content count as one.
    """
    if candidates and all(
        record.get(other) == record.get(candidates[0])
        for other in candidates[1:]
        for record in records
    ):
        return candidates[0]
    what = "input" if role == "input" else "expected answer"
    if candidates:
        problem = f"In {name}, the {what} could be in any of: {some_names(candidates)}."
    else:
        problem = f"{name} has no filled column that is named like an {what}."
        problem += f" Its columns are: {some_names(headers)}."
    advice = f'Choose the {role} column (--{role}-column), or several, as in "a{JOINER}b".'
    raise ColumnsError(problem, headers, advice)


def _named(name: str, text: str, headers: Sequence[str]) -> list[str]:
    """Returns the headers that the user's text names: one header, or several joined by "+"."""

    def find(part: str) -> str | None:
        if part in headers:
            return part
        alike = [header for header in headers if header_key(header) == header_key(part) != ""]
        return alike[0] if len(alike) == 1 else None

    if single := find(text.strip()):
        return [single]
    parts = [part.strip() for part in text.split("+")]
    if missing := [part for part in parts if not find(part)]:
        raise ColumnsError(
            f"{name} has no column {some_names(missing)}. Its columns are: {some_names(headers)}.",
            headers,
        )
    return list(dict.fromkeys(filter(None, map(find, parts))))
