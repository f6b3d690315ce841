"""How close the search for users comes to the truth, on simulated servers with a prefix cache.

    python -m benchmarks.user_search [--first-seed N] [--trials N] [CASE ...]

Seeds below 1,000 are for tuning. Published figures use the default, which is never tuned on.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.arrivals import StepPlan
from bench.core.request_records import Records
from bench.core.run import Run
from bench.core.sessions import sessions_of
from bench.core.sla import parse_sla
from bench.core.time_limits import default_budget_s
from bench.core.workload import Workload
from bench.measure.user_search import next_users_step
from bench.memory.fit import Batching
from bench.predict.session_steps import pool_of, simulate_users
from bench.predict.simulator import SimulatedServer
from bench.predict.timing import Timing
from bench.stats.percentiles import meets
from bench.stats.step_summary import users_step
from bench.stats.users import bottleneck, user_capacity
from benchmarks.trials import report_chosen_cases

AGENT, CHAT = (catalogue.workloads()[name] for name in ("agent", "conversation"))
SLOW = Timing(step_s=0.019, prompt_token_s=2.5e-4, sequence_s=1e-4, context_token_s=1.5e-7)
FAST = Timing(step_s=0.007, prompt_token_s=3e-5, sequence_s=3e-5, context_token_s=4e-8)
TRUTH_TURNS = 100_000


@cache
def _pool(workload):
    return pool_of(sessions_of(workload), workload.shared_prefix_tokens)


class Case(NamedTuple):
    workload: Workload
    timing: Timing
    kv_tokens: int
    limits: str = ""
    quick: bool = False

    @property
    def server(self):
        return SimulatedServer(self.timing, Batching(2048, 256), self.kv_tokens)

    @property
    def sla(self):
        return parse_sla(self.limits or self.workload.sla)

    @property
    def budget_s(self):
        return default_budget_s(self.workload.think_time_s, self.quick)

    def truth(self, turns=TRUTH_TURNS):
        """The most users who meet the SLA over a very long time."""
        passes, misses = 0, 4096
        while misses - passes > 1:
            users = max(passes + 1, round(math.sqrt(max(1, passes) * misses)))
            plan = StepPlan(users=users, requests=max(turns, turns * users // 500))
            if meets(simulate_users(self.server, _pool(self.workload), plan, 0), self.sla):
                passes = users
            else:
                misses = users
        return passes

    def step(self, plan, seed):
        """Simulates a step, and puts before it the time that priming a real server would take."""
        simulated = simulate_users(self.server, _pool(self.workload), plan, seed)
        own_tokens = self.workload.input_tokens - self.workload.shared_prefix_tokens
        primed_s = plan.users * (own_tokens * self.timing.prompt_token_s + self.timing.step_s)
        priming = Records.of([(0, 0, primed_s, primed_s, primed_s, own_tokens, 1, 1, "")])
        turns = (simulated.records or Records.of([])).table.copy()
        for column in ("scheduled_s", "sent_s", "first_token_s", "last_token_s", "done_s"):
            turns[column] += primed_s
        window_s = tuple(primed_s + each for each in plan.window(plan.duration_s))
        step = users_step(Records(np.concatenate([priming.table, turns])), plan.users, window_s)
        return replace(step, telemetry=simulated.telemetry)

    def run(self, seed):
        steps, left_s = [], self.budget_s
        while plan := next_users_step(steps, self.workload, self.sla, self.budget_s, left_s):
            steps.append(self.step(plan, 100 * seed + len(steps)))
            left_s -= steps[-1].duration_s
        return Run(
            id=str(seed),
            model="model",
            source="measured",
            workload=self.workload,
            steps=tuple(steps),
            searched_sla=self.sla,
        )


CASES = {
    "agent, slow card, tiny cache": Case(AGENT, SLOW, 24_000),
    "agent, slow card, small cache": Case(AGENT, SLOW, 50_000),
    "agent, slow card, medium cache": Case(AGENT, SLOW, 140_000),
    "agent, slow card, ample cache": Case(AGENT, SLOW, 2_000_000),
    "agent, fast card, medium cache": Case(AGENT, FAST, 450_000),
    "agent, fast card, tight limit": Case(AGENT, FAST, 450_000, "ttft:p95<=200ms"),
    "agent, fast card, ample cache": Case(AGENT, FAST, 10_000_000),
    "agent, p99": Case(AGENT, SLOW, 140_000, "ttft:p99<=3s"),
    "agent, short pauses": Case(replace(AGENT, think_time_s=2.0), FAST, 200_000),
    "agent, quick": Case(AGENT, SLOW, 140_000, quick=True),
    "chat, slow card, small cache": Case(CHAT, SLOW, 50_000),
    "chat, slow card, large cache": Case(CHAT, SLOW, 600_000),
    "chat, quick": Case(CHAT, SLOW, 600_000, quick=True),
}


def report(name, seeds):
    case = CASES[name]
    truth, runs = case.truth(), [case.run(seed) for seed in seeds]
    found = [user_capacity(run, case.sla) for run in runs]
    answered = [each for each in found if each.value]
    errors = np.array([each.value / truth - 1 for each in answered])
    widths = [(each.at_best - each.low) / 2 / each.value for each in answered]
    limits = [bottleneck(run, case.sla) for run in runs]
    spent_s = [sum(step.duration_s for step in run.steps) for run in runs]
    print(
        f"{name}: true {truth} users, median error {np.median(abs(errors)):.1%}, "
        f"bias {errors.mean():+.1%}, "
        f"coverage {np.mean([each.low <= truth <= each.at_best for each in answered]):.1%}, "
        f"low end above the truth {np.mean([each.low > truth for each in answered]):.1%}, "
        f"half-width {np.median(widths):.1%}, "
        f"no upper end {np.mean([each.high is None for each in answered]):.1%}, "
        f"no lower end {np.mean([not each.low for each in answered]):.1%}, "
        f"no answer {1 - len(answered) / len(found):.1%}; "
        f"cache named {limits.count('cache') / len(runs):.0%}, "
        f"speed named {limits.count('speed') / len(runs):.0%}; "
        f"at most {max(spent_s) / case.budget_s:.0%} of {case.budget_s / 60:g} min",
        flush=True,
    )


if __name__ == "__main__":
    report_chosen_cases(__doc__, CASES, report)
