"""Reads a user's own task from a table or JSON: inputs or messages, with their expected answers."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bench.core import answer_format, request_body
from bench.core.errors import InputError
from bench.core.task import MAX_ITEMS, Item, Scoring, Task, digest_of
from bench.formats import task_answers, task_columns
from bench.formats.cells import EXACT
from bench.formats.conversations import read_turn, text_of
from bench.formats.prompts import read_row
from bench.formats.table import header_key, read_any_table
from bench.formats.task_answers import answers_in, as_text
from bench.formats.task_columns import JOINER, Columns, ColumnsError, TaskRow, conversation_in
from bench.formats.text import decode, json_items, looks_like_json
from bench.wording import count, some_names

_PARAMETERS = """tools tool_choice parallel_tool_calls functions function_call response_format
structured_outputs guided_json guided_regex guided_choice guided_grammar chat_template_kwargs
reasoning_effort temperature top_p top_k stop max_tokens max_completion_tokens
extra_body""".split()  # noqa: SIM905
"""The fields of a JSON row that are sent as parameters of its request.

They are fewer than a file of prompts may set, since a ticket has a "priority" and a "user" too.
"""
GUESS_COLUMNS = Columns()


@dataclass(frozen=True)
class ParsedTask:
    """A task as it was read from a file, with the file's headers and the columns that were used."""

    task: Task
    items: tuple[Item, ...]
    columns: Columns = GUESS_COLUMNS
    """The columns that were used. Either may be several headers, as in "subject + body"."""
    headers: tuple[str, ...] = ()


def read_task(name: str, data: bytes, columns: Columns = GUESS_COLUMNS) -> ParsedTask:
    """Reads a task's items, guesses how to score them, and notes anything doubtful in the file.

    A column that `columns` does not name is guessed from the headers.
    """
    text = decode(name, data)
    is_json = looks_like_json(text)
    rows = _json_rows(name, text) if is_json else _table_rows(name, text, columns)
    if len(rows) > MAX_ITEMS:
        raise InputError(f"{name} is over the limit of {MAX_ITEMS:,} items. Use a part of it.")
    records = [record for _, record in rows]
    headers = tuple(dict.fromkeys(header for record in records for header in record))
    inputs, expected = task_columns.choose(name, records, headers, columns)
    other_headers = [header for header in headers if header not in (*inputs, *expected)]
    system = [header for header in other_headers if header_key(header) in task_columns.SYSTEM]
    parameters = [header for header in other_headers if header in _PARAMETERS and is_json]

    raw_items: list[Item] = []
    left_out: dict[str, list[str]] = {"no input": [], "no expected answer": []}
    are_messages = False
    for number, (where, record) in enumerate(rows, 1):
        conversation = conversation_in(inputs[0], record.get(inputs[0]))
        are_messages |= conversation is not None
        request, closing = (
            _split_closing_answer(where, conversation)
            if conversation
            else (_plain_request(record, inputs), "")
        )
        answers = answers_in(closing if expected == inputs else _expected(record, expected))
        if request and answers:
            raw_items.append(
                Item(number, _request_json(where, request, record, system, parameters), answers)
            )
        else:
            left_out["no expected answer" if request else "no input"].append(where)
    used = Columns(JOINER.join(inputs), JOINER.join(expected))
    if not raw_items:
        raise ColumnsError(
            f"No row of {name} has both an input ({some_names(inputs)}) and an expected answer "
            f"({some_names(expected)}).",
            headers,
        )

    guess = task_answers.guess([item.expected for item in raw_items], header_key(expected[0]))
    items = tuple(
        Item(item.number, item.request, answers)
        for item, answers in zip(raw_items, guess.answers, strict=True)
    )
    labels = task_answers.labels_of(guess.answers) if guess.scorer == "label" else ()
    notes = [
        _columns_note(
            inputs,
            expected,
            [column for column in other_headers if column not in (*system, *parameters)],
        ),
        *(_left_out_note(name, why, places) for why, places in left_out.items() if places),
        *guess.notes,
        *_repeat_notes(items),
        *_total_notes(name, *rows[-1], inputs),
    ]
    saved_columns = (
        GUESS_COLUMNS if _would_be_guessed(name, records, headers, (inputs, expected)) else columns
    )
    task = Task(
        name=name,
        digest=digest_of(items),
        size=len(items),
        scoring=Scoring(scorer=guess.scorer, labels=labels),
        instruction="" if are_messages else guess.instruction,
        response_schema=(
            ""
            if are_messages or set_their_own_format(items)
            else task_answers.response_schema(guess.scorer, guess.answers)
        ),
        # A conversation may ask for reasons, and no instruction of ours says to be brief.
        max_tokens=max(guess.max_tokens, 1024) if are_messages else guess.max_tokens,
        input_column=saved_columns.input,
        expected_column=saved_columns.expected,
        notes=tuple(notes),
    )
    return ParsedTask(task, items, used, headers)


def set_their_own_format(items: Sequence[Item]) -> bool:
    """Tells whether any item's request already says what form its answer takes."""
    return any(answer_format.sets_its_own(json.loads(item.request)) for item in items)


def _would_be_guessed(
    name: str, records: Sequence[TaskRow], headers: Sequence[str], used: object
) -> bool:
    """Returns whether those columns would be guessed if the user did not name them."""
    try:
        return task_columns.choose(name, records, headers, GUESS_COLUMNS) == used
    except ColumnsError:
        return False


def _json_rows(name: str, text: str) -> list[tuple[str, TaskRow]]:
    """Returns each row of a JSON file with its place, looking inside a wrapper such as "data"."""
    rows = list(json_items(name, text))
    if len(rows) == 1 and isinstance(document := rows[0][1], dict):
        lists = [document[key] for key in ("data", "items", "examples", "rows") if key in document]
        if lists and isinstance(lists[0], list):
            rows = [(f"{name}, item {n}", item) for n, item in enumerate(lists[0], 1)]
    if not rows:
        raise InputError(f"{name} is an empty list.")
    for where, item in rows:
        if not isinstance(item, dict):
            raise InputError(f"{where} should be an object with an input and an expected answer.")
    # OpenAI's evals keep each row under "item".
    return [(where, row["item"] if _is_wrapped(row) else row) for where, row in rows]


def _is_wrapped(record: TaskRow) -> bool:
    return len(record) == 1 and isinstance(record.get("item"), dict)


def _table_rows(name: str, text: str, columns: Columns) -> list[tuple[str, TaskRow]]:
    table = read_any_table(name, text, task_columns.KNOWN | task_columns.named_keys(columns))
    if table is None:
        raise InputError(
            f'{name} needs a header and two columns, such as "text" and "label": the input and '
            "its expected answer."
        )
    return [
        (f"{name}, line {line}", {header: _as_shown(cell) for header, cell in row.items()})
        for line, row in table.rows
    ]


def _as_shown(cell: str) -> str:
    """Rounds a workbook's fraction to the 15 digits that a spreadsheet shows, so 0.1 stays 0.1."""
    number = cell.removesuffix("%")
    if EXACT.fullmatch(number):
        return f"{float(number):.15g}{cell[len(number) :]}"
    return cell


def _plain_request(record: TaskRow, inputs: Sequence[str]) -> dict[str, Any] | None:
    """Returns a request with the row's inputs as one user message, or None if all are blank."""
    texts = {header: text for header in inputs if (text := _input_text(header, record))}
    if len(inputs) > 1:
        texts = {
            header: text if header_key(header) == "instruction" else f"{header}: {text}"
            for header, text in texts.items()
        }
    content = "\n\n".join(texts.values())
    return {"messages": [{"role": "user", "content": content}]} if content else None


def _input_text(header: str, record: TaskRow) -> str:
    value = record.get(header)
    are_options = header_key(header) in ("choices", "options")
    if are_options and isinstance(value, str) and value.startswith("["):  # a list in a table's cell
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, list):
        return as_text(value)
    if are_options and len(value) <= 26:
        # The answer may be a letter or an index from 0, so each choice is shown with both.
        return "".join(f"\n{chr(65 + n)} ({n}): {as_text(x)}" for n, x in enumerate(value))
    return "\n".join(map(as_text, value)).strip()


def _split_closing_answer(where: str, request: dict[str, Any]) -> tuple[dict[str, Any] | None, str]:
    """Returns a request without its closing answer, and that answer.

    The request is None if the user says nothing in it.
    """
    if not isinstance(request.get("messages"), list):
        row = read_row(where, {"body": request})
        request = json.loads(row.written or "{}")
        if "prompt" in request:
            request["messages"] = [{"role": "user", "content": as_text(request.pop("prompt"))}]
    turns = [read_turn(where, turn) for turn in request.get("messages", ())]
    closing = ""
    if not request.get("continue_final_message"):
        closing = text_of(turns[-1]) if turns and turns[-1]["role"] == "assistant" else ""
        while turns and turns[-1]["role"] == "assistant":
            turns.pop()
    user_contents = [turn.get("content") for turn in turns if turn["role"] == "user"]
    if not any(user_contents) or None in user_contents:
        return None, closing
    fields = {
        key: value for key, value in request.items() if key not in request_body.FIELDS_SET_BY_SIZEUP
    }
    return fields | {"messages": turns}, closing


def _expected(record: TaskRow, headers: Sequence[str]) -> Any:
    """Returns a row's expected answer: one column's value, or an object made of several."""
    if len(headers) == 1:
        return record.get(headers[0])
    fields = {header: record[header] if as_text(record.get(header)) else None for header in headers}
    return fields if any(value is not None for value in fields.values()) else None


def _request_json(
    where: str,
    request: dict[str, Any],
    record: TaskRow,
    system: Sequence[str],
    parameters: Sequence[str],
) -> str:
    """Returns an item's request as JSON, with the row's system prompt and parameters added."""
    system_texts = (as_text(record.get(header)) for header in system)
    opening = [{"role": "system", "content": text} for text in system_texts if text]
    fields = {key: record[key] for key in parameters if record.get(key) is not None}
    if isinstance(fields.get("extra_body"), dict):
        fields |= fields.pop("extra_body")
    request = fields | request | {"messages": opening + request["messages"]}
    if reason := request_body.why_untimeable(request):
        raise InputError(f"{where}: {reason}.")
    try:
        return request_body.as_text(request)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} holds NaN or is nested too deeply.") from error


def _columns_note(inputs: Sequence[str], expected: Sequence[str], unused: Sequence[str]) -> str:
    answer = "its closing answer" if expected == inputs else some_names(expected)
    rest = f" Not used: {some_names(unused)}." if unused else ""
    return f"Input: {some_names(inputs)}. Expected answer: {answer}.{rest}"


def _left_out_note(name: str, why: str, places: Sequence[str]) -> str:
    where = some_names([place.removeprefix(f"{name}, ") for place in places], 5)
    return f"Left out, with {why}: {count(len(places), 'row')} ({where})."


def _total_notes(name: str, where: str, last: TaskRow, inputs: Sequence[str]) -> list[str]:
    """Warns if the last row looks like a total. It is kept, since "Total" can be a real input."""
    if not any(as_text(last.get(h)).lower() in ("total", "grand total", "sum") for h in inputs):
        return []
    place = where.removeprefix(f"{name}, ")
    return [f"The last row ({place}) looks like a sheet's total. Delete it if it is no item."]


def _repeat_notes(items: Sequence[Item]) -> list[str]:
    """Notes inputs that are repeated, and those repeated with different expected answers."""
    versions = Counter(request for request, _ in {(x.request, x.expected) for x in items})
    notes = []
    if repeats := len(items) - versions.total():
        notes.append(
            f"Repeats of an earlier row: {count(repeats, 'row')}. The accuracy counts each "
            "distinct row once."
        )
    if clashing := [str(item.number) for item in items if versions[item.request] > 1]:
        notes.append(
            f"The same input has different expected answers in items {some_names(clashing, 6)}, "
            "so no model can get them all right."
        )
    return notes
