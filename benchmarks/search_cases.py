"""The simulated servers that the capacity search is scored on."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bench.core.run import Run
from bench.core.sla import Sla, parse_sla
from benchmarks import awkward
from benchmarks.queues import POISSON, BatchingEngine, SlotQueue, search, true_capacity

PLAIN = awkward.EightSlots()
_true_capacity = cache(true_capacity)


class Case(NamedTuple):
    server: Callable[[int], Any]
    """The server of the trial with this seed."""
    bracket: tuple[float, float] | None = (20, 40)
    """Where the true capacity lies. None where no rate passes."""
    steady: Any = None
    """The server whose capacity is the truth, where the trouble is a passing one."""
    sla: Sla = parse_sla("ttft:p99<=300ms")
    budget_s: float = 300

    def truth(self) -> float:
        if self.bracket is None:
            return 0.0
        return _true_capacity(self.steady or self.server(0), self.sla, *self.bracket, 400_000)

    def run(self, seed: int) -> Run:
        steps = tuple(search(self.server(seed), self.sla, self.budget_s, seed))
        return Run(
            id=str(seed),
            model=f"model {seed}",
            source="measured",
            workload=POISSON,
            steps=steps,
            searched_sla=self.sla,
        )


def _phase(seed):
    return np.random.default_rng([seed, 5]).random()


def _away(seed, times):
    starts = np.random.default_rng([seed, 6]).uniform(0, 295, times).tolist()
    return awkward.Away(spans=tuple((start, start + 5) for start in starts))


SLOW = {"bracket": (0.6, 1.3), "sla": parse_sla("ttft:p95<=2s"), "budget_s": 600}
TIDY = {
    "8 slots": Case(lambda _: PLAIN),
    "8 slots, variable lengths": Case(lambda _: awkward.EightSlots(variable=True), budget_s=600),
    "batching engine": Case(
        lambda _: BatchingEngine(0.009, 0.055, 0.00025, 128),
        bracket=(5, 10),
        sla=parse_sla("ttft:p99<=500ms,tpot:p99<=50ms"),
        budget_s=600,
    ),
    "slow batching engine": Case(
        lambda _: BatchingEngine(0.06, 0.33, 0.012, 8),
        bracket=(0.5, 3),
        sla=parse_sla("ttft:p95<=2.5s,tpot:p95<=600ms"),
    ),
    "15 s requests": Case(lambda _: SlotQueue(20, 0.3, 0.049, 301), **SLOW),
    "15 s, variable lengths": Case(lambda _: SlotQueue(20, 0.3, 0.049, 301, True), **SLOW),
}
AWKWARD = {
    "an outage": Case(lambda seed: _away(seed, 1), steady=PLAIN),
    "two outages": Case(lambda seed: _away(seed, 2), steady=PLAIN),
    "a few long answers": Case(lambda _: awkward.FewLongAnswers(), (10, 35)),
    "slow warm-up": Case(lambda _: awkward.WarmingUp(), steady=PLAIN),
    "drifting speed": Case(lambda seed: awkward.Drifting(phase=_phase(seed))),
    "sheds load": Case(lambda _: awkward.Shedding()),
    "0.7% failures": Case(lambda _: awkward.Failing(share=0.007)),
    "a short stall": Case(
        lambda seed: awkward.Stalling(every_s=60, for_s=0.5, phase=_phase(seed)), (5, 35)
    ),
    "stalls": Case(lambda seed: awkward.Stalling(phase=_phase(seed)), None),
    "a rare long pause": Case(
        lambda seed: awkward.Stalling(every_s=150, for_s=4, phase=_phase(seed)), None
    ),
    "2% failures": Case(lambda _: awkward.Failing(), None),
    "every 50th fails": Case(lambda _: awkward.Failing(at_random=False), None),
    "failures in bunches": Case(lambda seed: awkward.FailingInBunches(seed=seed), None),
}
CASES = TIDY | AWKWARD
