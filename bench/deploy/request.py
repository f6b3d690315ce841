"""What a user asks of `deploy`."""

from typing import Annotated, Literal

from bench.core.option_groups import PATH, AssumptionOptions, SlaText, WorkloadChanges
from bench.core.options import Group, Option, Options
from bench.core.setups import EngineOptions

Format = Literal["command", "compose", "systemd", "kubernetes", "alerts"]
LOOPBACK, FIRST_PORT = "127.0.0.1", 8000


class DeployRequest(Options, frozen=True, kw_only=True):
    """Asks for the file that serves a run, a label or a model."""

    run: Annotated[str, Option("A run's id, a label or a model.", positional=True)]
    format: Annotated[Format, Option("What to write. The alerts are rules for Prometheus.")] = (
        "command"
    )
    gpu: Annotated[
        str | None, Option("With a model's name: its GPU, such as 4090.", python_types=(int,))
    ] = None
    workload: Annotated[
        str | None, Option("With a model's name: the workload, or its file.", python_types=PATH)
    ] = None
    changes: WorkloadChanges = WorkloadChanges()
    engine: Annotated[EngineOptions, Group(one_model=True)] = EngineOptions()
    """Its context length is the one to serve. The other settings find a model's evidence."""
    sla: SlaText = None
    servers: Annotated[int | None, Option("How many servers; or give --peak-rps or --users.")] = (
        None
    )
    traffic: Annotated[
        AssumptionOptions, Group(only=("peak_rps", "users", "utilisation", "spares"))
    ] = AssumptionOptions()
    host: Annotated[str | None, Option("The address to listen on; 0.0.0.0 is all.", LOOPBACK)] = (
        None
    )
    port: Annotated[int, Option("The port that clients use.")] = FIRST_PORT
    evaluation: Annotated[
        str | None, Option("Show the request of this evaluation.", "the newest")
    ] = None
    trust_remote_code: Annotated[
        bool, Option("Keep those of the run's flags that can load code.")
    ] = False
