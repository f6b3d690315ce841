"""The app's speed and memory with 100 and with 1,000 runs of 5,000 requests each.

    python -m benchmarks.app_speed FOLDER [--only start|reruns|ranking]

The stores are made in FOLDER, and made again when the statistics' code has changed. Every run is
of a different model, which is the leaderboard's worst case. A rerun is timed over the app's own
WebSocket, from the widget's change to the end of the script. The two apps and a bare four-chart
page take turns. Peak memory covers the parts that were run.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from statistics import median

from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from bench.core import catalogue, hardware
from bench.core.money import Money
from bench.core.prices import Price
from bench.core.run import Run
from bench.core.setups import Setup
from bench.core.sla import parse_sla
from bench.service import pricing, runs
from bench.service.library import Library
from bench.store.analyses import code_digest
from bench.store.runs import add_run
from bench.store.transaction import writing
from benchmarks.app import QUIET, App, Visitor, find_chromium
from benchmarks.harness import steal_meter
from benchmarks.queues import SlotQueue, search

SIZES = (100, 1000)
REQUESTS = 5000
TURNS = 15
SLA = "ttft:p99<=300ms,tpot:p99<=50ms"
QUERY = f"a=run-0&b=run-1&sla={SLA}"
EIGHT = "&".join(f"{place}=run-{n}" for n, place in enumerate("abcdefgh")) + f"&sla={SLA}"
NEW_SLAS = {
    "new limits": "ttft:p99<=410ms,tpot:p99<=45ms",
    "other percentiles and metrics": "ttft:p95<=220ms,e2e:p90<=700ms",
    "an unusual percentile": "ttft:p97<=260ms",
}
NOTE_FIRST_CHART = """new MutationObserver(() => {
    if (document.querySelector(".js-plotly-plot .trace")) window.firstChartAt ??= Date.now()
}).observe(document, {subtree: true, childList: true})"""


@cache
def steps_of(slots):
    """A real search of a simulated server, just long enough to send the requests."""
    for budget_s in range(100, 1000, 5):
        steps = search(SlotQueue(slots, 0.05, 0.01, 16), parse_sla(SLA), budget_s, 1)
        if sum(len(step.records) for step in steps) >= REQUESTS:
            # With shorter answers than its workload's, a run would get no capacity.
            return tuple(replace(step, input_tokens=256, output_tokens=128) for step in steps)


def copy_steps(db, source_id, run_id):
    """Gives a run the steps, requests and saved analysis of another."""
    steps = db.execute("SELECT id, document FROM steps WHERE run_id = ? ORDER BY id", [source_id])
    for source_step, document in steps.fetchall():
        insert = "INSERT INTO steps (run_id, document) VALUES (?, ?)"
        step_id = db.execute(insert, [run_id, document]).lastrowid
        for table in ("requests", "step_arrays"):
            columns = ", ".join(name for name in db[table].columns_dict if name != "step_id")
            db.execute(
                f"INSERT INTO {table} (step_id, {columns}) "
                f"SELECT ?, {columns} FROM {table} WHERE step_id = ?",
                [step_id, source_step],
            )
    copy = "INSERT INTO analyses SELECT ?, method, document FROM analyses WHERE run_id = ?"
    db.execute(copy, [run_id, source_id])


def make_store(path, size):
    """The first run of each search is imported, and the rest copy its rows, which is far faster.

    Prices differ by card, and mean nothing.
    """
    searches, gpus = [steps_of(slots) for slots in (8, 6, 7, 5, 9, 10, 11, 12)], hardware.gpus()
    plain = Run(id="", model="", source="measured", workload=catalogue.workloads()["api"])
    library = Library(path)
    for n in range(size):
        setup = Setup(gpu=gpus[n // 2 % len(gpus)].name)
        run = replace(
            plain, id=f"run-{n}", model=f"model-{n}", setup=setup, searched_sla=parse_sla(SLA)
        )
        if n < len(searches):
            runs.add(library, [replace(run, steps=searches[n])])
        else:
            with library.open() as db, writing(db):
                add_run(db, run)
                copy_steps(db, f"run-{n % len(searches)}", run.id)
    for n, gpu in enumerate(gpus):
        pricing.save_prices(library, gpu.name, {"monthly": Price(Money(100 + 20 * n, "GBP"))})


def start_app(store):
    os.environ["SIZEUP_STORE"] = str(store)
    return App(store.with_suffix(".log")).start()


def start_bare(folder):
    bare = App(folder / "bare.log")
    command = [sys.executable, "-m", "streamlit", "run", "benchmarks/bare_page.py"]
    return bare.launch([*command, "--server.port", str(bare.port)]).wait()


def first_chart_s(browser, start):
    """The page notes the moment itself, since it is too busy drawing to be asked."""
    with browser.new_page() as page:
        page.add_init_script(NOTE_FIRST_CHART)
        started = time.time()
        with start() as app:
            page.goto(app.url)
            page.locator(".js-plotly-plot .trace").first.wait_for()
            return page.evaluate("firstChartAt") / 1000 - started


def shortlist_s(store, query=""):
    """With no estimate made yet, and again after a restart."""
    seconds = []
    for _ in range(2):
        with start_app(store) as app:
            opened = time.perf_counter()
            with Visitor(
                app.url, "shortlist", f"shortlist_tab=On+your+GPU&gpu=RTX+3090{query}"
            ) as page:
                assert "fit the RTX 3090" in page.text
            seconds.append(time.perf_counter() - opened)
    return seconds


def help_s():
    started = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).parent / "sizeup", "--help"], capture_output=True, check=True
    )
    return time.perf_counter() - started


def in_turn(moves, first_place):
    """Each move's median in ms. No value is used twice, so nothing is answered from memory."""
    times = [[move(first_place + turn) for move in moves.values()] for turn in range(TURNS)]
    columns = zip(moves, zip(*times, strict=True), strict=True)
    return ", ".join(f"{name}: {1000 * median(column):.0f} ms" for name, column in columns)


def fresh_store(folder, size):
    """A ranking keeps what it works out, so each run of this script starts from a new copy."""
    store, made = folder / f"{size}.sqlite", folder / f"{size}-{code_digest()}.made"
    if not made.exists():
        unfinished = made.with_suffix(f".{os.getpid()}")  # so that a stopped one is never reused
        make_store(unfinished, size)
        unfinished.rename(made)
    for write_ahead_log in folder.glob(f"{store.name}-[ws]*"):
        write_ahead_log.unlink()
    shutil.copy(made, store)
    return store


def time_start(folder, stores):
    print(f"sizeup --help: {median(help_s() for _ in range(7)):.2f} s")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET)
        starts = {f"{size} runs": partial(start_app, store) for size, store in stores.items()}
        first_ever = first_chart_s(browser, starts["100 runs"])
        starts["bare page"] = partial(start_bare, folder)
        times = [[first_chart_s(browser, start) for start in starts.values()] for _ in range(5)]
        print(f"Start to the first chart, first ever: {first_ever:.1f} s")
        for name, column in zip(starts, zip(*times, strict=True), strict=True):
            print(f"Start to the first chart, {name}: {median(column):.1f} s")
    print("Shortlist, first ever: {:.1f} s; later: {:.1f} s".format(*shortlist_s(stores[100])))
    for workload in ("agent", "conversation"):
        first, later = shortlist_s(stores[100], f"&workload={workload}&users=200")
        print(f"Shortlist for 200 users of {workload}: {first:.1f} s; later: {later:.1f} s")


def sliders(label, visitors):
    return {f"{n} runs": lambda at, v=v: v.slide(label, at) for n, v in visitors.items()}


def time_reruns(folder, apps, stack):
    bare = stack.enter_context(start_bare(folder))
    plain = stack.enter_context(Visitor(bare.url))
    pages = {n: stack.enter_context(Visitor(app.url, query=QUERY)) for n, app in apps.items()}

    def limits(visitors):
        return {
            f"{n} runs": lambda at, v=v: v.type("Limit (ms)", round(5 * 1.26**at))
            for n, v in visitors.items()
        }

    baseline = {"bare page": lambda at: plain.slide("Price", at)}
    eights = {n: stack.enter_context(Visitor(app.url, query=EIGHT)) for n, app in apps.items()}
    for count, visitors in (("two", pages), ("eight", eights)):
        print(f"Cost slider, {count}.", in_turn(sliders("RTX 3090", visitors) | baseline, 3))
        print(f"SLA's limit, {count}.", in_turn(limits(visitors), 14))
    charts = {
        n: stack.enter_context(Visitor(app.url, query=f"{QUERY}&tab=Charts"))
        for n, app in apps.items()
    }
    print("Cost slider, two, Charts open.", in_turn(sliders("RTX 3090", charts), 18))
    assert all(len(v.all_of("plotly_chart")) >= 4 and not v.has_error for v in charts.values())
    assert not any(v.has_error for v in (*pages.values(), *eights.values()))


def time_ranking(apps, stack):
    boards = {}
    for size, app in apps.items():
        opened = time.perf_counter()
        boards[size] = stack.enter_context(Visitor(app.url, "leaderboard", QUERY))
        print(f"Leaderboard's first view, {size} runs: {time.perf_counter() - opened:.1f} s")
        for name, sla in NEW_SLAS.items():
            opened = time.perf_counter()
            with Visitor(app.url, "leaderboard", f"a=run-0&b=run-1&sla={sla}") as board:
                assert f"model-{size - 1}" in board.text or "The first 100" in board.text
            print(f"  at {name}: {time.perf_counter() - opened:.1f} s")
    print("Leaderboard's traffic slider.", in_turn(sliders("Peak traffic", boards), 10))
    assert not any(board.has_error for board in boards.values())


def print_peak_memory(apps):
    for size, app in apps.items():
        with Visitor(app.url, "library", QUERY) as library:
            assert not library.has_error
        status = Path(f"/proc/{app.process.pid}/status").read_text()
        peak_kb = int(status.split("VmHWM:")[1].split()[0])
        print(f"Peak memory, {size} runs: {peak_kb * 1024 / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["start", "reruns", "ranking"])
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    shutil.rmtree(folder / "cache", ignore_errors=True)
    stores = {size: fresh_store(folder, size) for size in SIZES}
    steal = steal_meter()
    if options.only in (None, "start"):
        time_start(folder, stores)
    with ExitStack() as stack:
        apps = {size: stack.enter_context(start_app(store)) for size, store in stores.items()}
        if options.only in (None, "reruns"):
            time_reruns(folder, apps, stack)
        if options.only in (None, "ranking"):
            time_ranking(apps, stack)
        print_peak_memory(apps)
    print(f"Steal: {steal():.1%}")


if __name__ == "__main__":
    main()
