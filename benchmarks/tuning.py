"""The tuner in simulated time, beside Optuna and random search with the same starts.

    python -m benchmarks.tuning [--seeds 10] [--checks 20] [--grids FOLDER]

Needs `pip install optuna`. Every method starts from the baseline, picks from the same grid, and
measures with Sizeup's own capacity search. The truth comes from long steps at every point of the
grid, which takes most of the time: --grids keeps it.
"""

import argparse
import itertools
import json
import tempfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import optuna
from msgspec.structs import replace

from bench.core.arrivals import StepPlan
from bench.core.tuning import KV_CACHE, MOST_TRIALS, SEQUENCES, TOKENS
from bench.memory.fit import Batching
from bench.stats.capacity import capacity
from bench.stats.percentiles import percentile
from bench.tune import schedule
from bench.tune.space import LADDERS
from benchmarks import queues
from benchmarks.tuning_servers import CASES, HELD_OUT, Engine
from benchmarks.tuning_trials import checked, measure, new_tuning, sizeup_search, space_of

GRID_REQUESTS, TRUTH_REQUESTS = 8000, 80_000


def grid(case):
    names, space = (SEQUENCES, TOKENS, KV_CACHE), space_of(case)
    for values in itertools.product(*map(space.values, names)):
        if (values[0] or space.default.sequences) <= (values[1] or space.default.tokens):
            yield replace(case.baseline, **dict(zip(names, values, strict=True)))


@cache
def truth(case, settings, requests=TRUTH_REQUESTS):
    """Bisection on long steps at a start of average speed. A batch has its best closed loop."""
    engine = Engine(case, settings)
    if not engine.starts:
        return 0.0

    def closed_loop(clients, requests):
        probe = StepPlan(concurrency=clients, duration_s=10 * engine.alone_s)
        seconds = (requests + 10 * clients) / queues.simulate(engine, probe, 777).throughput_rps
        held = replace(probe, duration_s=seconds, ramp_s=seconds / 10)
        return queues.simulate(engine, held, 777).throughput_rps

    fill = min(1024, engine.sequences * 2, 4 * engine.kv_tokens // case.workload.input_tokens)
    if not case.sla.limits:
        clients = (2**n for n in range(2, 11) if fill / 8 <= 2**n <= 2 * fill)
        return max(closed_loop(count, requests // 4) for count in clients)
    high = closed_loop(max(2, fill), requests // 4)

    def strain(rate):
        records = queues.simulate(engine, StepPlan(rate=rate, requests=requests), 777).records
        limits = case.sla.limits
        return max(percentile(records.latency_ms(x.metric), x.percentile) / x.ms for x in limits)

    low, halvings = 0.0, 7
    if requests > GRID_REQUESTS and (rough := truth(case, settings, GRID_REQUESTS)):
        low, high, halvings = 0.84 * rough, min(high, 1.16 * rough), 6
    for _ in range(halvings):
        rate = (low + high) / 2
        low, high = (rate, high) if strain(rate) <= 1 else (low, rate)
    return low and (low + high) / 2


def full_grid(case, folder):
    kept = folder / f"{zlib.crc32(repr(case).encode()):08x}.json"
    if not kept.exists():
        kept.write_text(json.dumps([truth(case, x, GRID_REQUESTS) for x in grid(case)]))
    return dict(zip(grid(case), json.loads(kept.read_text()), strict=True))


def peer_search(case, seed, sampler):
    space, luck = space_of(case), np.random.default_rng([seed, 1])
    seconds, usual = schedule.trial_s(new_tuning(case)), space.default.under(case.baseline)
    by_value = {(space.default.under(x), x.kv_cache_dtype): x for x in grid(case)}

    def settings_of(trial):
        rung = {x: rungs[trial.suggest_int(x, 0, len(rungs) - 1)] for x, rungs in LADDERS.items()}
        batching = Batching(rung[TOKENS], min(rung.values()))  # which spares it a refused start
        return by_value[batching, trial.suggest_categorical(KV_CACHE, space.values(KV_CACHE))]

    def objective(trial):
        run = measure(case, settings_of(trial), seconds, seed, luck)
        return (run and capacity(run, case.sla).value) or 0.0

    study = optuna.create_study(direction="maximize", sampler=sampler(seed=seed))
    first = {x: LADDERS[x].index(n) for x, n in zip((TOKENS, SEQUENCES), usual, strict=True)}
    study.enqueue_trial(first | {KV_CACHE: None})
    study.optimize(objective, n_trials=MOST_TRIALS)
    return settings_of(optuna.trial.FixedTrial(study.best_params))


def one_case(case, options):
    known = full_grid(case, options.grids)
    top, found = max(known.values()), {x: [] for x in COLUMNS}
    found["baseline"].append(known[case.baseline] / top)
    for seed in range(options.seeds):
        best, tuning = sizeup_search(case, seed)
        found["sizeup"].append(known[best] / top)
        found["starts"].append(len(tuning.trials))
        for peer, sampler in SAMPLERS.items():
            found[peer].append(known[peer_search(case, seed, sampler)] / top)
        if best != case.baseline:
            real = truth(case, best) / truth(case, case.baseline)
            shown = checked(case, best, tuning, seed)
            found["held"].append((shown.low or 0) <= real <= (shown.high or np.inf))
            if real <= 1:
                found["false gain"].append(shown.is_shown)
    for seed in range(options.checks):
        shown = checked(case, case.baseline, tuning, 500 + seed)
        found["false gain"].append(shown.is_shown)
        found["held, no gain"].append((shown.low or 0) <= 1 <= (shown.high or np.inf))
        found["width"].append(shown.value / shown.low if shown.low else np.inf)
    return found


SAMPLERS = {"optuna": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}
SHARES = ("baseline", "sizeup", *SAMPLERS)
COUNTS = ("held", "held, no gain", "false gain")
COLUMNS = (*SHARES, "starts", "width", *COUNTS)


def show(name, found):
    cells = [
        f"{x} median {np.median(found[x]):.1%} mean {np.mean(found[x]):.1%} "
        f"worst {min(found[x]):.1%}"
        for x in SHARES
    ]
    cells += [f"{x} {np.median(found[x]):.3g}" for x in ("starts", "width") if found[x]]
    cells += [f"{x} {sum(found[x])}/{len(found[x])}" for x in COUNTS]
    print(name, *cells, sep="\n    ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--checks", type=int, default=20, help="Of a baseline against itself.")
    parser.add_argument("--grids", type=Path)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        options.grids, each = options.grids or Path(scratch), {}
        for name, case in (CASES | HELD_OUT).items():
            each[name] = one_case(case, options)
            show(name, each[name])
    for group, names in {"In view": CASES, "Held out": HELD_OUT, "All": each}.items():
        show(group, {x: [value for name in names for value in each[name][x]] for x in COLUMNS})


if __name__ == "__main__":
    main()
