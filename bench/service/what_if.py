"""Simulates a comparison before and after a change in its traffic."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare.assess import assess_servers
from bench.compare.decision import Decision, decide
from bench.core.assumptions import RANGES, Assumptions
from bench.core.evidence import Estimated
from bench.core.question import Question
from bench.core.run import Run
from bench.core.trace_peaks import Peak, peak_of
from bench.predict import query as predicted
from bench.predict.baseline import scaled, scaled_to_capacity
from bench.predict.runs import TRACE_CAPACITY, beneath_a_spike
from bench.service import estimates
from bench.service.library import Library

AT_THE_PEAK = "Capacity is one server's share of the trace's peak, with the trace's own bursts."


class WhatIf(NamedTuple):
    """The two decisions on simulated curves, which only the change sets apart."""

    before: Decision
    after: Decision


def what_if(library: Library, question: Question, change: predicted.PredictionQuery) -> WhatIf:
    """Decides the comparison on simulated curves, without the change and with it.

    Each curve is scaled so that, with no change, it needs the servers that the verdict budgets.
    A trace is the traffic itself, so with one, both decisions are sized for its peak.
    """
    assert not (change.spike and change.trace)
    budgeted = [each.capacity.for_budget for each in assess_servers(question) if each.run]
    bases = [estimates.basis_of(library, run) for run in question.runs]
    unchanged = [estimates.curve(library, basis, predicted.PredictionQuery()) for basis in bases]
    steady = replace(change, spike=None)  # so that each new factor needs no new simulation
    changed = [estimates.curve(library, basis, steady) for basis in bases]
    if change.spike:
        changed = [beneath_a_spike(curve, change.spike) for curve in changed]
    elif change.trace:
        peak = peak_of(change.trace)
        changed = [_by_the_peak(curve, peak) for curve in changed]
        question = question.assuming(with_peak(question.assumptions, peak))

    def decided(curves: Sequence[Run]) -> Decision:
        rows = zip(budgeted, unchanged, curves, strict=True)
        runs = (scaled_to_capacity(*row, question.assumptions.sla) for row in rows)
        candidates = tuple(  # one that does not fit has no run, and stays as it is
            replace(each, evidence=Estimated(next(runs))) if each.run else each
            for each in question.candidates
        )
        return decide(replace(question, candidates=candidates, peers=(), estimates={}))

    return WhatIf(before=decided(unchanged), after=decided(changed))


def with_peak(assumptions: Assumptions, peak: Peak) -> Assumptions:
    """Returns the assumptions with a trace's peak as their traffic."""
    factor = float(f"{min(peak.factor, RANGES['peak_factor'].high):.3g}")
    return replace(
        assumptions, traffic_by="peak", peak_rps=float(f"{peak.rps:.4g}"), peak_factor=factor
    )


def _by_the_peak(curve: Run, peak: Peak) -> Run:
    """Restates a trace's curve by its peak rate, in place of its average."""
    others = tuple(text for text in curve.warnings if text != TRACE_CAPACITY)
    return scaled(replace(curve, warnings=others), peak.factor, AT_THE_PEAK)
