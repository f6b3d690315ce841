"""Reads a user's own requests from JSON, OpenAI batch files, gateway logs, ShareGPT or a table."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from bench.core import request_body
from bench.core.errors import InputError
from bench.core.workload import MAX_TOKENS, Prompt
from bench.formats import cells
from bench.formats.conversations import Turn, lost_when_plain, plain_prompt, read_turn, text_of
from bench.formats.table import header_key, read_table

COLUMNS = {
    "prompt": ("prompt", "prompts", "text", "question", "instruction", "input", "query"),
    "system": ("system", "systemprompt", "systemmessage", "instructions"),
    "length": (
        "outputtokens",
        "maxtokens",
        "maxcompletiontokens",
        "maxoutputtokens",
        "outputlength",
    ),
}
_BACKGROUND = ("context", "contexts", "passage", "passages", "document", "documents", "article")
_QUESTION = ("question", "query", "choices", "options")
_TEXTS_IN_ORDER = ("instruction", "prompt", "prompts", *_BACKGROUND, "text", "input", *_QUESTION)
_CONVERSATIONS = ("messages", "conversations", "conversation", "turns", *COLUMNS["prompt"])
_WRAPPERS = ("body", "request", "requestbody", "proxyserverrequest")
"""Fields that hold a whole request: in a batch file, and in gateways' logs."""
_PARAMETER_GROUPS = ("model_parameters", "extra_body")
_PARAMETERS = """temperature top_p top_k min_p seed stop stop_token_ids n best_of echo logprobs
top_logprobs logit_bias frequency_penalty presence_penalty repetition_penalty length_penalty
use_beam_search min_tokens ignore_eos bad_words response_format structured_outputs guided_json
guided_regex guided_choice guided_grammar tools tool_choice parallel_tool_calls functions
function_call reasoning_effort include_reasoning thinking_token_budget verbosity prediction
chat_template chat_template_kwargs add_generation_prompt continue_final_message add_special_tokens
skip_special_tokens include_stop_str_in_output truncate_prompt_tokens mm_processor_kwargs priority
cache_salt prompt_cache_key service_tier user""".split()  # noqa: SIM905
"""Beside the text, these belong to the request. Any other field is the file's own, like an id."""

Fields = dict[str, Any]
"""A request's non-empty fields, by `header_key`."""


@dataclass
class PromptRow:
    """One request of a file, and what became of its fields."""

    prompt: Prompt | None = None
    """The request as plain text, or None if the user says nothing in it."""
    written: str = ""
    """The request as the file wrote it, in JSON."""
    unsent: list[str] = field(default_factory=list)
    """What it loses unless it is sent as written."""
    states_length: bool = False
    """Whether it gives its answer's length in a field that no server takes as a limit."""
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    obstacle: str = ""
    """Why it cannot be sent as written."""


def rows_from_csv(name: str, text: str) -> list[PromptRow] | None:
    """Reads a request from each row of a table, or returns None if it has no column of prompts."""
    known = (*_TEXTS_IN_ORDER, *COLUMNS["system"], *COLUMNS["length"], "messages")
    columns = {key: (key,) for key in known} | {"any prompt": (*COLUMNS["prompt"], "messages")}
    columns["logged"] = ("completiontokens",)
    table = read_table(name, text, columns, required=["any prompt"])
    if table is None:
        return None
    rows = []
    for line, row in table.rows:
        where = f"{name}, line {line}"
        item: dict[str, Any] = {key: row[key] for key in known if key in row}
        if (logged := row.get("logged")) and (tokens := _tokens(where, logged)):
            item["completion_tokens"] = tokens
        rows.append(read_row(where, item))
    rows[0].unused += table.ignored
    return rows


def prompts_of(name: str, rows: Iterable[PromptRow]) -> tuple[Prompt, ...]:
    """Returns the rows' plain prompts, and raises an `InputError` if there are none."""
    if prompts := tuple(row.prompt for row in rows if row.prompt):
        return prompts
    raise InputError(f"{name} holds no conversation with a message from the user.")


def read_row(where: str, item: Any) -> PromptRow:
    """Reads one request from a string or an object. `where` names its place for error messages."""
    outer = {"prompt": item} if isinstance(item, str) else item
    if not isinstance(outer, dict):
        raise InputError(f"{where} should be text, or an object with a prompt or messages.")
    outer = {key: decode_embedded_json(key, value) for key, value in outer.items()}
    request, wrapper = unwrap_request(outer)
    url = str(outer.get("url", "/completions")) if wrapper else "/completions"
    if "/completions" not in url and "/responses" not in url:
        raise InputError(f"{where}: it is for {url[:60]}, and Sizeup times only written text.")
    fields = {
        header_key(key): value
        for key, value in request.items()
        if value is not None and value != ""
    }
    row, logged_tokens = PromptRow(), _logged_tokens(outer)
    turns, used = _turns(where, fields, row)
    length_keys = [key for key in COLUMNS["length"] if key in fields]
    stated_tokens = _length(where, fields[length_keys[0]]) if length_keys else None
    row.prompt = plain_prompt(turns, logged_tokens or stated_tokens)
    parameters = _parameters(request, used, is_complete_request=bool(wrapper))
    row.unsent = [key for key, value in parameters.items() if value is not None] + lost_when_plain(
        turns
    )
    used_keys = {
        *used,
        *length_keys[:1],
        *map(header_key, (*parameters, *_PARAMETER_GROUPS, *request_body.LIMITS)),
    }
    row.unused = [key for key in request if header_key(key) in fields.keys() - used_keys]
    row.unused += [key for key in outer if wrapper and key != wrapper]
    row.unused = [key for key in row.unused if not _logged_tokens({key: outer.get(key)})]
    if wrapper and "messages" not in request and "prompt" in request:
        text = {"prompt": request["prompt"]}  # for the completions route
    else:
        keeps_last_answer = bool(wrapper or parameters.get("continue_final_message"))
        text = {"messages": turns if keeps_last_answer else _without_answer(turns, row)}
    limits = _limits(where, request)
    row.states_length = bool(logged_tokens) or (bool(length_keys) and not limits)
    _save_as_written(where, row, text | limits | parameters)
    if "/completions" not in url:
        row.obstacle = f"{where}: it is for {url[:60]}, and not for completions"
    return row


def decode_embedded_json(key: str, value: Any) -> Any:
    """Decodes a field that holds a request or its messages as JSON text, as logs and tables may.

    Any other value is returned as it is.
    """
    if not (isinstance(value, str) and value.startswith(("[", "{"))):
        return value
    try:
        decoded = json.loads(value)
    except (ValueError, RecursionError):
        return value
    if isinstance(decoded, dict):
        return decoded if header_key(key) in _WRAPPERS else value
    are_turns = decoded and all(
        isinstance(turn, dict) and turn.keys() >= {"role", "content"} for turn in decoded
    )
    return decoded if are_turns and header_key(key) in _CONVERSATIONS else value


def unwrap_request(item: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """Returns the request in an item, and the field that held it, or None if the item is itself
    one.
    """
    for key, value in item.items():
        if isinstance(value, dict) and header_key(key) in _WRAPPERS:
            request, _ = unwrap_request(value)
            if any(header_key(name) in _CONVERSATIONS for name in request):
                return request, key
    return item, None


def _turns(where: str, fields: Fields, row: PromptRow) -> tuple[list[Turn], list[str]]:
    """Returns a request's messages, and the keys of the fields that they were made from."""
    key = next((key for key in _CONVERSATIONS if _is_conversation(key, fields.get(key))), None)
    if key is None:
        text, used = _joined_texts(where, fields)
        turns = [{"role": "user", "content": text}]
    elif fields[key] and all(isinstance(turn, str) for turn in fields[key]):
        turns, used = [{"role": "user", "content": "\n\n".join(fields[key])}], [key]
        if len(fields[key]) > 1:
            row.notes.append(
                f"A row's {key} have no answers between them, so they are sent as one message."
            )
    else:
        turns, used = [read_turn(where, turn) for turn in fields[key]], [key]
    system_keys = [
        name for name in (*COLUMNS["system"], *_BACKGROUND) if name in fields and name not in used
    ]
    turn_texts = [text_of(turn) for turn in turns] if system_keys else []
    extra_texts = (_text(fields[name]) for name in system_keys)
    texts = [text for text in extra_texts if text.strip() not in ("", *turn_texts)]
    system_turns = [{"role": "system", "content": "\n\n".join(texts)}] if texts else []
    return system_turns + turns, used + system_keys


def _is_conversation(key: str, value: Any) -> bool:
    """Returns whether a field holds messages. Strings listed as a prompt are only text."""
    if not isinstance(value, list):
        return False
    return key not in COLUMNS["prompt"] or any(isinstance(turn, dict) for turn in value)


def _joined_texts(where: str, fields: Fields) -> tuple[str, list[str]]:
    """Returns a request's text fields joined as one prompt, and the keys of those fields."""
    texts = {key: _text(fields[key]) for key in _TEXTS_IN_ORDER if key in fields}
    texts = {key: text for key, text in texts.items() if text.strip()}
    if not any(isinstance(fields[key], str | list) for key in texts if key in COLUMNS["prompt"]):
        raise InputError(f'{where} has no prompt. Give it a "prompt" or "messages".')
    if "instruction" in texts and texts["instruction"] in texts.get("text", ""):
        del texts["text"]  # in Alpaca, "text" is the whole example again, with its answer
    if all(text in texts.get("prompt", "") for text in texts.values()):
        return texts["prompt"], list(texts)
    return "\n\n".join(texts.values()), list(texts)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n\n".join(map(_text, value))
    if isinstance(value, dict) and value.get("type") == "text":
        return str(value.get("text", ""))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _without_answer(turns: list[Turn], row: PromptRow) -> list[Turn]:
    """Returns the messages without any closing answer, and notes on the row if one was dropped."""
    prompt_turns = list(turns)
    while prompt_turns and prompt_turns[-1]["role"] == "assistant":
        prompt_turns.pop()
    if len(prompt_turns) < len(turns):
        row.notes.append("Where a conversation ends with an answer, that answer is not sent.")
    return prompt_turns


def _parameters(
    request: dict[str, Any], used: list[str], is_complete_request: bool
) -> dict[str, Any]:
    """Returns the fields to send besides the text and its length limit.

    In a complete request, every field counts. Otherwise only the known parameters do.
    """
    parameters: dict[str, Any] = {}
    for key, value in request.items():
        if key in _PARAMETER_GROUPS and isinstance(value, dict):
            parameters |= _parameters(value, [], is_complete_request or key == "extra_body")
        elif (is_complete_request or key in _PARAMETERS) and header_key(key) not in used:
            parameters[key] = value
    excluded = (*request_body.FIELDS_SET_BY_SIZEUP, *request_body.LIMITS, "messages", "prompt")
    return {key: value for key, value in parameters.items() if key not in excluded}


def _limits(where: str, request: dict[str, Any]) -> dict[str, int]:
    """Returns the request's limits on output length, such as `max_tokens`."""
    group = request.get("model_parameters")
    merged = (group if isinstance(group, dict) else {}) | request
    fields = {
        header_key(key): value for key, value in merged.items() if value is not None and value != ""
    }
    keys = {name: header_key(name) for name in request_body.LIMITS}
    return {name: _length(where, fields[key]) for name, key in keys.items() if key in fields}


def _save_as_written(where: str, row: PromptRow, request: dict[str, Any]) -> None:
    """Saves the request's JSON on the row, and notes anything that stops it from being sent."""
    if reason := request_body.why_untimeable(request):
        row.obstacle = f"{where}: {reason}"
    try:
        row.written = request_body.as_text(request)
    except (ValueError, RecursionError):
        row.obstacle = f"{where}: it holds NaN or is nested too deeply"


def _tokens(where: str, value: Any) -> int:
    (tokens,) = cells.numbers([(where, str(value))], whole=True, unit="tokens?")
    return int(tokens)


def _length(where: str, value: Any) -> int:
    if not 1 <= (length := _tokens(where, value)) <= MAX_TOKENS:
        raise InputError(f"{where}: the output length must be between 1 and {MAX_TOKENS:,}.")
    return length


def _logged_tokens(item: Any) -> int | None:
    """Returns the length of the answer that a log recorded for a request, if it has one."""
    if not isinstance(item, dict):
        return None
    tokens = item.get("completion_tokens")
    if isinstance(tokens, int) and 1 <= tokens <= MAX_TOKENS:
        return tokens
    return next(
        filter(None, (_logged_tokens(item.get(key)) for key in ("usage", "response"))), None
    )
