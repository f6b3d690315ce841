"""An RTX 3090, as NVML would tell of it."""

from types import SimpleNamespace

import pynvml

from bench.core.model_shape import GIB
from bench.measure import gpu

CARDS = tuple(
    gpu.DetectedCard(n, "NVIDIA GeForce RTX 3090", f"GPU-{n}abc", "580.1") for n in range(3)
)


def install(monkeypatch):
    state = SimpleNamespace(used=0.3, busy=0, reasons=0, temperatures=[], millijoules=0)
    state.capability = (8, 6)

    def energy(_handle):
        state.millijoules += 50_000
        return state.millijoules

    fakes = {
        "MemoryInfo": lambda *_: SimpleNamespace(
            total=24 * GIB,
            reserved=0.45 * GIB,
            used=state.used * GIB,
            free=(23.55 - state.used) * GIB,
        ),
        "UtilizationRates": lambda _: SimpleNamespace(gpu=state.busy),
        "CudaComputeCapability": lambda _: state.capability,
        "PowerUsage": lambda _: 300_000,
        "TotalEnergyConsumption": energy,
        "Temperature": lambda *_: state.temperatures.pop(0) if state.temperatures else 70,
        "CurrentClocksEventReasons": lambda _: state.reasons,
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", fake)
    monkeypatch.setattr(gpu, "_all_cards", lambda: CARDS)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    return state
