"""Caches rough estimates and fleets in memory and on disk, so that each is simulated only once.

A key holds all that its result depends on, so they are kept in the user's cache folder.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from threading import Lock
from typing import Any, TypeVar

import msgspec
import platformdirs

from bench.core.hardware import Hardware
from bench.core.paths import PACKAGE
from bench.core.run import Run, from_json, to_json
from bench.core.setups import EngineSettings
from bench.core.workload import Workload
from bench.memory.subject import SizedModel
from bench.predict.curves import predict_curve
from bench.predict.file_lengths import FileLengths
from bench.predict.query import PredictionQuery
from bench.predict.rough import estimate_basis

Result = TypeVar("Result")
CURVES_IN_MEMORY = 256
MADE_BY = (
    "core/*.py",
    "predict/*.py",
    "memory/*.py",
    "stats/*.py",
    "formats/model_config.py",
    "data/*.toml",
)
_one_at_a_time = Lock()


def rough_curve(
    subject: SizedModel,
    cards: Hardware,
    settings: EngineSettings,
    workload: Workload,
    lengths: FileLengths | None = None,
) -> Run:
    """Returns the estimated run of a model on some cards, simulating it if it is not cached.

    `lengths` are those of the file that the workload stands for.
    """
    with _one_at_a_time:  # so that a page waits for the curve that start-up has begun
        return _load_or_simulate(subject, cards, settings, workload, lengths)


@lru_cache(CURVES_IN_MEMORY)
def _load_or_simulate(
    subject: SizedModel,
    cards: Hardware,
    settings: EngineSettings,
    workload: Workload,
    lengths: FileLengths | None,
) -> Run:
    def simulate() -> Run:
        basis = estimate_basis(subject, cards, settings, workload).with_workload(workload, lengths)
        return predict_curve(basis, PredictionQuery())

    return cached_on_disk((subject, cards, settings, workload, lengths), Run, simulate)


def cached_on_disk(key: object, kind: Any, simulate: Callable[[], Result]) -> Result:
    """Returns the simulation for a key, which must hold all that the result depends on."""
    digest = hashlib.sha256(_source_digest() + to_json(key).encode()).hexdigest()[:24]
    folder = platformdirs.user_cache_path("sizeup") / "estimates"
    path = folder / f"{digest}.json"
    with suppress(OSError, msgspec.DecodeError):
        cached: Result = from_json(path.read_bytes(), kind)
        return cached
    text = to_json(simulate())
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_text(text, encoding="utf-8")
        unfinished.replace(path)
    # Read back, so that a key made from the result is the same after a restart (0 becomes 0.0).
    result: Result = from_json(text, kind)
    return result


@cache
def _source_digest() -> bytes:
    """Hashes the code and data behind an estimate, so that a change in them empties the cache."""
    sources = sorted(path for pattern in MADE_BY for path in PACKAGE.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()
