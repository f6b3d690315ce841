"""`--assume NAME=VALUE`, which `compare`, `plan` and `rank` take.

It sets the very field that the assumption's own flag would set, so the two cannot differ.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import typer
from msgspec.structs import replace

from bench.cli import numbers
from bench.cli.options import warn_of_repeat
from bench.compare.request import CompareRequest, RankRequest
from bench.core.errors import InputError
from bench.core.option_groups import AssumptionOptions
from bench.core.options import Option, with_aliases
from bench.observe.request import ObserveRequest
from bench.plan.request import PlanRequest

Assume = Annotated[
    list[str] | None,
    typer.Option(
        help="Any assumption, such as pay=own or growth_pct=5; may be repeated.",
        metavar="NAME=VALUE",
    ),
]


Request = CompareRequest | RankRequest | PlanRequest | ObserveRequest


class Assumed(NamedTuple):
    options: AssumptionOptions
    """The request's own, with those of --assume added."""
    spellings: dict[str, str]
    """How the user wrote each one that came from --assume, by the option's name."""


def read_assumed(request: Request, assignments: Sequence[str]) -> Assumed:
    """Reads each NAME=VALUE, and refuses any that the request cannot use or already has."""
    known = {
        name: option
        for name, option in with_aliases(request.declared()).items()
        if option.is_assumption
    }
    declared, values, spellings = request.declared(), dict[str, Any](), dict[str, str]()
    for assignment in assignments:
        typed_name, _, text = assignment.partition("=")
        name = typed_name.strip().replace("-", "_")
        if name not in known:
            unknown = f"There is no assumption {name[:40]!r}. They are: {', '.join(known)}."
            raise InputError(request.reason_to_refuse(name) or unknown)
        option, spelling = known[name], f"--assume {name}"
        given = request.assumptions
        if option.name == "currency" and given.currency and _has_a_price(request):
            numbers.check_same_currency(given.currency, text, spelling)  # a sign may have set it
        elif option.name in request.assumptions.chosen():
            raise InputError(f"{option.flag} and {spelling} set the same thing. Give one of them.")
        if option.name in spellings:
            warn_of_repeat(spelling)
        values[option.name] = _value(option, name, text.strip())
        spellings[option.name] = spelling
    assumed = [declared[name] for name in values]
    # With the currency among them, an amount whose sign contradicts it is refused.
    values = numbers.read_all(
        assumed, {"currency": request.assumptions.currency} | values, spellings
    )
    return Assumed(replace(request.assumptions, **values), spellings)


def _has_a_price(request: Request) -> bool:
    declared = request.declared()
    return any(declared[name].currency_option == "currency" for name in request.chosen())


def _value(option: Option, name: str, text: str) -> Any:
    may_be_unknown = option.default is None and option.usual is None
    if text == "none" and may_be_unknown:
        return None
    if option.kind in numbers.METAVARS:
        return text
    try:
        return msgspec.convert(text, option.kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{text[:40]!r} is not a value for {name}.") from error
