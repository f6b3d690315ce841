"""Scores two small models on real vLLM, with structured output and in free text.

    SIZEUP_VLLM=PATH/TO/vllm python -m benchmarks.structured_output BANKING77.csv STORE

BANKING77.csv is the test set of PolyAI's Banking77. Both ways use the same 300 tickets.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.harness import run
from benchmarks.real_searches import MODELS

TICKETS = 300


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("store", type=Path)
    options = parser.parse_args()
    for way in ("--structured-output", "--free-text"):
        command = [sys.executable, "-m", "bench", "evaluate", *MODELS, way]
        command += ["--task", options.task.resolve(), "--limit", TICKETS]
        print(way, run(command, SIZEUP_STORE=str(options.store)).stdout, sep="\n", flush=True)


if __name__ == "__main__":
    main()
