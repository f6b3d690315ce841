"""Describes the hosts of a Ray cluster, and chooses those that can run a candidate."""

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
    """Returns the address of the user's Ray cluster, or None if none is configured."""
    return os.environ.get(ADDRESS_VARIABLE, "").strip() or None


class Host(Struct, frozen=True, kw_only=True):
    """One machine of the cluster, with its cards, its engine and the work that it is doing."""

    node: str
    """Ray's id for it."""
    name: str
    gpus: int
    """The number of GPUs, as Ray counts them."""
    card: str | None = None
    """The driver's name for one of its GPUs, or the processor for a CPU build of vLLM."""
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
        """Its card, driver and engine version. Hosts of the same kind give comparable runs."""
        return hardware.gpu_name(self.card), self.driver, self.engine_version

    def cards(self, count: int) -> str | None:
        """Names so many of its cards, as in "2 × RTX 3090"."""
        return self.card if self.is_cpu else hardware.with_card_count(self.card, count)


class Survey(Struct, frozen=True):
    """The result of asking a cluster which hosts it has."""

    hosts: tuple[Host, ...] = ()
    problem: str | None = None
    """Why the cluster cannot be used."""


def describe(host: Host) -> str:
    """Names a host's cards, or says that it has none."""
    if not (host.gpus or host.is_cpu):
        return "unknown" if host.problem == STOPPED else "no GPU"
    return hardware.gpu_name(host.cards(host.gpus)) or f"{host.gpus} × an unknown GPU"


def hosts_for(hosts: Sequence[Host], spec: CandidateSpec, begun: Setup | None = None) -> list[Host]:
    """Returns the hosts that can run a candidate, all of one kind, or raises `InputError`.

    If several kinds would do, the commonest is chosen, so that candidates run on like hosts.
    `begun` is the set-up of a run that has already started. That run stays on its host while the
    host lives, and otherwise moves only to one of the same kind.
    """
    count = spec.settings.tensor_parallel_size
    usable = [
        host
        for host in hosts
        if not host.problem and (host.gpus >= count or (host.is_cpu and count == 1))
    ]
    card = (begun and begun.gpu) or spec.gpu
    wanted = hardware.read(card).card_name if card else None
    suitable = [host for host in usable if wanted in (None, host.kind[0])]
    if begun and suitable:
        suitable = [
            host for host in suitable if host.kind[1:] == (begun.driver, begun.engine_version)
        ]
        if not suitable:
            raise InputError(
                "No host has the driver and the vLLM that this run began with, and steps from "
                "different set-ups are never pooled. Bring its host back, or measure afresh."
            )
    if not suitable:
        raise InputError(
            _no_host_message(hosts, hardware.with_card_count(wanted or "GPU", count) or "")
        )
    if original_host := [host for host in suitable if begun and host.name == begun.host]:
        return original_host
    kinds = Counter(host.kind for host in hosts if not host.problem)
    kind = max(
        {host.kind for host in suitable},
        key=lambda kind_of_host: (kinds[kind_of_host], repr(kind_of_host)),
    )
    return [host for host in suitable if host.kind == kind]


def _no_host_message(hosts: Sequence[Host], wanted: str) -> str:
    reasons = (f"{host.name}: {host.problem or describe(host) + '.'}" for host in hosts[:10])
    return f"No host of the cluster can offer {wanted}. {' '.join(reasons)}"
