"""Two capacity searches on real vLLM for each SmolLM2 model, and whether their intervals agree.

    SIZEUP_VLLM=PATH/TO/vllm python -m benchmarks.real_searches STORE [--write-library]

With --write-library, each model's first search becomes its built-in example.
"""

import argparse
from pathlib import Path

from msgspec.structs import replace

from bench.core.paths import DATA
from bench.core.run import to_json
from bench.store.database import open_store
from bench.store.runs import load_run
from benchmarks.harness import sizeup

MODELS = ("smollm2-135m", "smollm2-360m")
BUDGET_S = 300
CREDIT = "Measured by the Sizeup project with a community CPU build of vLLM, on no GPU."


def write_library(store, run_ids):
    with open_store(store) as db:
        runs = [
            replace(load_run(db, run_id), id=f"cpu-{model}", built_in=True, credit=CREDIT)
            for model, run_id in run_ids.items()
        ]
    (DATA / "library" / "cpu-examples.json").write_text(to_json(runs) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--write-library", action="store_true")
    options = parser.parse_args()
    found = {model: [] for model in MODELS}
    for seed in (1, 2):
        for model in MODELS:
            arguments = ["--workload", "short", "--budget", BUDGET_S, "--seed", seed]
            outcome, run = sizeup(options.store, "measure", model, *arguments)
            found[model].append(run)
            print(run["id"], run["capacity_rps"], f"steal {outcome.steal_pct:.1f}%", flush=True)
    for model, runs in found.items():
        lows = [run["capacity_rps"]["low"] or 0 for run in runs]
        highs = [run["capacity_rps"]["high"] or float("inf") for run in runs]
        print(model, "intervals overlap" if max(lows) <= min(highs) else "intervals DISAGREE")
    if options.write_library:
        write_library(options.store, {model: runs[0]["id"] for model, runs in found.items()})


if __name__ == "__main__":
    main()
