"""`sizeup deploy`. Only the file goes to stdout."""

import sys

import msgspec

from bench.commands.output import print_json, say
from bench.deploy.deployment import DIFFERENCES_TITLE
from bench.service.deploying import deploy
from bench.service.library import Library
from bench.service.options import Given


def show_deployment(name: str, given: Given, as_json: bool) -> None:
    found = deploy(Library(), name, given)
    if as_json:
        return print_json(msgspec.to_builtins(found))
    sys.stdout.flush()
    sys.stdout.buffer.write(found.text.encode())  # UTF-8, whatever the terminal's encoding
    sys.stdout.flush()
    lines = ["", found.summary, *(f"- {note}" for note in found.notes)]
    if found.differences:
        lines += [f"\n{DIFFERENCES_TITLE}:", *(f"- {x}" for x in found.differences)]
    lines += [f"\n{title}:\n{command}" for title, command in found.commands.items()]
    lines += [f"\nWarning: {warning}" for warning in found.warnings]
    say("\n".join(lines), sys.stderr)
