"""Before and after a what-if, both from the simulator, so that only the change shows."""

from bench import wording
from bench.compare.assessment import Assessment
from bench.compare.decision import Decision
from bench.compare.report.amounts import money
from bench.core.document import Section, Table

SAME_FOOTING = 1.1


def before_and_after(evidence: Decision, before: Decision, after: Decision) -> Section:
    given = after.question.assumptions

    def capacity(side: Assessment) -> str:
        if side.passes is False:
            return "misses the SLA"
        return wording.capacity_figure(side.capacity, marks_prediction=False)

    pairs = list(zip(before.assessments, after.assessments, strict=True))
    rows = [
        ["Capacity", *(f"{capacity(old)} → {capacity(new)}" for old, new in pairs)],
        ["Change", *(_change(old, new) for old, new in pairs)],
        ["Servers", *(" → ".join(wording.number(x.bill.servers) for x in two) for two in pairs)],
        ["A month", *(" → ".join(money(x.bill.monthly, given) for x in two) for two in pairs)],
    ]
    return Section(
        title="Before and after, both predicted",
        table=Table(["", *(side.name for side in evidence.assessments)], rows),
        points=_unlike_footing(evidence, before),
        footnote="Servers are counted from the low end of the predicted band, before and after.",
    )


def _ratio(old: Assessment, new: Assessment) -> float | None:
    was, now = old.capacity.value, new.capacity.value
    return now / was if was and now is not None else None


def _change(old: Assessment, new: Assessment) -> str:
    if (ratio := _ratio(old, new)) is None:
        return wording.UNKNOWN
    return "none" if abs(ratio - 1) < 0.005 else f"{ratio - 1:+.0%}".replace("-", "−")


def _unlike_footing(evidence: Decision, before: Decision) -> list[str]:
    """For each model whose "before" is not what the verdict above shows."""
    found = []
    for known, old in zip(evidence.assessments, before.assessments, strict=True):
        real, simulated = known.capacity.value, old.capacity.value
        if real and simulated and max(real / simulated, simulated / real) > SAME_FOOTING:
            found.append(
                f"{known.name} starts from Sizeup's estimate, and not from the claimed "
                f"{wording.number(real)} req/s."
            )
        elif bool(real) != bool(simulated):
            found.append(
                f"{known.name}: only one of the simulator and its evidence has a capacity."
            )
    return found
