"""How long a trace takes to predict, and how its fleet compares with a replay of all of it.

    python -m benchmarks.trace_speed TRACE [TRACE…]

The baseline routes every request of the trace to one of n simulated servers at random, and raises n
until the SLA holds in every minute that has 50 requests. Lengths are capped to fit the context.
"""

import math
import sys
import time
from pathlib import Path

import numpy as np

from bench.core import catalogue
from bench.core.arrivals import recorded_rate
from bench.core.setups import EngineSettings
from bench.core.sla import parse_sla
from bench.core.trace_peaks import arrival_times
from bench.core.workload import cap_lengths
from bench.formats.uploads import read_trace
from bench.predict.query import PredictionQuery, requests_for
from bench.predict.rough import find_rough
from bench.predict.runs import predict_curve
from bench.predict.simulator import Requests, simulate
from bench.stats.capacity import capacity

SLA = parse_sla("ttft:p95<=3s,tpot:p95<=100ms")
CARDS = ("RTX 3090", "H100 SXM")


def predicted_servers(basis, trace, sla):
    """At the prediction itself and full use, as the baseline has no band or margin."""
    found = capacity(predict_curve(basis, PredictionQuery(trace=trace, trace_name="trace")), sla)
    return math.ceil(recorded_rate(trace, len(trace)) / found.value) if found.value else None


def keeps_the_sla(basis, times, requests, servers, sla):
    routes = np.random.default_rng(0).integers(servers, size=len(times))
    latencies = np.zeros((len(sla.limits), len(times)))
    for mine in (routes == server for server in np.unique(routes)):
        own = Requests(requests.prompts[mine], requests.answers[mine], requests.shared)
        records = simulate(basis.server, own, times[mine]).records(own)
        latencies[:, mine] = [records.latency_ms(limit.metric) for limit in sla.limits]
    minutes, counts = np.unique(times // 60, return_counts=True)
    return all(
        np.nanpercentile(ms[times // 60 == minute], limit.percentile) <= limit.ms
        for minute in minutes[counts >= 50]
        for ms, limit in zip(latencies, sla.limits, strict=True)
    )


def fewest_servers(basis, trace, sla):
    times, requests = (
        arrival_times(trace),
        requests_for(basis, PredictionQuery(trace=trace), len(trace)),
    )
    return next(n for n in range(1, 1000) if keeps_the_sla(basis, times, requests, n, sla))


def main():
    for path in map(Path, sys.argv[1:]):
        trace = cap_lengths(read_trace(path.name, path.read_bytes()), 6000, 1000).trace
        for card in CARDS:
            basis = find_rough("mistral-7b", card, EngineSettings(), catalogue.workloads()["api"])
            said = []
            for name, size in (("predicted", predicted_servers), ("whole replays", fewest_servers)):
                started = time.perf_counter()
                servers = size(basis, trace, SLA)
                said.append(f"{name}: {servers} servers in {time.perf_counter() - started:.2f} s")
            print(f"{path.name}, {len(trace):,} requests, {card}. {'; '.join(said)}")


if __name__ == "__main__":
    main()
