"""Holds the predicted capacity of a fleet against one that is measured through real nginx.

    python -m benchmarks.fleet_capacity [--budget SECONDS] [--case requests|sessions]

Sizeup measures one stand-in server (`batching_server.py`), and predicts what two and four carry.
The script that `sizeup deploy` writes then starts that many behind nginx, and Sizeup measures them.
The target is an error within 10%. It needs nginx and a quiet machine, and takes about ten minutes.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

from bench.core.paths import ROOT
from bench.core.sla import parse_sla
from bench.service.fleets import fleet_of
from bench.service.library import Library
from bench.stats.capacity import capacity
from bench.stats.users import user_capacity
from benchmarks.harness import run, sizeup, stand_in_model, steal_meter
from tests.deployments import free_ports, program, running, wait_until_served

FLEETS = (2, 4)
ENGINE = ("--max-num-seqs", 64, "--max-num-batched-tokens", 1024)


class Case(NamedTuple):
    """A workload that is scaled to the stand-in, whose steps take a few milliseconds."""

    unit: str
    sla: str
    options: str


CASES = {
    "requests": Case("req/s", "ttft:p95<=80ms", "--workload api --output-tokens 16"),
    "sessions": Case(
        "users",
        "ttft:p95<=120ms",
        "--workload agent --input-tokens 1200 --output-tokens 16 --think-time 1",
    ),
}


def measure(store, case, budget_s, *arguments):
    """Returns the run of a capacity search, and that capacity."""
    search = (*case.options.split(), "--sla", case.sla, "--budget", budget_s)
    _, printed = sizeup(store, "measure", *arguments, *search)
    measured = Library(store).load(printed["id"])
    find = user_capacity if measured.workload.has_sessions else capacity
    return measured, find(measured, parse_sla(case.sla))


def measure_fleet(store, case, budget_s, lone, servers):
    port, log = free_ports(servers + 1), store.with_name("fleet.log")
    deploy = [sys.executable, "-m", "bench", "deploy", lone.id, "--servers", servers]
    script = run([*deploy, "--port", port], SIZEUP_STORE=str(store)).stdout
    with running(script, log, TMPDIR=str(store.parent)) as process:
        ports = [*range(port + 1, port + servers + 1), port]
        wait_until_served(ports, os.environ["VLLM_API_KEY"], process, log)
        endpoint = ("--endpoint", f"http://127.0.0.1:{port}", "--api-key-env", "VLLM_API_KEY")
        return measure(store, case, budget_s, lone.setup.checkpoint, *endpoint)[1]


def worded(found):
    ends = (f"{end:.1f}" if end else "?" for end in (found.low, found.high))
    return f"{found.value:.1f} ({' to '.join(ends)})" if found.value else f"none: {found.note}"


def compare(store, model, name, budget_s):
    case = CASES[name]
    lone, alone = measure(store, case, budget_s, model, *ENGINE)
    fleet = fleet_of(Library(store), lone, parse_sla(case.sla))
    print(f"\n{name}, in {case.unit} within {case.sla}. One server carries {worded(alone)}.")
    if fleet is None:
        return print("No fleet could be simulated from that run.")
    print(f"By {fleet.routing}:\nServers  {'Measured':24}Predicted        Multiplied", flush=True)
    for servers in FLEETS:
        found = measure_fleet(store, case, budget_s, lone, servers)
        guesses = (alone.value * load for load in (fleet.load_of(servers), servers))
        cells = (f"{x:.1f} ({x / (found.value or float('nan')) - 1:+.0%})" for x in guesses)
        print(f"{servers:<9}{worded(found):24}{next(cells):17}{next(cells)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=90, help="seconds for each search")
    parser.add_argument("--case", choices=CASES, action="append")
    options, steal = parser.parse_args(), steal_meter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        engine = folder / "engine" / "bin" / "vllm"
        engine.parent.mkdir(parents=True)
        stand_in = ROOT / "benchmarks" / "batching_server.py"
        program(engine, f'#!/bin/sh\nexec "{sys.executable}" "{stand_in}" "$@"\n')
        os.environ["SIZEUP_VLLM"], os.environ["VLLM_API_KEY"] = str(engine), token_hex(16)
        os.environ["PATH"] = f"{engine.parent}:{os.environ['PATH']}"
        model = stand_in_model(folder / "stand-in")
        for case in options.case or CASES:
            compare(folder / "store.sqlite", model, case, options.budget)
    print(f"\nThe host took {steal():.1%} of the CPU time.")


if __name__ == "__main__":
    main()
