import subprocess

import numpy as np
import pytest

from bench.core.paths import ROOT
from benchmarks import llama_cpp

pytestmark = [pytest.mark.paired, pytest.mark.engine]


def test_real_llama_cpp_is_measured_with_no_failure_and_gives_structured_output(
    need, cli, tmp_path, pytestconfig
):
    if pytestconfig.getoption("--no-skips"):
        subprocess.run([ROOT / "scripts" / "install-test-llama"], check=True)
    need(list(llama_cpp.FOLDER.glob("ready-*")), "llama.cpp")
    # This build has no 16-bit instructions, so in 16 bits the search would get too few requests.
    model = llama_cpp.convert(llama_cpp.SMALL_MODEL, tmp_path / "model.gguf", np.float32)
    with llama_cpp.serving(model, "smollm2-135m", tmp_path / "llama.log") as url:
        common = ("measure", "smollm2-135m", "--endpoint", url, "--workload", "short", "--json")
        (alone,) = cli(*common, "--concurrency", 1, "--requests", 20).json
        (search,) = cli(*common, "--budget", 60, "--sla", "ttft:p50<=5s,tpot:p50<=1s").json
        task = ("--task", "classification", "--limit", 2, "--json")
        (scored,) = cli("evaluate", "smollm2-135m", "--endpoint", url, *task).json["evaluations"]
    assert (scored["structured_output"], scored["correct"] + scored["wrong"]) == (True, 2)
    steps = alone["steps"] + search["steps"]
    assert {(step["failed"], step["output_tokens"]) for step in steps} == {(0, 8)}
    assert all(step["tpot_ms"]["p50"] > 1 for step in steps)
    assert (alone["warnings"], search["warnings"], search["state"]) == ([], [], "finished")
    assert search["capacity_rps"]["value"] > 0
    assert "blue" in search["answers"][0]["text"]
