"""Finds the `vllm` executable to run, and its version."""

import os
import re
import shutil
import subprocess
from functools import lru_cache
from pathlib import Path

from bench.core.errors import EngineError
from bench.measure import installer

HOW_TO_INSTALL = (
    "On a machine with an NVIDIA GPU, `sizeup install-engine` installs it. To use your own, set "
    "SIZEUP_VLLM to its `vllm` executable. A running server can be measured as an endpoint."
)


def find_vllm() -> Path:
    """Returns SIZEUP_VLLM, or else the engine that Sizeup installed, or else one on the PATH."""
    if named := os.environ.get("SIZEUP_VLLM"):
        if path := shutil.which(os.path.expanduser(named)):
            return Path(path).absolute()
        raise EngineError(f"SIZEUP_VLLM names {named}, which is not an executable file.")
    if installer.READY.exists():
        return installer.EXECUTABLE
    if path := shutil.which("vllm"):
        return Path(path).absolute()
    if not installer.LOG.exists():
        raise EngineError(f"No vLLM engine was found. {HOW_TO_INSTALL}")
    if installer.is_installing():
        raise EngineError(f"vLLM is still installing, which takes minutes. See {installer.LOG}.")
    raise EngineError(
        f"Installing vLLM failed: see {installer.LOG}. `sizeup install-engine` tries again."
    )


def vllm_version(executable: Path) -> str | None:
    """Returns vLLM's version, from its metadata if possible: importing vLLM takes many seconds."""
    for metadata in executable.resolve().parent.parent.glob("lib/*/site-packages/vllm-*.dist-info"):
        return metadata.name.removeprefix("vllm-").removesuffix(".dist-info")
    return _ask_version(executable, executable.stat().st_mtime)


@lru_cache(maxsize=4)
def _ask_version(executable: Path, _modified: float) -> str | None:
    """Runs `vllm --version`. `_modified` is only there to expire the cache."""
    try:
        reply = subprocess.run(
            [executable, "--version"], capture_output=True, timeout=60, text=True
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    versions = re.findall(r"^\d+\.\d+\S*$", reply.stdout, re.MULTILINE)
    return versions[-1] if versions else None
