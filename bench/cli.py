"""The `sizeup` command: its options. The work is in `bench.commands`."""

import inspect
import io
import re
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from bench.errors import CancelledError, InputError, SizeupError, printable
from bench.service.options import those_given
from bench.setups import SETTINGS, EngineSettings, Precision

app = typer.Typer(
    help="Which model should you serve, on how many GPUs, and at what cost?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Command(TyperCommand):
    """Says so when an option's later value replaces an earlier one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, seen = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(seen).items():
            if times > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                name = parameter.opts[0]
                print(
                    f"Warning: {name} takes one value, so only its last is used.", file=sys.stderr
                )
        return super().parse_args(ctx, args)


subcommand = partial(app.command, cls=Command)


def option(help_text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help_text, **settings)


def with_engine_settings(for_each: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command an option for each engine setting, which it gets as `**settings`."""

    def add(command: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(command)
        *own, as_json, _ = signature.parameters.values()
        for setting in SETTINGS:
            choices = f" {', '.join(setting.choices)}." if setting.choices else ""
            about = (
                setting.help + choices + (" Once for all, or once for each." if for_each else "")
            )
            kind: Any = list[setting.kind] if for_each else setting.kind  # type: ignore[name-defined]
            annotation = Annotated[kind | None, option(about)]
            own.append(as_json.replace(name=setting.name, default=None, annotation=annotation))
        command.__signature__ = signature.replace(parameters=[*own, as_json])  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in (*own, as_json)}
        return command

    return add


Json = Annotated[bool, option("Print only JSON.", "--json")]
SlaText = Annotated[str | None, option("Like ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s,fail<=1%.")]
Exports = Annotated[
    list[Path] | None, option("Write a .html, .xlsx, .md, .csv or .json file; may be repeated.")
]
KeyVariables = Annotated[
    list[str] | None,
    option(
        "The variable that holds an endpoint's API key; once for all models, or for each.",
        metavar="NAME",
    ),
]
Priority = Literal["cost", "latency", "throughput", "quality", "safety"]
PeakRps = Annotated[float | None, option("Requests a second at the busiest time.")]
RequestsADay = Annotated[float | None, option("Or requests a day.")]
Profile = Annotated[Path | None, option("Or a file of traffic over time, or a request log.")]
PeakFactor = Annotated[float | None, option("Peak ÷ average. [default: 2]")]
CurrencyCode = Annotated[
    str | None, option("Of prices and results: GBP, USD or EUR. [default: GBP]")
]
Utilisation = Annotated[
    float | None, option("The share of capacity used at the peak. [default: 0.8]")
]
Spares = Annotated[int | None, option("Idle servers on top. [default: 0]")]
Assume = Annotated[list[str] | None, option("NAME=VALUE for any other assumption.")]
Forget = Annotated[bool, option("Forget yours.", "--forget")]
Arrival = Literal["poisson", "constant", "bursty", "trace", "closed"]


@subcommand()
def serve(
    host: Annotated[str, option("Anywhere but loopback, visitors must sign in.")] = "127.0.0.1",
    port: Annotated[int | None, option("[default: 8501, or the next free one]")] = None,
    public_url: Annotated[str | None, option("The address that share links start with.")] = None,
) -> None:
    """Start the app."""
    from bench.commands.serve import serve as start

    start(host, port, public_url)


@subcommand()
@with_engine_settings(for_each=True)
def measure(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="Up to eight: a catalogue name, a Hugging Face id or a folder."),
    ] = None,
    endpoint: Annotated[
        list[str] | None, option("Measure a running server; once for all models, or for each.")
    ] = None,
    api_key_env: KeyVariables = None,
    gpu: Annotated[
        list[str] | None, option("What the endpoint runs on, for the record; likewise.")
    ] = None,
    workload: Annotated[
        str | None, option("A workload's name, or a file of prompts or a trace. [default: api]")
    ] = None,
    input_tokens: Annotated[int | None, option("Prompt length; for a trace, a cap.")] = None,
    output_tokens: Annotated[int | None, option("Answer length; for a trace, a cap.")] = None,
    length_spread: Annotated[float | None, option("Vary lengths by this fraction.")] = None,
    shared_prefix: Annotated[int | None, option("Tokens that all prompts start with.")] = None,
    natural_stop: Annotated[bool, option("Let answers end early.", "--natural-stop")] = False,
    as_written: Annotated[
        bool, option("Send the file's requests exactly: roles, tools, sampling.", "--as-written")
    ] = False,
    extra_body: Annotated[
        str | None, option("Add these fields to every request.", metavar="JSON")
    ] = None,
    arrival: Annotated[Arrival | None, option("How requests arrive.")] = None,
    burstiness: Annotated[float | None, option("For bursty arrivals; Poisson is 1.")] = None,
    rate: Annotated[float | None, option("One open-loop step at this many req/s.")] = None,
    concurrency: Annotated[int | None, option("One closed-loop step of so many clients.")] = None,
    requests: Annotated[int | None, option("The number of requests in that step.")] = None,
    ramp: Annotated[float | None, option("Seconds over which those clients join.")] = None,
    sla: SlaText = None,
    budget: Annotated[float | None, option("Seconds of search a model. [default: 600]")] = None,
    quick: Annotated[bool, option("Search for two minutes a model.", "--quick")] = False,
    extend: Annotated[str | None, option("Measure this run longer, as a new run.")] = None,
    trust_remote_code: Annotated[
        bool, option("Run code from the model's repository.", "--trust-remote-code")
    ] = False,
    seed: Annotated[int | None, option("Repeat a run's text and arrivals.")] = None,
    timeout: Annotated[
        float | None, option("Fail a request after so many seconds with no token. [default: 120]")
    ] = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Benchmark models: one step, or a capacity search."""
    given = those_given(locals() | settings, but=("models", "as_json", "settings"))
    from bench.commands import jobs

    jobs.measure(models or [], given, as_json)


@subcommand()
def resume(
    job: Annotated[int | None, typer.Argument(help="[default: the latest]")] = None,
    api_key_env: KeyVariables = None,
    as_json: Json = False,
) -> None:
    """Go on with a job that was stopped, from its last step."""
    from bench.commands import jobs

    jobs.resume(job, api_key_env or [], as_json)


@subcommand()
@with_engine_settings(for_each=False)
def fit(
    model: Annotated[
        str, typer.Argument(help="A catalogue name, a Hugging Face id, a folder or a config.json.")
    ],
    gpu: Annotated[str, option("A GPU's name, or its usable memory, such as 16GiB.")],
    kv_cache_dtype: Annotated[Literal["auto", "fp8"], option("As in vLLM.")] = "auto",
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Work out whether a model fits on a GPU, and how much KV cache is left."""
    from bench.commands.fit import show_fit

    kv_bits = 8 if kv_cache_dtype == "fp8" else 16
    show_fit(model, gpu, EngineSettings(**those_given(settings)), kv_bits, as_json)


@subcommand()
def predict(
    run: Annotated[str, typer.Argument(help="A run's id, or a catalogue model with --gpu.")],
    input_tokens: Annotated[int | None, option("Prompt length; for a trace, a cap.")] = None,
    output_tokens: Annotated[int | None, option("Answer length; for a trace, a cap.")] = None,
    burstiness: Annotated[float | None, option("How bunched arrivals are; Poisson is 1.")] = None,
    trace: Annotated[Path | None, option("Replay this trace's arrivals and lengths.")] = None,
    rate: Annotated[float | None, option("One step at this many req/s, not the curve.")] = None,
    concurrency: Annotated[int | None, option("One step of so many clients.")] = None,
    requests: Annotated[int | None, option("The number of requests in that step.")] = None,
    seed: Annotated[int | None, option("For the arrivals. [default: 1]", min=0, max=2**32)] = None,
    sla: SlaText = None,
    gpu: Annotated[str | None, option("For a model: the GPU.")] = None,
    precision: Annotated[Precision | None, option("For a model: its precision.")] = None,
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


@subcommand("import")
def import_(
    files: Annotated[list[Path], typer.Argument(help="Result files, bundles, or folders of them.")],
    model: Annotated[str | None, option("The model, where the files do not name it.")] = None,
    gpu: Annotated[str | None, option("The GPU, likewise.")] = None,
    preview: Annotated[
        bool, option("Show what was understood; store nothing.", "--preview")
    ] = False,
    as_json: Json = False,
    workload: Annotated[
        str | None, option("The workload that they ran: a built-in or stored one, or a new name.")
    ] = None,
) -> None:
    """Bring in results from vLLM, SGLang, GuideLLM, AIPerf, inference-perf, a table or a bundle."""
    from bench.commands.library import import_files

    import_files(files, model, gpu, preview, as_json, workload)


@subcommand()
def export(
    output: Annotated[Path, option("The bundle to write, such as runs.sizeup.", "--output", "-o")],
    run_ids: Annotated[list[str] | None, typer.Argument(help="[default: all your own]")] = None,
    with_prompts: Annotated[bool, option("Include uploaded prompts.", "--with-prompts")] = False,
) -> None:
    """Write runs to a bundle that `sizeup import` merges into another store."""
    from bench.commands.library import export_runs

    export_runs(run_ids or [], output, with_prompts)


@subcommand()
def label(run: str, text: str) -> None:
    """Put your own words on a run."""
    from bench.commands import library

    library.label(run, text)


@subcommand()
def delete(
    run: str,
    yes: Annotated[bool, option("Do not ask first.", "--yes")] = False,
    for_good: Annotated[bool, option("Erase it, or a deleted run.", "--for-good")] = False,
) -> None:
    """Delete a run. It can be restored until it is erased."""
    from bench.commands import library

    library.delete(run, for_good, ask=not yes)


@subcommand()
def restore(
    run: Annotated[str | None, typer.Argument(help="[default: the last one deleted]")] = None,
) -> None:
    """Bring back a deleted run."""
    from bench.commands import library

    library.restore(run)


@subcommand()
def runs(
    run: Annotated[str | None, typer.Argument(help="Show this run in full.")] = None,
    sla: SlaText = None,
    deleted: Annotated[bool, option("List the deleted runs instead.", "--deleted")] = False,
    as_json: Json = False,
) -> None:
    """List the stored runs, or show one."""
    from bench.commands.runs import show_deleted, show_runs

    if not deleted:
        return show_runs(run, sla, as_json)
    if run is not None or sla is not None:
        raise InputError("--deleted only lists runs. To see one, `sizeup restore` it first.")
    show_deleted(as_json)


@subcommand()
@with_engine_settings(for_each=True)
def compare(
    names: Annotated[
        list[str], typer.Argument(help="Two to eight: a model, a run's id, a label or api:NAME.")
    ],
    gpu: Annotated[
        list[str] | None, option("For the models; once for all, or once for each.")
    ] = None,
    workload: Annotated[str | None, option("For the models: its name or file.")] = None,
    sla: SlaText = None,
    peak_rps: PeakRps = None,
    requests_per_day: RequestsADay = None,
    profile: Profile = None,
    peak_factor: PeakFactor = None,
    price: Annotated[
        list[float] | None, option("Of one server, a month; once for all, or once for each.")
    ] = None,
    price_b: Annotated[float | None, option("For the second, if it differs.")] = None,
    currency: CurrencyCode = None,
    utilisation: Utilisation = None,
    spares: Spares = None,
    priority: Annotated[
        Priority | None, option("What decides among those that pass. [default: cost]")
    ] = None,
    quality: Annotated[list[float] | None, option("Your score, once for each.")] = None,
    assume: Assume = None,
    title: Annotated[str, option("For the link and the exports.")] = "",
    share: Annotated[bool, option("Freeze the decision and give its link.", "--share")] = False,
    export: Exports = None,
    max_slowdown: Annotated[
        float | None,
        option("Exit 1 if a later one is over so much slower at a like load.", metavar="PERCENT"),
    ] = None,
    fail_if_worse: Annotated[
        bool,
        option(
            "Exit 1 if a later one misses the SLA or is significantly worse than the first.",
            "--fail-if-worse",
        ),
    ] = False,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """The verdict, from the best evidence for each. With no --sla there is no latency limit."""
    others = ("title", "share", "export", "max_slowdown", "fail_if_worse", "as_json")
    given = those_given(locals() | settings, but=("names", "assume", "settings", "others", *others))
    from bench.commands import compare as command
    from bench.service.comparing import assumed

    output = command.Output(title, share, export or [], as_json)
    given |= assumed(assume or [])
    raise typer.Exit(command.compare(names, given, output, fail_if_worse, max_slowdown))


@subcommand()
def rank(
    workload: Annotated[str | None, option("Its name or file. [default: api]")] = None,
    by: Annotated[Literal["cost", "capacity", "tokens"], option("What to rank by.")] = "cost",
    sla: SlaText = None,
    peak_rps: PeakRps = None,
    requests_per_day: RequestsADay = None,
    profile: Profile = None,
    peak_factor: PeakFactor = None,
    currency: CurrencyCode = None,
    utilisation: Utilisation = None,
    spares: Spares = None,
    assume: Assume = None,
    as_json: Json = False,
) -> None:
    """Rank every set-up that has a run of one workload."""
    given = those_given(locals(), but=("by", "assume", "as_json"))
    from bench.commands import values
    from bench.service.comparing import assumed

    values.rank(by, given | assumed(assume or []), as_json)


@subcommand()
def price(
    name: Annotated[
        str | None, typer.Argument(help="A GPU; a run, for its model alone; api:NAME; or api.")
    ] = None,
    monthly: Annotated[float | None, option("Rent of one server, a month.")] = None,
    hourly: Annotated[float | None, option("Rent of one server, an hour.")] = None,
    purchase: Annotated[float | None, option("To buy one server.")] = None,
    input_: Annotated[float | None, option("A million tokens in.", "--input")] = None,
    output: Annotated[float | None, option("A million tokens out.")] = None,
    currency: Annotated[str | None, option("[default: GBP, or USD for tokens]")] = None,
    forget: Forget = False,
    as_json: Json = False,
) -> None:
    """Keep a price for every comparison to use, or list those that are kept."""
    from bench.commands import values

    amounts = {"monthly": monthly, "hourly": hourly, "purchase": purchase}
    given = those_given(amounts | {"input": input_, "output": output})
    values.price(name, given, currency, forget, as_json)


@subcommand()
def score(
    name: Annotated[str | None, typer.Argument(help="A model, or one of its runs.")] = None,
    value: Annotated[float | None, typer.Argument(help="On any scale; higher is better.")] = None,
    precision: Annotated[Precision | None, option("[default: the model's usual one]")] = None,
    forget: Forget = False,
    as_json: Json = False,
) -> None:
    """Keep your own quality score for a model, or list those that are kept."""
    from bench.commands import values

    values.score(name, value, precision, forget, as_json)


@subcommand()
def links(
    link: Annotated[str | None, typer.Argument(help="A link, or its id.")] = None,
    revoke: Annotated[bool, option("Revoke that link for good.", "--revoke")] = False,
    export: Exports = None,
    as_json: Json = False,
) -> None:
    """List share links, or revoke or export one."""
    from bench.commands.compare import manage_links

    manage_links(link, revoke, export or [], as_json)


@subcommand()
def doctor(as_json: Json = False) -> None:
    """Check the GPU, driver, engine, Hugging Face token, disk and store."""
    from bench.commands import health

    raise typer.Exit(health.doctor(as_json))


@subcommand()
def check_gpu(
    model: Annotated[str | None, typer.Argument(help="[default: a small INT4 model]")] = None,
    as_json: Json = False,
) -> None:
    """Try the whole GPU path with a short benchmark, in a few minutes."""
    from bench.commands import health

    raise typer.Exit(health.check_gpu(model, as_json))


@subcommand()
def install_engine() -> None:
    """Install vLLM in an environment of its own."""
    from bench.measure.installer import install_now

    install_now()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal cannot show ≤ or £
    try:
        if re.search("[\udc80-\udcff]", "".join(sys.argv)):
            raise InputError("An argument is not valid UTF-8. Check the terminal's encoding.")
        app(prog_name="sizeup")
    except SizeupError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(130 if isinstance(error, CancelledError) else 2)
