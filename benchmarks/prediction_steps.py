"""Records the real vLLM steps that `prediction_error` scores the simulator on.

    SIZEUP_VLLM=PATH/TO/vllm python -m benchmarks.prediction_steps STORE

For each model: one capacity search to calibrate from, steps that may be looked at while working
on the simulator, and held-out steps that may not. It takes about 40 minutes.
"""

import argparse
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from bench.core import catalogue
from bench.core.candidate import CandidateSpec
from bench.core.setups import EngineSettings
from bench.measure.engine import running_engine
from bench.measure.engine_command import engine_environment
from bench.measure.preflight import prepare
from bench.service.bundles import bundle_of
from bench.store.database import open_store
from bench.store.runs import label_run, load_run
from benchmarks.harness import sizeup

RECORDED = Path(__file__).parent / "data" / "prediction-steps.sizeup"
STEP_S = {"smollm2-135m": 55, "smollm2-360m": 80}
CALIBRATION = ("--input-tokens", 64, "--output-tokens", 16, "--sla", "ttft:p95<=4s")
BUDGET_S = 300
# Tokens in, tokens out, and the load: clients, or a share of the search's best pace in tokens.
STEPS = {
    "tuning": [(16, 48, 0.5), (192, 24, 0.6)],
    "held out": [
        (32, 8, 0.7),
        (32, 32, 0.4),
        (64, 64, 0.4),
        (128, 16, 0.5),
        (128, 32, 0.7),
        (256, 8, 0.5),
        (96, 24, 6),
    ],
}


@contextmanager
def engine_for(model, log):
    side = CandidateSpec(model=model, settings=EngineSettings(max_model_len=1024))
    launch = prepare(side, catalogue.workloads()["short"], None, None)
    environment = engine_environment(launch.executable, launch.cpu, "prediction-steps")
    command = launch.setup.command[1:]
    with running_engine(
        launch.executable, command, launch.checkpoint, environment, log, Event(), lambda _: None
    ) as engine:
        yield engine.address.url


def record(store, model, url):
    def measure(role, *arguments):
        outcome, run = sizeup(
            store, "measure", model, "--endpoint", url, "--workload", "short", *arguments
        )
        print(model, role, *arguments, f"steal {outcome.steal_pct:.1f}%", flush=True)
        with open_store(store) as db:
            label_run(db, run["id"], role)
            return load_run(db, run["id"])

    measure("warm-up", "--concurrency", 4, "--requests", 8)
    search = measure("calibration", *CALIBRATION, "--budget", BUDGET_S, "--seed", 1)
    best = max(search.steps, key=lambda step: step.throughput_rps)
    tokens_per_s = best.throughput_rps * (best.input_tokens + best.output_tokens)
    template = best.input_tokens - search.workload.input_tokens
    made = [search.id]
    for role, steps in STEPS.items():
        for tokens_in, tokens_out, load in steps:
            most_rps = tokens_per_s / (tokens_in + template + tokens_out)
            rate = round(most_rps * (load if load < 1 else 0.7), 3)
            arguments = ["--rate", rate] if load < 1 else ["--concurrency", load]
            arguments += ["--input-tokens", tokens_in, "--output-tokens", tokens_out]
            arguments += [
                "--requests",
                max(12, round(rate * STEP_S[model])),
                "--seed",
                len(made) + 1,
            ]
            made.append(measure(role, *arguments).id)
    return made


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    store = parser.parse_args().store
    made = []
    for model in STEP_S:
        with engine_for(model, store.with_suffix(".log")) as url:
            made += record(store, model, url)
    RECORDED.parent.mkdir(exist_ok=True)
    with open_store(store) as db:
        RECORDED.write_bytes(bundle_of(db, made, with_prompts=False))


if __name__ == "__main__":
    main()
