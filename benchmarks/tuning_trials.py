"""Sizeup's tuner against a simulated server, in simulated time, with the default budget."""

import numpy as np
from msgspec.structs import replace

from bench.core.run import Run
from bench.core.setups import Setup
from bench.core.tuning import CHECK_ORDER, DEFAULT_BUDGET_S, KV_CACHE, Trial, Tuning
from bench.memory.fit import Batching
from bench.tune import schedule
from bench.tune.gain import gain
from bench.tune.space import SettingsSpace
from bench.tune.trial_search import TrialSearch, TriedSettings
from benchmarks import queues
from benchmarks.tuning_servers import START_TO_START, Engine

START_S = 90.0


def space_of(case):
    switches = {KV_CACHE: "fp8"} if case.allows_fp8 else {}
    return SettingsSpace(case.baseline, Batching(case.card.tokens, case.card.sequences), switches)


def measure(case, settings, seconds, seed, luck):
    """One start. None if it fails."""
    engine = Engine(case, settings, np.exp(luck.normal(0, START_TO_START)))
    if not engine.starts:
        return None
    steps = queues.search(engine, case.sla, seconds, seed, case.workload)
    engine_facts = {"command": ("vllm",), "kv_cache_tokens": engine.kv_tokens}
    return Run(
        id="trial",
        model=case.model,
        source="measured",
        workload=case.workload,
        setup=Setup(settings=settings, gpu=case.card.name, **engine_facts),
        steps=tuple(steps),
        searched_sla=case.sla,
    )


def new_tuning(case):
    asked = {"workload": case.workload, "sla": case.sla, "budget_s": DEFAULT_BUDGET_S}
    return Tuning(id="simulated", model=case.model, **asked)


def sizeup_search(case, seed):
    """The settings that it ends on, and the tuning, with a check still to come."""
    tuning, luck = new_tuning(case), np.random.default_rng([seed, 1])
    search, seconds = TrialSearch(space_of(case), case.sla, []), schedule.trial_s(tuning)
    while schedule.has_time_for_a_trial(tuning) and (proposal := search.next_trial()):
        run = measure(case, proposal.settings, seconds, seed, luck)
        search.tried.append(TriedSettings(proposal.settings, run))
        spent = {"seconds": START_S + seconds * bool(run), "start_s": START_S}
        trial = Trial(settings=proposal.settings, why=proposal.why, run=run and run.id, **spent)
        tuning = replace(tuning, trials=(*tuning.trials, trial))
    return search.tried[search.best()].settings, replace(tuning, challenger=1)


def checked(case, best, tuning, seed):
    starts, luck = {"baseline": [], "best": []}, np.random.default_rng([seed, 2])
    for number, role in enumerate(CHECK_ORDER):
        settings = best if role == "best" else case.baseline
        fresh = 1000 * (1 + number // 2) + seed
        starts[role].append(measure(case, settings, schedule.check_s(tuning), fresh, luck))
    return gain(starts["baseline"], starts["best"], case.sla)
