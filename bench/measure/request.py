"""What a user asks of `measure`."""

from typing import Annotated

from bench.core.option_groups import (
    AccessOptions,
    Cards,
    EndpointOptions,
    LaunchOptions,
    Models,
    SlaText,
    TaskOptions,
    TokenTimeout,
    WorkloadOptions,
)
from bench.core.options import Option, Options
from bench.core.setups import EngineOptions
from bench.core.time_limits import DEFAULT_BUDGET_S


class MeasureRequest(Options, frozen=True, kw_only=True):
    """Asks for a benchmark: one step if a load is given, and otherwise a capacity search."""

    models: Models = ()
    endpoints: EndpointOptions = EndpointOptions()
    gpu: Cards = ()
    engine: EngineOptions = EngineOptions()
    launch: LaunchOptions = LaunchOptions()
    workload: WorkloadOptions = WorkloadOptions()
    rate: Annotated[float | None, Option("One open-loop step at this many req/s.")] = None
    concurrency: Annotated[int | None, Option("One closed-loop step of so many clients.")] = None
    users: Annotated[int | None, Option("For sessions, one step of so many users.")] = None
    requests: Annotated[int | None, Option("The number of requests in that step.")] = None
    ramp: Annotated[float | None, Option("Seconds over which those clients join.")] = None
    sla: SlaText = None
    budget: Annotated[
        float | None,
        Option("Seconds of search a model.", f"{DEFAULT_BUDGET_S:g}, or more for sessions"),
    ] = None
    quick: Annotated[bool, Option("Search for a fifth of the usual time.")] = False
    extend: Annotated[str | None, Option("Measure this run longer, as a new run.")] = None
    seed: Annotated[int | None, Option("Repeat a run's text and arrivals.")] = None
    timeout: TokenTimeout = None
    task: TaskOptions = TaskOptions()
    access: AccessOptions = AccessOptions()
