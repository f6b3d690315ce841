"""Declares the options of the `observe` command and method."""

import re
from typing import Annotated

from bench.compare.request import USED_BY_A_RANKING
from bench.core.errors import InputError
from bench.core.option_groups import AccessOptions, AssumptionOptions
from bench.core.options import Group, Option, Options
from bench.core.setups import EngineOptions

USUAL_SECONDS, MOST_SECONDS = 120, 86_400
USUAL_SINCE, MOST_DAYS = "30d", 366
MOST_SERVERS = 64
_NOT_USED = ("profile", "profile_unit", "profile_series", "users", "traffic_by", "permissive_only")
_ASSUMPTIONS = (*(x for x in USED_BY_A_RANKING if x not in _NOT_USED), "price", "purchase")
_REWORDED = {
    "sla": Option(
        "Your limits, like ttft:p95<=1000ms,tpot:p95<=50ms,e2e:p99<=5s.",
        "that of the most similar workload",
    ),
    "peak_rps": Option("Size for this peak, in place of the one that is observed."),
    "requests_per_day": Option("Size for this traffic, in place of what is observed."),
    "growth_pct": Option("The traffic's growth a month, in %.", "as observed"),
    "price": Option("What one replica costs a month.", "the card's list price"),
    "purchase": Option("What one replica costs to buy, in place of renting it."),
    "header": Option("Send this header, with the value of that environment variable."),
}
_ENGINE_OPTIONS = ("precision", "max_num_seqs", "max_num_batched_tokens")
_UNITS_S = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class ObserveRequest(Options, frozen=True, kw_only=True):
    """Asks how much room running vLLM servers have, from their own metrics."""

    urls: Annotated[
        tuple[str, ...],
        Option("The address of each vLLM server, such as http://gpu1:8000.", positional=True),
    ] = ()
    seconds: Annotated[float | None, Option("How long to watch the servers.", USUAL_SECONDS)] = None
    prometheus: Annotated[
        str | None,
        Option("Read the servers' history from Prometheus, in place of watching.", metavar="URL"),
    ] = None
    since: Annotated[
        str | None, Option("How much history to read, such as 14d or 12h.", USUAL_SINCE)
    ] = None
    labels: Annotated[
        tuple[str, ...],
        Option(
            "Read only the series that have this label; may be repeated.",
            name="label",
            metavar="NAME=VALUE",
        ),
    ] = ()
    model: Annotated[
        str | None, Option("The served model to size, if there are several.", metavar="NAME")
    ] = None
    checkpoint: Annotated[
        str | None,
        Option(
            "What the model is, if its served name does not say: a Hugging Face id or a "
            "catalogue name.",
            metavar="NAME",
        ),
    ] = None
    gpu: Annotated[
        str | None,
        Option(
            "The cards of one replica, such as L4 or '2x H100'. Costs need it.", python_types=(int,)
        ),
    ] = None
    replicas: Annotated[
        int | None, Option("The replicas to give the headroom of.", "as observed")
    ] = None
    auth_variable: Annotated[
        str | None,
        Option(
            "The environment variable that holds a bearer token, or USER:PASSWORD.",
            name="auth_env",
            metavar="NAME",
        ),
    ] = None
    access: Annotated[AccessOptions, Group(reworded=_REWORDED)] = AccessOptions()
    assumptions: Annotated[
        AssumptionOptions,
        Group(only=_ASSUMPTIONS, with_flags=("growth_pct",), reworded=_REWORDED, one_model=True),
    ] = AssumptionOptions()
    engine: Annotated[EngineOptions, Group(only=_ENGINE_OPTIONS, one_model=True)] = EngineOptions()
    title: Annotated[str, Option("A title for the link and the exports.")] = ""

    @property
    def since_s(self) -> float:
        text = USUAL_SINCE if self.since is None else self.since
        match = re.fullmatch(
            r"(\d{1,6}(?:\.\d+)?) ?(m|min|h|hours?|d|days?|w|weeks?)", text.strip()
        )
        seconds = float(match[1]) * _UNITS_S[match[2][0]] if match else 0
        if not 0 < seconds <= MOST_DAYS * _UNITS_S["d"]:
            raise InputError(
                f"--since takes a length of time of up to {MOST_DAYS} days, such as 14d, 12h or "
                f"30m, and not {text[:40]!r}."
            )
        return seconds

    @classmethod
    def reason_to_refuse(cls, name: str) -> str | None:
        option = AssumptionOptions.declared().get(name)
        if option and option.is_assumption:
            return (
                f"`observe` cannot use {name}. Give it to `sizeup compare`, with the observed run."
            )
        return None
