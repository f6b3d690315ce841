"""The command that searches for a model's best engine settings."""

from typing import Annotated, Any

import typer

from bench.cli.job_options import (
    TASK_HELP,
    Arrivals,
    Burstiness,
    ExpectedColumn,
    ExtraBody,
    InputColumn,
    InputTokens,
    Instruction,
    Judge,
    JudgeEndpoint,
    JudgeKey,
    LengthSpread,
    Limit,
    MaxTokens,
    NaturalStop,
    OutputTokens,
    Rubric,
    Schema,
    Scorer,
    SharedPrefix,
    Timeout,
    TrustRemoteCode,
    WorkloadName,
)
from bench.cli.options import (
    CaFile,
    Cards,
    CurrencyCode,
    EngineArgs,
    Headers,
    Json,
    PeakRps,
    SlaText,
    option,
    subcommand,
    with_engine_settings,
)
from bench.service.options import those_given


@subcommand()
@with_engine_settings(for_each=True)
def tune(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="Up to eight. Engine settings that you give are the baseline."),
    ] = None,
    workload: WorkloadName = None,
    sla: SlaText = None,
    gpu: Cards = None,
    budget: Annotated[
        float | None, option("Seconds for each model, with its starts. [default: 3600]")
    ] = None,
    keep: Annotated[
        list[str] | None, option("Leave this setting alone, such as max-num-seqs.", metavar="NAME")
    ] = None,
    allow_answer_changes: Annotated[
        bool, option("Also try an 8-bit KV cache.", "--allow-answer-changes")
    ] = False,
    task: Annotated[str | None, option(f"Check those answers on it. {TASK_HELP}")] = None,
    tolerated_loss: Annotated[
        str | None, option("Points of accuracy that may be lost.", metavar="POINTS")
    ] = None,
    peak_rps: PeakRps = None,
    price: Annotated[float | None, option("Of a server, a month, for the saving.")] = None,
    currency: CurrencyCode = None,
    input_tokens: InputTokens = None,
    output_tokens: OutputTokens = None,
    length_spread: LengthSpread = None,
    shared_prefix: SharedPrefix = None,
    natural_stop: NaturalStop = False,
    as_written: Annotated[
        bool, option("Send the file's requests exactly.", "--as-written")
    ] = False,
    extra_body: ExtraBody = None,
    arrival: Arrivals = None,
    burstiness: Burstiness = None,
    scorer: Scorer = None,
    instruction: Instruction = None,
    limit: Limit = None,
    max_tokens: MaxTokens = None,
    schema: Schema = None,
    rubric: Rubric = None,
    judge: Judge = None,
    judge_endpoint: JudgeEndpoint = None,
    judge_api_key_env: JudgeKey = None,
    header: Headers = None,
    ca_file: CaFile = None,
    input_column: InputColumn = None,
    expected_column: ExpectedColumn = None,
    engine_arg: EngineArgs = None,
    trust_remote_code: TrustRemoteCode = False,
    seed: Annotated[int | None, option("Repeat the trials' text and arrivals.")] = None,
    timeout: Timeout = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Find the vLLM settings with the most capacity within the SLA, or the cheapest batch."""
    given = those_given(locals() | settings, but=("models", "as_json", "settings"))
    from bench.commands import jobs

    jobs.tune(models or [], given, as_json)
