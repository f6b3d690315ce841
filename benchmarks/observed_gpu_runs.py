"""Fits the simulator to the once-a-second gauges of real GPU runs, and predicts their latency.

    python -m benchmarks.observed_gpu_runs FOLDER

FOLDER has a folder for each run, with the `timeseries.csv`, `requests.jsonl` and `meta.json` that
LLMServingSim published (github.com/casys-kaist/LLMServingSim at 5daddb2, bench/examples, CASYS Lab
at KAIST, MIT).

The fit is given no latency. It gets the gauges and token counts, the number of requests that began
in each second, and histograms of their lengths. The time spent decoding is the running gauge's
integral. The fitted server is then sent the run's real requests.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from bench.core.setups import EngineSettings
from bench.observe.history import STARTED
from bench.observe.runs import observed_run
from bench.observe.scraping import history_of
from bench.predict.observed import observed_basis
from bench.predict.simulator import Requests, simulate
from benchmarks.observed_servers import TOKENS

CARDS = {"RTX4090": "RTX 4090", "RTXPRO6000": "RTX PRO 6000"}


def readings(gauges, requests):
    """Returns what /metrics would have shown each second, apart from its latencies."""
    at_s = np.array([0, *gauges["t"]])
    seconds = np.diff(at_s)

    def total(each_second):
        return np.cumsum([0, *(each_second * seconds)])

    def count(column, chosen=slice(None)):
        return np.searchsorted(
            np.sort(requests[column][chosen] - requests["queued_ts"].min()), at_s
        )

    running = np.array([0, *gauges["running"]])
    series = {
        (STARTED, None): count("first_token_ts"),
        ("prompt_tokens_total", None): total(gauges["prompt_throughput"]),
        ("generation_tokens_total", None): total(gauges["gen_throughput"]),
        ("inter_token_latency_seconds_sum", None): total((running[1:] + running[:-1]) / 2),
        ("num_requests_running", None): running,
        ("num_requests_waiting", None): np.array([0, *gauges["waiting"]]),
        ("kv_cache_usage_perc", None): np.array([0, *gauges["kv_cache_pct"]]) / 100,
    }
    for name, column in (("prompt", "input_toks"), ("generation", "output_toks")):
        for edge in (*TOKENS, np.inf):
            bucket = count("last_token_ts", requests[column] <= edge)
            series[f"request_{name}_tokens_bucket", float(edge)] = bucket
    return {n: {key: float(values[n]) for key, values in series.items()} for n in range(len(at_s))}


def errors(folder):
    """Returns the error in the mean end-to-end time, with the set-up named and without."""
    requests = pd.read_json(folder / "requests.jsonl", lines=True, dtype=False)
    meta = json.loads((folder / "meta.json").read_text())
    flags = meta["engine_kwargs"]
    history = history_of("served", [readings(pd.read_csv(folder / "timeseries.csv"), requests)], 1)
    engines = flags.get("data_parallel_size", 1)  # the gauges are their sum, so they count as one
    cards = flags["tensor_parallel_size"] * engines
    gpu = f"{cards} × {CARDS[folder.name.partition('-')[0]]}"
    settings = EngineSettings(
        max_num_seqs=engines * flags["max_num_seqs"],
        max_num_batched_tokens=engines * flags["max_num_batched_tokens"],
    )
    lengths = Requests(*(requests[x].to_numpy(float) for x in ("input_toks", "output_toks")))
    sent_s = (requests["queued_ts"] - requests["queued_ts"].min()).to_numpy()
    real_s = (requests["last_token_ts"] - requests["queued_ts"]).mean()
    for run in (observed_run(history, meta["model"], gpu, settings), observed_run(history)):
        times = simulate(observed_basis(run).server, lengths, sent_s)
        yield (times.last_token_s - times.sent_s).mean() / real_s - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print("| Run | With its model, cards and batch limits named | With nothing named |")
    for path in sorted(parser.parse_args().folder.glob("*/timeseries.csv")):
        print(f"| {path.parent.name} | {' | '.join(f'{x:+.1%}' for x in errors(path.parent))} |")


if __name__ == "__main__":
    main()
