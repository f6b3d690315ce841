"""Rough estimates, each simulated once. They owe nothing to a store, so all stores share them."""

import hashlib
import os
from contextlib import suppress
from functools import cache, lru_cache
from threading import Lock

import msgspec
import platformdirs

from bench.core.hardware import Hardware
from bench.core.paths import PACKAGE
from bench.core.run import Run, from_json, to_json
from bench.core.setups import EngineSettings
from bench.core.workload import Workload
from bench.memory.subject import Subject
from bench.predict.query import PredictionQuery
from bench.predict.rough import estimate_basis
from bench.predict.runs import predict_curve

KEPT_IN_MEMORY = 256
MADE_BY = ("core/*.py", "predict/*.py", "memory/*.py", "stats/*.py", "data/*.toml")
_one_at_a_time = Lock()


def rough_curve(
    subject: Subject, cards: Hardware, settings: EngineSettings, workload: Workload
) -> Run:
    with _one_at_a_time:  # so that a page waits for the curve that start-up has begun
        return _kept_or_made(subject, cards, settings, workload)


@lru_cache(KEPT_IN_MEMORY)
def _kept_or_made(
    subject: Subject, cards: Hardware, settings: EngineSettings, workload: Workload
) -> Run:
    asked = _method() + to_json((subject, cards, settings, workload)).encode()
    folder = platformdirs.user_cache_path("sizeup") / "estimates"
    path = folder / f"{hashlib.sha256(asked).hexdigest()[:24]}.json"
    with suppress(OSError, msgspec.DecodeError):
        kept: Run = from_json(path.read_bytes(), Run)
        return kept
    made = predict_curve(estimate_basis(subject, cards, settings, workload), PredictionQuery())
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_text(to_json(made), encoding="utf-8")
        unfinished.replace(path)
    return made


@cache
def _method() -> bytes:
    """Curves of any other code or data are simulated again."""
    sources = sorted(path for pattern in MADE_BY for path in PACKAGE.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()
