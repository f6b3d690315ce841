"""Words a candidate's capacity: in users for a workload of sessions, and otherwise in req/s."""

from collections.abc import Sequence

from bench import wording
from bench.compare.assessment import Assessment
from bench.compare.users import whole_users
from bench.stats.capacity_result import Capacity
from bench.stats.users import Bottleneck

USERS_HELP = "The most users at once that one server carries within the SLA."
BOTTLENECKS: dict[Bottleneck, str] = {"cache": "KV cache", "speed": "speed"}


def shown(assessed: Assessment) -> Capacity:
    """Returns the capacity in the unit that it is shown in."""
    return assessed.users or assessed.capacity


def amount(assessed: Assessment, rps: float, digits: int = 3) -> str:
    """Words a figure that is in the terms of `assessed.capacity`, as in "23 users"."""
    if (users := assessed.users_at(rps)) is None:
        return f"{wording.number(rps, digits)} req/s"
    return wording.count(whole_users(users), "user")


def figure(assessed: Assessment, digits: int | None = None) -> str:
    """Words the capacity with its qualifier, as in "about 23 users" or "at least 12 req/s"."""
    users = assessed.users
    if users is None or users.value is None:
        return wording.capacity_figure(assessed.capacity, digits=digits)
    qualifier = {"predicted": "about ", "at_least": "at least "}.get(users.kind, "")
    return qualifier + wording.count(whole_users(users.value), "user")


def what_limits(assessments: Sequence[Assessment]) -> str:
    """Says what stops the servers from carrying more users, and what would help."""
    evicting, slow = (
        [each for each in assessments if each.bottleneck == cause] for cause in BOTTLENECKS
    )

    def subject(limited: Sequence[Assessment]) -> str:
        if len(limited) == len(assessments) > 1:
            return "Each is"
        names = wording.listed([each.name for each in limited])
        return f"{names} {'is' if len(limited) == 1 else 'are'}"

    sentences = []
    if evicting:
        remedies = "shorter history or more memory"
        if all(each.evidence.setup.settings.kv_bits() >= 16 for each in evicting):
            remedies = f"an FP8 KV cache, {remedies}"
        sentences.append(
            f"{subject(evicting)} limited by the KV cache, which evicts histories between turns; "
            f"{remedies} would help."
        )
    if slow:
        sentences.append(f"{subject(slow)} limited by the server's speed, not by its cache.")
    return " ".join(sentences)
