"""The cluster's hosts, if one is named."""

import os
import subprocess
import sys
import time

from bench.core.hosts import Survey, cluster_address
from bench.core.paths import ROOT
from bench.core.run import from_json
from bench.service.library import Library

KEPT_S = 300
"""Asking wakes a process on every host, so pages do not ask at each rerun."""
ASKING_S = 120


def survey() -> Survey | None:
    """None where no cluster is named."""
    if not cluster_address():
        return None
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-P", "-m", "bench.jobs.cluster.survey"]
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            timeout=ASKING_S,
            env=os.environ | {"PYTHONPATH": path},
        )
    except subprocess.TimeoutExpired:
        return Survey(problem=f"The Ray cluster did not answer in {ASKING_S} s.")
    for line in done.stdout.splitlines():
        if line.startswith('{"hosts"'):
            found: Survey = from_json(line, Survey)
            return found
    cause = done.stderr.strip().rpartition("\n")[2].removeprefix("bench.core.errors.InputError: ")
    return Survey(problem=cause[:500] or "Ray stopped without saying why.")


def known(library: Library, afresh: bool = False) -> Survey | None:
    """As it was within the last few minutes. A cluster that failed is asked again sooner."""
    if not cluster_address():
        return None
    last: dict[str, tuple[float, Survey | None]] = library.remember("hosts", dict)
    at, found = last.get("survey", (0.0, None))
    if afresh or not found or time.monotonic() - at > KEPT_S / (10 if found.problem else 1):
        found = survey()
        last["survey"] = (time.monotonic(), found)
    return found
