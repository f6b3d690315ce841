"""Tabulates the verdict's capacity and bill beside those that a what-if predicts."""

from collections.abc import Callable

from bench import wording
from bench.compare import bill_wording, capacity_wording
from bench.compare.assessment import Assessment
from bench.compare.decision import Decision
from bench.core.document import Section, Table
from bench.core.evidence import DoesNotFit, is_bare_claim


def before_and_after(verdict: Decision, unchanged: Decision, after: Decision) -> Section:
    """Tabulates the verdict's figures, each followed by its prediction.

    `unchanged` is the simulation with no change, which shows where it cannot follow the verdict.
    """
    assumptions = after.question.assumptions
    pairs = list(zip(verdict.assessments, after.assessments, strict=True))

    def row(label: str, show: Callable[[Assessment], str]) -> list[str]:
        cells = ((show(old), show(new)) for old, new in pairs)
        unknown = (wording.UNKNOWN, wording.UNKNOWN)
        return [
            label,
            *(wording.NOT_APPLICABLE if cell == unknown else " → ".join(cell) for cell in cells),
        ]

    rows = [
        row("Capacity per server", _capacity),
        row("Servers", lambda each: bill_wording.servers(each.bill)),
        row("Monthly cost", lambda each: bill_wording.monthly(each.bill, assumptions)),
    ]
    footnotes = ["Each cell shows the figure now → the figure after the change."]
    if any(old.capacity.for_budget not in (None, old.capacity.value) for old, _ in pairs):
        footnotes.append("A measured capacity starts at the low end of its range, as budgets do.")
    if not assumptions.counts_users and assumptions.peak != verdict.question.assumptions.peak:
        peak = wording.with_unit(assumptions.peak, "req/s")
        footnotes.append(f"The prediction is for the trace's own peak of {peak}.")
    return Section(
        title="Before and after",
        table=Table(
            ["", *(each.name for each in verdict.assessments)],
            [cells for cells in rows if set(cells[1:]) != {wording.NOT_APPLICABLE}],
        ),
        points=list(filter(None, map(_starting_point, verdict.assessments, unchanged.assessments))),
        footnote=" ".join(footnotes),
    )


def _capacity(assessed: Assessment) -> str:
    """Words the capacity that the servers are counted from."""
    if isinstance(assessed.evidence, DoesNotFit):
        return "does not fit" if assessed.evidence.lacks == "memory" else "context too short"
    if assessed.passes is False:
        return "misses the SLA"
    if rps := assessed.capacity.for_budget:
        return capacity_wording.amount(assessed, rps, 2 if assessed.is_estimate else 3)
    return capacity_wording.figure(assessed)


def _starting_point(real: Assessment, simulated: Assessment) -> str:
    """Says why a candidate's prediction is on weak ground, if it is."""
    if real.run is None:
        return ""
    if bool(real.capacity.for_budget) != bool(simulated.capacity.for_budget):
        return (
            f"With nothing changed, the simulator's answer for {real.name} is already different "
            f"({_capacity(simulated)}), so not all of this difference comes from your change."
        )
    if is_bare_claim(real.run) and real.capacity.for_budget:
        return f"{real.name} starts from a published claim, which may be far too high."
    return ""
