"""Turns a method's keyword arguments into a request, and shows those keywords in `help()`."""

import difflib
import inspect
import json
import operator
import os
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from bench.core.endpoint_access import HEADER_USAGE
from bench.core.errors import InputError, check_range
from bench.core.options import Option, Options, as_text, with_aliases

Request = TypeVar("Request", bound=Options)
Method = TypeVar("Method", bound=Callable[..., Any])


def keywords_of(request_type: type[Options]) -> dict[str, Option]:
    """Returns the options that Python takes as keywords."""
    options = with_aliases(request_type.declared())
    return {
        name: option
        for name, option in options.items()
        if option.in_python and not option.positional
    }


def request_from(
    request_type: type[Request], keywords: Mapping[str, object], **checked: object
) -> Request:
    """Checks a caller's keywords, and builds the request. None leaves an option unset.

    `checked` holds the method's own parameters, which go into the request as they are.
    """
    known = keywords_of(request_type)
    values: dict[str, Any] = dict(checked)
    for name, value in keywords.items():
        if name not in known:
            reason = request_type.reason_to_refuse(name)
            if reason and value is None:  # another method's option, which is not set
                continue
            raise InputError(reason or _unknown(name, known))
        option = known[name]
        if value is None:
            continue
        if option.name in values:
            other = option.alias or option.opposite
            raise InputError(f"{option.name} and {other} set the same thing. Give one of them.")
        converted = _converted(option, value)
        values[option.name] = not converted if name == option.opposite else converted
        if option.bounds:
            check_range(f"The {name}", values[option.name], *option.bounds)
    for name, option in request_type.declared().items():
        if option.is_required and values.get(name) is None:
            raise InputError(f"None is not a value for {name}.")
    return request_type.from_values(**values)


def _unknown(name: str, known: Collection[str]) -> str:
    # price_b prices only the second model, so it is never a safe guess.
    close = difflib.get_close_matches(name, set(known) - {"price_b"}, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"They are: {', '.join(known)}."
    return f"There is no option {name}. {hint}"


def _converted(option: Option, value: Any) -> Any:
    if hasattr(value, "tolist"):  # one of NumPy's numbers or arrays
        value = value.tolist()
    if option.name == "header":
        return _header_assignments(value)
    if option.repeatable and isinstance(value, list | tuple):
        return [_converted_single(option, each) for each in value]
    return _converted_single(option, value)


def _header_assignments(value: Any) -> list[str]:
    """Also takes {NAME: VARIABLE}. The error repeats nothing, as a secret may have been given."""
    if isinstance(value, Mapping):
        return [f"{header}={variable}" for header, variable in value.items()]
    assignments = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(assignment, str) for assignment in assignments):
        raise InputError(HEADER_USAGE)
    return assignments


def _converted_single(option: Option, value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    try:
        if option.kind is Path:
            return Path(value)
        plain = _command_text(option, value) if option.kind is str else value
        # An assumption may be text, such as "5", as it is after --assume.
        return msgspec.convert(plain, option.kind, strict=not option.is_assumption)
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(f"{value!r} is not a value for {option.name}: {error}.") from error


def _command_text(option: Option, value: Any) -> Any:
    """Returns the text that a command would take for the value, or else the value itself."""
    if isinstance(value, bool):
        if bool in option.python_types:
            return "on" if value else "off"
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, int):  # such as the card 3090
        return str(value)
    if isinstance(value, float) and float in option.python_types:
        return str(value)
    if isinstance(value, dict) and dict[str, Any] in option.python_types:
        return json.dumps(value)
    return value


def takes_options_of(request_type: type[Options]) -> Callable[[Method], Method]:
    """Lists a request's options in a method's signature and docstring, in place of `**options`.

    Type checkers and editors read the same list from `sizeup.keywords`, which
    scripts/write-keywords writes from the method's `added_keywords`.
    """

    def describe(method: Method) -> Method:
        signature = inspect.signature(method)
        *own, _ = signature.parameters.values()
        options = {
            name: option
            for name, option in keywords_of(request_type).items()
            if name not in signature.parameters
        }
        added = [_parameter(name, option) for name, option in options.items()]
        method.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        method.added_keywords = options  # type: ignore[attr-defined]
        entries = (
            textwrap.fill(f"{name}: {description(name, option)}", 88, subsequent_indent="    ")
            for name, option in options.items()
        )
        listed = textwrap.indent("\n".join(entries), "    ")
        method.__doc__ = f"{inspect.getdoc(method)}\n\nKeyword Args:\n{listed}"
        return method

    return describe


def _parameter(name: str, option: Option) -> inspect.Parameter:
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if option.is_tuple else option.default,
        annotation=python_type(option),
    )


def python_type(option: Option) -> Any:
    """Returns the union of the types that a keyword takes."""
    kinds = [str, os.PathLike[str]] if option.kind is Path else [option.kind]
    single = reduce(operator.or_, [*kinds, *option.python_types])
    if option.name == "header":  # whose mapping stands for the whole list
        return single | Sequence[str] | None
    if option.repeatable:
        return single | Sequence[single] | None  # type: ignore[valid-type]
    return single | None


def description(name: str, option: Option) -> str:
    """Returns what `help()` and an editor say of a keyword."""
    if name == option.opposite:
        return f"The opposite of `{option.name}`."
    if name != option.name:
        return f"Another name for `{option.name}`."
    sentences = [option.help]
    if bool in option.python_types:
        sentences.append("True is on, and False is off.")
    if option.per_model and option.repeatable:
        sentences.append("One value for all, or a list with one for each.")
    if option.usual is not None:
        sentences.append(f"Default: {as_text(option.usual)}.")
    elif option.default:
        sentences.append(f"Default: {as_text(option.default)}.")
    return " ".join(sentences)
