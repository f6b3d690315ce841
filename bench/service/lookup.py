"""Hardware and workloads, by the names that users give them."""

import re
from collections.abc import Sequence

from bench import catalogue, hardware
from bench.errors import InputError
from bench.option_groups import WorkloadOptions
from bench.run import Run
from bench.service.library import Library
from bench.service.workloads import build_workload
from bench.workload import Workload

USUAL_GPU, USUAL_WORKLOAD = "RTX 3090", "api"


def find_hardware(name: str, runs: Sequence[Run], count: int = 1) -> str:
    """A family's name, such as H100, stands for the card of it that these runs were on."""
    given = hardware.read(name)
    if count > 1 and given.count not in (1, count):
        raise InputError(f"{given.name} is {given.count} cards, and tensor parallelism is {count}.")
    words = set(re.findall(r"\w+", given.card.casefold()))
    seen = {hardware.read(run.setup.gpu).with_count(1) for run in runs if run.setup.gpu}
    alike = [x for x in seen if words and words <= set(re.findall(r"\w+", x.name.casefold()))]
    card = alike[0] if len(alike) == 1 and not given.gpu else hardware.choose(name)
    return card.with_count(max(count, given.count)).name


def find_workload(library: Library, name: str) -> Workload:
    """A built-in one or a file, as for `measure`; or one that a stored run has."""
    everything = (
        *catalogue.workloads().values(),
        *(run.workload for run in library.runs().values()),
    )
    named = (x for x in everything if name.casefold() in (x.name.casefold(), x.label.casefold()))
    return next(named, None) or build_workload(WorkloadOptions(name=name))[0]
