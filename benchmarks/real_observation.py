"""Holds `observe` against a capacity search, on real vLLM that real Prometheus scrapes.

    python -m benchmarks.real_observation FOLDER [--budget 600] [--step-seconds 75]

It starts the test engine with SmolLM2-135M on the CPU, and searches for its capacity. Only then
does it start Prometheus, which sees a light load that rises and falls. If FOLDER exists, its
recording is reported again and nothing is measured.
"""

import argparse
import json
import sys
from pathlib import Path

from benchmarks.harness import real_engine, real_prometheus, run, sizeup, steal_meter

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORKLOAD = ["--workload", "short", "--length-spread", 0.5]
SLA = "ttft:p95<=2500ms,tpot:p95<=200ms"
LOADS = (0.15, 0.3, 0.45, 0.25, 0.1, 0.35, 0.45, 0.2)
"""The loads that Prometheus sees, as shares of the measured capacity."""


def record(folder, budget_s, step_seconds):
    steal, store = steal_meter(), folder / "measured.sqlite"
    folder.mkdir()
    with real_engine(MODEL) as url:
        asked = ["measure", MODEL, "--endpoint", url, *WORKLOAD, "--sla", SLA]
        measured = sizeup(store, *asked, "--budget", budget_s)[1]["capacity_rps"]
        with real_prometheus(folder / "prometheus", [url]):
            for seed, load in enumerate(LOADS):
                rate = round(load * measured["value"], 3)
                requests = round(rate * step_seconds)
                sizeup(store, *asked, "--rate", rate, "--requests", requests, "--seed", seed)
    (folder / "measured.json").write_text(json.dumps(measured | {"steal": steal()}))


def report(folder):
    measured = json.loads((folder / "measured.json").read_text())
    with real_prometheus(folder / "prometheus") as url:
        command = [sys.executable, "-m", "bench", "observe", "--prometheus", url, "--sla", SLA]
        outcome = run([*command, "--json"], SIZEUP_STORE=str(folder / "observed.sqlite"))
    answer = json.loads(outcome.stdout)
    for name, found in (("Measured", measured), ("Observed", answer["capacity_rps"])):
        print(f"{name}: {found['value']:.3g} req/s ({found['low']:.3g} to {found['high']:.3g})")
    error = answer["capacity_rps"]["value"] / measured["value"] - 1
    print(
        f"Error: {error:+.1%}, from {answer['requests']} requests. Steal: {measured['steal']:.1%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", type=float, default=600)
    parser.add_argument("--step-seconds", type=float, default=75)
    options = parser.parse_args()
    if not options.folder.exists():
        record(options.folder, options.budget, options.step_seconds)
    report(options.folder)


if __name__ == "__main__":
    main()
