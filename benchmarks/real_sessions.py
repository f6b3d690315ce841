"""Predicts sessions on real vLLM with a small KV cache, and then measures them.

    python -m benchmarks.real_sessions STORE [--step-seconds 150] [--budget 600]

It starts the test engine with SmolLM2-135M on the CPU, and measures a few users, whose histories
all fit in the cache. Then it measures loads below, near and above eviction, and searches for the
users within the SLA. The simulator is calibrated on the first step alone, and predicts the rest.
If STORE exists, its runs are reported again and nothing is measured.
"""

import argparse
from pathlib import Path

from bench.core.arrivals import StepPlan
from bench.core.sla import parse_sla
from bench.predict.calibration import calibrate
from bench.predict.curves import predict_curve
from bench.predict.query import PredictionQuery
from bench.predict.replays import replay_of
from bench.predict.runs import LEAST_REQUESTS
from bench.predict.simulator import Traffic, simulate_fleet
from bench.predict.single_steps import predict_step
from bench.service.library import Library
from bench.stats.users import bottleneck, user_capacity
from benchmarks.harness import real_engine, sizeup, steal_meter

MODEL, BLOCKS = "HuggingFaceTB/SmolLM2-135M-Instruct", 56
THINK_S = 10
WORKLOAD = ["--workload", "agent", "--input-tokens", 600, "--shared-prefix", 128]
WORKLOAD += ["--output-tokens", 8, "--think-time", THINK_S]
SLA = "ttft:p90<=2000ms"
USERS = (5, 6, 12, 20)
LEAST_TURNS = 80


def measure_all(store, step_seconds, budget_s):
    steal = steal_meter()
    with real_engine(MODEL, "--num-gpu-blocks-override", BLOCKS) as url:
        asked = ["measure", MODEL, "--endpoint", url, *WORKLOAD, "--sla", SLA]
        for users in USERS:
            requests = round(min(users, USERS[2]) * step_seconds / (THINK_S + 1))
            sizeup(store, *asked, "--users", users, "--requests", requests)
        sizeup(store, *asked, "--budget", budget_s)
    print(f"Steal: {steal():.1%}")


def replayed_hit_rate(server, run, step):
    """The simulator's hit rate on the very requests of a step, sent at their real times."""
    replay = replay_of(run, step)
    traffic = Traffic(replay.requests, replay.send_times, replay.history)
    counted = replay.measured.sent_s >= step.window_s[0]
    hits = simulate_fleet(server, traffic).cache_hits
    return hits[counted].sum() / replay.requests.prompts[counted].sum()


def report(store):
    library, sla = Library(store), parse_sla(SLA)
    own = [x.id for x in library.runs().values() if x.source == "measured" and not x.built_in]
    *later, calibration = library.load_all(own)
    basis, search = calibrate(calibration), later[0]
    print("| Users | Turns | Measured | Predicted | Replayed |")
    for run in reversed(later):
        for step in (step for step in run.steps if step.valid and step.requests >= LEAST_TURNS):
            plan = StepPlan(users=step.users, requests=LEAST_REQUESTS)
            (predicted,) = predict_step(basis, PredictionQuery(), plan).steps
            rates = [x.telemetry.prefix_cache_hit_rate for x in (step, predicted)]
            rates.append(replayed_hit_rate(basis.server, run, step))
            print(f"| {step.users} | {step.requests} | {' | '.join(f'{x:.1%}' for x in rates)} |")
    for name, run in (("predicted", predict_curve(basis, PredictionQuery())), ("measured", search)):
        found = user_capacity(run, sla)
        print(f"Users {name}: {found.value} ({found.low} to {found.high}), {bottleneck(run, sla)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--step-seconds", type=float, default=150)
    parser.add_argument("--budget", type=float, default=600)
    options = parser.parse_args()
    if not options.store.exists():
        measure_all(options.store, options.step_seconds, options.budget)
    report(options.store)


if __name__ == "__main__":
    main()
