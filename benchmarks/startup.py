"""The CPU time of `sizeup compare` on two stored runs, alternating with an earlier version.

    python -m benchmarks.startup [BASELINE]

BASELINE is a checkout. Without it, release 0.2.0 is unpacked from git. Each version has a store
and a cache of its own, and runs once before it is timed, so its bytecode is compiled.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from bench.core.paths import ROOT
from benchmarks.harness import run

RELEASE_0_2_0 = "5a3c2a7"
QUESTIONS = {
    "two measured runs": (
        "compare cpu-smollm2-135m cpu-smollm2-360m --sla ttft:p90<=2s --peak-rps 2 --price 40"
    ),
    "two reported runs": (
        "compare api-1-mistral-7b api-1-gemma-2-9b --sla ttft:p99<=300ms --peak-rps 100 --price 130"
    ),
}


def unpack_release(folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE_0_2_0], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def run_sizeup(checkout, scratch, arguments):
    return run(
        [sys.executable, "-m", "bench", *arguments.split()],
        cwd=checkout,
        PYTHONPATH=str(checkout),
        PYTHONPYCACHEPREFIX=str(scratch.parent / "bytecode"),  # the checkout may be read-only
        SIZEUP_STORE=str(scratch / "store.sqlite"),
        XDG_CACHE_HOME=str(scratch / "cache"),
    )


def time_question(title, arguments, versions, rounds):
    for sizeup in versions.values():
        sizeup(arguments)
    outcomes = {name: [] for name in versions}
    for _ in range(rounds):
        for name, sizeup in versions.items():
            outcomes[name].append(sizeup(arguments))
    print(f"{title}: sizeup {arguments}")
    medians = {}
    for name, timed in outcomes.items():
        cpu_s = [outcome.cpu_s for outcome in timed]
        medians[name] = median(cpu_s)
        steal_pct = max(outcome.steal_pct for outcome in timed)
        print(
            f"  {name:8} CPU {medians[name]:.2f} s ({min(cpu_s):.2f} to {max(cpu_s):.2f}), "
            f"steal at most {steal_pct:.1f}%"
        )
    print(f"  ratio    {medians['this'] / medians['baseline']:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        baseline = options.baseline or unpack_release(folder / "release")
        versions = {
            "baseline": partial(run_sizeup, baseline.resolve(), folder / "baseline"),
            "this": partial(run_sizeup, ROOT, folder / "this"),
        }
        for title, arguments in QUESTIONS.items():
            time_question(title, arguments, versions, options.rounds)


if __name__ == "__main__":
    main()
