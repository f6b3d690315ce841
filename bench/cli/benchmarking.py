"""Commands that measure, and those that size or simulate in place of measuring."""

from pathlib import Path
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
    Models,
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
    EngineArgs,
    Headers,
    Json,
    KeyVariables,
    SlaText,
    option,
    subcommand,
    with_engine_settings,
)
from bench.service.options import those_given
from bench.setups import GPUS, EngineSettings, Precision


@subcommand()
@with_engine_settings(for_each=True)
def measure(
    models: Models = None,
    endpoint: Annotated[
        list[str] | None, option("Measure a running server; once for all models, or for each.")
    ] = None,
    api_key_env: KeyVariables = None,
    header: Headers = None,
    ca_file: CaFile = None,
    gpu: Cards = None,
    workload: WorkloadName = None,
    input_tokens: InputTokens = None,
    output_tokens: OutputTokens = None,
    length_spread: LengthSpread = None,
    shared_prefix: SharedPrefix = None,
    natural_stop: NaturalStop = False,
    as_written: Annotated[
        bool, option("Send the file's requests exactly: roles, tools, sampling.", "--as-written")
    ] = False,
    extra_body: ExtraBody = None,
    arrival: Arrivals = None,
    burstiness: Burstiness = None,
    rate: Annotated[float | None, option("One open-loop step at this many req/s.")] = None,
    concurrency: Annotated[int | None, option("One closed-loop step of so many clients.")] = None,
    requests: Annotated[int | None, option("The number of requests in that step.")] = None,
    ramp: Annotated[float | None, option("Seconds over which those clients join.")] = None,
    sla: SlaText = None,
    budget: Annotated[float | None, option("Seconds of search a model. [default: 600]")] = None,
    quick: Annotated[bool, option("Search for two minutes a model.", "--quick")] = False,
    extend: Annotated[str | None, option("Measure this run longer, as a new run.")] = None,
    trust_remote_code: TrustRemoteCode = False,
    engine_arg: EngineArgs = None,
    seed: Annotated[int | None, option("Repeat a run's text and arrivals.")] = None,
    timeout: Timeout = None,
    task: Annotated[str | None, option(f"Also score the answers. {TASK_HELP}")] = None,
    scorer: Scorer = None,
    instruction: Instruction = None,
    limit: Limit = None,
    max_tokens: MaxTokens = None,
    schema: Schema = None,
    rubric: Rubric = None,
    judge: Judge = None,
    judge_endpoint: JudgeEndpoint = None,
    judge_api_key_env: JudgeKey = None,
    input_column: InputColumn = None,
    expected_column: ExpectedColumn = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Benchmark models: one step, or a capacity search."""
    given = those_given(locals() | settings, but=("models", "as_json", "settings"))
    from bench.commands import jobs

    jobs.measure(models or [], given, as_json)


@subcommand()
@with_engine_settings(for_each=True)
def evaluate(
    task: Annotated[str, option(TASK_HELP, metavar="NAME|FILE")],
    models: Models = None,
    scorer: Scorer = None,
    instruction: Instruction = None,
    limit: Limit = None,
    seed: Annotated[int | None, option("For that sample. [default: 0]")] = None,
    endpoint: Annotated[
        list[str] | None, option("Ask a running server; once for all models, or for each.")
    ] = None,
    api_key_env: KeyVariables = None,
    header: Headers = None,
    ca_file: CaFile = None,
    gpu: Cards = None,
    max_tokens: MaxTokens = None,
    extra_body: ExtraBody = None,
    schema: Schema = None,
    rubric: Rubric = None,
    judge: Judge = None,
    judge_endpoint: JudgeEndpoint = None,
    judge_api_key_env: JudgeKey = None,
    input_column: InputColumn = None,
    expected_column: ExpectedColumn = None,
    concurrency: Annotated[
        int | None, option("Items at once. [default: 128, or 16 at an endpoint]")
    ] = None,
    timeout: Annotated[
        float | None, option("Try again after so many seconds with no answer. [default: 600]")
    ] = None,
    trust_remote_code: TrustRemoteCode = False,
    engine_arg: EngineArgs = None,
    preview: Annotated[bool, option("Show the first request; send nothing.", "--preview")] = False,
    again: Annotated[bool, option("Ask afresh, though answers are kept.", "--again")] = False,
    answers: Annotated[Path | None, option("Write every answer to a .csv or .jsonl file.")] = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Score models' answers to a task, and say how sure any difference is."""
    apart = ("models", "preview", "answers", "as_json", "settings", "apart")
    given = those_given(locals() | settings, but=apart)
    from bench.commands import evaluate as command

    if preview:
        return command.preview(given, as_json)
    command.evaluate(models or [], given, answers, as_json)


@subcommand()
def resume(
    job: Annotated[int | None, typer.Argument(help="[default: the latest]")] = None,
    api_key_env: KeyVariables = None,
    as_json: Json = False,
) -> None:
    """Go on with a job that was stopped, from its last step or answer."""
    from bench.commands import jobs

    jobs.resume(job, api_key_env or [], as_json)


@subcommand()
@with_engine_settings(for_each=False)
def fit(
    model: Annotated[
        str, typer.Argument(help="A catalogue name, a Hugging Face id, a folder or a config.json.")
    ],
    gpu: Annotated[str, option("A GPU's name, or its usable memory, such as 16GiB.")],
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Work out whether a model fits on a GPU, and how much KV cache is left."""
    from bench.commands.fit import show_fit

    given = those_given(settings)
    show_fit(model, gpu, EngineSettings(**given), as_json, given.get(GPUS.name))


@subcommand()
def predict(
    run: Annotated[str, typer.Argument(help="A run's id, or with --gpu any model that fit takes.")],
    input_tokens: InputTokens = None,
    output_tokens: OutputTokens = None,
    burstiness: Annotated[float | None, option("How bunched arrivals are; Poisson is 1.")] = None,
    trace: Annotated[Path | None, option("Replay this trace's arrivals and lengths.")] = None,
    rate: Annotated[float | None, option("One step at this many req/s, not the curve.")] = None,
    concurrency: Annotated[int | None, option("One step of so many clients.")] = None,
    requests: Annotated[int | None, option("The number of requests in that step.")] = None,
    seed: Annotated[int | None, option("For the arrivals. [default: 1]", min=0, max=2**32)] = None,
    sla: SlaText = None,
    gpu: Annotated[str | None, option("For a model: its cards, such as 2x RTX 3090.")] = None,
    precision: Annotated[Precision | None, option("For a model: its precision.")] = None,
    thinking: Annotated[str | None, option("For a model: on or off.")] = None,
    thinking_tokens: Annotated[int | None, option("For a model: added to each answer.")] = None,
    workload: Annotated[str | None, option("For a model: a workload. [default: api]")] = None,
    and_measure: Annotated[
        bool, option("Then measure that step, and show the error.", "--measure")
    ] = False,
    as_json: Json = False,
) -> None:
    """Simulate other lengths or loads, without the GPU."""
    given = those_given(locals(), but=("run", "as_json"))
    from bench.commands.predict import predict as show_prediction

    show_prediction(run, given, as_json)
