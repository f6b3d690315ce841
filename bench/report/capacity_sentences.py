"""Words one run's capacity: in users for a run of sessions, and otherwise in requests a second."""

from bench import wording
from bench.core.run import Run
from bench.core.sla import Sla
from bench.stats.capacity import capacity
from bench.stats.saturation_causes import why_it_saturates
from bench.stats.users import bottleneck, user_capacity

BOTTLENECKS = {
    "cache": (
        "The KV cache is the limit. With more users, their histories are evicted between turns and "
        "must be read again. More GPU memory, an 8-bit KV cache or shorter histories would help."
    ),
    "speed": (
        "The server's speed is the limit, and not its cache of histories. A faster GPU or a "
        "smaller model would help."
    ),
}


def figure(run: Run, sla: Sla) -> str:
    """Words the capacity with its qualifier, as in "at least 12 req/s" or "about 30 users"."""
    if not run.workload.has_sessions:
        found = capacity(run, sla)
        peak_factor = run.prediction and run.prediction.trace_peak_factor
        if not (peak_factor and found.value):
            return wording.capacity_figure(found)
        at_peak = wording.number(found.value * peak_factor, 2)
        return f"{wording.capacity_figure(found)} on average, with {at_peak} in the busiest minute"
    users = user_capacity(run, sla)
    if users.value is None:
        return wording.UNKNOWN
    qualifier = {"predicted": "about ", "at_least": "at least "}.get(users.kind, "")
    return f"{qualifier}{wording.count(round(users.value), 'user')} at once"


def explained(run: Run, sla: Sla) -> str:
    """Words the capacity's interval and, for a measured one, which part of the SLA bounds it."""
    find = user_capacity if run.workload.has_sessions else capacity
    return wording.capacity_explained(find(run, sla))


def what_limits(run: Run, sla: Sla) -> str | None:
    """Says what stops the server from carrying more and what would help, if that is known."""
    if not run.workload.has_sessions:
        return why_it_saturates(run)
    limit = bottleneck(run, sla)
    return BOTTLENECKS[limit] if limit else None
