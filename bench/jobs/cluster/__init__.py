"""Runs a job's candidates on a Ray cluster. Nothing here is imported unless one is named."""

import importlib.util
import os

from bench.core.errors import InputError
from bench.core.hosts import ADDRESS_VARIABLE

if importlib.util.find_spec("ray") is None:
    raise InputError(
        f"{ADDRESS_VARIABLE} is set, and Ray is not installed. Install sizeup[ray], or unset it."
    )
# Ray reads these as it is imported. Under `uv run` it would upload the working folder.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
