"""The command that hands a run over to production."""

from typing import Annotated, Any, Literal

import typer

from bench.cli.options import (
    Json,
    PeakRps,
    SlaText,
    Spares,
    Utilisation,
    option,
    subcommand,
    with_engine_settings,
)
from bench.service.options import those_given
from bench.setups import THINKING, THINKING_TOKENS


@subcommand()
@with_engine_settings(for_each=False)
def deploy(
    run: Annotated[str, typer.Argument(help="A run's id, a label or a model.")],
    format: Annotated[
        Literal["command", "compose", "systemd", "kubernetes", "alerts"],
        option("What to write. The alerts are rules for Prometheus."),
    ] = "command",
    servers: Annotated[int | None, option("How many; or give --peak-rps.")] = None,
    peak_rps: PeakRps = None,
    utilisation: Utilisation = None,
    spares: Spares = None,
    sla: SlaText = None,
    host: Annotated[
        str | None, option("The address to listen on; 0.0.0.0 is all. [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, option("The port that clients use. [default: 8000]")] = None,
    evaluation: Annotated[
        str | None, option("Show the request of this evaluation. [default: the newest]")
    ] = None,
    trust_remote_code: Annotated[
        bool, option("Keep those of the run's flags that can load code.", "--trust-remote-code")
    ] = False,
    gpu: Annotated[str | None, option("With a model's name: its GPU, such as 4090.")] = None,
    workload: Annotated[
        str | None, option("With a model's name: the workload, or its file.")
    ] = None,
    thinking: Annotated[str | None, option(THINKING.help)] = None,
    thinking_tokens: Annotated[int | None, option(THINKING_TOKENS.help)] = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Write the file that serves a run. It has the longest context that fits, or --max-model-len.

    With a model's name, the other engine settings choose which run or estimate is deployed.
    """
    given = those_given(locals() | settings, but=("run", "as_json", "settings"))
    from bench.commands.deploy import show_deployment

    show_deployment(run, given, as_json)
