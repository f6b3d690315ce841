"""Makes a command's options from its request, and holds the few that belong to no request."""

import inspect
import sys
from collections import Counter
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bench.cli import numbers
from bench.cli.startup import import_sqlite_utils_without_pandas
from bench.core.options import Option, Options, as_text, flag
from bench.core.setups import PREFIX_CACHING

Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Share = Annotated[bool, typer.Option("--share", help="Freeze the decision and give its link.")]
Full = Annotated[bool, typer.Option("--full", help="Show the whole report.")]
Exports = Annotated[
    list[Path] | None,
    typer.Option(help="Write a .html, .xlsx, .md, .csv or .json file; may be repeated."),
]
VLLM_SPELLINGS = {
    "--enable-prefix-caching": "--prefix-caching=on",
    "--no-enable-prefix-caching": "--prefix-caching=off",
}


class Command(TyperCommand):
    """Every command's class. It takes vLLM's spellings, and warns of an option given twice."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if any(parameter.name == PREFIX_CACHING.name for parameter in self.params):
            args = [VLLM_SPELLINGS.get(word, word) for word in args]
        _, _, seen = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(seen).items():
            if times > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                warn_of_repeat(parameter.opts[0])
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        import_sqlite_utils_without_pandas()  # here, so that --help does not wait for it
        return super().invoke(ctx)


def warn_of_repeat(name: str) -> None:
    print(f"Warning: {name} takes one value, so only its last is used.", file=sys.stderr)


def with_requests_as_options(function: Callable[..., None]) -> Callable[..., None]:
    """Wraps a command whose first parameter is a request, so that Typer sees the request's options.

    The function then gets the request that the user's words describe. Its other parameters are
    Typer's as usual. A command that takes no request is returned as it is.
    """
    parameters = list(inspect.signature(function).parameters.values())
    request_type = parameters[0].annotation if parameters else None
    if not (isinstance(request_type, type) and issubclass(request_type, Options)):
        return function
    options = [option for option in request_type.declared().values() if option.in_command]

    @wraps(function)
    def command(**values: Any) -> None:
        of_the_request = {option.name: values.pop(option.name) for option in options}
        function(request_type.from_values(**numbers.read_all(options, of_the_request)), **values)

    others = [other.replace(kind=inspect.Parameter.KEYWORD_ONLY) for other in parameters[1:]]
    expanded = [*map(_typer_parameter, options), *others]
    command.__signature__ = inspect.Signature(expanded)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in expanded}
    return command


def _typer_parameter(option: Option) -> inspect.Parameter:
    is_switch = option.kind is bool
    takes_several = option.repeatable and not is_switch
    is_number = option.kind in numbers.METAVARS
    kind = str if is_number else option.kind  # `numbers` reads it, since Typer would refuse 2M
    value_type: Any = list[kind] if takes_several else kind  # type: ignore[valid-type]
    default = option.default
    if option.is_required:
        default = inspect.Parameter.empty
    elif is_switch and not option.opposite:
        default = False
    elif option.is_tuple or default is None:
        value_type, default = value_type | None, None

    help_text = option.help
    if option.per_model and takes_several:
        help_text += " Once for all, or once for each."
    if option.usual is not None:
        help_text += f" [default: {as_text(option.usual)}]"
    if option.positional:
        declaration = typer.Argument(help=help_text)
    else:
        flags = f"{option.flag}/{flag(option.opposite)}" if option.opposite else option.flag
        metavar = option.metavar or numbers.METAVARS.get(option.kind)
        declaration = typer.Option(flags, help=help_text, metavar=metavar)
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[value_type, declaration],
    )
