"""The `sizeup` command: its options. The work is in `bench.commands`."""

import io
import re
import sys

from bench.cli import failures
from bench.cli.benchmarking import evaluate, fit, measure, predict, resume
from bench.cli.deciding import compare, links
from bench.cli.deploying import deploy
from bench.cli.library import delete, export, import_, label, runs
from bench.cli.machine import check_gpu, doctor, hosts, install_engine, serve
from bench.cli.options import Arrival, Exports, Json, Priority, SlaText, app, option
from bench.cli.tuning import tune
from bench.errors import InputError
from bench.setups import Precision

__all__ = [
    "Arrival",
    "Exports",
    "Json",
    "Precision",
    "Priority",
    "SlaText",
    "app",
    "check_gpu",
    "compare",
    "delete",
    "deploy",
    "doctor",
    "evaluate",
    "export",
    "fit",
    "hosts",
    "import_",
    "install_engine",
    "label",
    "links",
    "main",
    "measure",
    "option",
    "predict",
    "resume",
    "runs",
    "serve",
    "tune",
]


def main() -> None:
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
