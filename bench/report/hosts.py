"""Presents a cluster's hosts as a table and as JSON."""

from collections.abc import Sequence
from typing import Any

from bench.core import hardware
from bench.core.document import Table
from bench.core.hosts import Host, describe


def state(host: Host) -> str:
    """Says what a host is working on, or why it takes no work."""
    if host.problem or not (host.gpus or host.is_cpu):
        return f"Takes no work. {host.problem or 'Ray counts no GPU there.'}"
    return "; ".join(host.work) or "Idle"


def engine(host: Host) -> str:
    return f"vLLM {host.engine_version}" if host.engine_version else "none"


def table(hosts: Sequence[Host]) -> Table:
    rows = [
        [host.name, describe(host), host.driver or "", engine(host), state(host)] for host in hosts
    ]
    return Table(["Host", "Cards", "Driver", "Engine", "Work"], rows)


def host_json(host: Host) -> dict[str, Any]:
    return {
        "name": host.name,
        "gpu": hardware.gpu_name(host.card),
        "gpus": host.gpus,
        "driver": host.driver,
        "engine_version": host.engine_version,
        "work": list(host.work),
        "problem": host.problem,
    }
