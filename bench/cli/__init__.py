"""The `sizeup` command. Each module holds a command or a small family: its options and its output.

So that `sizeup --help` is instant, a command imports the services only when it runs.
"""

import io
import re
import sys
from collections.abc import Callable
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
    predict,
    prices,
    rank,
    runs,
    tune,
)
from bench.cli.options import Command, with_requests_as_options
from bench.errors import InputError

COMMANDS: dict[str, Callable[..., None]] = {
    "compare": compare.compare,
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

app = typer.Typer(
    help="Which model should you serve, on how many GPUs, and at what cost?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, function in COMMANDS.items():
    app.command(name, cls=Command)(with_requests_as_options(function))


@app.callback(invoke_without_command=True)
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
    try:
        app(prog_name="sizeup")
    except SystemExit:
        print(end="", flush=True)  # so that a closed pipe is found here, and not as Python exits
        raise
