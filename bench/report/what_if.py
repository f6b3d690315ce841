"""Before and after a what-if, both from the simulator, so that only the change shows."""

from bench import wording
from bench.decide.assessment import Assessment
from bench.decide.decision import Decision
from bench.report.budget import money
from bench.report.document import Section, Table

SAME_FOOTING = 1.1


def before_and_after(evidence: Decision, before: Decision, after: Decision) -> Section:
    given = after.scenario.assumptions

    def capacity(side: Assessment) -> str:
        if side.passes is False:
            return "misses the SLA"
        return wording.capacity_figure(side.candidate.capacity).removeprefix("about ")

    pairs = list(zip(before.sides, after.sides, strict=True))
    rows = [
        ["Capacity", *(f"{capacity(old)} → {capacity(new)}" for old, new in pairs)],
        ["Change", *(_change(old, new) for old, new in pairs)],
        ["Servers", *(" → ".join(wording.number(x.bill.servers) for x in two) for two in pairs)],
        ["A month", *(" → ".join(money(x.bill.monthly, given) for x in two) for two in pairs)],
    ]
    return Section(
        title="Before and after, both predicted",
        table=Table(["", *(side.name for side in evidence.sides)], rows),
        points=footing(evidence, before, after),
    )


def _ratio(old: Assessment, new: Assessment) -> float | None:
    was, now = old.candidate.capacity.value, new.candidate.capacity.value
    return now / was if was and now is not None else None


def _change(old: Assessment, new: Assessment) -> str:
    if (ratio := _ratio(old, new)) is None:
        return wording.UNKNOWN
    return "none" if abs(ratio - 1) < 0.005 else f"{ratio - 1:+.0%}".replace("-", "−")


def footing(evidence: Decision, before: Decision, after: Decision) -> list[str]:
    """For each model whose evidence the simulator does not reproduce."""
    found = []
    for known, old, new in zip(evidence.sides, before.sides, after.sides, strict=True):
        real, simulated = known.candidate.capacity.value, old.candidate.capacity.value
        if not (real and simulated) or max(real / simulated, simulated / real) <= SAME_FOOTING:
            continue
        ratio = _ratio(old, new)
        scaled = (
            f" The same change makes that about {wording.number(real * ratio, 2)}." if ratio else ""
        )
        found.append(
            f"{known.name}: with nothing changed the simulator gives "
            f"{wording.number(simulated, 2)} req/s, where its evidence gives "
            f"{wording.number(real)}.{scaled}"
        )
    return found
