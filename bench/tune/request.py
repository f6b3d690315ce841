"""What a user asks of `tune`."""

from typing import Annotated

from bench.core.option_groups import (
    AccessOptions,
    AssumptionOptions,
    Cards,
    LaunchOptions,
    Models,
    SlaText,
    TaskOptions,
    TokenTimeout,
    WorkloadOptions,
)
from bench.core.options import Group, Option, Options
from bench.core.setups import EngineOptions
from bench.core.tuning import DEFAULT_BUDGET_S
from bench.measure.request import MeasureRequest


class TuneRequest(Options, frozen=True, kw_only=True):
    """Asks for a search for each model's best engine settings. Those given are the baseline."""

    models: Models = ()
    sla: SlaText = None
    gpu: Cards = ()
    budget: Annotated[float, Option("Seconds for each model, with its starts.")] = DEFAULT_BUDGET_S
    keep: Annotated[
        tuple[str, ...], Option("Leave this setting alone, such as max-num-seqs.", metavar="NAME")
    ] = ()
    allow_answer_changes: Annotated[
        bool, Option("Also try an 8-bit KV cache. With a task, its answers are checked.")
    ] = False
    tolerated_loss: Annotated[
        str | None,
        Option("Points of accuracy that may be lost.", metavar="POINTS", python_types=(float,)),
    ] = None
    saving: Annotated[
        AssumptionOptions, Group(only=("peak_rps", "price", "currency"), one_model=True)
    ] = AssumptionOptions()
    """What turns a gain into servers and money."""
    workload: WorkloadOptions = WorkloadOptions()
    engine: EngineOptions = EngineOptions()
    launch: LaunchOptions = LaunchOptions()
    seed: Annotated[int | None, Option("Repeat the trials' text and arrivals.")] = None
    timeout: TokenTimeout = None
    task: TaskOptions = TaskOptions()
    access: AccessOptions = AccessOptions()

    def baseline(self) -> MeasureRequest:
        """Returns the benchmark that the tuning starts from."""
        return MeasureRequest(
            models=self.models,
            gpu=self.gpu,
            engine=self.engine,
            launch=self.launch,
            workload=self.workload,
            sla=self.sla,
            budget=self.budget,
            seed=self.seed,
            timeout=self.timeout,
            task=self.task,
            access=self.access,
        )
