"""The NVML code and the launch that depends on it, against a fake RTX 3090."""

from threading import Event
from types import SimpleNamespace

import pynvml
import pytest

from bench.core import catalogue, hardware
from bench.core.arrivals import StepPlan
from bench.core.candidate import CandidateSpec
from bench.core.errors import EngineError, InputError
from bench.core.model_shape import GIB
from bench.core.setups import EngineSettings
from bench.core.workload import Upload, Workload
from bench.formats import checkpoints
from bench.measure import gpu, probe, telemetry
from bench.measure.address import parse_address
from bench.measure.engine_command import engine_environment, serve_arguments
from bench.measure.metrics import parse_metrics
from bench.measure.preflight import prepare
from bench.measure.request_format import RequestFormat
from tests.fake_card import CARDS
from tests.helpers import MISTRAL

API = catalogue.workloads()["api"]


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, [0, 1, 2]),
        ("2,0", [2, 0]),
        ("GPU-1a", [1]),
        ("1,-1,2", [1]),
        ("", []),
        ("7", []),
        ("GPU-", []),
    ],
)
def test_cards_are_chosen_as_cuda_chooses_them(visible, expected):
    assert [card.handle for card in gpu.select_cards(CARDS, visible)] == expected


@pytest.mark.parametrize(
    ("used", "share"), [(0, None), (0.8, None), (1.2, 0.9), (2.5, 0.85), (10, 0.53)]
)
def test_the_memory_share_is_left_to_vllm_unless_a_desktop_needs_room(card, used, share):
    card.used = used
    assert gpu.memory_share(CARDS[:1]) == share
    assert bool(gpu.busy_warning(CARDS[:1])) == (used > 2)


def test_a_card_rebuilt_with_more_memory_is_recorded_as_such(card, monkeypatch):
    assert gpu.describe_cards(CARDS[:2]) == f"2 × {CARDS[0].name}"
    monkeypatch.setattr(gpu, "_memory", lambda _: SimpleNamespace(total=47.99 * GIB))
    assert gpu.describe_cards(CARDS[:1]) == f"{CARDS[0].name} 48GB"


def test_a_full_card_is_refused_and_a_held_one_is_waited_for(card):
    card.used = 23
    with pytest.raises(EngineError, match="nvidia-smi"):
        gpu.memory_share(CARDS[:1])
    assert not gpu.wait_for_release(CARDS[:1], 0.3, Event(), timeout_s=0.1)
    card.used = 0.4
    assert gpu.wait_for_release(CARDS[:1], 0.3, Event())


def test_what_nvml_cannot_tell_is_unknown_and_not_zero(card, monkeypatch):
    def unsupported(_handle):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    monkeypatch.setattr(pynvml, "nvmlDeviceGetTotalEnergyConsumption", unsupported)
    reading = gpu.read_cards(CARDS[:2])
    assert (reading.energy_j, reading.power_w, reading.utilisation_pct) == (None, 600, 0)
    assert gpu.read_cards([]) == gpu.GpuReading()


def small_probe(url):
    workload = Workload(name="w", input_tokens=16, output_tokens=4)
    return probe.Probe(
        RequestFormat(parse_address(url), "ruler"), workload, Upload(), 1, CARDS[:1], Event(), 10
    )


@pytest.mark.parametrize(("reasons", "warns"), [(0x4, False), (0x24, True)])
def test_a_step_records_the_card_and_warns_of_heat_but_not_the_power_cap(
    card, ruler, monkeypatch, reasons, warns
):
    monkeypatch.setattr(telemetry, "INTERVAL_S", 0.05)
    card.reasons, card.busy, card.used = reasons, 93, 21
    step = small_probe(ruler()).step(StepPlan(concurrency=2, duration_s=0.5))
    seen = step.telemetry
    assert (
        seen.gpu_utilisation_pct,
        seen.power_w,
        seen.peak_memory_gib,
        seen.peak_temperature_c,
    ) == (93, 300, 21, 70)
    assert seen.energy_j == 50 * (len(seen.samples) - 1)
    assert "power cap" in seen.throttling
    assert any("heat" in warning for warning in step.warnings) == warns


def test_warm_up_goes_on_until_the_temperature_settles(card, ruler, monkeypatch):
    monkeypatch.setattr(probe, "HEAT_ROUND_S", 0.01)
    card.temperatures = [35, 50, 60, 66, 69, 70, 70, 99]
    small_probe(ruler()).warm_up(own_engine=True)
    assert card.temperatures == [99]


def test_metrics_are_summed_over_engines_and_the_rest_ignored():
    page = """# TYPE vllm:num_requests_waiting gauge
vllm:num_requests_waiting{engine="0",model_name="a b"} 3.0
vllm:num_requests_waiting{engine="1",model_name="a b"} 4.0
vllm:num_requests_waiting_by_reason{reason="capacity"} 7.0
vllm:kv_cache_usage_perc{engine="0"} 0.25
vllm:prefix_cache_hits_total{engine="0"} 16.0
vllm:external_prefix_cache_hits_total{engine="0"} 99.0
"""
    assert parse_metrics(page) == (None, 7, 25, None, 16, None)


AWQ = {"quantization_config": {"quant_method": "awq", "bits": 4}, "max_position_embeddings": 8192}


@pytest.fixture
def hub(monkeypatch, stand_in):
    found = SimpleNamespace(config=AWQ | {"model_type": "gemma2"}, gib=5.8)
    monkeypatch.setattr(
        checkpoints,
        "find",
        lambda name: checkpoints.Checkpoint(name, "abc123", found.config, int(found.gib * GIB)),
    )
    return found


def test_the_default_launch_suits_a_3090(card, hub):
    launch = prepare(CandidateSpec(model="Gemma 2 9B"), API, gpu.memory_share(CARDS[1:2]), None)
    assert " ".join(launch.setup.command) == (
        "vllm serve hugging-quants/gemma-2-9b-it-AWQ-INT4 --host 127.0.0.1 "
        "--disable-uvicorn-access-log --generation-config vllm --revision abc123 "
        "--max-model-len 512 --tensor-parallel-size 1 --dtype bfloat16"
    )
    assert (launch.cards, launch.setup.driver, launch.setup.settings.precision) == (
        CARDS[1:2],
        "580.1",
        "int4",
    )


@pytest.mark.parametrize(
    ("settings", "gib", "message"),
    [
        (EngineSettings(), 27, "Too little GPU memory"),
        (EngineSettings(max_model_len=256), 5, "longest request needs 384"),
        (EngineSettings(max_model_len=9000), 5, "context of 8,192"),
        (EngineSettings(tensor_parallel_size=2), 5, "needs 2 GPUs"),
        (EngineSettings(precision="16-bit"), 5, "is quantised to int4"),
    ],
)
def test_a_launch_that_cannot_work_is_refused_before_any_download(
    card, hub, settings, gib, message
):
    hub.gib = gib
    with pytest.raises((InputError, EngineError), match=message):
        prepare(CandidateSpec(model="some/model", settings=settings), API, None, None)


def test_a_context_that_cannot_fit_beside_the_weights_is_refused_too(card, hub):
    hub.config, hub.gib = MISTRAL, 13.5

    def launch(context):
        side = CandidateSpec(model="some/model", settings=EngineSettings(max_model_len=context))
        return prepare(side, API, 0.7, None)

    assert launch(16_384).setup.settings.max_model_len == 16_384
    with pytest.raises(EngineError, match="one request of 32,768 tokens"):
        launch(32_768)


def test_fp8_is_asked_of_vllm_only_for_an_unquantised_checkpoint():
    fp8 = EngineSettings(precision="fp8")
    plain, ready = (
        checkpoints.Checkpoint("a/b", "r", c, None) for c in ({}, {"quantization_config": {}})
    )
    assert "--quantization" in serve_arguments(plain, fp8, cpu=False)
    assert "--quantization" not in serve_arguments(ready, fp8, cpu=False)


def test_the_engine_gets_the_hub_token_by_environment_and_never_reports_usage(
    monkeypatch, tmp_path
):
    for name, value in {
        "HF_TOKEN": "hf_x",
        "SIZEUP_API_KEY": "k",
        "VLLM_NO_USAGE_STATS": "0",
    }.items():
        monkeypatch.setenv(name, value)
    environment = engine_environment(tmp_path / "vllm", False, "mark")
    assert (environment["HF_TOKEN"], environment["VLLM_NO_USAGE_STATS"]) == ("hf_x", "1")
    assert "SIZEUP_API_KEY" not in environment


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("NVIDIA GeForce RTX 3090", "RTX 3090"),
        ("NVIDIA GeForce RTX 3090 Ti", "RTX 3090 Ti"),
        ("NVIDIA H100 80GB HBM3", "H100 SXM"),
        ("NVIDIA A100-SXM4-80GB", "A100 80GB SXM"),
        ("NVIDIA A100-SXM4-40GB", "A100 40GB"),
        ("rtx4090", "RTX 4090"),
        ("2 × NVIDIA L4", None),
    ],
)
def test_a_card_is_known_however_it_is_spelt_and_not_mistaken(name, known):
    found = hardware.find_gpu(name)
    assert (found and found.name) == known
