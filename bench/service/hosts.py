"""Finds out which hosts the Ray cluster has, if the user named one."""

import os
import subprocess
import sys
import time

from bench.core.hosts import Survey, cluster_address
from bench.core.paths import ROOT
from bench.core.run import from_json
from bench.service.library import Library

CACHE_S = 300
"""Asking wakes a process on every host, so pages do not ask at each rerun."""
TIMEOUT_S = 120


def survey() -> Survey | None:
    """Asks the cluster for its hosts, in a child process. Returns None if there is no cluster."""
    if not cluster_address():
        return None
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-P", "-m", "bench.jobs.cluster.survey"]
    try:
        process = subprocess.run(
            command,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
            env=os.environ | {"PYTHONPATH": path},
        )
    except subprocess.TimeoutExpired:
        return Survey(problem=f"The Ray cluster did not answer in {TIMEOUT_S} s.")
    for line in process.stdout.splitlines():
        if line.startswith('{"hosts"'):
            answer: Survey = from_json(line, Survey)
            return answer
    cause = (
        process.stderr.strip().rpartition("\n")[2].removeprefix("bench.core.errors.InputError: ")
    )
    return Survey(problem=cause[:500] or "Ray stopped without saying why.")


def recent_survey(library: Library, afresh: bool = False) -> Survey | None:
    """Returns a survey that is at most a few minutes old. A failed one is retried sooner."""
    if not cluster_address():
        return None
    last: dict[str, tuple[float, Survey | None]] = library.remember("hosts", dict)
    asked_at, cached = last.get("survey", (0.0, None))
    max_age_s = CACHE_S / 10 if cached and cached.problem else CACHE_S
    if afresh or not cached or time.monotonic() - asked_at > max_age_s:
        cached = survey()
        last["survey"] = (time.monotonic(), cached)
    return cached
