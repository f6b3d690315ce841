"""Sizeup beside `vllm bench serve` on one real vLLM server, closed loop, alternating.

SIZEUP_VLLM=PATH/TO/vllm python -m benchmarks.peer_agreement
"""

import tempfile
from pathlib import Path
from statistics import median
from threading import Event

from bench.core import catalogue
from bench.core.candidate import CandidateSpec
from bench.measure.engine import running_engine
from bench.measure.engine_command import engine_environment
from bench.measure.preflight import prepare
from benchmarks.harness import peer, sizeup

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLIENTS, REQUESTS, TOKENS_IN, TOKENS_OUT = 4, 32, 64, 32


def ours(store, url, _executable, _seed):
    arguments = ["--endpoint", url, "--concurrency", CLIENTS, "--requests", REQUESTS]
    arguments += ["--input-tokens", TOKENS_IN, "--output-tokens", TOKENS_OUT]
    outcome, run = sizeup(store, "measure", MODEL, *arguments)
    step = run["steps"][0]
    figures = step["throughput_rps"], step["ttft_ms"]["p50"], step["tpot_ms"]["p50"]
    return *figures, step["input_tokens"], outcome.steal_pct


def theirs(_store, url, executable, seed):
    arguments = ["--backend", "openai-chat", "--endpoint", "/v1/chat/completions", "--model", MODEL]
    arguments += ["--max-concurrency", CLIENTS, "--num-prompts", REQUESTS, "--seed", seed]
    arguments += ["--random-input-len", TOKENS_IN, "--random-output-len", TOKENS_OUT]
    outcome, said = peer(executable, url, *arguments)
    figures = said["request_throughput"], said["median_ttft_ms"], said["median_tpot_ms"]
    return *figures, said["total_input_tokens"] / REQUESTS, outcome.steal_pct


def main():
    launch = prepare(CandidateSpec(model=MODEL), catalogue.workloads()["api"], None, None)
    rows = {"sizeup": [], "vllm": []}
    with tempfile.TemporaryDirectory() as folder:
        store, log = Path(folder) / "store.sqlite", Path(folder) / "engine.log"
        environment = engine_environment(launch.executable, launch.cpu, "benchmark")
        start = (launch.executable, launch.setup.command[1:], launch.checkpoint, environment)
        with running_engine(*start, log, Event(), lambda _stage: None) as engine:
            ours(store, engine.address.url, None, None)  # warms the engine for both
            for seed in (1, 2, 3):  # a repeated seed would hit the prefix cache
                for name, client in (("sizeup", ours), ("vllm", theirs)):
                    rows[name].append(client(store, engine.address.url, launch.executable, seed))
    for name, runs in rows.items():
        for label, row in [*enumerate(runs, 1), ("median", map(median, zip(*runs, strict=True)))]:
            text = "{:.3f} req/s, TTFT {:.1f} ms, TPOT {:.2f} ms, {:.0f} tokens in, steal {:.1f}%"
            print(f"{name:6} {label:>6}: {text.format(*row)}")


if __name__ == "__main__":
    main()
