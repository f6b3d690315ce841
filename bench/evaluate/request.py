"""What a user asks of `evaluate`."""

from typing import Annotated

from bench.core.option_groups import (
    AccessOptions,
    Cards,
    EndpointOptions,
    LaunchOptions,
    Models,
    TaskOptions,
)
from bench.core.options import Group, Option, Options
from bench.core.setups import EngineOptions
from bench.core.time_limits import ANSWER_TIMEOUT_S


class EvaluateRequest(Options, frozen=True, kw_only=True):
    """Asks for models' answers to a task to be scored, with no benchmark."""

    models: Models = ()
    endpoints: EndpointOptions = EndpointOptions()
    gpu: Cards = ()
    engine: EngineOptions = EngineOptions()
    launch: LaunchOptions = LaunchOptions()
    task: Annotated[TaskOptions, Group(required=("task",))]
    concurrency: Annotated[int | None, Option("Items at once.", "128, or 16 at an endpoint")] = None
    timeout: Annotated[float, Option("Try again after so many seconds with no answer.")] = (
        ANSWER_TIMEOUT_S
    )
    again: Annotated[bool, Option("Ask afresh, though answers are kept.")] = False
    access: AccessOptions = AccessOptions()
