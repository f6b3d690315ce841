"""Tabulates capacity and cost before and after a what-if.

Both columns come from the simulator, so that only the change shows and not the simulator's error.
"""

from bench import wording
from bench.compare.assessment import Assessment
from bench.compare.decision import Decision
from bench.compare.report.amounts import money
from bench.core.document import Section, Table

BASELINE_TOLERANCE = 1.1
"""The largest ratio of simulated to real capacity, either way, that needs no remark."""


def before_and_after(evidence: Decision, before: Decision, after: Decision) -> Section:
    """Tabulates two simulated decisions. `evidence` is the decision on the real runs."""
    assumptions = after.question.assumptions

    def capacity(candidate: Assessment) -> str:
        if candidate.passes is False:
            return "misses the SLA"
        return wording.capacity_figure(candidate.capacity, marks_prediction=False)

    pairs = list(zip(before.assessments, after.assessments, strict=True))
    rows = [
        ["Capacity", *(f"{capacity(old)} → {capacity(new)}" for old, new in pairs)],
        ["Change", *(_capacity_change(old, new) for old, new in pairs)],
        [
            "Servers",
            *(
                " → ".join(wording.number(candidate.bill.servers) for candidate in pair)
                for pair in pairs
            ),
        ],
        [
            "A month",
            *(
                " → ".join(money(candidate.bill.monthly, assumptions) for candidate in pair)
                for pair in pairs
            ),
        ],
    ]
    return Section(
        title="Before and after, both predicted",
        table=Table(["", *(candidate.name for candidate in evidence.assessments)], rows),
        points=_baseline_notes(evidence, before),
        footnote="Servers are counted from the low end of the predicted band, before and after.",
    )


def _capacity_change(old: Assessment, new: Assessment) -> str:
    if not old.capacity.value or new.capacity.value is None:
        return wording.UNKNOWN
    ratio = new.capacity.value / old.capacity.value
    return "none" if abs(ratio - 1) < 0.005 else f"{ratio - 1:+.0%}".replace("-", "−")


def _baseline_notes(evidence: Decision, before: Decision) -> list[str]:
    """Returns a note for each model whose simulated "before" differs from its real evidence."""
    notes = []
    for candidate, old in zip(evidence.assessments, before.assessments, strict=True):
        real, simulated = candidate.capacity.value, old.capacity.value
        if real and simulated and max(real / simulated, simulated / real) > BASELINE_TOLERANCE:
            notes.append(
                f"{candidate.name} starts from Sizeup's estimate, and not from the claimed "
                f"{wording.number(real)} req/s."
            )
        elif bool(real) != bool(simulated):
            notes.append(
                f"{candidate.name}: only one of the simulator and its evidence has a capacity."
            )
    return notes
