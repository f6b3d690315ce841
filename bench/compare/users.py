"""Handles traffic that is given as users at once.

Every formula works in req/s. So all the candidates' users are taken to send at one pace, which
converts the traffic and each capacity alike, and cancels out of the number of servers.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

from msgspec.structs import replace

from bench import wording
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.stats.users import rps_per_user, user_capacity

SHORTEST_TURN_S = 1.0


def pace_at_capacity(run: Run, sla: Sla) -> float | None:
    """Returns the requests a second that each user sends to a full server, in a run of sessions."""
    if not run.workload.has_sessions:
        return None
    return rps_per_user(run, user_capacity(run, sla).value or 1)


def with_pace(
    assumptions: Assumptions, workloads: Sequence[Workload], paces: Iterable[float | None]
) -> Assumptions:
    """Gives traffic in users the mean of the candidates' paces.

    Sessions with no traffic at all are counted in users too. Where no candidate has a pace, answers
    are taken to need no time.
    """
    without_sessions = next((each for each in workloads if not each.has_sessions), None)
    if assumptions.traffic_by != "users":
        if assumptions.peak or assumptions.traffic_by != "peak" or without_sessions:
            return assumptions
        assumptions = replace(assumptions, traffic_by="users", users=None)
    if without_sessions:
        raise InputError(
            f"{without_sessions.label} has no sessions, so its traffic cannot be counted in users. "
            "Choose a workload that has them, such as agent, conversation or a log with a "
            "session_id column, or give the traffic in requests."
        )
    think_time_s = fmean(each.think_time_s or 0 for each in workloads)
    known = list(filter(None, paces)) or [1 / max(think_time_s, SHORTEST_TURN_S)]
    return replace(assumptions, user_pace_rps=fmean(known))


def unit_name(assumptions: Assumptions) -> str:
    """Returns the unit that the traffic is shown in."""
    return "users" if assumptions.counts_users else "req/s"


def in_traffic_unit(rps: float, assumptions: Assumptions) -> float:
    """Converts a rate to the unit that the traffic is shown in."""
    return rps / (assumptions.shared_pace_rps or 1)


def traffic_number(rps: float, assumptions: Assumptions, digits: int = 3) -> str:
    """Words a rate in that unit, without naming it. Only whole users count."""
    if assumptions.counts_users:
        return f"{whole_users(in_traffic_unit(rps, assumptions)):,}"
    return wording.number(rps, digits)


def traffic_text(rps: float, assumptions: Assumptions, digits: int = 3) -> str:
    """Words a rate in that unit, as in "12 req/s" or "200 users"."""
    if assumptions.counts_users:
        return wording.count(whole_users(in_traffic_unit(rps, assumptions)), "user")
    return f"{wording.number(rps, digits)} req/s"


def first_above(rps: float, assumptions: Assumptions) -> float:
    """Returns the lowest rate that can be had above a threshold, as users come one at a time."""
    pace = assumptions.shared_pace_rps
    return (whole_users(rps / pace - 0.01) + 1) * pace if pace else rps


def whole_users(users: float) -> int:
    """Rounds down, ignoring floating-point error."""
    return math.floor(users + 1e-6)
