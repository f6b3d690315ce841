"""Times `sizeup plan` with no estimate cached, beside simulating every set-up, which it checks.

python -m benchmarks.plan_speed [TRACE]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.compare.assess import assess_server
from bench.compare.pricing import with_prices
from bench.core import catalogue
from bench.core.assumptions import PAYMENT_METHODS, Assumptions
from bench.core.candidate import CandidateSpec
from bench.core.sla import parse_sla
from bench.plan.options import billed, paying
from bench.service.estimates import load_simulator
from bench.service.fleets import fleet_of
from bench.service.library import Library
from bench.service.model_evidence import model_candidates
from bench.service.plans import PlanSearch, servers_to_search, variants_of

CASES = (("rag", 400_000), ("api", 20_000_000), ("chatbot", 10_000))
SESSIONS = ("agent", "conversation")


def cheapest_by_trying_all(library, search, model):
    """Returns the model's lowest average month over every set-up, or None if it has none."""
    book, assumptions = search.prices.merged_over(library.price_book()), search.assumptions
    ways, costs = paying(assumptions, PAYMENT_METHODS), []
    for settings in variants_of(model, search.settings):
        for cards in servers_to_search(search, book):
            spec = CandidateSpec(model=model, gpu=cards.name, settings=settings)
            found = model_candidates(library, {0: spec}, [], search.workload, assumptions.sla)[0]
            if found.run:
                (priced,) = with_prices([found], book)
                fleet = fleet_of(library, found.run, assumptions.sla)
                server = assess_server(priced, "a", model, assumptions, fleet=fleet)
                costs += [option.yearly / 12 for option in billed(server, ways)]
    return min(costs, default=None)


def timed_plan(*arguments):
    """Runs the whole command on a new store and an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        empty = os.environ | {"XDG_CACHE_HOME": folder, "SIZEUP_STORE": f"{folder}/store.sqlite"}
        command = [Path(sys.executable).parent / "sizeup", "plan", "--api-spend", "4000", "--json"]
        started = time.perf_counter()
        done = subprocess.run([*command, *arguments], env=empty, capture_output=True, check=True)
        return time.perf_counter() - started, json.loads(done.stdout)["options"]


def main():
    load_simulator()
    for name, daily in CASES:
        seconds, options = timed_plan("--workload", name, "--requests-per-day", str(daily))
        workload = catalogue.workloads()[name]
        assumptions = Assumptions(
            sla=parse_sla(workload.sla), traffic_by="day", requests_per_day=daily, spares=1
        )
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = folder
            library, search = Library(Path(folder) / "s.sqlite"), PlanSearch(workload, assumptions)
            started = time.perf_counter()
            with library.open():
                lowest = [cheapest_by_trying_all(library, search, x["model"]) for x in options]
            every_s = time.perf_counter() - started
        pairs = zip(options, lowest, strict=True)
        same = sum(abs(option["monthly_cost"] - cost) < 0.01 for option, cost in pairs)
        print(
            f"{name}, {daily:,} a day: {seconds:.1f} s. Every set-up: {every_s:.0f} s. "
            f"The same cost for {same} of {len(options)} models."
        )
    for name in SESSIONS:
        print(f"{name}, 200 users: {timed_plan('--workload', name, '--users', '200')[0]:.1f} s")
    for trace in sys.argv[1:]:
        print(f"{Path(trace).name}: {timed_plan('--workload', trace)[0]:.1f} s")


if __name__ == "__main__":
    main()
