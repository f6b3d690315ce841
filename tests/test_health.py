"""`sizeup doctor` and `sizeup check-gpu`, with a fake card and a stand-in engine."""

from unittest.mock import Mock

import pynvml
import pytest
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from bench.core import catalogue
from bench.core.arrivals import StepPlan
from bench.formats import checkpoints
from bench.measure import gpu
from tests.fake_card import CARDS
from tests.helpers import MISTRAL

SUBJECTS = ["GPU", "Driver", "Engine", "Hugging Face token", "Disk", "Store"]


@pytest.fixture(autouse=True)
def configs(monkeypatch):
    """What the hub answers for each checkpoint: a config or an error. It starts unreachable."""
    answers = {}

    def ask(name):
        answer = answers.get(name, OSError("unreachable"))
        if isinstance(answer, Exception):
            raise answer
        return checkpoints.Checkpoint(name, "abc", answer, None)

    monkeypatch.setattr(checkpoints, "_config_on_hub", ask)
    monkeypatch.setattr(checkpoints, "_downloaded", lambda _: None)
    return answers


def by_subject(result):
    assert all(finding["fix"] for finding in result.json if finding["state"] != "ok")
    return {finding["subject"]: finding["state"] for finding in result.json}


def test_a_machine_with_no_gpu_is_limited_but_not_broken(cli, stand_in, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_s3cret")
    result = cli("doctor", "--json")
    found = by_subject(result)
    assert (result.status, list(found), found["GPU"]) == (0, SUBJECTS, "note")
    assert (found["Hugging Face token"], "s3cret" in result.out) == ("ok", False)
    assert cli("check-gpu").status == 1


@pytest.mark.usefixtures("card")
def test_an_old_driver_and_a_missing_engine_are_problems(cli, monkeypatch, tmp_path):
    old = tuple(gpu.DetectedCard(c.handle, c.name, c.uuid, "535.104.05") for c in CARDS)
    monkeypatch.setattr(gpu, "_all_cards", lambda: old)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("READY", "LOG"):
        monkeypatch.setattr(f"bench.measure.installer.{name}", tmp_path / "absent")
    result = cli("doctor", "--json")
    found = by_subject(result)
    assert (result.status, found["GPU"], found["Driver"], found["Engine"]) == (
        1,
        "ok",
        "problem",
        "problem",
    )
    assert "sizeup install-engine" in result.out


# The weights take 13.5 GiB, overhead and graphs 1.1, and a token 128 KiB. Of the card, vLLM has
# 0.92 × 23.55 GiB, or where it takes free memory, 23.25 GiB less 1 and CUDA's own 0.4.
@pytest.mark.parametrize(
    ("engine", "said", "state"),
    [
        ({"says": "GPU KV cache size: 53,000 tokens"}, 57, "ok"),
        ({"says": "GPU KV cache size: 20,000 tokens"}, 57, "problem"),
        ({"says": "Extended KV cache to 4000 blocks", "kv_tokens": 64_000}, 59, "ok"),
        ({"says": "Extended KV cache to 3000 blocks", "kv_tokens": 48_000}, 59, "problem"),
    ],
)
def test_the_gpu_check_holds_the_fit_against_the_engines_kv_cache(
    cli, card, stand_in, monkeypatch, engine, said, state
):
    monkeypatch.setattr("bench.measure.probe.HEAT_ROUND_S", 0.01)
    monkeypatch.setattr("bench.measure.telemetry.INTERVAL_S", 0.05)
    monkeypatch.setattr("bench.health.trial.GPU_STEP", StepPlan(concurrency=2, requests=4))
    card.busy = 10
    result = cli("check-gpu", stand_in("model", config=MISTRAL, metrics=True, **engine), "--json")
    found = by_subject(result)
    assert (found["Memory fit"], f"the memory fit says {said}," in result.out) == (state, True)
    assert {found[x] for x in ("Launch", "Engine metrics", "GPU telemetry", "Release")} == {"ok"}


def test_a_driver_that_needs_a_reboot_is_a_problem(cli, monkeypatch):
    def mismatch():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)

    monkeypatch.setattr(gpu, "_all_cards", mismatch)
    assert by_subject(cli("doctor", "--json"))["Driver"] == "problem"


AWQ = {"quantization_config": {"quant_method": "awq", "bits": 4}}
SCHEMES = {"int4": AWQ, "fp8": {"quantization_config": {"quant_method": "fp8"}}, "16-bit": {}}
ACT_ORDER = {"quantization_config": {"quant_method": "gptq", "bits": 4, "desc_act": True}}


def as_listed(model, precision):
    shape = model.shape
    sizes = {
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.hidden,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head_dim,
        "intermediate_size": shape.intermediate,
    }
    return MISTRAL | sizes | SCHEMES[precision]


def catalogue_finding(cli):
    return next(x for x in cli("check-gpu", "--json").json if x["subject"] == "Catalogue")


@pytest.mark.parametrize(
    ("answer", "state", "detail"),
    [
        (MISTRAL | AWQ, "ok", "none is act-order"),
        (MISTRAL | ACT_ORDER, "problem", "v0.3-AWQ is act-order"),
        (MISTRAL, "problem", "listed as int4 but holds 16-bit"),
        (MISTRAL | AWQ | {"num_hidden_layers": 40}, "problem", "shape of Mistral 7B"),
        (RepositoryNotFoundError("", response=Mock(headers={})), "problem", "not on the hub"),
        (GatedRepoError("", response=Mock(headers={})), "note", "not checked: solidrust/"),
    ],
)
def test_the_gpu_check_reads_the_catalogues_configs(
    cli, configs, monkeypatch, answer, state, detail
):
    dense = {key: model for key, model in catalogue.models().items() if not model.shape.kinds}
    monkeypatch.setattr("bench.health.models.catalogue", Mock(wraps=catalogue, models=dense.copy))
    for model in dense.values():
        configs |= {name: as_listed(model, kind) for kind, name in model.checkpoints.items()}
    configs["solidrust/Mistral-7B-Instruct-v0.3-AWQ"] = answer
    found = catalogue_finding(cli)
    assert (found["state"], detail in found["detail"]) == (state, True)


def test_an_unreachable_hub_is_a_note_and_not_a_pass(cli):
    found = catalogue_finding(cli)
    assert (found["state"], "Cannot reach Hugging Face" in found["fix"]) == ("note", True)
