"""The groups of options that several requests share. Engine settings are in `bench.core.setups`."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from bench.core.assumptions import Assumptions, PaymentMethod, Priority, TrafficForm
from bench.core.money import Currency
from bench.core.options import Option, Options
from bench.core.setups import ENGINE_ARGS
from bench.core.time_limits import DEFAULT_TIMEOUT_S
from bench.core.workload import Arrival

PATH = (PathLike[str],)
"""For `Option.python_types`, where the text may be a file's name."""
SLA_HELP = "Like ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s,fail<=1%; or none."
THE_TASK = "task"
"""As a workload's name, it means the task's own requests."""
_DEFAULTS = Assumptions()

Models = Annotated[
    tuple[str, ...],
    Option("Up to eight: a catalogue name, a Hugging Face id or a folder.", positional=True),
]
Cards = Annotated[
    tuple[str, ...],
    Option(
        "The cards to find in a cluster, or an endpoint's.", per_model=True, python_types=(int,)
    ),
]
SlaText = Annotated[str | None, Option(SLA_HELP)]
TokenTimeout = Annotated[
    float | None, Option("Fail a request after so many seconds with no token.", DEFAULT_TIMEOUT_S)
]
ScaleToContext = Annotated[
    int | None,
    Option(
        "Shrink all of the workload's lengths by one factor, so that they fit this context.",
        metavar="TOKENS",
    ),
]
ThinkTime = Annotated[
    float | None, Option("For sessions, the mean pause after an answer.", metavar="SECONDS")
]
ExtraBody = Annotated[
    str | None,
    Option("Add these fields to every request.", metavar="JSON", python_types=(dict[str, Any],)),
]


class EndpointOptions(Options, frozen=True, kw_only=True):
    """Servers that are already running, in place of an engine that Sizeup starts."""

    urls: Annotated[
        tuple[str, ...], Option("Use a running server.", name="endpoint", per_model=True)
    ] = ()
    key_variables: Annotated[
        tuple[str, ...],
        Option(
            "The variable that holds an endpoint's API key.",
            name="api_key_env",
            metavar="NAME",
            per_model=True,
        ),
    ] = ()


class AccessOptions(Options, frozen=True, kw_only=True):
    """What it takes, beside a key, to reach an endpoint or a judge."""

    headers: Annotated[
        tuple[str, ...],
        Option(
            "Send this header, with the value of that environment variable; may be repeated. "
            "Where there are several servers, add @URL to say which one gets it.",
            name="header",
            metavar="NAME=VARIABLE",
            python_types=(Mapping[str, str],),
        ),
    ] = ()
    ca_file: Annotated[
        str | None,
        Option(
            "Also trust the certificate authorities in this PEM file.",
            metavar="FILE",
            python_types=PATH,
        ),
    ] = None


class LaunchOptions(Options, frozen=True, kw_only=True):
    """What only a command or Python can ask of an engine. No page or stored run can give these."""

    trust_remote_code: Annotated[bool, Option("Run code from the model's repository.")] = False
    engine_args: Annotated[
        tuple[str, ...],
        Option(ENGINE_ARGS.help, name="engine_arg", metavar="FLAG[=VALUE]", joined=True),
    ] = ()


class WorkloadOptions(Options, frozen=True, kw_only=True):
    """The requests that a benchmark sends, and how they arrive."""

    name: Annotated[
        str | None,
        Option(
            "A workload's name, or a file of prompts, a trace or sessions.",
            "api, or task",
            name="workload",
            python_types=PATH,
        ),
    ] = None
    input_tokens: Annotated[int | None, Option("Prompt length; for a trace, a cap.")] = None
    output_tokens: Annotated[
        int | None, Option("Answer length; for a trace or requests as written, a cap.")
    ] = None
    scale_to_context: ScaleToContext = None
    length_spread: Annotated[float | None, Option("Vary lengths by this fraction.")] = None
    shared_prefix: Annotated[int | None, Option("Tokens that all prompts start with.")] = None
    think_time: ThinkTime = None
    natural_stop: Annotated[bool, Option("Let answers end early.")] = False
    as_written: Annotated[
        bool | None,
        Option(
            "Send a file's requests with their own roles, tools and sampling, or rewrite them as "
            "plain text with answers of a set length.",
            "as written",
            opposite="rewrite",
        ),
    ] = None
    extra_body: ExtraBody = None
    arrival: Annotated[Arrival | None, Option("How requests arrive.")] = None
    burstiness: Annotated[float | None, Option("How bunched arrivals are; Poisson is 1.")] = None


class WorkloadChanges(Options, frozen=True, kw_only=True):
    """What a request that finds evidence, and sends nothing, can change in its workload."""

    think_time: ThinkTime = None
    scale_to_context: ScaleToContext = None


class TaskOptions(Options, frozen=True, kw_only=True):
    """The task that answers are scored on, and how it is asked and marked.

    None leaves the choice to what the task's data suggests.
    """

    name: Annotated[
        str | None,
        Option(
            "Score the answers on it: a .csv, .xlsx or .jsonl file of inputs and right answers, "
            "or a built-in task's name.",
            name="task",
            metavar="NAME|FILE",
            python_types=PATH,
        ),
    ] = None
    input_column: Annotated[str | None, Option("The task's column of inputs.")] = None
    expected_column: Annotated[str | None, Option("The task's column of right answers.")] = None
    scorer: Annotated[
        str | None, Option("label, exact, number, contains, json, judge or refusal.", "guessed")
    ] = None
    instruction: Annotated[str | None, Option("Goes before each input; '' for none.")] = None
    structured_output: Annotated[
        bool | None,
        Option(
            "Have the server hold each answer to one of the labels or to the JSON schema, or ask "
            "for free text.",
            "structured if Sizeup writes the instruction",
            opposite="free_text",
        ),
    ] = None
    max_tokens: Annotated[
        int | None, Option("The longest answer.", "by the task, more to think")
    ] = None
    extra_body: ExtraBody = None
    limit: Annotated[int | None, Option("Ask a random sample of so many items.")] = None
    seed: Annotated[int | None, Option("Picks that sample.", 0)] = None
    schema: Annotated[
        str | None,
        Option(
            "A JSON Schema that answers must meet.",
            metavar="FILE",
            python_types=(*PATH, dict[str, Any]),
        ),
    ] = None
    rubric: Annotated[str | None, Option("What the judge is to look for.")] = None
    judge: Annotated[str | None, Option("The model that marks free text.", metavar="MODEL")] = None
    judge_endpoint: Annotated[str | None, Option("Where the judge is served.", metavar="URL")] = (
        None
    )
    judge_api_key_env: Annotated[
        str | None, Option("The variable with the judge's API key.", metavar="NAME")
    ] = None


def _assumption(help_text: str, usual: object = None, **traits: Any) -> Option:
    """Declares an assumption that has a flag of its own."""
    return Option(help_text, usual, is_assumption=True, **traits)


def _rare_assumption(help_text: str, usual: object = None, **traits: Any) -> Option:
    """Declares an assumption that a command takes only as --assume NAME=VALUE."""
    return Option(help_text, usual, is_assumption=True, in_command=False, **traits)


class AssumptionOptions(Options, frozen=True, kw_only=True):
    """What the user brings to a decision: an SLA, traffic, prices and priorities.

    `service.assumptions.assumptions_from` turns these into `Assumptions`.
    """

    own_cards: Annotated[
        str | None,
        _assumption(
            "The cards that you have, such as '2x RTX 3090'. For one model, compares replicas "
            "with one server on all."
        ),
    ] = None
    min_accuracy: Annotated[
        str | None,
        _assumption(
            "The lowest accuracy on the task that will do, such as 90 or 90%.",
            metavar="PERCENT",
            alias="min_accuracy_pct",
            python_types=(float,),
        ),
    ] = None
    tolerated_loss: Annotated[
        str | None,
        _assumption(
            "Points of accuracy that may be lost, against the most accurate one.",
            metavar="POINTS",
            alias="tolerated_loss_pts",
            python_types=(float,),
        ),
    ] = None
    sla: Annotated[str | None, _assumption(SLA_HELP, "the runs' or the workload's")] = None

    peak_rps: Annotated[float | None, _assumption("Requests a second at the busiest time.")] = None
    requests_per_day: Annotated[float | None, _assumption("The traffic, as requests a day.")] = None
    users: Annotated[
        int | None,
        _assumption(
            "The traffic of sessions, as the people or agents with one open at the busiest time."
        ),
    ] = None
    profile: Annotated[
        Path | None, Option("The traffic, as a file of it over time, or a request log.")
    ] = None
    profile_unit: Annotated[
        str | None,
        Option(
            "The unit of a profile that states none: req/s, req/min, req/h, or count for the "
            "requests in each row.",
            metavar="UNIT",
        ),
    ] = None
    profile_series: Annotated[
        tuple[str, ...],
        Option(
            "The series of a profile that is your traffic. Give several to add them up, or 'all'.",
            metavar="NAME",
        ),
    ] = ()
    peak_factor: Annotated[float | None, _assumption("Peak ÷ average.", _DEFAULTS.peak_factor)] = (
        None
    )

    price: Annotated[
        tuple[float, ...],
        Option("Of one server, a month.", per_model=True, currency_option="currency"),
    ] = ()
    purchase: Annotated[
        tuple[float, ...],
        Option(
            "To buy one server, in place of renting it.", per_model=True, currency_option="currency"
        ),
    ] = ()
    price_b: Annotated[
        float | None, Option("The second's price, if it differs.", currency_option="currency")
    ] = None
    currency: Annotated[
        str | None, _assumption("Of prices and results: GBP, USD or EUR.", _DEFAULTS.currency)
    ] = None
    utilisation: Annotated[
        float | None, _assumption("The share of capacity used at the peak.", _DEFAULTS.utilisation)
    ] = None
    spares: Annotated[int | None, _assumption("Idle servers on top.", _DEFAULTS.spares)] = None
    priority: Annotated[
        Priority | None, _assumption("What decides among those that pass.", _DEFAULTS.priority)
    ] = None
    quality: Annotated[tuple[float, ...], Option("Your score, once for each.")] = ()

    traffic_by: Annotated[
        TrafficForm | None,
        _rare_assumption("The form in which the traffic is given. It follows from the option."),
    ] = None
    burst_factor: Annotated[
        float | None,
        _rare_assumption("A profile's busiest minute ÷ its busiest row, if not as in real traces."),
    ] = None
    growth_pct: Annotated[
        float | None, _rare_assumption("The traffic's growth a month, in %.", _DEFAULTS.growth_pct)
    ] = None
    months: Annotated[
        int | None, _rare_assumption("How many months to look ahead.", _DEFAULTS.months)
    ] = None
    usd_per_gbp: Annotated[
        float | None, _rare_assumption("Dollars per pound.", _DEFAULTS.usd_per_gbp)
    ] = None
    eur_per_gbp: Annotated[
        float | None, _rare_assumption("Euros per pound.", _DEFAULTS.eur_per_gbp)
    ] = None
    pay: Annotated[
        PaymentMethod | None,
        _rare_assumption("Whether servers are rented or bought.", _DEFAULTS.pay),
    ] = None
    autoscale: Annotated[
        bool, _rare_assumption("Rent by the hour, and stop servers when traffic is low.")
    ] = False
    write_off_months: Annotated[
        int | None,
        _rare_assumption("The months over which a purchase is spread.", _DEFAULTS.write_off_months),
    ] = None
    electricity_price: Annotated[
        float | None,
        _rare_assumption(
            "The price of a kWh.",
            _DEFAULTS.electricity_price,
            currency_option="electricity_currency",
        ),
    ] = None
    electricity_currency: Annotated[
        Currency | None,
        _rare_assumption("The currency of a kWh's price.", _DEFAULTS.electricity_currency),
    ] = None
    card_watts: Annotated[
        float | None, _rare_assumption("One card's power, where a run measured none.")
    ] = None
    idle_power_pct: Annotated[
        float | None,
        _rare_assumption("An idle card's power, in % of a busy one's.", _DEFAULTS.idle_power_pct),
    ] = None
    host_price: Annotated[
        float | None,
        _rare_assumption(
            "To buy the machine that holds a server's cards, if their price leaves it out.",
            currency_option="currency",
        ),
    ] = None
    staff_cost: Annotated[
        float | None,
        _rare_assumption(
            "The staff time to run the servers, as money a month.", currency_option="currency"
        ),
    ] = None
    host_watts: Annotated[
        float | None,
        _rare_assumption("A server's power apart from its cards.", _DEFAULTS.host_watts),
    ] = None
    overhead_pct: Annotated[
        float | None,
        _rare_assumption("What is added to an owned server's cost, in %.", _DEFAULTS.overhead_pct),
    ] = None
    api_spend: Annotated[
        float | None,
        _rare_assumption(
            "What this traffic costs on a hosted API today, a month.", currency_option="currency"
        ),
    ] = None
    api_input_price: Annotated[
        float | None,
        _rare_assumption(
            "The hosted API's price for a million tokens in.", currency_option="api_currency"
        ),
    ] = None
    api_output_price: Annotated[
        float | None,
        _rare_assumption(
            "The hosted API's price for a million tokens out.", currency_option="api_currency"
        ),
    ] = None
    api_cached_input_price: Annotated[
        float | None,
        _rare_assumption(
            "The hosted API's price for a million cached tokens in.", currency_option="api_currency"
        ),
    ] = None
    api_currency: Annotated[
        Currency | None,
        _rare_assumption("The currency of the hosted API's prices.", _DEFAULTS.api_currency),
    ] = None
    input_tokens: Annotated[
        int | None, _rare_assumption("A prompt's length, for an API or a run that states none.")
    ] = None
    output_tokens: Annotated[
        int | None, _rare_assumption("An answer's length, for an API or a run that states none.")
    ] = None
    batch_requests: Annotated[
        float | None, _rare_assumption("The number of requests in a batch.")
    ] = None
    deadline_hours: Annotated[
        float | None,
        _rare_assumption("The hours that the batch may take.", _DEFAULTS.deadline_hours),
    ] = None
    batch_servers: Annotated[
        int | None,
        _rare_assumption("The servers for the batch, if not as many as its deadline needs."),
    ] = None
    permissive_only: Annotated[
        bool, _rare_assumption("Rule out any model whose licence is not permissive.")
    ] = False
    min_quality: Annotated[
        float | None, _rare_assumption("Rule out any model whose quality score is lower.")
    ] = None
