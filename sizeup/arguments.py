"""Keyword arguments as the options that the commands take."""

import difflib
import json
import os
from collections.abc import Collection, Mapping
from typing import Any, get_args

import msgspec

from bench.access import HEADER_USAGE
from bench.assumptions import Assumptions
from bench.decide.leaderboard import Ranking
from bench.errors import InputError
from bench.service.assuming import ASSUME
from bench.service.options import Given, those_given
from bench.setups import SERVER_SETTINGS, SETTINGS
from bench.workload import Arrival

Kinds = Mapping[str, Any]

ENGINE: Kinds = {setting.name: setting.kind for setting in SETTINGS}
SERVER: Kinds = {setting.name: setting.kind for setting in SERVER_SETTINGS}
_LOAD: Kinds = {
    **dict.fromkeys(("input_tokens", "output_tokens", "concurrency", "requests", "seed"), int),
    **dict.fromkeys(("burstiness", "rate"), float),
    **dict.fromkeys(("sla", "gpu", "workload"), str),
}
_ASKING: Kinds = {
    **dict.fromkeys(("task", "scorer", "instruction", "schema", "rubric"), str),
    **dict.fromkeys(("judge", "judge_endpoint", "judge_api_key_env"), str),
    **dict.fromkeys(("input_column", "expected_column"), str),
    **dict.fromkeys(("limit", "max_tokens"), int),
}
EVALUATE: Kinds = {
    **ENGINE,
    **_ASKING,
    **dict.fromkeys(("endpoint", "api_key_env", "header", "ca_file", "extra_body", "gpu"), str),
    **dict.fromkeys(("seed", "concurrency"), int),
    **dict.fromkeys(("again", "trust_remote_code"), bool),
    "timeout": float,
    "engine_arg": str,
}
MEASURE: Kinds = {
    **_ASKING,
    **ENGINE,
    **_LOAD,
    **dict.fromkeys(("endpoint", "api_key_env", "header", "ca_file", "extend", "extra_body"), str),
    **dict.fromkeys(("length_spread", "ramp", "budget", "timeout"), float),
    **dict.fromkeys(("natural_stop", "as_written", "quick", "trust_remote_code"), bool),
    "shared_prefix": int,
    "engine_arg": str,
    "arrival": Arrival,
}
_OF_ONE_RUN = ("endpoint", "api_key_env", "extend", "quick")
_OF_ONE_STEP = ("rate", "concurrency", "requests", "ramp")
TUNE: Kinds = {
    **{name: kind for name, kind in MEASURE.items() if name not in (*_OF_ONE_RUN, *_OF_ONE_STEP)},
    **dict.fromkeys(("keep", "currency"), str),
    **dict.fromkeys(("peak_rps", "price"), float),
    "allow_answer_changes": bool,
    "tolerated_loss": float | str,
}
PREDICT: Kinds = {**_LOAD, "trace": str, "precision": str, "thinking": str, "thinking_tokens": int}
RANK: Kinds = dict.fromkeys(("workload", "sla", "profile", "currency"), str)
COMPARE: Kinds = {
    **RANK,
    **ENGINE,
    "gpu": str,
    "price": float,
    "price_b": float,
    "quality": float,
    "task": str,
    "min_accuracy": float | str,
    "tolerated_loss": float | str,
}
DEPLOY: Kinds = {
    **ENGINE,
    **dict.fromkeys(("format", "sla", "host", "gpu", "workload", "evaluation"), str),
    **dict.fromkeys(("servers", "spares", "port"), int),
    **dict.fromkeys(("peak_rps", "utilisation"), float),
    "trust_remote_code": bool,
}
PRICE: Kinds = dict.fromkeys(("monthly", "hourly", "purchase", "input", "output"), float)
FOR_EACH = (*ENGINE, "engine_arg", "gpu", "endpoint", "api_key_env", "price", "quality")


def checked(options: Given, kinds: Kinds, each: Collection[str] = FOR_EACH) -> Given:
    """Those in `each` become lists, which hold a value for all the models or for each."""
    given = {}
    for name, value in those_given(options).items():
        if name not in kinds:
            raise _unknown(name, kinds)
        if name == "header":
            given[name] = _header_options(value)
        elif name in each:
            values = value if isinstance(value, list | tuple) else [value]
            given[name] = [_as(name, one, kinds[name]) for one in values]
        else:
            given[name] = _as(name, value, kinds[name])
    return given


def _header_options(value: Any) -> list[str]:
    """Also takes {NAME: VARIABLE}. The error repeats nothing, as a secret may have been given."""
    if isinstance(value, Mapping):
        return [f"{header}={variable}" for header, variable in value.items()]
    options = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(option, str) for option in options):
        raise InputError(HEADER_USAGE)
    return options


def for_comparing(options: Given, kinds: Kinds) -> Given:
    """Any assumption can stand beside the options, with no --assume."""
    fields = [name for name in Assumptions.__struct_fields__ if name not in kinds]
    if unknown := [name for name in options if name not in (*kinds, *fields)]:
        raise _unknown(unknown[0], [*kinds, *fields])
    assumed = {name: x for name, x in options.items() if name in fields and x is not None}
    own = checked({name: value for name, value in options.items() if name in kinds}, kinds)
    return own | {ASSUME + name: str(value) for name, value in assumed.items()}


def _unknown(name: str, known: Collection[str]) -> InputError:
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"They are: {', '.join(known)}."
    return InputError(f"There is no option {name}. {hint}")


def _as(name: str, value: Any, kind: Any) -> Any:
    if kind is str and isinstance(value, os.PathLike | int):  # a file, or a card such as 3090
        value = str(value)
    try:
        if name in ("extra_body", "schema") and isinstance(value, dict):
            return json.dumps(value)
        return msgspec.convert(getattr(value, "item", lambda: value)(), kind)  # or NumPy's numbers
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(f"{value!r} is not a value for {name}: {error}.") from error


def name(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"Name each one by itself, as text or a run, and not as {value!r:.60}.")
    return value


def ranking(by: Any) -> Ranking:
    if by not in get_args(Ranking):
        raise InputError(f"A ranking is by {', '.join(get_args(Ranking))}, not by {by!r}.")
    checked_by: Ranking = by
    return checked_by
