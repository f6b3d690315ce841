"""Predicts latency during a spike, in which the steady traffic is multiplied for a while.

A queue can absorb a brief spike, so its length matters as well as its height.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from bench.core.arrivals import send_times
from bench.core.step import Step
from bench.core.workload import Workload
from bench.predict.simulator import Requests, SimulatedServer, simulate
from bench.predict.summaries import Figures, latency_figures, worst_of

LENGTHS_S = (1, 3, 10, 30, 100, 300)
"""The lengths that are simulated. Others are interpolated, and a longer spike counts as lasting."""
OVERLOADS = (1, 1.04, 1.09, 1.15, 1.25, 1.4, 1.6, 2, 3)
"""The spike's own rates that the curve adds to the steady ones, as multiples of saturation."""
SPIKE_REQUESTS, MOST_SPIKES = 2000, 200
CALM_S = 10
"""The least steady traffic before and after each spike. Slow answers need more."""
IDLE_S = 1e5
"""The gap between two spikes, in which any queue drains."""


def spike_steps(
    server: SimulatedServer,
    workload: Workload,
    requests: Requests,
    steady: Sequence[Step],
    factor: float,
    seconds: float,
    seed: int,
) -> list[Step]:
    """Returns the steady curve's steps, with the latencies of requests sent during a spike."""
    *stable, overloaded = steady
    saturation_rps, steady_rates = overloaded.throughput_rps or 0, [x.rate or 0 for x in stable]
    in_spikes = (*steady_rates, *(saturation_rps * load for load in OVERLOADS))
    rates = {*steady_rates, *(rate / factor for rate in in_spikes)}
    rates = {rate for rate in rates if rate <= 0.995 * saturation_rps}
    calm_s = CALM_S + stable[len(stable) // 2].latency_ms["e2e"]["p90"] / 1000
    longer = min(len(LENGTHS_S) - 1, int(np.searchsorted(LENGTHS_S, seconds)))
    shorter = max(0, longer - 1)
    share = float(
        np.interp(math.log(seconds), np.log([LENGTHS_S[shorter], LENGTHS_S[longer]]), [0, 1])
    )

    def step_at(rate: float) -> Step:
        by_length = [
            _during_spikes(server, workload, requests, rate, factor, length, calm_s, seed)
            for length in LENGTHS_S[: longer + 1]
        ]
        # Whatever chance gave, a spike is no milder than a shorter one, or than the calm around
        # it, and no worse than one that lasts.
        calm, lasting = (_on_curve(stable, saturation_rps, x) for x in (rate, rate * factor))
        low, high = (worst_of([calm, *by_length[: place + 1]]) for place in (shorter, longer))
        latencies: Figures = {
            metric: {
                rank: min(ms ** (1 - share) * high[metric][rank] ** share, lasting[metric][rank])
                for rank, ms in by_rank.items()
            }
            for metric, by_rank in low.items()
        }
        tokens_per_s = rate * float(requests.answers.mean())
        return replace(
            stable[0],
            rate=rate,
            throughput_rps=rate,
            output_tokens_per_s=tokens_per_s,
            latency_ms=latencies,
        )

    return [*map(step_at, sorted(rates)), overloaded]


def _on_curve(stable: Sequence[Step], saturation_rps: float, rate: float) -> Figures:
    """Interpolates the steady curve, as `predicted_band` does. It is endless past saturation."""
    rates = [*(step.rate or 0 for step in stable), saturation_rps]

    def at_rate(latencies_ms: list[float]) -> float:
        speeds = np.minimum.accumulate([*(1 / max(ms, 1e-6) for ms in latencies_ms), 0])
        speed = float(np.interp(rate, rates, speeds))
        return 1 / speed if speed > 1e-9 else math.inf

    return {
        metric: {rank: at_rate([x.latency_ms[metric][rank] for x in stable]) for rank in by_rank}
        for metric, by_rank in stable[0].latency_ms.items()
    }


def _during_spikes(
    server: SimulatedServer,
    workload: Workload,
    requests: Requests,
    rate: float,
    factor: float,
    seconds: float,
    calm_s: float,
    seed: int,
) -> Figures:
    """Simulates several spikes of one length, and summarises the requests sent during them."""
    clock_s = np.cumsum([0, calm_s, seconds, calm_s])
    expected = np.cumsum(rate * np.array([0, calm_s, factor * seconds, calm_s]))
    spikes = min(MOST_SPIKES, math.ceil(SPIKE_REQUESTS / (rate * factor * seconds)))
    count = math.ceil(spikes * expected[-1])
    spike, place = np.divmod(send_times(workload, (), 1, count, seed, 0), expected[-1])
    within_s = np.interp(place, expected, clock_s)
    sent = Requests(
        np.resize(requests.prompts, count), np.resize(requests.answers, count), requests.shared
    )
    times = simulate(server, sent, spike * IDLE_S + within_s)
    return latency_figures(
        times.seconds(sent.answers), (within_s >= calm_s) & (within_s < clock_s[2])
    )
