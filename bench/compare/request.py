"""What a user asks of `compare`, `rank` and `price`."""

import shlex
from typing import Annotated, Literal, get_args

from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.option_groups import PATH, AssumptionOptions, WorkloadChanges
from bench.core.options import Group, Option, Options, as_text
from bench.core.setups import EngineOptions

RankBy = Literal["cost", "capacity", "tokens"]
USED_BY_A_RANKING = (
    *("sla", "peak_rps", "requests_per_day", "profile", "peak_factor", "traffic_by", "growth_pct"),
    "users",
    *("utilisation", "spares", "currency", "usd_per_gbp", "eur_per_gbp", "pay", "write_off_months"),
    *("electricity_price", "electricity_currency", "host_watts", "overhead_pct"),
    *("idle_power_pct", "host_price", "staff_cost"),
    *("autoscale", "burst_factor", "permissive_only", "profile_unit", "profile_series"),
)
"""A ranking judges each run by the SLA and its licence, and bills it. No other option applies."""


class CompareRequest(Options, frozen=True, kw_only=True):
    """Asks for the verdict on one to eight candidates."""

    names: Annotated[
        tuple[str, ...],
        Option("One to eight: a model, a run's id, a label or api:NAME.", positional=True),
    ]
    gpu: Annotated[
        tuple[str, ...], Option("The cards for the models.", per_model=True, python_types=(int,))
    ] = ()
    workload: Annotated[
        str | None,
        Option(
            "For the models: its name or file, or 'task' for the task's own requests.",
            python_types=PATH,
        ),
    ] = None
    changes: WorkloadChanges = WorkloadChanges()
    task: Annotated[
        str | None,
        Option(
            "Weigh accuracy on it: a file, or a built-in, stored or imported task.",
            python_types=PATH,
        ),
    ] = None
    assumptions: Annotated[AssumptionOptions, Group(with_flags=("growth_pct",))] = (
        AssumptionOptions()
    )
    engine: EngineOptions = EngineOptions()
    title: Annotated[str, Option("A title for the link and the exports.")] = ""
    with_answers: Annotated[
        bool, Option("Put items, answers and classes in the link and the exports.")
    ] = False

    def as_command(self) -> str:
        """Returns the command that asks this. An assumption with no flag goes as --assume."""
        arguments = replace(self, assumptions=AssumptionOptions()).as_arguments()
        for name, value in self.assumptions.chosen().items():
            declared = self.declared()[name]
            for each in value if declared.is_tuple else [value]:
                assumed = f"{name}={'true' if each is True else as_text(each)}"
                has_a_flag = declared.in_command
                arguments += [declared.flag, as_text(each)] if has_a_flag else ["--assume", assumed]
        return shlex.join(["sizeup", "compare", *arguments])


class RankRequest(Options, frozen=True, kw_only=True):
    """Asks for every set-up that has a run of one workload, best first."""

    workload: Annotated[
        str, Option("The workload whose runs are ranked: its name or file.", python_types=PATH)
    ] = "api"
    changes: WorkloadChanges = WorkloadChanges()
    by: Annotated[RankBy, Option("What to rank by.")] = "cost"
    assumptions: Annotated[AssumptionOptions, Group(only=USED_BY_A_RANKING)] = AssumptionOptions()

    def __post_init__(self) -> None:
        if self.by not in get_args(RankBy):
            raise InputError(f"A ranking is by {', '.join(get_args(RankBy))}, not by {self.by!r}.")

    @classmethod
    def reason_to_refuse(cls, name: str) -> str | None:
        if name in ("price", "purchase"):
            return "A ranking takes its prices from the store. `sizeup price` sets them."
        if name.startswith(("min_accuracy", "tolerated_loss")):
            return "A ranking does not weigh accuracy. `sizeup compare --task` does."
        if name == "priority":
            return "A ranking cannot use priority. --by says what it ranks by."
        option = AssumptionOptions.declared().get(name)
        if option and option.is_assumption:
            return f"A ranking cannot use {name}. Leave it out, or use `sizeup compare`."
        return None


class PriceRequest(Options, frozen=True, kw_only=True):
    """Asks to keep or forget a price. With no price and no `forget`, it only lists them."""

    name: Annotated[
        str | None, Option("A GPU; a run, for its model alone; api:NAME; or api.", positional=True)
    ] = None
    monthly: Annotated[
        float | None, Option("Rent of one server, a month.", currency_option="currency")
    ] = None
    hourly: Annotated[
        float | None, Option("Rent of one server, an hour.", currency_option="currency")
    ] = None
    purchase: Annotated[float | None, Option("To buy one server.", currency_option="currency")] = (
        None
    )
    input: Annotated[float | None, Option("A million tokens in.", currency_option="currency")] = (
        None
    )
    output: Annotated[float | None, Option("A million tokens out.", currency_option="currency")] = (
        None
    )
    cached_input: Annotated[
        float | None, Option("A million cached tokens in.", currency_option="currency")
    ] = None
    currency: Annotated[str | None, Option("Of the price.", "GBP, or USD for tokens")] = None
    forget: Annotated[bool, Option("Forget your price.")] = False
