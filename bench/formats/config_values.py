"""Reads values from a model's config.json, without trusting their types."""

from typing import Any

from bench.core.errors import InputError

Config = dict[str, Any]


class NotUnderstoodError(InputError):
    """The config describes a model that Sizeup does not know, so any figure would be a guess."""


def part(config: Config, key: str) -> Config:
    """Returns the object under a key, or an empty one if the value is not an object."""
    value = config.get(key)
    return value if isinstance(value, dict) else {}


def listed(config: Config, key: str) -> list[Any]:
    """Returns the list under a key, or an empty one if the value is not a list."""
    value = config.get(key)
    return value if isinstance(value, list) else []


def number(value: Any) -> float | None:
    """Returns the value if it is a positive number under 100 million, or else None."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and 0 < value < 1e8 else None


def size(config: Config, *keys: str, default: int | None = None) -> int:
    """Returns the positive integer under the first of these keys that has a value.

    It raises a `NotUnderstoodError` if there is none and no default. A default of 0 makes the size
    optional.
    """
    value = next((config[key] for key in keys if config.get(key) is not None), default)
    if value == 0 == default:
        return 0
    if (number(value) or 0) < 1:
        raise NotUnderstoodError(f"{keys[0]} is missing, or is not a size")
    return int(value or 0)
