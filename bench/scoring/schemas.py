"""Checks JSON against the user's schema, and never fetches another that it refers to."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from bench.core.errors import InputError, printable
from bench.scoring import patterns
from bench.scoring.text import brief

MATCHING_LIMIT_S = 0.5
_ENDLESS = "The schema is nested too deeply, or refers to itself without end."


def check(schema: str) -> None:
    """Raises InputError if the schema is not valid, or refers to anything outside itself."""
    fault_in({}, schema)


def fault_in(value: Any, schema: str) -> str | None:
    """Says where the value breaks the schema. Raises `TimeoutError` if a pattern is too slow."""
    try:
        validator = _validator(schema)
        with patterns.time_limit(MATCHING_LIMIT_S):
            fault = next(iter(validator.iter_errors(value)), None)
    except RecursionError:
        raise InputError(_ENDLESS) from None
    except OverflowError:
        return "a number is too large"
    except Unresolvable as error:
        raise _not_within(error.ref) from None
    return None if fault is None else brief(f"{fault.json_path}: {fault.message}")


@lru_cache(maxsize=8)
def _validator(text: str) -> Validator:
    try:
        schema = json.loads(text)
    except ValueError as error:
        raise InputError(f"The schema is not JSON: {error}.") from None
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise InputError('The schema must be a JSON object, such as {"type": "object"}.')
    kind = validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        fault = printable(brief(error.message))
        raise InputError(f"The schema is not a valid JSON Schema: {fault}.") from None
    # A registry of our own has no way to retrieve, where the library's default would download.
    registry: Registry[Any] = Registry()
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    for resolver, reference in _references(root, registry.resolver_with_root(root)):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError):
            raise _not_within(reference) from None
    return kind(schema, registry=registry)


def _references(resource: Resource[Any], resolver: Any) -> Iterator[tuple[Any, str]]:
    """Yields every reference in a schema, with the resolver that holds where it stands."""
    for key in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and isinstance(resource.contents.get(key), str):
            yield resolver, resource.contents[key]
    for inner in resource.subresources():
        yield from _references(inner, resolver.in_subresource(inner))


def _not_within(reference: str) -> InputError:
    return InputError(
        f"The schema refers to {printable(brief(reference))}, which is not within it. "
        "Nothing is fetched: put that part under $defs."
    )
