"""Times the sizing of a fleet for a trace, and checks it against trying every size in turn.

    python -m benchmarks.trace_speed TRACE [TRACE…]

The baseline replays the trace on one server, then two, and so on, until the SLA holds in every
minute. It does so behind least connections, and also with requests routed at random. Lengths are
capped to fit the context.
"""

import math
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from bench.core import catalogue
from bench.core.arrivals import recorded_rate
from bench.core.setups import EngineSettings
from bench.core.sla import parse_sla
from bench.core.trace_peaks import arrival_times
from bench.core.workload import cap_lengths
from bench.formats.uploads import read_trace
from bench.predict.curves import predict_curve
from bench.predict.query import PredictionQuery, requests_for
from bench.predict.rough import find_rough
from bench.predict.simulator import Traffic, simulate_fleet
from bench.predict.trace_curve import periods_of
from bench.service.estimates import load_simulator
from bench.stats.capacity import capacity
from bench.stats.percentiles import percentile
from benchmarks.harness import steal_meter

SLA = parse_sla("ttft:p95<=3s,tpot:p95<=100ms")
CARDS = ("RTX 3090", "H100 SXM")


def predicted_servers(basis, trace, sla):
    """At the prediction itself and full use, as the baseline has no band or margin."""
    found = capacity(predict_curve(basis, PredictionQuery(trace=trace, trace_name="trace")), sla)
    return math.ceil(recorded_rate(trace, len(trace)) / found.value - 1e-9) if found.value else None


def fewest_servers(basis, trace, sla, at_random=False):
    times = arrival_times(trace)
    requests = requests_for(basis, PredictionQuery(trace=trace), len(trace))
    each_its_own_session = np.arange(1, len(trace) + 1)
    traffic = Traffic(requests, times, sessions=each_its_own_session if at_random else None)
    periods = periods_of(times)

    def keeps_the_sla(servers):
        records = simulate_fleet(basis.server, traffic, servers).times.records(requests)
        return all(
            percentile(ms[(periods == period) & ~np.isnan(ms)], limit.percentile) <= limit.ms
            for limit in sla.limits
            for ms in [records.latency_ms(limit.metric)]
            for period in np.unique(periods)
        )

    return next(filter(keeps_the_sla, range(1, 1000)))


def main():
    load_simulator()
    steal = steal_meter()
    methods = {
        "Sizeup": predicted_servers,
        "every size in turn": fewest_servers,
        "routed at random": partial(fewest_servers, at_random=True),
    }
    for path in map(Path, sys.argv[1:]):
        trace = cap_lengths(read_trace(path.name, path.read_bytes()), 6000, 1000).trace
        for card in CARDS:
            basis = find_rough("mistral-7b", card, EngineSettings(), catalogue.workloads()["api"])
            said = []
            for name, size in methods.items():
                started = time.perf_counter()
                servers = size(basis, trace, SLA)
                said.append(f"{name}: {servers} servers in {time.perf_counter() - started:.2f} s")
            print(f"{path.name}, {len(trace):,} requests, {card}. {'; '.join(said)}")
    print(f"Steal: {steal():.1%}")


if __name__ == "__main__":
    main()
