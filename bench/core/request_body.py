"""Validates, merges and redacts the JSON bodies of the requests that are sent to a model.

An "extra body" is a JSON object, given by the user, whose fields are added to every request.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from bench.core.errors import InputError

LIMITS = ("max_tokens", "max_completion_tokens")
"""The two names for the limit on an answer's tokens."""
FIELDS_SET_BY_SIZEUP = ("model", "stream", "stream_options")
"""Sizeup sets these, even in a request that is sent as written."""
TEMPLATE_FIELDS = "chat_template_kwargs"
THINKING_SWITCH = "enable_thinking"
MAX_EXTRA_CHARACTERS = 100_000
TEXT_LEFT_OUT = "(text left out)"
"""The field that stands for an extra body's text in a bundle."""
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_RESERVED = {
    "model": "name the model itself",
    **dict.fromkeys(("stream", "stream_options"), "tokens are timed from the stream"),
    **dict.fromkeys(("messages", "prompt"), "the workload gives the text"),
    **dict.fromkeys(LIMITS, "set the output tokens instead"),
    "ignore_eos": "choose natural stopping or forced lengths instead",
    "cache_salt": "Sizeup sets it to keep repeats out of the cache",
}
"""The fields that an extra body may not set, each with the reason that the user is given."""


def why_untimeable(body: Mapping[str, Any]) -> str | None:
    """Returns why the reply would not be a single answer streamed token by token, or else None."""
    for name in ("n", "best_of"):
        if body.get(name) not in (None, 1):
            return f"{name} asks for several answers, whose tokens cannot be timed as one"
    if body.get("use_beam_search"):
        return "use_beam_search holds tokens back until the end"
    if body.get("echo"):
        return "echo streams the prompt back, which would pass for the first token"
    return None


def thinking_asked(body: Mapping[str, Any]) -> bool | None:
    """Tells whether a request turns thinking on or off. Returns None if it does neither.

    vLLM takes any reasoning effort but "none" as thinking being on.
    """
    template, effort = body.get(TEMPLATE_FIELDS), body.get("reasoning_effort")
    if isinstance(template, dict) and template.get(THINKING_SWITCH) is not None:
        return bool(template[THINKING_SWITCH])
    return None if effort is None else effort != "none"


def merged(body: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the body with `fields` added. They win, but chat template arguments are combined."""
    existing, added = body.get(TEMPLATE_FIELDS), fields.get(TEMPLATE_FIELDS)
    if isinstance(existing, dict) and isinstance(added, dict):
        return body | fields | {TEMPLATE_FIELDS: existing | added}
    return body | fields


def as_text(body: Mapping[str, Any]) -> str:
    """Encodes a body as compact JSON. Raises ValueError for NaN.

    The keys keep their order, because an answer to a schema follows it.
    """
    text = json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()  # half a surrogate pair cannot be sent


def checked_extra(text: str) -> str:
    """Validates an extra body and returns it in a canonical form, so that runs can be matched."""
    if len(text) > MAX_EXTRA_CHARACTERS:
        raise InputError(f"The extra body is over {MAX_EXTRA_CHARACTERS:,} characters.")
    try:
        fields = json.loads(text.strip() or "{}")
        if not isinstance(fields, dict):
            raise InputError('The extra body must be a JSON object, such as {"temperature": 0}.')
        canonical = as_text(dict(sorted(fields.items())))
    except json.JSONDecodeError as error:
        raise InputError(
            f"The extra body is not valid JSON: {error.msg} at line {error.lineno}, column "
            f'{error.colno}. Write it like {{"temperature": 0}}.'
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError("The extra body has NaN, a huge number or too deep a nesting.") from error
    if name := next((name for name in fields if name in _RESERVED), None):
        raise InputError(f"The extra body cannot set {name}: {_RESERVED[name]}.")
    if reason := why_untimeable(fields):
        raise InputError(f"The extra body cannot be measured: {reason}.")
    return canonical if fields else ""


def may_hold_secrets(extra: str) -> bool:
    """Tells whether an extra body has any string value, which may be a key or a private prompt.

    Field names, numbers and booleans are taken to be safe.
    """
    return '"' in re.sub(r'"\w+":', "", extra)


def lacks_its_text(extra: str) -> bool:
    """Tells whether `without_text` has redacted this extra body."""
    return f'"{TEXT_LEFT_OUT}":' in extra


def without_text(extra: str) -> str:
    """Replaces an extra body's text with a digest, by which runs can still be matched.

    Its numbers, switches and reasoning effort stay, since they say whether the model thought.
    """
    if lacks_its_text(extra) or not may_hold_secrets(extra):
        return extra
    try:
        safe_fields = _fields_without_text(json.loads(extra))
    except (ValueError, AttributeError, RecursionError):  # a link or a bundle can hold anything
        safe_fields = {}
    if as_text(safe_fields) == extra:
        return extra
    return as_text(safe_fields | {TEXT_LEFT_OUT: hashlib.sha256(extra.encode()).hexdigest()[:16]})


def _fields_without_text(fields: dict[str, Any]) -> dict[str, Any]:
    safe_fields = {}
    for name, value in fields.items():
        if name == TEMPLATE_FIELDS and isinstance(value, dict):
            safe_fields[name] = _fields_without_text(value)
        elif not may_hold_secrets(as_text({name: value})) or (
            name == "reasoning_effort" and value in _EFFORTS
        ):
            safe_fields[name] = value
    return safe_fields


def with_limit(request: str, tokens: int) -> str:
    """Sets the limit on a request's answer, under whichever name the request already uses."""
    body = json.loads(request)
    names = [name for name in LIMITS if name in body] or [LIMITS[0]]
    return as_text(body | dict.fromkeys(names, tokens))


def limit_of(body: Mapping[str, Any]) -> int | None:
    """Returns a request's limit on its answer in tokens, or None if it has none."""
    return next((body[name] for name in LIMITS[::-1] if isinstance(body.get(name), int)), None)
