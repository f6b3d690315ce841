"""The `sizeup` command. Each module holds a command or a small family: its options and its output.

So that `sizeup --help` is instant, a command imports the services only when it runs.
"""

import io
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Annotated

import typer

from bench import __version__
from bench.cli import (
    compare,
    deploy,
    evaluate,
    failures,
    fit,
    import_export,
    links,
    machine,
    measure,
    observe,
    plan,
    predict,
    prices,
    rank,
    runs,
    tune,
)
from bench.cli.options import Command, with_requests_as_options
from bench.cli.startup import rare_garbage_collection
from bench.core.errors import InputError

COMMANDS: dict[str, Callable[..., None]] = {
    "compare": compare.compare,
    "plan": plan.plan,
    "observe": observe.observe,
    "rank": rank.rank,
    "price": prices.price,
    "score": prices.score,
    "links": links.links,
    "measure": measure.measure,
    "evaluate": evaluate.evaluate,
    "tune": tune.tune,
    "resume": measure.resume,
    "fit": fit.fit,
    "predict": predict.predict,
    "deploy": deploy.deploy,
    "runs": runs.runs,
    "label": runs.label,
    "delete": runs.delete,
    "restore": runs.restore,
    "import": import_export.import_files,
    "export": import_export.export,
    "serve": machine.serve,
    "doctor": machine.doctor,
    "hosts": machine.hosts,
    "check-gpu": machine.check_gpu,
    "install-engine": machine.install_engine,
}
SHORT_LIVED = ("compare", "plan", "rank", "fit", "deploy", "runs", "price", "score", "links")
"""Commands that end in a second or two, and so need not collect garbage often."""


@cache
def application(only: str | None = None) -> typer.Typer:
    """Returns the Typer application. With `only`, it has that one command, and is built sooner."""
    app = typer.Typer(
        help="Which model should you serve, on how many GPUs, and at what cost?",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(invoke_without_command=True)(_show_version)
    for name in [only] if only else COMMANDS:
        app.command(name, cls=Command)(with_requests_as_options(COMMANDS[name]))
    return app


def _show_version(
    version: Annotated[bool, typer.Option("--version", help="Print Sizeup's version.")] = False,
) -> None:
    if version:
        print(f"sizeup {__version__}")
        raise typer.Exit


def main() -> None:
    """Runs the command that `sys.argv` names, and exits with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal cannot show ≤ or £
    try:
        _run()
    except SystemExit as ending:
        sys.exit(failures.status_of(ending))
    except Exception as error:
        sys.exit(failures.report(error))


def _run() -> None:
    if re.search("[\udc80-\udcff]", "".join(sys.argv)):
        raise InputError("An argument is not valid UTF-8. Check the terminal's encoding.")
    name = sys.argv[1] if len(sys.argv) > 1 and sys.argv[1] in COMMANDS else None
    try:
        with rare_garbage_collection() if name in SHORT_LIVED else nullcontext():
            application(name)(prog_name="sizeup")
    except SystemExit:
        print(end="", flush=True)  # so that a closed pipe is found here, and not as Python exits
        raise
