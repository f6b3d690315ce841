"""`sizeup deploy`. Only the file goes to stdout, so that it can be redirected."""

import sys

import msgspec

from bench.cli.options import Json
from bench.cli.output import print_json, say
from bench.deploy.request import DeployRequest


def deploy(request: DeployRequest, as_json: Json = False) -> None:
    """Write the file that serves a run. It has the longest context that fits, or --max-model-len.

    With a model's name, the other engine settings choose which run or estimate is deployed.
    """
    from bench.deploy.deployment import DIFFERENCES_TITLE
    from bench.service import deployments
    from bench.service.library import Library

    deployment = deployments.deploy(Library(), request)
    if as_json:
        return print_json(msgspec.to_builtins(deployment))
    sys.stdout.flush()
    sys.stdout.buffer.write(deployment.text.encode())  # UTF-8, whatever the terminal's encoding
    sys.stdout.flush()
    lines = ["", deployment.summary, *(f"- {note}" for note in deployment.notes)]
    if deployment.differences:
        lines.append(f"\n{DIFFERENCES_TITLE}:")
        lines += [f"- {difference}" for difference in deployment.differences]
    lines += [f"\n{title}:\n{command}" for title, command in deployment.commands.items()]
    lines += [f"\nWarning: {warning}" for warning in deployment.warnings]
    say("\n".join(lines), sys.stderr)
