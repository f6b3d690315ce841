"""Samples the GPU and the engine during a step, on a thread of its own."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from threading import Event, Thread
from time import perf_counter
from typing import Self

from bench.core.step import Telemetry, TelemetrySample
from bench.measure.address import Address
from bench.measure.gpu import DetectedCard, GpuReading, read_cards
from bench.measure.metrics import EngineReading, read_metrics

INTERVAL_S = 1.0
MAX_SAMPLES = 600


class Sampler:
    """Takes readings while its block runs. `metrics_at` is None for a server with no /metrics."""

    def __init__(self, cards: Sequence[DetectedCard], metrics_at: Address | None) -> None:
        self.cards, self.metrics_at = cards, metrics_at
        self.readings: list[tuple[float, GpuReading, EngineReading]] = []
        self._wake, self._stopped = Event(), False
        self._thread = Thread(target=self._keep_reading, daemon=True)

    def __enter__(self) -> Self:
        self._origin = perf_counter()
        if self.cards or self.metrics_at:
            self._read()
            self._origin = perf_counter()
            self._thread.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._stopped = True
        self._wake.set()
        if self._thread.is_alive() and error_type is None:
            self._thread.join()
            self._read()

    def read_soon(self) -> None:
        """Has a reading taken now, without waiting for it."""
        self._wake.set()

    def _keep_reading(self) -> None:
        while not self._stopped:
            self._wake.wait(INTERVAL_S)
            self._wake.clear()
            if not self._stopped:
                self._read()

    def _read(self) -> None:
        at_s = perf_counter() - self._origin
        engine = read_metrics(self.metrics_at) if self.metrics_at else EngineReading()
        self.readings.append((round(at_s, 2), read_cards(self.cards), engine))

    def telemetry(self, window_s: tuple[float, float], was_primed: bool = False) -> Telemetry:
        """Summarises the readings. Means cover only those within the window, if any are.

        So does the cache's hit rate if the step began by priming the cache, which is all misses.
        """
        if not self.readings:
            return Telemetry()
        samples = [
            TelemetrySample(
                at_s,
                gpu.utilisation_pct,
                gpu.memory_gib,
                gpu.power_w,
                gpu.temperature_c,
                engine.running,
                engine.waiting,
                engine.kv_cache_pct,
            )
            for at_s, gpu, engine in self.readings
        ]
        # The first and last readings are of an idle server.
        busy = samples[1:-1]
        inside = [sample for sample in busy if window_s[0] <= sample.at_s <= window_s[1]] or busy
        (_, gpu_before, before), (_, gpu_after, after) = self.readings[0], self.readings[-1]
        throttles = [gpu.throttling for _, gpu, _ in self.readings if gpu.throttling is not None]
        first, last = map(self._engine_at, window_s) if was_primed else (before, after)
        hits = _increase(first.cache_hits, last.cache_hits)
        queries = _increase(first.cache_queries, last.cache_queries)
        return Telemetry(
            gpu_utilisation_pct=_mean(sample.gpu_utilisation_pct for sample in inside),
            peak_memory_gib=_peak(sample.memory_gib for sample in samples),
            power_w=_mean(sample.power_w for sample in inside),
            energy_j=_increase(gpu_before.energy_j, gpu_after.energy_j),
            peak_temperature_c=_peak(sample.temperature_c for sample in samples),
            throttling=tuple(sorted(set().union(*throttles))) if throttles else None,
            peak_kv_cache_pct=_peak(sample.kv_cache_pct for sample in inside),
            mean_waiting=_mean(sample.waiting for sample in inside),
            preemptions=_increase(before.preemptions, after.preemptions),
            prefix_cache_hit_rate=hits / queries if hits is not None and queries else None,
            samples=tuple(samples[:: 1 + len(samples) // MAX_SAMPLES]),
        )

    def _engine_at(self, moment_s: float) -> EngineReading:
        """Returns the first reading from a moment onwards, to the rounding, or else the last."""
        later = (engine for at_s, _, engine in self.readings if at_s >= moment_s - 0.01)
        return next(later, self.readings[-1][2])


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _peak(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _increase(before: float | None, after: float | None) -> float | None:
    """Returns how much a counter rose, or None if it fell.

    It was then reset, or belongs to another replica behind a gateway.
    """
    return None if before is None or after is None or after < before else after - before
