"""Declares the options of the `predict` command and method."""

from pathlib import Path
from typing import Annotated

from bench.core.option_groups import SlaText, WorkloadOptions
from bench.core.options import Group, Option, Options
from bench.core.setups import EngineOptions

SEED = 1


class PredictRequest(Options, frozen=True, kw_only=True):
    """Asks for a simulation: of one step if a load is given, and otherwise of the whole curve."""

    run: Annotated[
        str, Option("A run's id, or with --gpu any model that fit takes.", positional=True)
    ]
    changes: Annotated[
        WorkloadOptions, Group(only=("input_tokens", "output_tokens", "burstiness"))
    ] = WorkloadOptions()
    trace: Annotated[Path | None, Option("Replay this trace's arrivals and lengths.")] = None
    rate: Annotated[float | None, Option("One step at this many req/s, not the curve.")] = None
    concurrency: Annotated[int | None, Option("One step of so many clients.")] = None
    requests: Annotated[int | None, Option("The number of requests in that step.")] = None
    seed: Annotated[int, Option("For the arrivals.", bounds=(0, 2**32))] = SEED
    sla: SlaText = None
    gpu: Annotated[
        str | None, Option("For a model: its cards, such as 2x RTX 3090.", python_types=(int,))
    ] = None
    engine: Annotated[
        EngineOptions, Group(only=("precision", "thinking", "thinking_tokens"), one_model=True)
    ] = EngineOptions()
    workload: Annotated[str | None, Option("For a model: a workload's name.", "api")] = None
    measure: Annotated[
        bool, Option("Then measure that step, and show the error.", in_python=False)
    ] = False
