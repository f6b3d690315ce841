"""Stops an engine, and removes its folder, once the process that started this one has gone.

Ray kills a worker outright when its coordinator or its node dies, so the worker cannot clear up.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import IO

from bench.core.processes import stop_marked


def start_guard(mark: str, folder: Path) -> IO[bytes]:
    """Starts the guard process, and returns a pipe. The guard acts once that is closed."""
    command = [sys.executable, "-m", __name__, mark, str(folder)]
    quiet = subprocess.DEVNULL
    guard = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    guard.wait()
    assert guard.stdin is not None
    return guard.stdin


if __name__ == "__main__" and not os.fork():  # as an orphan, since Ray kills a worker's children
    sys.stdin.read()
    stop_marked(sys.argv[1])
    shutil.rmtree(sys.argv[2], ignore_errors=True)
