"""Values from a model's config.json, which may hold anything."""

from typing import Any

from bench.core.errors import InputError

Config = dict[str, Any]


class NotUnderstoodError(InputError):
    """Any figure for this model would be a guess."""


def part(config: Config, key: str) -> Config:
    found = config.get(key)
    return found if isinstance(found, dict) else {}


def listed(config: Config, key: str) -> list[Any]:
    found = config.get(key)
    return found if isinstance(found, list) else []


def number(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and 0 < value < 1e8 else None


def size(config: Config, *keys: str, default: int | None = None) -> int:
    """Under the first of the keys that has a value. A default of 0 makes the part optional."""
    value = next((config[key] for key in keys if config.get(key) is not None), default)
    if value == 0 == default:
        return 0
    if (number(value) or 0) < 1:
        raise NotUnderstoodError(f"{keys[0]} is missing, or is not a size")
    return int(value or 0)
