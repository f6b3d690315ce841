"""scripts/check-engine-flags must notice each way in which vLLM can move."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from bench.core.paths import ROOT
from bench.measure.installer import VLLM_VERSION

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sizeup", "engine-source")
CHANGES = {
    "--max-num-seqs 8": ("engine/arg_utils.py", '"--max-num-seqs"', '"--most-seqs"'),
    "--disable-uvicorn-access-log": ("entrypoints/common/cli_args.py", "disable_uvicorn", "no"),
    "--quantization fp8_per_tensor": ("quantization/__init__.py", '"fp8_per_tensor"', '"new"'),
    "--kv-cache-dtype float16": ("config/cache.py", '"float16"', '"half"'),
    "the switch --monokernel": ("engine/arg_utils.py", '"--monokernel"', '"--monokernel-cls"'),
    "VLLM_WSL2_ENABLE_PIN_MEMORY": ("vllm/envs.py", "VLLM_WSL2_ENABLE", "VLLM_WSL"),
    "'Compiling a graph for' in": ("compilation/backends.py", "Compiling a", "Building a"),
    "the architecture GptOssForCausalLM": ("models/registry.py", '"GptOss', '"GptOld'),
    "the least capability in mxfp4.py": ("quantization/mxfp4.py", "return 80", "return 90"),
    "the models that refuse float16": ("config/model.py", '"glm4":', '"glm5":'),
}


@pytest.mark.engine
def test_a_changed_flag_value_variable_or_log_line_is_named(need, tmp_path):
    (kept,) = need(list(CACHE.glob(f"vllm-{VLLM_VERSION}.zip")), "The pinned vLLM's source")
    with zipfile.ZipFile(kept) as source, zipfile.ZipFile(tmp_path / "moved.zip", "w") as moved:
        for name in source.namelist():
            text = source.read(name).decode()
            for file, old, new in CHANGES.values():
                text = text.replace(old, new) if name.endswith(file) else text
            moved.writestr(name, text)
    result = subprocess.run(
        [sys.executable, ROOT / "scripts" / "check-engine-flags", tmp_path / "moved.zip"],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout.count("Not as Sizeup expects")) == (1, len(CHANGES))
    assert [what for what in CHANGES if f"expects: {what}" not in result.stdout] == []
