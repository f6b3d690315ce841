"""Finding models, against a stand-in for the Hugging Face Hub on loopback."""

import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from unittest.mock import Mock

import pytest

from bench.core import catalogue
from bench.core.errors import EngineError, InputError
from bench.core.paths import ROOT
from bench.formats import checkpoints
from bench.measure.engine_command import engine_environment


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        listing = {
            "id": "org/gated",
            "sha": "a" * 40,
            "siblings": [{"rfilename": "model.safetensors", "size": 9}],
        }
        if self.path.startswith("/api/models/org/gated"):
            self.answer(200, "", json.dumps(listing).encode())
        else:
            self.answer(*((401, "GatedRepo") if "gated" in self.path else (404, "RepoNotFound")))

    do_HEAD = do_GET

    def answer(self, status, code, body=b""):
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_unknown_and_gated_models_are_both_named_before_any_engine_starts(stand_in, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
        }
        result = subprocess.run(
            [sys.executable, "-m", "bench", "measure", "org/gated", "org/absent"],
            env=os.environ | environment | {"HF_TOKEN": "hf_t0ken"},
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
        hub.shutdown()
    assert result.returncode == 2
    assert "org/gated is gated. Accept its licence" in result.stderr
    assert "Hugging Face has no model org/absent" in result.stderr
    assert not list(tmp_path.glob("*/job-*.log"))
    assert not any(
        b"hf_t0ken" in path.read_bytes()
        for path in tmp_path.glob("store.sqlite*")
        if path.is_file()
    )


@pytest.mark.parametrize(
    "name", ["--trust-remote-code", "-q", "a/b; rm -rf x", "a/b --port 1", "$(id)", "a/../b", ""]
)
def test_a_name_can_never_be_a_flag_or_a_command(name):
    with pytest.raises(InputError, match="not a catalogue model"):
        checkpoints.checked_name(name)


def test_a_folder_named_like_a_flag_is_passed_as_a_path(stand_in, tmp_path, monkeypatch):
    stand_in("--trust-remote-code")
    monkeypatch.chdir(tmp_path)
    assert checkpoints.find("--trust-remote-code").name == str(tmp_path / "--trust-remote-code")


def test_a_folders_revision_follows_its_weights(stand_in, tmp_path):
    folder = stand_in("mine")
    before = checkpoints.find(folder).revision
    (tmp_path / "mine" / "model.safetensors").write_bytes(b"weights")
    assert checkpoints.find(folder).revision != before


def test_both_downloads_must_fit_on_the_disk(monkeypatch):
    monkeypatch.setattr(checkpoints, "free_bytes", lambda _: 10 * 2**30)
    first, second = (checkpoints.Checkpoint(name, "r", {}, None, 6 * 2**30) for name in "ab")
    checkpoints.check_disk([first, first])
    with pytest.raises(EngineError, match=r"needs 13\.0 GiB"):
        checkpoints.check_disk([first, second])


@pytest.fixture
def snapshot(monkeypatch, tmp_path):
    """The cache's copy of org/model, with the hub out of reach."""
    folder = tmp_path / "models--org--model" / "snapshots" / ("a" * 40)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    monkeypatch.setattr(checkpoints, "cache_root", lambda: tmp_path)
    monkeypatch.setattr(checkpoints.hub, "get_hf_file_metadata", Mock(side_effect=OSError))
    return folder


def test_a_cached_model_runs_offline_when_the_hub_is_out_of_reach(snapshot, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    (snapshot / "model.safetensors").write_bytes(b"12345")
    found = checkpoints.find("org/model")
    assert (found.offline, found.revision, found.weight_bytes) == (True, "a" * 40, 5)
    assert engine_environment(snapshot, False, "mark", offline=True)["HF_HUB_OFFLINE"] == "1"
    assert "HF_HUB_OFFLINE" not in engine_environment(snapshot, False, "mark")


@pytest.mark.parametrize(
    ("files", "weight_bytes"),
    [
        ({"consolidated": 7, "model-00001-of-00003": 2}, 7),
        ({"consolidated": 7, "model": 9}, 7),
        ({"model-00001-of-00002": 2, "model-00002-of-00002": 3}, 5),
        ({"consolidated-00001-of-00002": 7, "model": 9}, None),
        ({"model-00001-of-00003": 2}, None),
    ],
)
def test_consolidated_weights_decide_a_snapshots_size_and_wholeness(snapshot, files, weight_bytes):
    for name, size in files.items():
        (snapshot / f"{name}.safetensors").write_bytes(b"x" * size)
    if weight_bytes:
        assert checkpoints.find("org/model").weight_bytes == weight_bytes
    else:
        with pytest.raises(EngineError, match="Cannot reach"):
            checkpoints.find("org/model")


def test_only_consolidated_weights_are_counted_as_the_download(snapshot, monkeypatch):
    (snapshot / "model.safetensors").write_bytes(b"x" * 9)
    sizes = {"consolidated.safetensors": 7, "model.safetensors": 9}
    listing = Mock(sha="a" * 40, siblings=[Mock(rfilename=f, size=n) for f, n in sizes.items()])
    monkeypatch.setattr(checkpoints.hub, "model_info", Mock(return_value=listing))
    monkeypatch.setattr(checkpoints.hub, "get_hf_file_metadata", Mock(return_value=Mock(size=7)))
    monkeypatch.setattr(
        checkpoints.hub, "hf_hub_download", lambda *_, **__: snapshot / "config.json"
    )
    found = checkpoints.find("org/model")
    assert (found.weight_bytes, found.download_bytes, found.offline) == (7, 7, False)


def test_the_revision_is_the_one_whose_files_a_mirror_serves(snapshot, monkeypatch):
    def listing(name, revision=None, **_):
        return Mock(sha=revision or "b" * 40, siblings=[])

    served, config = Mock(commit_hash="a" * 40), snapshot / "config.json"
    monkeypatch.setattr(checkpoints.hub, "model_info", listing)
    monkeypatch.setattr(checkpoints.hub, "get_hf_file_metadata", Mock(return_value=served))
    monkeypatch.setattr(checkpoints.hub, "hf_hub_download", Mock(return_value=config))
    assert checkpoints.find("org/model").revision == "a" * 40
    assert checkpoints.latest_revision("org/model") == "a" * 40


@pytest.mark.parametrize("model", catalogue.models().values(), ids=catalogue.models())
def test_every_default_is_in_a_format_that_ampere_runs_and_has_its_evidence(model):
    name, precision = catalogue.choose_checkpoint(model.key, None)
    # GPTQ and compressed-tensors can be act-order, so each needs a run on a vLLM that refuses that.
    seen_to_load = ("Qwen/Qwen3-30B-A3B-GPTQ-Int4", "RedHatAI/Qwen3.8-27B-INT4")
    never_act_order = any(kind in name.lower() for kind in ("awq", "autoround"))
    assert precision != "int4" or never_act_order or name in seen_to_load
    assert "vllm" in model.evidence.lower()


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("RedHatAI/Mistral-7B-Instruct-v0.3-quantized.w4a16", "mistral-7b"),
        ("RedHatAI/Meta-Llama-3.1-8B-Instruct-quantized.w4a16", "llama-3.1-8b"),
        ("RedHatAI/phi-4-quantized.w4a16", "phi-4"),
    ],
)
def test_a_former_default_is_still_its_model_and_is_kept_when_named(name, key):
    assert catalogue.find_model(name).key == key
    assert {catalogue.choose_checkpoint(name, p) for p in (None, "int4")} == {(name, "int4")}
    assert catalogue.choose_checkpoint(key, None)[0] != name
