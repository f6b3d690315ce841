"""Reads the NVIDIA cards that vLLM will use, through NVML. What NVML cannot tell is None."""

import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from threading import Event
from typing import Any, NamedTuple

import pynvml

from bench.core import hardware
from bench.core.errors import EngineError
from bench.core.model_shape import GIB
from bench.memory.fit import FALLBACK_SHARE

MAX_MEMORY_SHARE = FALLBACK_SHARE
"""The most memory that Sizeup asks for. vLLM does not start unless its share is free."""
CONTEXT_RESERVE_GIB = 1.0
"""Memory left unasked for: vLLM's own CUDA context takes some, and a desktop's use drifts."""
BUSY_UTILISATION_PCT = 20
BUSY_MEMORY_GIB = 2.0
THERMAL = "thermal"
_THROTTLES = {
    THERMAL: pynvml.nvmlClocksEventReasonSwThermalSlowdown
    | pynvml.nvmlClocksEventReasonHwThermalSlowdown,
    "power cap": pynvml.nvmlClocksEventReasonSwPowerCap,
    "power brake": pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown,
}


@dataclass(frozen=True)
class DetectedCard:
    handle: Any
    name: str
    uuid: str
    driver: str | None


class GpuReading(NamedTuple):
    """One reading of several cards: mean utilisation, highest temperature, and other totals."""

    utilisation_pct: float | None = None
    memory_gib: float | None = None
    power_w: float | None = None
    energy_j: float | None = None
    temperature_c: float | None = None
    throttling: tuple[str, ...] | None = None


def _ask(query: Callable[..., Any], *arguments: Any) -> Any:
    """Returns the result of an NVML query, or None if it fails."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


@cache  # an error is not cached, so a driver that comes up later is found
def _all_cards() -> tuple[DetectedCard, ...]:
    pynvml.nvmlInit()
    handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    driver = _ask(pynvml.nvmlSystemGetDriverVersion)
    return tuple(
        DetectedCard(
            handle, pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle), driver
        )
        for handle in handles
    )


def driver_fault() -> str | None:
    """Returns what NVML says is wrong with the driver. None if it works, or is not installed."""
    try:
        _all_cards()
    except pynvml.NVMLError as error:
        return None if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND else str(error)
    return None


def visible_cards() -> list[DetectedCard]:
    return select_cards(_ask(_all_cards) or (), os.environ.get("CUDA_VISIBLE_DEVICES"))


def select_cards(cards: Sequence[DetectedCard], visible: str | None) -> list[DetectedCard]:
    """Returns the cards that a value of CUDA_VISIBLE_DEVICES selects.

    As in CUDA, it holds indexes or UUID prefixes, and is read up to the first that names no card.

    Indexes are NVML's, in PCI order. The engine is started with CUDA counting the same way.
    """
    if visible is None:
        return list(cards)
    chosen = []
    for entry in map(str.strip, visible.split(",")):
        if entry.isdigit():
            matches = list(cards[int(entry) : int(entry) + 1])
        else:
            matches = [card for card in cards if entry and card.uuid.startswith(entry)]
        if len(matches) != 1:
            break
        chosen += matches
    return chosen


def describe_cards(cards: Sequence[DetectedCard]) -> str | None:
    """Names the cards as a run records them, such as "2 × NVIDIA GeForce RTX 3090"."""
    names = list(map(_name_with_memory, cards))
    if len(set(names)) == 1 and len(names) > 1:
        return f"{len(names)} × {names[0]}"
    return " + ".join(names) or None


def _name_with_memory(card: DetectedCard) -> str:
    """Returns the card's name, with its memory where that makes it a different card.

    Drivers give one name to cards that are sold in two sizes, or rebuilt with more memory.
    """
    memory = _memory(card)
    sized = f"{card.name} {memory.total / GIB:.0f}GB" if memory else card.name
    return card.name if hardware.find_gpu(sized) == hardware.find_gpu(card.name) else sized


def _memory(card: DetectedCard) -> Any:
    """Returns NVML's memory figures.

    Version 2 leaves the driver's reserve out of `used`, but old drivers have only version 1.
    """
    query = pynvml.nvmlDeviceGetMemoryInfo
    return _ask(query, card.handle, pynvml.nvmlMemory_v2) or _ask(query, card.handle)


def read_cards(cards: Sequence[DetectedCard]) -> GpuReading:
    def each(query: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [_ask(query, card.handle, *arguments) for card in cards]

    def total(values: Iterable[Any], unit: float = 1) -> float | None:
        known = list(values)
        return sum(known) / unit if known and None not in known else None

    rates = each(pynvml.nvmlDeviceGetUtilizationRates)
    temperatures = each(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU)
    masks = each(pynvml.nvmlDeviceGetCurrentClocksEventReasons)
    if None in masks:  # the name in drivers before 535
        masks = each(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons)
    throttling = None
    if total(masks) is not None:
        throttling = tuple(
            reason for reason, bits in _THROTTLES.items() if any(mask & bits for mask in masks)
        )
    return GpuReading(
        total((None if rate is None else rate.gpu for rate in rates), len(cards)),
        total((None if memory is None else memory.used for memory in map(_memory, cards)), GIB),
        total(each(pynvml.nvmlDeviceGetPowerUsage), 1000),
        total(each(pynvml.nvmlDeviceGetTotalEnergyConsumption), 1000),
        None if total(temperatures) is None else float(max(temperatures)),
        throttling,
    )


def usable_and_free_gib(card: DetectedCard) -> tuple[float, float] | None:
    """Returns a card's usable and free memory as CUDA counts them, below its nominal size."""
    memory = _memory(card)
    if memory is None:
        return None
    return (memory.total - getattr(memory, "reserved", 0)) / GIB, memory.free / GIB


def memory_share(cards: Sequence[DetectedCard]) -> float | None:
    """Returns the GPU memory share to give every model. None leaves it to vLLM's default.

    A card that others use, as a desktop does, gets what is free less 1 GiB. Every vLLM can start
    with that, and one that takes free memory would have kept the same margin.
    """
    sizes = [size for card in cards if (size := usable_and_free_gib(card))]
    if not sizes:
        return None
    share = min((free - CONTEXT_RESERVE_GIB) / usable for usable, free in sizes)
    if share < 0.05:
        raise EngineError(
            f"Only {min(free for _, free in sizes):.1f} GiB of GPU memory is free. Stop the "
            "programs that nvidia-smi lists, then try again."
        )
    return None if share >= MAX_MEMORY_SHARE else math.floor(share * 100) / 100


def lacks_fp8(card: DetectedCard) -> bool:
    """Returns whether the card cannot compute in FP8, as those before Ada (RTX 3090) cannot."""
    capability = _ask(pynvml.nvmlDeviceGetCudaComputeCapability, card.handle)
    return capability is not None and tuple(capability) < (8, 9)


def busy_warning(cards: Sequence[DetectedCard]) -> str | None:
    """Returns a warning if another program is using the cards."""
    reading = read_cards(cards)
    utilisation, memory = reading.utilisation_pct or 0, reading.memory_gib or 0
    if utilisation < BUSY_UTILISATION_PCT and memory < BUSY_MEMORY_GIB * max(1, len(cards)):
        return None
    return (
        f"The GPU was already in use ({utilisation:.0f}% busy, {memory:.1f} GiB taken), which "
        "can make a model look slower. Stop the programs that nvidia-smi lists, and measure again."
    )


def wait_for_release(
    cards: Sequence[DetectedCard],
    used_before_gib: float | None,
    cancel: Event,
    timeout_s: float = 60,
) -> bool:
    """Waits for memory use to fall back to what it was, and returns whether it did.

    The driver frees a dead engine's memory some seconds after the process has gone.
    """
    deadline = time.monotonic() + timeout_s
    while (read_cards(cards).memory_gib or 0) > (used_before_gib or 0) + 0.5:
        if time.monotonic() > deadline or cancel.wait(0.25):
            return False
    return True
