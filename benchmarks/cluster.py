"""A real Ray cluster on this machine, whose nodes have logical GPUs.

A Ray head asks cloud metadata addresses about itself unless it finds a bootstrap file. So this one
has that file in a scratch home, and lives in a network namespace with nothing but loopback.
"""

import json
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil

from bench.core.paths import ROOT


class Cluster(ExitStack):
    """`for_hosts` are variables that only the nodes have, such as SIZEUP_VLLM."""

    def __init__(self, **for_hosts):
        super().__init__()
        # Short, as Ray puts sockets in it.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp", prefix="r")))
        (self.folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.token = secrets.token_hex(16)
        self.environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(ROOT),
            "HOME": str(self.folder),
            "RAY_TMPDIR": str(self.folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
        }
        nodes = (
            f"ip link set lo up && exec {shlex.quote(sys.executable)} -m benchmarks.cluster_nodes"
        )
        self.space = subprocess.Popen(
            ["unshare", "--map-root-user", "--net", "sh", "-c", nodes],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment | {name: str(value) for name, value in for_hosts.items()},
            cwd=self.folder,
            text=True,
        )
        self.callback(self.space.communicate)
        self.address = self._tell("head", 0)

    def inside(self, command, **variables):
        """Arguments for `subprocess`, to run the command beside the cluster."""
        enter = ["nsenter", "--user", "--net", "--preserve-credentials", "-t", self.space.pid]
        environment = self.environment | {name: str(x) for name, x in variables.items()}
        return {"args": list(map(str, [*enter, *command])), "env": environment, "text": True}

    def sizeup(self, store, *arguments, **variables):
        named = {"SIZEUP_STORE": store, "SIZEUP_RAY_ADDRESS": self.address}
        return self.inside([sys.executable, "-m", "bench", *arguments], **named | variables)

    def add(self, **nodes):
        """Each by its name, as its number of GPUs and its own variables."""
        for name, (gpus, variables) in nodes.items():
            self._tell(name, gpus, {key: str(value) for key, value in variables.items()})

    def kill(self, name):
        """Ray's own processes, at once. An engine is left to Sizeup to clear up."""
        self._tell(name, None)

    def _tell(self, name, gpus, variables=None):
        print(json.dumps([name, gpus, variables or {}]), file=self.space.stdin, flush=True)
        return next(line for line in self.space.stdout if line.startswith("at ")).split()[1]


def engines(folder):
    """The engines that are serving a model from that folder."""
    found = []
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if "serve" in words and any(word.startswith(str(folder)) for word in words):
            found.append(process)
    return found
