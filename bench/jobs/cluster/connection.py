"""Connects to a Ray cluster that is already running, and finds out what its hosts have."""

import logging
import re
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from threading import Event, Timer
from typing import Any

import ray
from ray.exceptions import RayError

from bench import __version__
from bench.core.errors import CancelledError, EngineError, InputError
from bench.core.hosts import ADDRESS_VARIABLE, STOPPED, Host, cluster_address
from bench.jobs.cluster.host_actor import facts
from bench.jobs.running_job import unless_cancelled

NAMESPACE = "sizeup"
NODE_ID = "ray.io/node-id"
KNOCK_S, CONNECT_S, ANSWER_S = 3, 30, 60
_ADDRESS = re.compile(r"(ray://)?\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{1,5})")


@contextmanager
def connected() -> Iterator[None]:
    """Stays connected to the cluster that the environment names while the block runs."""
    address = cluster_address() or ""
    _check_reachable(address)
    # From a thread, so that Ray leaves this process's signals alone, and can be given up on.
    timer = Timer(CONNECT_S, (too_late := Event()).set)
    timer.start()
    try:
        unless_cancelled(lambda: _connect(address), too_late)
    except CancelledError:
        raise EngineError(
            f"{address} takes connections, but did not answer as a Ray cluster in {CONNECT_S} s. "
            "Check the port, and that this machine has joined the cluster with `ray start`."
        ) from None
    finally:
        timer.cancel()
    try:
        with redirect_stdout(None):  # where Ray would dump a dead node's log, amid our JSON
            yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fails at once if the address is not a host and port that takes connections.

    Ray would try for minutes, and given a word such as "local" it would start a cluster.
    """
    if not (parts := _ADDRESS.fullmatch(address)) or int(parts["port"]) > 65_535:
        raise InputError(
            f"{ADDRESS_VARIABLE} must be the head's HOST:PORT, such as 10.0.0.1:6379. Sizeup "
            "connects to a cluster and never starts one."
        )
    try:
        socket.create_connection((parts["host"], int(parts["port"])), KNOCK_S).close()
    except OSError as error:
        raise EngineError(
            f"The Ray cluster at {address} cannot be reached: {error.strerror or error}. Start it, "
            f"or unset {ADDRESS_VARIABLE} to work on this machine."
        ) from error


def _connect(address: str) -> None:
    try:
        ray.init(address, namespace=NAMESPACE, log_to_driver=False, logging_level=logging.FATAL)
    except Exception as error:  # Ray's own kinds of error are many, and their words are good
        cause = " ".join(str(error).split())[:500]
        raise EngineError(f"The Ray cluster at {address} refused Sizeup. {cause}") from error


def live_nodes() -> dict[str, Any]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]


def hosts() -> list[Host]:
    """Returns the live hosts, asking them all at once for their cards and engines."""
    nodes, ask = live_nodes(), ray.remote(num_cpus=0, max_retries=0)(facts)
    asked = {name: ask.options(label_selector={NODE_ID: name}).remote() for name in nodes}
    ray.wait(list(asked.values()), num_returns=len(asked), timeout=ANSWER_S)
    names = {name: _name(node) for name, node in nodes.items()}
    name_counts = Counter(names.values())
    live = (
        Host(
            node=node,
            name=name if name_counts[name] == 1 else f"{name}-{node[:6]}",
            gpus=int(nodes[node]["Resources"].get("GPU", 0)),
            **_told(asked[node]),
        )
        for node, name in names.items()
    )
    return sorted(live, key=lambda host: host.name)


def stopped_hosts() -> list[Host]:
    """Returns the hosts that have left, except those that have joined again by the same name."""
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    back = {_name(node) for node in nodes if node["Alive"]}
    gone = {_name(node): node["NodeID"] for node in nodes if _name(node) not in back}
    return [Host(node=gone[name], name=name, gpus=0, problem=STOPPED) for name in sorted(gone)]


def _name(node: dict[str, Any]) -> str:
    """Returns a node's --node-name, or else its host name. Ray's own default is its address."""
    is_named = node["NodeName"] != node["NodeManagerAddress"]
    return str(node["NodeName"] if is_named else node["NodeManagerHostname"])


def _told(answer: Any) -> dict[str, Any]:
    """Returns the fields of `Host` that a node answered with, or the problem with that node."""
    install = f"Install Sizeup {__version__} there, in the environment that runs Ray."
    try:
        fields: dict[str, Any] = ray.get(answer, timeout=0.1)
    except ray.exceptions.GetTimeoutError:
        return {"problem": f"It did not answer in {ANSWER_S} s."}
    except RayError as error:
        cause = str(error).strip().splitlines()[-1][:200]
        return {"problem": f"It cannot run Sizeup ({cause}). {install}"}
    if (version := fields.pop("sizeup")) != __version__:
        return {"problem": f"It has Sizeup {version}. {install}"}
    return fields


def work_by_node() -> dict[str, list[str]]:
    """Says what each node is doing, for every store that uses the cluster.

    A candidate that is still waiting for a host is left out.
    """
    asked: list[Any] = []
    work: dict[str, list[str]] = {}
    for name in ray.util.list_named_actors():
        with suppress(ValueError):  # it has just ended
            asked.append(ray.get_actor(name).doing.remote())
    for answer in ray.wait(asked, num_returns=len(asked), timeout=2)[0] if asked else ():
        with suppress(RayError):
            node, doing = ray.get(answer)
            work.setdefault(node, []).append(doing)
    return work
