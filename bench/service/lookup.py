"""Hardware and workloads, by the names that users give them."""

import re
from collections.abc import Sequence

from bench import catalogue
from bench.run import Run
from bench.service.library import Library
from bench.service.orders import build_workload
from bench.setups import Setup
from bench.workload import Workload

USUAL_GPU, USUAL_WORKLOAD = "RTX 3090", "api"


def find_hardware(name: str, runs: Sequence[Run], count: int = 1) -> str:
    """A family's name, such as H100, stands for the card of it that these runs were on."""
    if several := re.fullmatch(r"\s*(\d+) ?[x×] ?(.+)", name, re.IGNORECASE):
        count, name = int(several[1]), several[2]
    card = catalogue.gpu_name(name) if catalogue.find_gpu(name) else None
    words = set(re.findall(r"\w+", name.casefold()))
    seen = {catalogue.hardware_name(Setup(gpu=run.setup.gpu)) for run in runs}
    cards = {re.sub(r"^\d+ × ", "", hardware) for hardware in seen if hardware}
    alike = [x for x in cards if words and words <= set(re.findall(r"\w+", x.casefold()))]
    card = card or (alike[0] if len(alike) == 1 else catalogue.choose_gpu(name).name)
    return f"{count} × {card}" if count > 1 else card


def find_workload(library: Library, name: str) -> Workload:
    """A built-in one or a file, as for `measure`; or one that a stored run has."""
    everything = (
        *catalogue.workloads().values(),
        *(run.workload for run in library.runs().values()),
    )
    named = (x for x in everything if name.casefold() in (x.name.casefold(), x.label.casefold()))
    return next(named, None) or build_workload(name, {})[0]
