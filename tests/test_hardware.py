import pytest

from bench.core import hardware
from bench.core.errors import InputError
from bench.core.hardware import Hardware
from bench.core.setups import EngineSettings, Setup

SPELLINGS = {
    Hardware("RTX 3090"): ["3090", "NVIDIA GeForce RTX 3090", "RTX 3090 24GB", "1x rtx3090"],
    Hardware("RTX 3090", 2): [
        *("2x RTX 3090", "RTX 3090 x2", "2×3090", "two 3090s", "Dual RTX 3090", "2 RTX 3090s"),
        *("2x RTX 3090 24GB", "2x RTX 3090 (48 GB)", "2x3090 48GB total", "RTX 3090 x2 (48GB)"),
        *("RTX 3090 2x", "3090 24G (2x)"),
    ],
    Hardware("L40S"): ["NVIDIA L40S", "L40S 46GB"],
    Hardware("L40S", 4): ["4xNVIDIA_L40S", "L40S (x4)"],
    Hardware("RTX 4090", 1, 48): [
        *("RTX 4090 48GB", "rtx4090-48gb", "4090 48 GB", "RTX 4090 48G", "4090-48G", "4090 48"),
    ],
    Hardware("A10G"): ["NVIDIA A10G", "A10G 24G"],
    Hardware("RTX 4090", 2, 48): ["2x RTX 4090 48GB", "RTX 4090 48GB x2"],
    Hardware("H100 SXM", 8): ["8x NVIDIA H100 80GB HBM3"],
}


@pytest.mark.parametrize(
    ("text", "meant"), [(text, meant) for meant, texts in SPELLINGS.items() for text in texts]
)
def test_hardware_is_read_however_it_is_spelt_and_its_name_reads_back(text, meant):
    assert hardware.read(text) == hardware.choose(text) == hardware.read(meant.name) == meant


@pytest.mark.parametrize(
    "text",
    [
        *("RTX 4090 Laptop GPU", "RTX 4090D", "RTX 4090 16GB", "RTX 3090 + RTX 4090"),
        *("NVIDIA H100 80GB HBM3 MIG 1g.10gb", "CPU (x86_64, 2 cores)"),
    ],
)
def test_a_look_alike_is_not_taken_for_the_card(text):
    assert hardware.read(text) == Hardware(text)
    with pytest.raises(InputError, match="Describe it by its figures"):
        hardware.choose(text)


def test_more_memory_and_more_cards_reach_the_figures():
    doubled = hardware.choose("2x RTX 4090 48GB")
    assert (doubled.name, doubled.rated_watts) == ("2 × RTX 4090 48GB", 900)
    assert (doubled.usable_gib, doubled.gpu.bandwidth_gb_s) == (pytest.approx(47.1), 1008)


def test_any_other_card_is_described_by_its_figures():
    found = hardware.choose("2x Tuned 3090 (20 GiB, 1,100 GB/s, 80.5 TFLOPS, 280 W)")
    gpu = found.gpu
    assert (gpu.usable_gib, gpu.bandwidth_gb_s, gpu.fp16_tflops) == (20, 1100, 80.5)
    assert (found.rated_watts, hardware.read(found.name)) == (560, found)
    boxed = hardware.choose("141GB 4.8TB/s 989TFLOPS")
    assert (boxed.gpu.bandwidth_gb_s, boxed.rated_watts) == (4800, None)
    assert boxed.usable_gib == pytest.approx(141 * hardware.USABLE_SHARE)


@pytest.mark.parametrize("text", ["Mine (24 GB, 900 GB/s)", "Mine (24 GB, 0 GB/s, 80 TFLOPS)"])
def test_half_a_description_says_what_it_needs(text):
    with pytest.raises(InputError, match="needs its memory, bandwidth and 16-bit TFLOPS"):
        hardware.choose(text)


@pytest.mark.parametrize(
    ("gpu", "parallel", "name"),
    [("NVIDIA L4", 2, "2 × L4"), ("4xL4", 2, "4 × L4"), ("L4 + A10", 2, "L4 + A10")],
)
def test_a_runs_hardware_counts_its_cards_once(gpu, parallel, name):
    setup = Setup(gpu=gpu, settings=EngineSettings(tensor_parallel_size=parallel))
    assert hardware.name_of(setup) == name
