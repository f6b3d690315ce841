"""Holds an observed capacity against the truth, on simulated servers seen below half of it.

    python -m benchmarks.observed_capacity [--seed 0] [--servers 48] [--peak 0.45] [--burstiness 1]

Each server is a random model, card and workload from `observed_servers`. It is read every 6 s for
half an hour, while its load swings up to `--peak` times its true capacity. Each is then fitted
twice: with its model and card named, and with neither.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from bench.observe.runs import observed_run
from bench.observe.scraping import history_of
from bench.stats.capacity import capacity
from benchmarks.observed_servers import Case, Server, true_capacity, watched
from benchmarks.tuning_servers import H100, L4, RTX_3090, RTX_4090

SECONDS, EVERY_S = 1800, 6
SET_UPS = (
    ("mistral-7b", "int4", RTX_3090),
    ("llama-3.1-8b", "int4", RTX_4090),
    ("qwen3-14b", "int4", RTX_4090),
    ("qwen3-8b", "16-bit", RTX_3090),
    ("llama-3.1-8b", "16-bit", H100),
    ("qwen3-32b", "int4", H100),
    ("mistral-7b", "int4", L4),
    ("qwen2.5-7b", "16-bit", RTX_4090),
)
WORKLOADS = (
    (256, 128, "ttft:p99<=1000ms,tpot:p99<=75ms", 0),
    (900, 200, "ttft:p95<=1500ms,tpot:p95<=60ms", 300),
    (2400, 200, "ttft:p95<=5000ms,tpot:p95<=100ms", 100),
    (400, 500, "ttft:p95<=1000ms,tpot:p95<=50ms", 0),
    (1500, 20, "e2e:p95<=5s", 1000),
)


def random_case(seed):
    random = np.random.default_rng(seed)
    set_up, workload = (each[random.integers(len(each))] for each in (SET_UPS, WORKLOADS))
    return Case(*set_up, *workload, spread=random.choice([0.1, 0.5, 0.8]), seed=seed)


def trial(seed, peak, burstiness):
    """Returns the true capacity, and what was found with the set-up named and without."""
    case = random_case(seed)
    truth = true_capacity(case, burstiness=burstiness)
    if truth < 0.3:  # it hardly meets the SLA when idle, and half an hour would hold few requests
        return None
    readings = watched(case, peak * truth, SECONDS, seed, EVERY_S, burstiness)
    config = {"kv_cache_size_tokens": str(Server(case).engine.kv_tokens)}
    history = history_of("served", [dict(enumerate(readings))], EVERY_S, [config])
    runs = (observed_run(history, case.checkpoint, case.card.name), observed_run(history))
    return case, truth, [run and capacity(run, case.sla) for run in runs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--servers", type=int, default=48)
    parser.add_argument("--peak", type=float, default=0.45)
    parser.add_argument("--burstiness", type=float, default=1.0)
    parser.add_argument("--each", action="store_true", help="Print each server.")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.servers)
    with ProcessPoolExecutor() as processes:
        one = partial(trial, peak=options.peak, burstiness=options.burstiness)
        trials = list(filter(None, processes.map(one, seeds)))
    for case, truth, found in trials if options.each else ():
        ratios = (
            f"{x.value / truth:.2f} ({x.low / truth:.2f} to {x.high / truth:.2f})"
            for x in found
            if x
        )
        print(
            case.model,
            case.card.name,
            case.prompt,
            case.answer,
            case.spread,
            f"{truth:.3g}",
            *ratios,
        )
    print(
        "| Named | Servers | Median error | Bias | Worst | Range holds the truth | Range's width |"
    )
    for place, named in enumerate(("Model and card", "Nothing")):
        rows = [(truth, found[place]) for _, truth, found in trials if found[place]]
        errors = np.array([found.value / truth - 1 for truth, found in rows])
        holds = np.mean([found.low <= truth <= found.high for truth, found in rows])
        width = np.median([found.high / max(found.low, 1e-9) for _, found in rows])
        figures = (
            f"{np.median(abs(errors)):.1%} | {np.median(errors):+.1%} | {abs(errors).max():.0%}"
        )
        print(f"| {named} | {len(rows)} | {figures} | {holds:.0%} | {width:.2f}× |")


if __name__ == "__main__":
    main()
