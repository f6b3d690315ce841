"""Describes structured output: the JSON Schema that a server is asked to hold its answers to."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import date
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from bench.core.request_body import as_text

FIELD = "response_format"
"""The one request field for it that vLLM, llama.cpp and the main hosted APIs all take."""
LABEL = "label"
MAX_FIELDS = 100
_OWN_FORMATS = re.compile(r"response_format|structured_outputs|guided_\w+|grammar|tools|functions")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")

FallbackCause = Literal["refused", "ignored", "stopped_thinking"]
_WHAT_HAPPENED: dict[FallbackCause, str] = {
    "refused": "refuses structured output",
    "ignored": "ignores structured output",
    "stopped_thinking": "stops a model from thinking when it gives structured output",
}


class Fallback(Struct, frozen=True):
    """Names the server that could not give structured output, so that free text was used."""

    model: str
    endpoint: str | None
    cause: FallbackCause

    def sentence(self, is_own_server: bool) -> str:
        """Says why a model was asked in free text. It names no model, as it may be shared."""
        server = "its server" if is_own_server else "another model's server"
        return f"It was asked in free text, because {server} {_WHAT_HAPPENED[self.cause]}."


@lru_cache(maxsize=8)  # it is the same for every item of a task
def request_field(schema: str) -> dict[str, Any]:
    """Returns the request field that asks for answers in this schema."""
    parsed = json.loads(schema)
    about = {"name": "answer", "strict": _can_be_strict(parsed), "schema": parsed}
    return {FIELD: {"type": "json_schema", "json_schema": about}}


def sets_its_own(body: Mapping[str, Any]) -> bool:
    """Tells whether a request already says what form its answer takes."""
    return any(map(_OWN_FORMATS.fullmatch, body))


def object_schema(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the schema of an object that has exactly these fields."""
    return {
        "type": "object",
        "properties": dict(fields),
        "required": list(fields),
        "additionalProperties": False,
    }


def label_schema(labels: Sequence[str]) -> str:
    """Returns the schema of an answer such as {"label": "billing"}.

    The label is inside an object, because hosted APIs take no other kind of schema.
    """
    return as_text(object_schema({LABEL: {"type": "string", "enum": list(labels)}}))


def is_of_labels(schema: str) -> bool:
    """Tells whether this is what `label_schema` returns."""
    try:
        return schema == label_schema(json.loads(schema)["properties"][LABEL]["enum"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def schema_of(values: Sequence[Any]) -> dict[str, Any] | None:
    """Returns a schema that all these JSON values meet, or None if they are too varied for one.

    It gives types and the format of dates, and never a value, which would give answers away.
    """
    present = [value for value in values if value is not None]
    schema = _schema_of_present(present) if present else {"type": "string"}
    if schema and len(present) < len(values):
        return {"anyOf": [schema, {"type": "null"}]}
    return schema


def _schema_of_present(values: Sequence[Any]) -> dict[str, Any] | None:
    kinds = set(map(type, values))
    if kinds == {dict}:
        names = dict.fromkeys(name for value in values for name in value)
        if not 0 < len(names) <= MAX_FIELDS:
            return None
        fields = {name: schema_of([value.get(name) for value in values]) for name in names}
        return object_schema(fields) if all(fields.values()) else None
    if kinds == {list}:
        entries = schema_of([entry for value in values for entry in value])
        return entries and {"type": "array", "items": entries}
    if kinds & {dict, list}:
        return None
    if kinds == {bool}:
        return {"type": "boolean"}
    if kinds <= {int, float}:
        return {"type": "integer" if kinds == {int} else "number"}
    if kinds == {str} and all(map(_is_a_date, values)):
        return {"type": "string", "format": "date"}
    return {"type": "string"}


def _is_a_date(text: str) -> bool:
    try:
        return bool(_ISO_DATE.fullmatch(text) and date.fromisoformat(text))
    except ValueError:
        return False


def _can_be_strict(schema: Any) -> bool:
    """Tells whether every object requires all its fields and no others, as OpenAI's mode needs."""
    if isinstance(schema, list):
        return all(map(_can_be_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        is_closed = schema.get("additionalProperties") is False
        if not is_closed or set(schema.get("required", ())) != set(schema.get("properties", ())):
            return False
    return all(map(_can_be_strict, schema.values()))
