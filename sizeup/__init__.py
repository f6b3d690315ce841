"""Which model should you serve, on how many GPUs, at what cost, and how sure is that?

import sizeup

result = sizeup.open().compare("mistral-7b", "gemma-2-9b", sla="ttft:p99<=300ms", peak_rps=50)
print(result.verdict)
"""

import os
from pathlib import Path

from bench import __version__
from bench.core.errors import CancelledError, EngineError, InputError, SizeupError, StoreError
from bench.deploy.deployment import Deployment
from sizeup.evaluations import Evaluation, Evaluations
from sizeup.observations import Observation
from sizeup.plans import Plan, PlanOption
from sizeup.results import Candidate, Comparison, Fit, Ranking, Run, Runs
from sizeup.store import Progress, Store
from sizeup.tunings import Tuning

__all__ = [
    "CancelledError",
    "Candidate",
    "Comparison",
    "Deployment",
    "EngineError",
    "Evaluation",
    "Evaluations",
    "Fit",
    "InputError",
    "Observation",
    "Plan",
    "PlanOption",
    "Progress",
    "Ranking",
    "Run",
    "Runs",
    "SizeupError",
    "Store",
    "StoreError",
    "Tuning",
    "__version__",
    "open",
]


def open(path: str | os.PathLike[str] | None = None) -> Store:
    """Opens the store at `path`, and makes it if it is new. By default it is the app's own."""
    return Store(None if path is None else Path(path).expanduser().absolute())
