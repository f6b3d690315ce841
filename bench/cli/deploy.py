"""`sizeup deploy`. Only the file goes to stdout, so that it can be redirected."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from bench.cli.options import Json
from bench.cli.output import print_json, say, say_wrapped
from bench.deploy.request import DeployRequest

if TYPE_CHECKING:
    from bench.deploy.deployment import Deployment

Full = Annotated[
    bool, typer.Option("--full", help="Also print every note, and commands that test the server.")
]


def deploy(request: DeployRequest, full: Full = False, as_json: Json = False) -> None:
    """Write the file that serves a run. It has the longest context that fits, or --max-model-len.

    With a model's name, the other engine settings choose which run or estimate is deployed.
    """
    from bench.service import deployments
    from bench.service.library import Library

    deployment = deployments.deploy(Library(), request)
    if as_json:
        return print_json(msgspec.to_builtins(deployment))
    sys.stdout.flush()
    sys.stdout.buffer.write(deployment.text.encode())  # UTF-8, whatever the terminal's encoding
    sys.stdout.flush()
    say_wrapped(f"\n{deployment.summary}", file=sys.stderr)
    for warning in deployment.warnings:
        say_wrapped(warning, "Warning: ", sys.stderr)
    if full:
        _print_everything(deployment)
    else:
        _print_what_matters(deployment, request)


def _print_points(points: Sequence[str]) -> None:
    for point in points:
        say_wrapped(point, "- ", sys.stderr)


def _print_what_matters(deployment: "Deployment", request: DeployRequest) -> None:
    points = (*deployment.notes, *deployment.differences)
    _print_points([point for point in points if point not in deployment.details])
    hints = []
    if deployment.format != "alerts":
        if deployment.servers is None:
            hints.append("More servers: --peak-rps")
        if request.host is None and deployment.format != "kubernetes":
            hints.append("Other machines: --host 0.0.0.0")
    say("\nThe comments at the top of the file say how to use it.", sys.stderr)
    say("    ".join([*hints, "Details: --full"]), sys.stderr)


def _print_everything(deployment: "Deployment") -> None:
    from bench.deploy.deployment import DIFFERENCES_TITLE, STEPS_TITLE

    parts = {STEPS_TITLE: deployment.notes, DIFFERENCES_TITLE: deployment.differences}
    for title, points in parts.items():
        if points:
            say(f"\n{title}:", sys.stderr)
            _print_points(points)
    for title, command in deployment.commands.items():
        say_wrapped(f"\n{title}:", file=sys.stderr)
        say(command, sys.stderr)  # on one line, so that it can be copied
