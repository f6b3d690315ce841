"""The application, and the options that several commands share."""

import inspect
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from bench import __version__
from bench.setups import ENGINE_ARGS, PREFIX_CACHING, SERVER_SETTINGS, SETTINGS

app = typer.Typer(
    help="Which model should you serve, on how many GPUs, and at what cost?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback(invoke_without_command=True)
def _show_version(
    version: Annotated[bool, typer.Option("--version", help="Print Sizeup's version.")] = False,
) -> None:
    if version:
        print(f"sizeup {__version__}")
        raise typer.Exit


VLLM_SPELLINGS = {
    "--enable-prefix-caching": "--prefix-caching=on",
    "--no-enable-prefix-caching": "--prefix-caching=off",
}


class Command(TyperCommand):
    """Says so when an option's later value replaces an earlier one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if any(parameter.name == PREFIX_CACHING.name for parameter in self.params):
            args = [VLLM_SPELLINGS.get(word, word) for word in args]
        _, _, seen = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(seen).items():
            if times > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                name = parameter.opts[0]
                print(
                    f"Warning: {name} takes one value, so only its last is used.", file=sys.stderr
                )
        return super().parse_args(ctx, args)


subcommand = partial(app.command, cls=Command)


def option(help_text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help_text, **settings)


def with_engine_settings(for_each: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command an option for each engine setting, which it gets as `**settings`."""

    def add(command: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(command)
        *own, as_json, _ = signature.parameters.values()
        for setting in SETTINGS if for_each else SERVER_SETTINGS:
            choices = f" {', '.join(setting.choices)}." if setting.choices else ""
            about = (
                setting.help + choices + (" Once for all, or once for each." if for_each else "")
            )
            kind: Any = list[setting.kind] if for_each else setting.kind  # type: ignore[name-defined]
            annotation: Any = Annotated[kind | None, option(about)]
            if setting.kind is bool:
                annotation = Annotated[bool | None, option(setting.help, setting.flag)]
            own.append(as_json.replace(name=setting.name, default=None, annotation=annotation))
        command.__signature__ = signature.replace(parameters=[*own, as_json])  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in (*own, as_json)}
        return command

    return add


Json = Annotated[bool, option("Print only JSON.", "--json")]
SlaText = Annotated[str | None, option("Like ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s,fail<=1%.")]
Exports = Annotated[
    list[Path] | None, option("Write a .html, .xlsx, .md, .csv or .json file; may be repeated.")
]
KeyVariables = Annotated[
    list[str] | None,
    option(
        "The variable that holds an endpoint's API key; once for all models, or for each.",
        metavar="NAME",
    ),
]
Headers = Annotated[
    list[str] | None,
    option(
        "Send this header, with the value of that environment variable; may be repeated. Where "
        "there are several servers, add @URL to say which one gets it.",
        metavar="NAME=VARIABLE",
    ),
]
CaFile = Annotated[
    str | None, option("Also trust the certificate authorities in this PEM file.", metavar="FILE")
]
EngineArgs = Annotated[list[str] | None, option(ENGINE_ARGS.help, metavar="FLAG[=VALUE]")]
"""For a parameter named `engine_arg`. `service.orders.engine_args_from` checks its values."""
Cards = Annotated[
    list[str] | None,
    option("The cards to find in a cluster, or an endpoint's; once for all models, or for each."),
]
Priority = Literal["cost", "latency", "throughput", "quality", "safety"]
PeakRps = Annotated[float | None, option("Requests a second at the busiest time.")]
RequestsADay = Annotated[float | None, option("Or requests a day.")]
Profile = Annotated[Path | None, option("Or a file of traffic over time, or a request log.")]
PeakFactor = Annotated[float | None, option("Peak ÷ average. [default: 2]")]
CurrencyCode = Annotated[
    str | None, option("Of prices and results: GBP, USD or EUR. [default: GBP]")
]
Utilisation = Annotated[
    float | None, option("The share of capacity used at the peak. [default: 0.8]")
]
Spares = Annotated[int | None, option("Idle servers on top. [default: 0]")]
Assume = Annotated[list[str] | None, option("NAME=VALUE for any other assumption.")]
Forget = Annotated[bool, option("Forget yours.", "--forget")]
Arrival = Literal["poisson", "constant", "bursty", "trace", "closed"]
