"""Two real questions on the generated tasks: a larger model on vLLM, and 4 bits on llama.cpp.

    SIZEUP_VLLM=PATH/TO/vllm python -m benchmarks.real_accuracy vllm STORE [--write-library]
    python -m benchmarks.real_accuracy llama.cpp STORE

They are asked in free text, unless you add --structured. With --write-library,
vLLM's two evaluations become a built-in example.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from bench.core.paths import DATA
from bench.core.run import to_json
from bench.service.library import Library
from benchmarks import llama_cpp
from benchmarks.harness import run
from benchmarks.real_searches import CREDIT, MODELS

LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"


def evaluate(store, *arguments):
    command = [sys.executable, "-m", "bench", "evaluate", *arguments, "--json"]
    found = json.loads(run(command, SIZEUP_STORE=str(store)).stdout)
    print(json.dumps(found), flush=True)
    return [evaluation["id"] for evaluation in found["evaluations"]]


def on_vllm(options):
    ids = evaluate(options.store, *MODELS, "--task", options.task, options.way)
    if not options.write_library:
        return
    wholes = []
    for model, whole in zip(
        MODELS, map(Library(options.store).load_with_answers, ids), strict=True
    ):
        named = {"id": f"cpu-{model}-{options.task}", "built_in": True, "credit": CREDIT}
        wholes.append(replace(whole, evaluation=replace(whole.evaluation, **named)))
    (DATA / "library" / "evaluations" / "cpu-examples.json").write_text(to_json(wholes) + "\n")


def on_llama_cpp(options):
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        wide, narrow = folder / "smollm2-360m-f16.gguf", folder / "smollm2-360m-q4_0.gguf"
        quantise = [llama_cpp.FOLDER / "bin" / "llama-quantize", llama_cpp.convert(LARGER, wide)]
        subprocess.run([*quantise, narrow, "Q4_0"], check=True, capture_output=True)
        arguments = []
        for file in (wide, narrow):
            url = stack.enter_context(llama_cpp.serving(file, file.stem, file.with_suffix(".log")))
            arguments += [file.stem, "--endpoint", url]
        evaluate(options.store, *arguments, "--task", options.task, options.way, "--concurrency", 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["vllm", "llama.cpp"])
    parser.add_argument("store", type=Path)
    parser.add_argument("--task", default="classification")
    parser.add_argument(
        "--structured",
        dest="way",
        action="store_const",
        const="--structured-output",
        default="--free-text",
    )
    parser.add_argument("--write-library", action="store_true")
    options = parser.parse_args()
    (on_vllm if options.engine == "vllm" else on_llama_cpp)(options)


if __name__ == "__main__":
    main()
