"""Installs the official vLLM in an environment of its own. `./run` does so in the background."""

import shutil
import subprocess
import sys

from filelock import FileLock, Timeout

from bench.core.errors import EngineError
from bench.core.paths import ENGINE_FOLDER

VLLM_VERSION = "0.35.0"
"""The version to install. `./run test --all` checks the launch flags against its source."""
MIN_DRIVER = 580
"""The oldest NVIDIA driver that runs that version, which is built for CUDA 13."""
PYTHON_VERSIONS = ("3.14", "3.13", "3.12", "3.11")
"""The versions of Python that its wheel installs on, newest first."""
READY = ENGINE_FOLDER / f"ready-{VLLM_VERSION}"
EXECUTABLE = ENGINE_FOLDER / "env" / "bin" / "vllm"
LOG = ENGINE_FOLDER / "install.log"


def _lock() -> FileLock:
    ENGINE_FOLDER.mkdir(parents=True, exist_ok=True)
    return FileLock(ENGINE_FOLDER / "install.lock", timeout=0)


def is_installing() -> bool:
    try:
        with _lock():
            return False
    except Timeout:
        return True


def _python_for_engine() -> str:
    if f"{sys.version_info[0]}.{sys.version_info[1]}" in PYTHON_VERSIONS:
        return sys.executable
    paths = (shutil.which(f"python{version}") for version in PYTHON_VERSIONS)
    if python := next(filter(None, paths), None):
        return python
    raise EngineError(
        f"vLLM {VLLM_VERSION} needs Python {PYTHON_VERSIONS[-1]} to {PYTHON_VERSIONS[0]}, and none "
        "is on the PATH. Install one, then run `sizeup install-engine`."
    )


def install() -> None:
    environment, python = EXECUTABLE.parent.parent, _python_for_engine()
    with _lock().acquire(timeout=2), LOG.open("wb") as log:
        for command in (
            [python, "-m", "venv", "--clear", str(environment)],
            [str(environment / "bin" / "python"), "-m", "pip", "install", f"vllm=={VLLM_VERSION}"],
        ):
            subprocess.run(command, stdout=log, stderr=log, check=True)
        READY.touch()


def install_now() -> None:
    """Installs vLLM in the foreground, and prints what it is doing."""
    if READY.exists():
        return print(f"vLLM {VLLM_VERSION} is already installed, at {EXECUTABLE}.")
    print(f"Installing vLLM {VLLM_VERSION}, which takes some minutes. Its log is {LOG}.")
    try:
        install()
    except Timeout as error:
        raise EngineError(f"vLLM is already being installed. See {LOG}.") from error
    except (subprocess.CalledProcessError, OSError) as error:
        raise EngineError(f"Installing vLLM failed: see {LOG}.") from error


def main() -> None:
    """Starts an installation in the background if one is needed. With --now, it is that process."""
    if "--now" in sys.argv:
        install()
    elif not READY.exists() and not is_installing():
        try:
            _python_for_engine()
        except EngineError as error:  # the app is still of use without an engine
            return print(error)
        print(f"Installing vLLM {VLLM_VERSION} in the background. Its log is {LOG}.")
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-m", "bench.measure.installer", "--now"]
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)


if __name__ == "__main__":
    main()
