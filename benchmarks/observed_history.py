"""Reads 30 days of 16 replicas from real Prometheus, and finds the date on which they fill.

    python -m benchmarks.observed_history FOLDER [--trials 40]

The traffic grows 4% a week, with a daily and a weekly cycle and random arrivals. It is set to fill
the replicas 91 days after the history ends. The replicas are `observed_servers` under steady load,
so their true capacity is known. They are scraped every 15 s, and one restarts each day. FOLDER
keeps Prometheus's data, which takes some minutes to write. The counter of requests is written for
all 30 days, and the other metrics for the last three, of which `observe` reads one.

The date is then found for more histories, without Prometheus and with the capacity given, to show
the error that comes from the traffic alone. In some of those, each day also differs by chance.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from bench.compare.outlook import day_of
from bench.core.assumptions import Assumptions
from bench.observe.history import STARTED
from bench.observe.traffic import observed_traffic
from benchmarks.harness import TEST_PROGRAMS, real_prometheus, run
from benchmarks.observed_servers import Case, Server, arrivals, true_capacity
from benchmarks.tuning_servers import RTX_4090

DAY_S = 86_400
DAYS, REPLICAS, SCRAPE_S, DETAILED_DAYS = 30, 16, 15, 3
WEEKLY_GROWTH, DAYS_TO_FULL = 1.04, 91
WEEK = np.array([0.9, 0.55, 0.5, 0.88, 0.9, 0.9, 1.0])
"""The traffic of each day, such that the last day but one is the busiest."""
CASE = Case("llama-3.1-8b", "int4", RTX_4090, 900, 200, "ttft:p95<=1000ms,tpot:p95<=50ms", 300)
GAUGES = ("num_requests_running", "num_requests_waiting", "kv_cache_usage_perc")


def share_of_capacity(days_from_end):
    """The load without any noise. Its weekly peak reaches 1 after `DAYS_TO_FULL`."""
    daily = 0.6 - 0.4 * np.cos(2 * np.pi * days_from_end)
    weekly = WEEK[(np.floor(days_from_end).astype(int) + 1) % 7]
    return daily * weekly * WEEKLY_GROWTH ** ((days_from_end - DAYS_TO_FULL) / 7)


def load(capacity_rps, step_s, seed, days=DAYS, daily_noise=0.0):
    """Returns the expected req/s in each step of the history."""
    days_from_end = np.arange(-days * DAY_S, 0, step_s) / DAY_S
    luck = np.exp(np.random.default_rng(seed).normal(0, daily_noise, days))
    return capacity_rps * share_of_capacity(days_from_end) * luck[days_from_end.astype(int)]


def steady_states(case, rates, requests=4000):
    """Returns what each series gains for a request, or a gauge's mean, at each of these rates."""
    states = []
    for rate in rates:
        seconds = requests / rate
        times_s = arrivals(lambda at, rate=rate: np.full(len(at), rate), seconds, 0)
        readings = Server(case).serve(times_s, 0, seconds / 200, seconds)
        first, last = readings[10], readings[-1]
        started = last[STARTED, None] - first[STARTED, None]
        state = {series: (last[series] - first[series]) / started for series in last}
        states.append(
            state | {(x, None): np.mean([each[x, None] for each in readings]) for x in GAUGES}
        )
    return {series: np.array([state[series] for state in states]) for series in states[0]}


def replica(states, rates, expected_rps, step_s, seed, restarts_every=None):
    """Returns each series of one replica that gets this load."""
    random = np.random.default_rng(seed)
    counts = random.poisson(expected_rps * step_s)
    values = {}
    for series, by_rate in states.items():
        level = np.interp(expected_rps, rates, by_rate)
        if series[0] in GAUGES:
            values[series] = level
            continue
        totals = np.cumsum(level * counts)
        if restarts_every:
            totals -= totals[np.arange(len(totals)) // restarts_every * restarts_every]
        values[series] = totals
    running = values["num_requests_running", None]
    values["num_requests_running", None] = random.poisson(running)
    values["kv_cache_usage_perc", None] *= values["num_requests_running", None] / running
    values["num_requests_waiting", None] = random.poisson(values["num_requests_waiting", None])
    return values


def backfill(folder, times_s, series):
    """Adds samples to Prometheus's data. `series` has each one's values, by its name and labels."""
    stamps = [f" {at:.0f}\n" for at in times_s.tolist()]
    with tempfile.NamedTemporaryFile("w") as file:
        for name, values in series.items():
            pairs = zip(np.round(values, 5).tolist(), stamps, strict=True)
            file.write(
                "".join(f"{name} {value}{at}" for value, at in pairs if not math.isnan(value))
            )
        file.write("# EOF\n")
        file.flush()
        command = [TEST_PROGRAMS / "promtool", "tsdb", "create-blocks-from", "--quiet"]
        command += ["--max-block-duration=2000h", "openmetrics", file.name, folder / "data"]
        subprocess.run(command, check=True)


def named(series, labels, prefix="vllm:"):
    name, edge = series
    bucket = {} if edge is None else {"le": f"{edge:g}".replace("inf", "+Inf")}
    pairs = ",".join(f"{key}={json.dumps(value)}" for key, value in (labels | bucket).items())
    return f"{prefix}{name}{{{pairs}}}"


def record(folder):
    capacity_rps, end_s = true_capacity(CASE), time.time() // SCRAPE_S * SCRAPE_S
    rates = capacity_rps * np.array([0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7])
    states, expected = steady_states(CASE, rates), load(capacity_rps, SCRAPE_S, 0)
    times_s = end_s - SCRAPE_S * np.arange(len(expected))[::-1]
    recent = slice(-DETAILED_DAYS * DAY_S // SCRAPE_S, None)
    counters, details = {}, {}
    for number in range(REPLICAS):
        labels = {"model_name": CASE.checkpoint, "engine": "0", "instance": f"gpu{number}:8000"}
        values = replica(
            states, rates, expected, SCRAPE_S, number, REPLICAS * DAY_S // SCRAPE_S - 997 * number
        )
        counters[named((STARTED, None), labels)] = values.pop((STARTED, None))
        details |= {named(series, labels): each[recent].copy() for series, each in values.items()}
    backfill(folder, times_s, counters)
    backfill(folder, times_s[recent], details)
    (folder / "truth.json").write_text(json.dumps({"capacity_rps": capacity_rps, "end_s": end_s}))


def through_prometheus(folder):
    truth = json.loads((folder / "truth.json").read_text())
    true_day = datetime.fromtimestamp(truth["end_s"], UTC).date() + timedelta(DAYS_TO_FULL)
    command = [sys.executable, "-m", "bench", "observe", "--json", "--sla", CASE.sla_text]
    print("| Options | Seconds | Peak memory | Capacity | Growth a month | Days late | Steal |")
    with real_prometheus(folder) as url, tempfile.TemporaryDirectory() as scratch:
        for options in ([], ["--gpu", CASE.card.name]) * 3:
            started = time.perf_counter()
            outcome = run(
                [*command, "--prometheus", url, *options], SIZEUP_STORE=f"{scratch}/store"
            )
            seconds, answer = time.perf_counter() - started, json.loads(outcome.stdout)
            error = answer["capacity_rps"]["value"] / truth["capacity_rps"] - 1
            late = (date.fromisoformat(answer["full_on"]) - true_day).days
            growth = "{growth_pct}% ({growth_pct_low} to {growth_pct_high})".format(**answer)
            print(
                f"| {' '.join(options) or 'None'} | {seconds:.1f} | {outcome.peak_mb:.0f} MB | "
                f"{error:+.1%} | {growth} | {late:+} | {outcome.steal_pct:.1f}% |"
            )


def days_late(capacity_rps, days, daily_noise, seed):
    """Returns the error in the date, and whether the growth's interval holds the truth."""
    counts = np.random.default_rng(seed).poisson(
        60 * load(capacity_rps, 60, seed, days, daily_noise)
    )
    history = SimpleNamespace(traffic_rps=counts / 60, traffic_step_s=60, ended_s=0, notes=())
    (hours, detail), peak_s, _ = observed_traffic(history)
    traffic = Assumptions().with_profile(hours, detail)
    peak_at = datetime.fromtimestamp(peak_s, UTC)
    full_on = day_of(capacity_rps / traffic.peak, traffic.growth_pct, peak_at)
    true_pct = 100 * (WEEKLY_GROWTH ** (365 / 12 / 7) - 1)
    late = (full_on - date(1970, 1, 1)).days - DAYS_TO_FULL if full_on else math.inf
    return late, detail.growth.low <= true_pct <= detail.growth.high


def from_the_traffic_alone(trials):
    print("| Days | Capacity | Daily noise | Median error | In 2 weeks | No date | Coverage |")
    for case in ((200, 30, 0), (2, 30, 0), (200, 14, 0), (200, 30, 0.03), (200, 14, 0.03)):
        capacity_rps, days, daily_noise = case
        late, holds = np.array([days_late(*case, seed) for seed in range(trials)]).T
        print(
            f"| {days} | {capacity_rps} req/s | {daily_noise:.0%} | "
            f"{np.median(abs(late)):.0f} days | "
            f"{np.mean(abs(late) <= 14):.0%} | {np.isinf(late).mean():.0%} | {holds.mean():.0%} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=40)
    options = parser.parse_args()
    from_the_traffic_alone(options.trials)
    if not options.folder.exists():
        with ProcessPoolExecutor(1) as process:  # a child's peak memory starts from its parent's
            process.submit(record, options.folder).result()
    through_prometheus(options.folder)


if __name__ == "__main__":
    main()
