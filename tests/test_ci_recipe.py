"""Runs the shell blocks of docs/ci.md, which gate an upgrade of vLLM, against the test server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness import ROOT

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "ci.md").read_text(), re.DOTALL)
BRIEFLY = """
sizeup() {
  if [ "$1" = measure ]; then
    set -- "$@" --budget "$BUDGET" --output-tokens 4 --arrival constant
  fi
  command sizeup "$@"
}
"""
"""Shortens each search. Evenly spaced requests form no queues by chance, so it is still steady."""


@pytest.mark.slow
@pytest.mark.paired
def test_the_recipe_passes_an_equal_version_and_fails_a_slower_one(ruler, tmp_path):
    def run(block, version, ttft_ms, tpot_ms, budget_s):
        speed = ("--ttft-ms", ttft_ms, "--tpot-ms", tpot_ms, "--slots", 32)
        variables = {
            "MODEL": "ruler",
            "URL": ruler(*speed, "--engine-version", version),
            "BUDGET": str(budget_s),
            "TMPDIR": str(tmp_path),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        command, environment = ["sh", "-c", BRIEFLY + block], os.environ | variables
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )

    record, check = BLOCKS
    baseline = run(record, "0.35.0", 120, 30, 18)
    assert baseline.returncode == 0, baseline.stderr

    equal = run(check, "0.36.0", 120, 30, 18)
    assert (equal.returncode, equal.stderr.count("Passed: ")) == (0, 2), equal.stderr
    report = (tmp_path / "report.html").read_text()
    assert "0.35.0" in report
    assert "0.36.0" in report

    slower = run(check, "0.36.0", 360, 90, 8)
    assert slower.returncode == 1, slower.stderr
    assert "Failed: " in slower.stderr
