"""Which of a file's columns are asked, and which hold the right answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench.core.errors import InputError
from bench.formats.prompts import parsed, unwrapped
from bench.formats.table import header_key
from bench.wording import some_names

Record = Mapping[str, Any]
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
_BEFORE = _keys("instruction subject ticketsubject title headline context contexts passage")
_AFTER = _keys("choices options a b c d e")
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
    """Each is a header, or several with `JOINER` between them. None leaves it to the file."""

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
    names = [name for name in (columns.input, columns.expected) if name]
    return {header_key(part) for name in names for part in (name, *name.split("+"))} - {""}


def conversation_in(header: str, value: Any) -> dict[str, Any] | None:
    """The request, if this field holds messages or a whole request rather than text."""
    value = parsed(header, value)
    if isinstance(value, list) and value:
        is_turns = all(isinstance(x, dict) and x.keys() & {"role", "from"} for x in value)
        return {"messages": value} if is_turns or header_key(header) in _CONVERSATIONS else None
    request, wrapper = unwrapped({header: value})
    return request if wrapper else None


def choose(
    name: str, records: Sequence[Record], headers: Sequence[str], asked: Columns
) -> tuple[list[str], list[str]]:
    """The headers of the input, and of the expected answer."""
    filled = [h for h in headers if any(x.get(h) not in (None, "") for x in records)]
    expected = _named(name, asked.expected, headers) if asked.expected else []
    talks = {h: found for h in filled if (found := conversation_in(h, _first(records, h)))}
    free = [h for h in filled if h not in expected or h in talks]
    if asked.input:
        inputs = _named(name, asked.input, headers)
    else:
        found_inputs = list(talks) or _first_group(free, _INPUTS)
        main = _only(name, "input", found_inputs, records, headers)
        others = [] if main in talks else [h for h in free if h != main]
        inputs = [*_among(others, _BEFORE), main, *_among(others, _AFTER)]
    if not expected:
        candidates = _first_group([h for h in filled if h not in inputs], _EXPECTED)
        candidates += [h for h in inputs if h in talks and _ends_in_an_answer(talks[h])]
        expected = [_only(name, "expected", candidates, records, headers)]
    if both := [h for h in expected if h in inputs and h not in talks]:
        raise ColumnsError(f"{some_names(both)} cannot be both input and expected answer.", headers)
    if len(inputs) > 1 and (whole := [h for h in inputs if h in talks]):
        raise ColumnsError(f"{some_names(whole)} holds messages, so choose it alone.", headers)
    return inputs, expected


def _first(records: Sequence[Record], header: str) -> Any:
    return next(x[header] for x in records if x.get(header) not in (None, ""))


def _ends_in_an_answer(request: dict[str, Any]) -> bool:
    turns = request.get("messages")
    last = turns[-1] if isinstance(turns, list) and turns else None
    role = last.get("role", last.get("from")) if isinstance(last, dict) else None
    return str(role).lower() in ("assistant", "gpt", "model", "bot")


def _among(headers: Sequence[str], keys: Sequence[str]) -> list[str]:
    return [header for key in dict.fromkeys(keys) for header in headers if _key(header) == key]


def _key(header: str) -> str:
    """A second column of one name has its position after it, and is as likely to be meant."""
    return header_key(header).rstrip("0123456789")


def _first_group(headers: Sequence[str], groups: Sequence[Sequence[str]]) -> list[str]:
    return next(filter(None, (_among(headers, group) for group in groups)), [])


def _only(
    name: str, role: str, found: Sequence[str], records: Sequence[Record], headers: Sequence[str]
) -> str:
    if found and all(x.get(h) == x.get(found[0]) for h in found[1:] for x in records):
        return found[0]
    what = "input" if role == "input" else "expected answer"
    if found:
        problem = f"In {name}, the {what} could be in any of: {some_names(found)}."
    else:
        problem = f"{name} has no filled column that is named like an {what}."
        problem += f" Its columns are: {some_names(headers)}."
    advice = f'Choose the {role} column (--{role}-column), or several, as in "a{JOINER}b".'
    raise ColumnsError(problem, headers, advice)


def _named(name: str, asked: str, headers: Sequence[str]) -> list[str]:
    def find(part: str) -> str | None:
        alike = [h for h in headers if header_key(h) == header_key(part) != ""]
        return part if part in headers else alike[0] if len(alike) == 1 else None

    if whole := find(asked.strip()):
        return [whole]
    parts = [part.strip() for part in asked.split("+")]
    if missing := [part for part in parts if not find(part)]:
        raise ColumnsError(
            f"{name} has no column {some_names(missing)}. Its columns are: {some_names(headers)}.",
            headers,
        )
    return list(dict.fromkeys(filter(None, map(find, parts))))
