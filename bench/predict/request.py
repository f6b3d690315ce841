"""Declares the options of the `predict` command and method."""

from pathlib import Path
from typing import Annotated

from bench.core.option_groups import LaunchOptions, SlaText, WorkloadOptions
from bench.core.options import Group, Option, Options
from bench.core.setups import EngineOptions

SEED = 1


class PredictRequest(Options, frozen=True, kw_only=True):
    """Asks for a simulation: of one step if a load is given, and otherwise of the whole curve."""

    run: Annotated[str, Option("A run's id, or any model that fit takes.", positional=True)]
    changes: WorkloadOptions = WorkloadOptions()
    trace: Annotated[Path | None, Option("Replay this trace's arrivals and lengths.")] = None
    rate: Annotated[float | None, Option("One step at this many req/s, not the curve.")] = None
    concurrency: Annotated[int | None, Option("One step of so many clients.")] = None
    users: Annotated[int | None, Option("For sessions, one step of so many users at once.")] = None
    requests: Annotated[int | None, Option("The number of requests in that step.")] = None
    ramp: Annotated[float | None, Option("Seconds over which those clients join.")] = None
    seed: Annotated[int, Option("For the arrivals.", bounds=(0, 2**32))] = SEED
    sla: SlaText = None
    gpu: Annotated[
        str | None,
        Option("The cards, such as 2x RTX 3090.", "the run's, or your own", python_types=(int,)),
    ] = None
    engine: Annotated[EngineOptions, Group(one_model=True)] = EngineOptions()
    launch: LaunchOptions = LaunchOptions()
    measure: Annotated[
        bool, Option("Then measure that step, and show the error.", in_python=False)
    ] = False
