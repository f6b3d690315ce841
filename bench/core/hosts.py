"""The hosts of a Ray cluster, and which of them can take a candidate."""

import os
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from bench.core import hardware
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.core.setups import Setup

ADDRESS_VARIABLE = "SIZEUP_RAY_ADDRESS"
STOPPED = "It has stopped, or lost touch with the head."


def cluster_address() -> str | None:
    return os.environ.get(ADDRESS_VARIABLE, "").strip() or None


class Host(Struct, frozen=True, kw_only=True):
    node: str
    """Ray's id for it."""
    name: str
    gpus: int
    """As Ray counts them."""
    card: str | None = None
    """One of them as its driver names it, or for a CPU build of vLLM the processor."""
    driver: str | None = None
    engine_version: str | None = None
    environment: tuple[str, ...] | None = None
    problem: str | None = None
    """Why it can take no work."""
    work: tuple[str, ...] = ()

    @property
    def is_cpu(self) -> bool:
        return "cpu" in (self.engine_version or "")

    @property
    def kind(self) -> tuple[str | None, ...]:
        """Runs from hosts of one kind are of one set-up."""
        return hardware.gpu_name(self.card), self.driver, self.engine_version

    def cards(self, count: int) -> str | None:
        return self.card if self.is_cpu else hardware.spelt(self.card, count)


class Survey(Struct, frozen=True):
    hosts: tuple[Host, ...] = ()
    problem: str | None = None
    """Why the cluster cannot be used."""


def describe(host: Host) -> str:
    if not (host.gpus or host.is_cpu):
        return "unknown" if host.problem == STOPPED else "no GPU"
    return hardware.gpu_name(host.cards(host.gpus)) or f"{host.gpus} × an unknown GPU"


def hosts_for(hosts: Sequence[Host], side: CandidateSpec, begun: Setup | None = None) -> list[Host]:
    """All of one kind. With no card named that is the commonest, so that candidates are alike.

    A run that has `begun` stays on its host while that lives, and else on the same kind.
    """
    count = side.settings.tensor_parallel_size
    able = [x for x in hosts if not x.problem and (x.gpus >= count or (x.is_cpu and count == 1))]
    card = (begun and begun.gpu) or side.gpu
    wanted = hardware.read(card).card_name if card else None
    found = [x for x in able if wanted in (None, x.kind[0])]
    if begun and found:
        found = [x for x in found if x.kind[1:] == (begun.driver, begun.engine_version)]
        if not found:
            raise InputError(
                "No host has the driver and the vLLM that this run began with, and steps from "
                "different set-ups are never pooled. Bring its host back, or measure afresh."
            )
    if not found:
        raise InputError(_lacking(hosts, hardware.spelt(wanted or "GPU", count) or ""))
    if same := [x for x in found if begun and x.name == begun.host]:
        return same
    kinds = Counter(x.kind for x in hosts if not x.problem)
    kind = max({x.kind for x in found}, key=lambda one: (kinds[one], repr(one)))
    return [x for x in found if x.kind == kind]


def _lacking(hosts: Sequence[Host], wanted: str) -> str:
    each = (f"{x.name}: {x.problem or describe(x) + '.'}" for x in hosts[:10])
    return f"No host of the cluster can offer {wanted}. {' '.join(each)}"
