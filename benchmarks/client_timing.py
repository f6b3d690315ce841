"""Timing error and CPU at 200 req/s × 128 tokens, alternating with `vllm-rs bench serve`.

    python -m benchmarks.client_timing PATH/TO/vllm-rs

A third row sends the same answers as sessions, from users who add up to about the same rate.
The server is on one core and the client on another. vllm-rs is in the vllm wheel, under vllm/.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from bench.core.paths import ROOT
from benchmarks.harness import downloaded, fetch, peer, ruler, sizeup

RATE, REQUESTS = 200, 2000
SESSIONS = ("--workload", "conversation", "--output-tokens", 128, "--think-time", 1, "--users", 465)
TOKENISER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vllm_rs")
    parser.add_argument("--server", default=ROOT / "tests" / "ruler.py")
    options = parser.parse_args()
    rows = {"sizeup": [], "vllm-rs": [], "sessions": []}
    with tempfile.TemporaryDirectory() as folder, ruler(script=options.server, core=0) as url:
        store = Path(folder) / "store.sqlite"
        sizeup(store, "runs")
        model = fetch(url, "/v1/models")["data"][0]["id"]

        def ours(load=("--rate", RATE)):
            arguments = ["--endpoint", url, *load, "--requests", REQUESTS]
            outcome, run = sizeup(store, "measure", model, *arguments, core=1)
            said = run["steps"][0]["ttft_ms"]
            return outcome, said["p50"], said["p99"]

        def theirs():
            arguments = ["--backend", "openai-chat", "--endpoint", "/v1/chat/completions"]
            arguments += [
                "--model",
                model,
                "--tokenizer",
                downloaded(TOKENISER),
                "--request-rate",
                RATE,
            ]
            arguments += ["--random-input-len", 256, "--random-output-len", 128]
            outcome, said = peer(
                options.vllm_rs, url, *arguments, "--num-prompts", REQUESTS, core=1
            )
            return outcome, said["median_ttft_ms"], said["p99_ttft_ms"]

        for _ in range(3):
            for name, client in zip(rows, (ours, theirs, partial(ours, SESSIONS)), strict=True):
                outcome, p50, p99 = client()
                truth = fetch(url, "/truth")["ttft_ms"]
                errors = (p50 - truth["p50"], p99 - truth["p99"])
                rows[name].append((*errors, outcome.cpu_s, outcome.steal_pct))
    for name, runs in rows.items():
        for label, row in [*enumerate(runs, 1), ("median", map(median, zip(*runs, strict=True)))]:
            text = "TTFT error p50 {:+.2f} ms, p99 {:+.2f} ms, CPU {:.2f} s, steal {:.1f}%"
            print(f"{name:8} {label:>6}: {text.format(*row)}")


if __name__ == "__main__":
    main()
