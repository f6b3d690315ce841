"""Predicts sessions on real vLLM with a small KV cache, and then measures them.

    python -m benchmarks.real_sessions STORE [--step-seconds 150] [--budget 600]

It starts the test engine with SmolLM2-135M on the CPU. The simulator is calibrated on one step of a
few users, whose histories all fit in the cache. From that alone it predicts the cache's hit rate
below, near and above eviction, and the users within the SLA. Each is then measured.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.harness import TEST_ENGINE, downloaded, eventually, fetch, free_port, run, sizeup

MODEL, BLOCKS = "HuggingFaceTB/SmolLM2-135M-Instruct", 56
THINK_S = 10
WORKLOAD = ["--workload", "agent", "--input-tokens", 600, "--shared-prefix", 128]
WORKLOAD += ["--output-tokens", 8, "--think-time", THINK_S]
SLA = "ttft:p90<=2000ms"
CALIBRATION_USERS = 5
LOADS = {"below": 6, "near": 12, "above": 20}


@contextmanager
def engine():
    port = free_port()
    command = [TEST_ENGINE / "bin" / "vllm", "serve", downloaded(MODEL), "--host", "127.0.0.1"]
    command += ["--port", port, "--served-model-name", MODEL, "--max-model-len", 2048]
    command += ["--num-gpu-blocks-override", BLOCKS, "--enforce-eager"]
    variables = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_CPU_KVCACHE_SPACE": "1"}
    process = subprocess.Popen(
        list(map(str, command)),
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    url = f"http://127.0.0.1:{port}"

    def is_up():
        assert process.poll() is None, "vLLM did not start"
        with suppress(OSError):
            return fetch(url, "/v1/models")

    try:
        eventually(is_up, 300)
        yield url
    finally:
        process.terminate()
        process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--step-seconds", type=float, default=150)
    parser.add_argument("--budget", type=float, default=600)
    options = parser.parse_args()

    def predict(*arguments):
        command = [sys.executable, "-m", "bench", "predict", *arguments, "--sla", SLA, "--json"]
        return json.loads(run(command, SIZEUP_STORE=str(options.store)).stdout)

    def hit_rate(result):
        return 100 * result["steps"][-1]["telemetry"]["prefix_cache_hit_rate"]

    with engine() as url:

        def measure(*arguments):
            asked = ["measure", MODEL, "--endpoint", url, *WORKLOAD, "--sla", SLA, *arguments]
            outcome, result = sizeup(options.store, *asked)
            return result, f"steal {outcome.steal_pct:.1f}%"

        def step_of(users):
            requests = round(min(users, LOADS["near"]) * options.step_seconds / (THINK_S + 1))
            return measure("--users", users, "--requests", requests)

        calibration, _ = step_of(CALIBRATION_USERS)
        for name, users in LOADS.items():
            predicted = predict(calibration["id"], "--users", users)
            measured, steal = step_of(users)
            print(
                f"{users} users, {name} eviction: {hit_rate(predicted):.1f}% of tokens predicted "
                f"to hit, and {hit_rate(measured):.1f}% measured; {steal}",
                flush=True,
            )
        predicted = predict(calibration["id"])
        searched, steal = measure("--budget", options.budget)
        print(f"Users predicted: {predicted['capacity_users']}")
        print(f"Users measured: {searched['capacity_users']}; {steal}")


if __name__ == "__main__":
    main()
