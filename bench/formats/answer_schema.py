"""Reads the JSON Schema that a task's answers must meet, which may be inside an API's wrapper."""

import json
from typing import Any

from bench.core.errors import InputError

_WRAPPERS = (
    *("response_format", "text", "format", "json_schema", "schema"),
    *("tools", "functions", "function", "parameters", "input_schema"),
    *("structured_outputs", "json", "guided_json"),
)
"""The fields that lead to the schema in a request to OpenAI, Anthropic or vLLM."""
_WRAPPER_TYPES = ("json_schema", "json_object", "function", "custom")


def plain_schema(text: str) -> str:
    """Returns the schema without its wrapper, and refuses one that every answer would meet.

    Text that is not JSON is returned as it is, for the scorer's own check to describe.
    """
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return text.strip()
    schema = document
    while (inner := _inside(schema)) is not None:
        schema = inner
    if isinstance(schema, dict) and not _checks_something(schema):
        raise InputError(
            "The schema checks nothing, because it has no rule such as type, properties or "
            'required. Write it like {"type": "object", "required": ["name"]}.'
        )
    return text.strip() if schema is document else json.dumps(schema, ensure_ascii=False)


def _inside(value: Any) -> Any:
    """Returns what a wrapper holds, or None if the value is not a wrapper."""
    if isinstance(value, list) and value and all(isinstance(tool, dict) for tool in value):
        if len(value) > 1:
            raise InputError(
                f"The schema is a list of {len(value)} definitions. Keep only the one that the "
                "answers must meet."
            )
        return value[0]
    if not isinstance(value, dict) or _checks_something(value):
        return None
    return next((value[key] for key in _WRAPPERS if isinstance(value.get(key), dict | list)), None)


def _checks_something(schema: dict[str, Any]) -> bool:
    from jsonschema import Draft7Validator, Draft202012Validator  # slow to import

    keywords = {*Draft7Validator.VALIDATORS, *Draft202012Validator.VALIDATORS} - {"format"}
    if schema.get("type") in _WRAPPER_TYPES:
        keywords.remove("type")
    return any(key == "const" or schema[key] not in ({}, []) for key in keywords & schema.keys())
