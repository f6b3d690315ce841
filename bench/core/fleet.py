"""Describes how much traffic several servers carry behind a load balancer."""

from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bench.core.workload import Workload

Routing = Literal["least_connections", "session_affinity", "as_observed"]
ROUTING_NAMES: dict[Routing, str] = {
    "least_connections": "least connections",
    "session_affinity": "session affinity",
    "as_observed": "as uneven as was observed",
}


def routing_for(workload: Workload) -> Routing:
    """Returns how a balancer should route a workload. History is only cached where it was sent."""
    return "session_affinity" if workload.keeps_history else "least_connections"


class Fleet(Struct, frozen=True, kw_only=True):
    """What simulating a candidate's servers behind their balancer showed.

    A load is counted in lone servers: a load of 3 is three times one server's capacity. Plain
    multiplication would say that three servers carry exactly that.
    """

    routing: Routing
    servers: tuple[int, ...] = (1,)
    loads: tuple[float, ...] = (1.0,)
    """The load that each of those numbers of servers carries. Both start at 1, and rise."""
    lone_rps: float | None = None
    """One server's capacity under the SLA that the fleets were simulated for."""
    trace_peak_factor: float | None = None
    """For a trace, its busiest minute ÷ its average.

    The capacity of a trace's run is an average rate, so it carries a peak this many times as high.
    """

    def at_capacity(self, lone_rps: float | None) -> "Fleet":
        """Returns the fleet under another SLA, at which one server carries `lone_rps`.

        A looser SLA leaves pooling less to gain, so the gain shrinks as the capacity grows.
        """
        if not (lone_rps and self.lone_rps) or lone_rps <= self.lone_rps:
            return self
        pairs = zip(self.servers, self.loads, strict=True)
        loads = (
            max(min(servers, load), load * self.lone_rps / lone_rps) for servers, load in pairs
        )
        return replace(self, loads=tuple(loads), lone_rps=lone_rps)

    def load_of(self, servers: float) -> float:
        """Returns the load that so many servers carry."""
        return _interpolated(servers, self.servers, self.loads)

    def servers_for(self, load: float) -> float:
        """Returns the servers that carry a load, before rounding up."""
        return _interpolated(load, self.loads, self.servers)


def _interpolated(x: float, xs: tuple[float, ...], ys: tuple[float, ...]) -> float:
    """Interpolates between the points, and continues in proportion beyond either end."""
    if x >= xs[-1]:
        return x * ys[-1] / xs[-1]
    return float(np.interp(x, (0, *xs), (0, *ys)))
