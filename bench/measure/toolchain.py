"""Finds the compilers that vLLM calls as it starts on a GPU, in the places where it looks."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

LEAST_NVCC = (12, 8)
"""The oldest nvcc that can build FlashInfer. Ubuntu's own is older."""
DEFAULT_CUDA_HOME = "/usr/local/cuda"
_ASK_FOR_HEADERS = (
    "import sys, sysconfig; "
    "print('%d.%d' % sys.version_info[:2], sysconfig.get_path('include', 'posix_prefix'))"
)


class Fault(NamedTuple):
    cause: str
    fix: str


class Nvcc(NamedTuple):
    path: str
    release: tuple[int, int] | None

    @property
    def is_recent(self) -> bool:
        return self.release is not None and self.release >= LEAST_NVCC


def engine_path(executable: Path) -> str:
    """Returns the engine's PATH. Kernels compiled at start-up need its environment's `ninja`."""
    return os.pathsep.join([str(executable.parent), os.environ.get("PATH", os.defpath)])


def engine_python(executable: Path) -> str | None:
    """Returns the Python that runs vLLM.

    Returns None for a wrapper script, which may run vLLM anywhere, even in a container.
    """
    try:
        with executable.open("rb") as file:
            first_line = file.readline(500).decode(errors="replace")
    except OSError:
        return None
    if named := re.match(r"#!\s*(?:\S*/env\s+)?(\S*python[\d.]*)\s", first_line):
        return shutil.which(named[1], path=engine_path(executable))
    # Where the path is too long for a first line, pip starts the script with `sh`.
    folder = executable.resolve().parent
    is_environment = (folder.parent / "pyvenv.cfg").exists()
    return shutil.which("python", path=folder) if is_environment else None


def c_compiler(executable: Path) -> str | None:
    """Returns the C compiler that Triton would choose."""
    names = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    paths = (shutil.which(name, path=engine_path(executable)) for name in names)
    return next(filter(None, paths), None)


def triton_fault(executable: Path, python: str) -> Fault | None:
    """Returns why Triton could not build its C module for that Python, or None if it could."""
    compiler = c_compiler(executable)
    if compiler is None and "CC" in os.environ:
        return Fault(
            f"CC names {os.environ['CC']!r}, which is not a program, and vLLM needs a C compiler.",
            "Unset CC, or set it to one.",
        )
    if compiler is None:
        return Fault(
            "vLLM needs a C compiler, and neither gcc nor clang is on the PATH.",
            "On Ubuntu, run `sudo apt install build-essential python3-dev`.",
        )
    reply = _run([python, "-I", "-c", _ASK_FOR_HEADERS])
    if reply.returncode:
        return Fault(f"The engine's Python, {python}, does not run.", "Install the engine again.")
    version, _, headers = reply.stdout.strip().partition(" ")
    check = [compiler, "-fsyntax-only", f"-I{headers}", "-x", "c", "-"]
    if _run(check, "#include <Python.h>\n").returncode:
        return Fault(
            f"vLLM needs the headers of its Python, and {compiler} cannot compile Python.h "
            f"from {headers}.",
            f"On Ubuntu, run `sudo apt install build-essential python{version}-dev`.",
        )
    return None


def find_nvcc(executable: Path) -> Nvcc | None:
    """Returns the nvcc that FlashInfer would choose."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    on_path = None if home else shutil.which("nvcc", path=engine_path(executable))
    path = on_path or shutil.which(os.path.join(home or DEFAULT_CUDA_HOME, "bin", "nvcc"))
    return Nvcc(path, _nvcc_release(path, os.path.getmtime(path))) if path else None


def cuda_home(executable: Path) -> str | None:
    """Returns the folder of the CUDA toolkit that can build the engine's kernels, if any."""
    nvcc = find_nvcc(executable)
    return str(Path(nvcc.path).parent.parent) if nvcc and nvcc.is_recent else None


@lru_cache(maxsize=4)
def _nvcc_release(path: str, _modified: float) -> tuple[int, int] | None:
    match = re.search(r"release (\d+)\.(\d+)", _run([path, "--version"]).stdout)
    return (int(match[1]), int(match[2])) if match else None


def has_flashinfer_kernels(executable: Path) -> bool:
    """Returns whether FlashInfer's kernels are installed ready-made, or can be built."""
    environment = executable.resolve().parent.parent
    if any(environment.glob("lib/*/site-packages/flashinfer_jit_cache*")):
        return True
    nvcc = find_nvcc(executable)
    return nvcc is not None and nvcc.is_recent


def _run(command: Sequence[str], stdin: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return subprocess.CompletedProcess(command, 1, "", "")
