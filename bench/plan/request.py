"""Declares the options of the `plan` command and method."""

from typing import Annotated

from bench.compare.request import USED_BY_A_RANKING
from bench.core.option_groups import PATH, AssumptionOptions, WorkloadChanges
from bench.core.options import Group, Option, Options
from bench.core.setups import EngineOptions

USED_BY_A_PLAN = (
    *USED_BY_A_RANKING,
    *("own_cards", "min_accuracy", "tolerated_loss", "card_watts", "api_spend", "api_currency"),
    *("api_input_price", "api_output_price", "api_cached_input_price"),
)
_WITH_FLAGS = ("api_spend", "growth_pct", "pay", "staff_cost", "host_price")
USUAL_SPARES = 1
"""A hosted API survives the loss of a machine, so a fair rival needs a spare."""
TOLERATED_LOSS_PTS = 5.0
"""What counts as good enough on a task, if the user does not say."""
_REWORDED = {
    "own_cards": Option("The cards that you have, such as '2x RTX 3090'. They need no cash."),
    "tolerated_loss": Option(
        "Points of accuracy that may be lost, against the API or else the most accurate model.",
        f"{TOLERATED_LOSS_PTS:g}, without --min-accuracy",
    ),
    "spares": Option("Servers that are kept idle, in case one fails.", USUAL_SPARES),
    "pay": Option("Search only this way to pay.", "whichever costs least"),
}
_ENGINE_OPTIONS = ("precision", "thinking", "thinking_tokens", "kv_cache_dtype")


class PlanRequest(Options, frozen=True, kw_only=True):
    """Asks whether self-hosting would cost less than a hosted API, and on what."""

    workload: Annotated[
        str | None,
        Option(
            "What your requests are like: a workload's name, such as rag or chatbot, or a file.",
            "api, or the task's own requests",
            python_types=PATH,
        ),
    ] = None
    api: Annotated[
        str | None,
        Option("The hosted model to compare with, such as openai/gpt-4o-mini.", metavar="NAME"),
    ] = None
    model: Annotated[
        tuple[str, ...], Option("Search only this model; may be repeated.", "the whole catalogue")
    ] = ()
    gpu: Annotated[
        tuple[str, ...],
        Option(
            "Search only this card; may be repeated.",
            "every card with a price",
            python_types=(int,),
        ),
    ] = ()
    price: Annotated[
        tuple[float, ...],
        Option("Your monthly rent of each --gpu, in their order.", currency_option="currency"),
    ] = ()
    purchase: Annotated[
        tuple[float, ...],
        Option(
            "Your price to buy each --gpu, or else one more of your own cards. Without --pay or "
            "--price, it is weighed against renting any card.",
            currency_option="currency",
        ),
    ] = ()
    task: Annotated[
        str | None,
        Option(
            "Keep only the models that score well enough on it: a file, or a stored task.",
            python_types=PATH,
        ),
    ] = None
    assumptions: Annotated[
        AssumptionOptions, Group(only=USED_BY_A_PLAN, with_flags=_WITH_FLAGS, reworded=_REWORDED)
    ] = AssumptionOptions()
    changes: WorkloadChanges = WorkloadChanges()
    engine: Annotated[EngineOptions, Group(only=_ENGINE_OPTIONS, one_model=True)] = EngineOptions()
    title: Annotated[str, Option("A title for the link and the exports.")] = ""

    @classmethod
    def reason_to_refuse(cls, name: str) -> str | None:
        option = AssumptionOptions.declared().get(name)
        if option and option.is_assumption:
            return f"A plan cannot use {name}. Leave it out, or use `sizeup compare`."
        return None
