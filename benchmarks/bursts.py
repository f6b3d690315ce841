"""How far the busiest minute of real traffic rises above its busiest average over a longer window.

    python -m benchmarks.bursts TRACE [TRACE…]

Each trace is counted by the minute, as Sizeup counts a log of requests. The counts are then
averaged over longer windows, as a dashboard would show them. The result depends on the minute at
which the windows start, so it is the mean over every such start. The largest figure for each window
is the allowance in `bench/core/bursts.py`.
"""

import sys
from pathlib import Path

import numpy as np

from bench.core.request_records import Floats
from bench.core.trace_peaks import arrival_times
from bench.formats.series import by_the_minute
from bench.formats.uploads import read_trace

WINDOWS_MIN = (2, 5, 15, 30, 60)
SHORTEST_TRACE_MIN = 55


def burst_factor(rps_by_minute: Floats, window_min: int) -> float:
    """Returns the busiest minute ÷ the busiest window. A shorter trace is one window."""
    window_min = min(window_min, len(rps_by_minute))
    means = np.convolve(rps_by_minute, np.ones(window_min) / window_min, "valid")
    starts = range(min(window_min, len(means)))
    return float(np.mean([rps_by_minute.max() / means[at::window_min].max() for at in starts]))


def main(paths: list[str]) -> None:
    print("Trace", *(f"{window} min" for window in WINDOWS_MIN), sep="\t")
    for path in map(Path, paths):
        times = arrival_times(read_trace(path.name, path.read_bytes()).trace)
        rates = np.array(by_the_minute(path.name, times.tolist()).rps)
        if len(rates) < SHORTEST_TRACE_MIN:
            print(path.name, f"is left out: it covers only {len(rates)} minutes", sep="\t")
            continue
        print(path.name, *(f"{burst_factor(rates, w):.2f}" for w in WINDOWS_MIN), sep="\t")


if __name__ == "__main__":
    main(sys.argv[1:])
