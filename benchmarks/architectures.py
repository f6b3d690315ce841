"""Starts real vLLM with Sizeup's own command on every architecture in the catalogue.

    scripts/install-test-engine
    python -m benchmarks.architectures [MODEL...]

Each model is a tiny random checkpoint, filed in a scratch cache under the catalogue's repository
id, so that Sizeup gives it the real model's flags. It is then sent two requests.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.core import catalogue
from benchmarks import harness

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOL = {"type": "function", "function": {"name": "now", "parameters": {"type": "object"}}}


def build_checkpoint(architecture, folder, *system_prompt):
    script = Path(__file__).with_name("tiny_checkpoint.py")
    python, tokenizer = harness.TEST_ENGINE / "bin" / "python", harness.downloaded(TOKENIZER)
    harness.run([python, script, architecture, tokenizer, folder, *system_prompt])


def cache_checkpoint(model, cache, *system_prompt):
    """Files a tiny checkpoint in a Hugging Face cache, in place of the model's 16-bit one."""
    repository = cache / f"models--{model.checkpoints['16-bit'].replace('/', '--')}"
    build_checkpoint(model.architecture, repository / "snapshots" / ("0" * 40), *system_prompt)


def one_of_each_kind():
    """Models that share an architecture and parsers get the same command."""
    kinds = {}
    for model in catalogue.models().values():
        kinds.setdefault((model.architecture, model.reasoning_parser, model.tool_parser), model)
    return list(kinds.values())


def try_model(model, scratch):
    if "16-bit" in model.checkpoints:
        cache_checkpoint(model, scratch)
        options = [model.key, "--precision", "16-bit"]
    else:  # random weights are not quantised, so they cannot pass for the catalogue's checkpoint
        build_checkpoint(model.architecture, scratch / "model")
        options = [scratch / "model", "--reasoning-parser", model.reasoning_parser]
        options += ["--engine-arg=--enable-auto-tool-choice"]
        options += [f"--engine-arg=--tool-call-parser={model.tool_parser}"]
    if model.tool_parser:
        options += ["--extra-body", json.dumps({"tools": [TOOL]})]
    load = ["--concurrency", "1", "--requests", "2", "--input-tokens", "32", "--output-tokens", "8"]
    environment = {
        "SIZEUP_VLLM": harness.TEST_ENGINE / "bin" / "vllm",
        "SIZEUP_STORE": scratch / "store.sqlite",
        "HF_HUB_CACHE": scratch,
        "HF_HUB_OFFLINE": "1",
        "TIKTOKEN_ENCODINGS_BASE": scratch,  # or gpt-oss would download its vocabulary
    }
    done = subprocess.run(
        [sys.executable, "-m", "bench", "measure", *options, *load, "--json"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        return done.stderr.strip().splitlines()[-1]
    (run,) = json.loads(done.stdout)
    (step,) = run["steps"]
    answered = f"Started, and answered {step['requests'] - step['failed']} of {step['requests']}"
    return f"{answered}. {' '.join(run['warnings'])}" if step["failed"] else answered


def main():
    print("| Architecture | As | Reasoning parser | Tool parser | Result |\n|---|---|---|---|---|")
    for model in [catalogue.models()[key] for key in sys.argv[1:]] or one_of_each_kind():
        with tempfile.TemporaryDirectory() as scratch:
            try:
                result = try_model(model, Path(scratch))
            except SystemExit as failure:
                result = f"No checkpoint could be built: {str(failure).strip().splitlines()[-1]}"
        parsers = f"{model.reasoning_parser or ''} | {model.tool_parser or ''}"
        print(f"| `{model.architecture}` | {model.name} | {parsers} | {result} |", flush=True)


if __name__ == "__main__":
    main()
