"""What the writers of deployment files share: the file type, comments and quoting."""

import json
import re
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import yaml

from bench.core.errors import printable

EVERY_ADDRESS, HF_TOKEN = "0.0.0.0", "HF_TOKEN"
CONTAINER_CACHE, CONTAINER_MODULES = "/root/.cache", "/opt/sizeup"
HUB_TOKEN = f"If Hugging Face asks you to accept the model's licence, also set {HF_TOKEN}."
START_S = 1800
"""How long a server may take to start, since the first start downloads and compiles."""
NO_BREAK = "\N{NO-BREAK SPACE}"


class DeploymentFile(NamedTuple):
    """A deployment's file, before its heading of comments is added."""

    name: str
    body: str
    steps: list[str]
    """The steps that install and start it."""


def comments(lines: Iterable[str]) -> str:
    """Wraps sentences into comment lines. A command in backticks stays on one line."""

    def wrapped(line: str) -> str:
        text = " ".join(line.split())
        text = re.sub("`[^`]*`", lambda command: command[0].replace(" ", NO_BREAK), text)
        text = textwrap.fill(
            text, 98, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
        return text.replace(NO_BREAK, " ")

    return "".join(commented(wrapped(line)) for line in lines)


def commented(text: str) -> str:
    """Comments out each line as it stands. No text can end its comment or continue it."""
    lines = printable(text).split("\n")
    return "".join(f"# {line}.\n" if line.endswith("\\") else f"# {line}\n" for line in lines)


def without_expansion(text: str) -> str:
    """Escapes $ for Compose, Kubernetes and systemd, which all read $$ as one plain $."""
    return text.replace("$", "$$")


def here_document(path: str, text: str) -> str:
    """Returns the shell lines that write `text`, which holds no END_OF_FILE line, to a file."""
    return f"cat > {path} <<'END_OF_FILE'\n{text}END_OF_FILE"


def health_command(port: int) -> list[str]:
    """Returns the command that asks vLLM, from inside its container, whether it is healthy."""
    ask = f"import urllib.request as u; u.urlopen('http://127.0.0.1:{port}/health')"
    return ["python3", "-c", ask]


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Writes a script as a block of lines, so that it can be read and edited."""
        style = "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(*documents: Any) -> str:
    plain = json.loads(json.dumps(documents))  # or a value that is used twice becomes an alias
    return yaml.dump_all(plain, Dumper=_Dumper, sort_keys=False, width=1000)
