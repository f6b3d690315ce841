"""Assumptions, from the options of `sizeup compare` and `sizeup rank`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.assumptions import Assumptions
from bench.errors import InputError
from bench.formats import percentages
from bench.formats.query import with_field
from bench.formats.text import read_file
from bench.formats.traffic import read_traffic
from bench.money import parse_currency
from bench.service.options import Given, flag
from bench.setups import SETTINGS
from bench.sla import parse_sla

TRAFFIC = {"peak_rps": "peak", "requests_per_day": "day", "hourly_requests": "profile"}
FINDS_EVIDENCE = ("gpu", "workload", *(setting.name for setting in SETTINGS))
ON_A_TASK = {"min_accuracy": "min_accuracy_pct", "tolerated_loss": "tolerated_loss_pts"}
"""Options, and the assumptions that they set."""
ASSUME = "assume "
"""Before the name of an assumption that has no option of its own."""


def assumed(settings: Sequence[str]) -> Given:
    """NAME=VALUE, for any field of `Assumptions`."""
    pairs = (setting.partition("=") for setting in settings)
    return {ASSUME + name.strip().replace("-", "_"): value.strip() for name, _, value in pairs}


def as_typed(option: str) -> str:
    return f"--{option}" if option.startswith(ASSUME) else flag(option)


def assumptions_from(given: Given) -> Assumptions:
    fields: dict[str, Any] = {}
    for option, value in given.items():
        name = option.removeprefix(ASSUME)
        name = next((own for own, field in ON_A_TASK.items() if field == name), name)
        if name != option and name in given:
            raise InputError(
                f"{flag(name)} and {as_typed(option)} set the same thing. Give one of them."
            )
        if option not in (*FINDS_EVIDENCE, "price", "price_b", "quality", "task"):
            fields |= _fields_set_by(option, value)
    traffic = [TRAFFIC[name] for name in TRAFFIC if name in fields]
    if traffic[1:]:
        raise InputError("Give only one of --peak-rps, --requests-per-day and --profile.")
    fields.setdefault("traffic_by", traffic[0] if traffic else "peak")
    return Assumptions(**fields)


def _fields_set_by(option: str, value: Any) -> dict[str, Any]:
    name = option.removeprefix(ASSUME)
    if name.startswith("capacity"):
        raise InputError(
            "Here capacity comes from the evidence. The Budget page takes a typed one."
        )
    match option:
        case "sla":
            return {"sla": parse_sla(value)}
        case "currency":
            return {"currency": parse_currency(value)}
        case "min_accuracy":
            return {ON_A_TASK[option]: percentages.percent(value, flag(option))}
        case "tolerated_loss":
            return {ON_A_TASK[option]: percentages.points(value, flag(option))}
        case "profile":
            return read_traffic(Path(value).name, read_file(Path(value)))._asdict()
    if name == option:
        return {name: value}
    return {name: getattr(with_field(Assumptions(), name, value), name)}
