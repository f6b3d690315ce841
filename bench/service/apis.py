"""What speaks for `api:NAME`: runs and marks from its provider's address, or else its price."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from bench import wording
from bench.decide import evidence
from bench.evaluation import Evaluation
from bench.formats import list_prices
from bench.order import Side
from bench.run import Run
from bench.service.library import Library
from bench.service.speaking import Evidence, best
from bench.sla import Sla
from bench.task import Task
from bench.workload import Workload


def listed_as(made: Run | Evaluation) -> str | None:
    """Its name in the price list, if it was made at a provider's own endpoint."""
    setup = made.setup
    listed = list_prices.at_endpoint(setup.endpoint or "", setup.served_name or made.model)
    return listed.name if listed else None


def for_api(
    library: Library, name: str, workload: Workload, rivals: Sequence[Run], sla: Sla
) -> Evidence:
    listed = list_prices.named(name).name
    ended = (run for run in library.runs().values() if run.state != "running")
    timed = evidence.on_workload((run for run in ended if listed_as(run) == listed), workload)
    if timed and (found := best(library, timed, sla, Counter())).run.steps:
        return found
    return Evidence(_stand_in(listed, workload, rivals))


def marks_elsewhere(library: Library, name: str, task: Task) -> str:
    """Why a namesake's marks are not those of the API with that name in the price list."""
    for one in library.evaluations().values():
        served = one.setup.served_name or one.model
        is_namesake = one.setup.endpoint and served in (name, name.partition("/")[2])
        if is_namesake and one.task.digest == task.digest and listed_as(one) != name:
            return (
                f"The marks of {served} at {one.setup.endpoint} are not used, since that is not "
                f"the provider's own address for {name}. For a gateway, measure it there, name "
                "that run, and price it with `sizeup price RUN --input PRICE --output PRICE`."
            )
    return ""


def _stand_in(listed: str, workload: Workload, rivals: Sequence[Run]) -> Run:
    """It has no steps. Its tokeniser is unknown, so it is given its rivals' lengths."""
    unlike = len(evidence.by_workload(rivals)) > 1

    def length(field: str) -> int | None:
        if unlike:  # a mean of unlike workloads describes none
            return None
        seen = [x for run in rivals for step in run.steps if (x := getattr(step, field))]
        stated: int | None = getattr(workload, field)
        return round(fmean(seen)) if seen else stated

    lengths: dict[str, Any] = {field: length(field) for field in ("input_tokens", "output_tokens")}
    return Run(
        id=list_prices.PREFIX + listed,
        model=listed,
        source="reported",
        workload=Workload(name=workload.name, title=workload.title, second_hand=True, **lengths),
        credit="A hosted API, known only by its price.",
    )


def spending_warning(sides: Iterable[Side]) -> str | None:
    """For a capacity search. Any remote endpoint may be a provider's, or a gateway to one."""
    remote = dict.fromkeys(x.endpoint for x in sides if x.endpoint and not x.gpu)
    if not (paid := [url for url in remote if url and url.startswith("https://")]):
        return None
    return (
        f"A capacity search sends {wording.listed(paid)} as many requests as it can take. If they "
        "are paid by the token, measure one step instead, with --rate and --requests."
    )
