"""How close the capacity search comes to the truth, in simulated time, beside plain bisection.

    python -m benchmarks.search_accuracy [--first-seed N] [--trials N] [CASE ...]

Seeds below 1,000 are for tuning. Published figures use the default, which is never tuned on.
"""

import numpy as np

from bench.compare.decision import decide
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.candidate import Candidate
from bench.core.evidence import evidence_from
from bench.core.question import Question
from bench.stats.capacity import capacity
from bench.stats.percentiles import meets
from benchmarks.queues import simulate
from benchmarks.search_cases import CASES
from benchmarks.trials import report_chosen_cases


def bisection(server, sla, budget_s, low, high, seed):
    """The baseline: six equal steps, and told a range that the search has to find for itself."""
    for number in range(6):
        rate = (low + high) / 2
        plan = StepPlan(rate=rate, requests=round(rate * budget_s / 6))
        passed = meets(simulate(server, plan, seed, number, number * budget_s / 6), sla)
        low, high = (rate, high) if passed else (low, rate)
    return (low + high) / 2


def winners(runs, sla):
    """The share of neighbouring runs, which are of one server, that are given a winner."""
    pairs = zip(runs, [*runs[1:], runs[0]], strict=True)
    verdicts = (
        decide(
            Question(
                (Candidate(evidence_from(a)), Candidate(evidence_from(b))), Assumptions(sla=sla)
            )
        ).verdict
        for a, b in pairs
    )
    return np.mean([verdict.winner is not None for verdict in verdicts])


def accuracy(case, found, seeds):
    truth = case.truth()
    answered = [c for c in found if c.value and c.low is not None]
    errors = np.array([c.value / truth - 1 for c in answered])
    baseline = [bisection(case.server(s), case.sla, case.budget_s, *case.bracket, s) for s in seeds]
    baseline = np.array(baseline) / truth - 1
    return (
        f"true {truth:.3f} req/s, median error {np.median(abs(errors)):.1%}, "
        f"bias {errors.mean():+.1%}, "
        f"coverage {np.mean([c.low <= truth <= c.at_best for c in answered]):.1%}, "
        f"low end above the truth {np.mean([c.low > truth for c in answered]):.1%}, "
        f"half-width {np.median([(c.at_best - c.low) / 2 / c.value for c in answered]):.1%}, "
        f"no upper end {np.mean([c.high is None for c in answered]):.1%}, "
        f"no answer {1 - len(answered) / len(found):.1%}; "
        f"bisection: median error {np.median(abs(baseline)):.1%}, bias {baseline.mean():+.1%}"
    )


def report(name, seeds):
    case = CASES[name]
    runs = [case.run(seed) for seed in seeds]
    found = [capacity(run, case.sla) for run in runs]
    stated = f"no rate passes, capacity stated {np.mean([bool(c.value) for c in found]):.1%}"
    print(
        f"{name}: {accuracy(case, found, seeds) if case.bracket else stated}; "
        f"said to be zero {np.mean([c.kind == 'none' for c in found]):.1%}, "
        f"stalls named {np.mean(['stalled' in c.note for c in found]):.1%}, "
        f"failures named {np.mean(['requests failed' in c.note for c in found]):.1%}, "
        f"a winner against itself {winners(runs, case.sla):.1%}",
        flush=True,
    )


if __name__ == "__main__":
    report_chosen_cases(__doc__, CASES, report)
