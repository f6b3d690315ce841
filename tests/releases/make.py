"""Saves a store, a bundle and a link of the current version, for later versions to open.

python -m tests.releases.make
"""

import gzip
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import __version__
from bench.service.links import load_link
from bench.store.database import open_store
from benchmarks import harness
from tests.chat_server import ChatServer
from tests.observed import busy_page, metrics_server

FOLDER = Path(__file__).parent
SLA = "ttft:p90<=200ms"
LISTS = ("runs --evaluations", "runs --tunings", "price")
TRACE = "timestamp,input tokens,output tokens\n" + "".join(f"{n / 20},20,6\n" for n in range(30))


def sizeup(*arguments):
    return harness.run([sys.executable, "-m", "bench", *arguments]).stdout


def fill(work):
    """One of everything that a store can hold. Gives a link's figures, and a revoked link."""
    (work / "trace.csv").write_text(TRACE)
    (work / "prompts.csv").write_text("prompt\nWhy is the sky blue?\n")
    (work / "table.csv").write_text(
        "model,gpu,rate,throughput,ttft p90 (ms)\nm,RTX 3090,5,4.9,120\n"
    )
    (work / "day.csv").write_text("hour,requests\n0,3600\n1,720000\n")
    with harness.ruler("--slots", 2, "--ttft-ms", 20, "--tpot-ms", 2, "--metrics") as url:
        measure = ("measure", "ruler", "--endpoint", url, "--gpu", "RTX 3090", "--json")
        (search,) = json.loads(sizeup(*measure, "--workload", "short", "--sla", SLA, "--budget", 8))
        sizeup(*measure, "--workload", work / "trace.csv", "--requests", 30)
        sizeup(*measure, "--workload", work / "prompts.csv", "--concurrency", 2, "--requests", 4)
        sizeup("predict", search["id"], "--rate", 20, "--requests", 30, "--measure")
    items = "".join(f"ticket {n},{'odd' if n % 2 else 'even'}\n" for n in range(1, 21))
    (work / "tickets.csv").write_text(f"text,label\n{items}")
    chat = ChatServer()
    sizeup("evaluate", "chat", "--endpoint", chat.url, "--task", work / "tickets.csv")
    chat.stop()
    os.environ["SIZEUP_VLLM"] = str(harness.stand_in_engine(work))
    model = harness.stand_in_model(work / "m", slots=4, given={"--max-num-seqs 1": {"slots": 1}})
    asked = ("--sla", SLA, "--task", work / "tickets.csv", "--json")
    poor = ("--workload", "short", "--budget", 50, "--max-num-seqs", 1)
    tuned = json.loads(sizeup("tune", model, *poor, *asked))["best"]
    sizeup("price", "RTX 4090", "--monthly", 260, "--currency", "USD")
    sizeup("import", work / "table.csv")
    sizeup("label", search["id"], "Café ☕")
    curve = json.loads(sizeup("predict", search["id"], "--output-tokens", 16, "--json"))
    sizeup("predict", "mistral-7b", "--gpu", "3090")
    field = (search["id"], curve["id"], tuned["id"], "api:openai/gpt-4o-mini")
    share = ("compare", *field, *asked, "--price", 100, "--share")
    revoked, shared = (json.loads(sizeup(*share, "--profile", work / "day.csv")) for _ in range(2))
    sizeup("links", revoked["url"], "--revoke")
    with open_store() as db:
        figures = load_link(db, shared["url"].partition("link=")[2]).figures
    return figures | {"url": shared["url"]}, revoked["url"]


def other_links(work):
    """Shares a plan and an observed server. Gives each link's Markdown report, by its address."""
    with metrics_server(busy_page()) as server:
        observed = sizeup("observe", server.url, "--seconds", 8, "--gpu", "H100 SXM", "--json")
    questions = (
        ("compare", json.loads(observed)["run"], "--growth-pct", 10),
        ("plan", "--workload", "rag", "--requests-per-day", 400_000, "--api-spend", 4000),
    )
    reports = {}
    for question in questions:
        url = json.loads(sizeup(*question, "--share", "--json"))["url"]
        sizeup("links", url, "--export", report := work / f"{question[0]}.md")
        reports[url] = report.read_text()
    return reports


def with_a_stopped_job(store):
    """A store whose search of an endpoint was interrupted after some steps."""
    with (
        harness.ruler("--slots", 2, "--ttft-ms", 20, "--tpot-ms", 2) as url,
        open_store(store) as db,
    ):
        measure = ["measure", "ruler", "--endpoint", url, "--workload", "short", "--sla", SLA]
        command = [sys.executable, "-m", "bench", *measure, "--budget", "4"]
        process = subprocess.Popen(command, env=os.environ | {"SIZEUP_STORE": str(store)})
        steps = "SELECT count(*) FROM steps JOIN runs ON runs.id = run_id WHERE NOT built_in"
        harness.eventually(lambda: db.execute(steps).fetchone()[0] >= 3)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        db.vacuum()
    return store.read_bytes()


def main():
    release = FOLDER / __version__
    release.mkdir()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        os.environ["SIZEUP_STORE"] = str(work / "store.sqlite")
        shared, revoked = fill(work)
        reports = other_links(work)
        sizeup("export", "--with-prompts", "--with-locations", "--output", release / "runs.sizeup")
        sizeup("links", shared["url"], "--export", release / "link.md")
        with open_store() as db:
            own = [id_ for (id_,) in db.execute("SELECT id FROM runs WHERE NOT built_in")]
            (requests,) = db.execute(OWN_REQUESTS).fetchone()
            db.vacuum()
        runs = [json.loads(sizeup("runs", id_, "--json"))[0] for id_ in own]
        expected = {"runs": runs, "requests": requests, "link": shared, "revoked": revoked}
        expected["other_links"] = reports
        expected["listed"] = {x: json.loads(sizeup(*x.split(), "--json")) for x in LISTS}
        for file, data in (
            ("expected.json.gz", json.dumps(expected).encode()),
            ("store.sqlite.gz", (work / "store.sqlite").read_bytes()),
            ("stopped.sqlite.gz", with_a_stopped_job(work / "stopped.sqlite")),
        ):
            (release / file).write_bytes(gzip.compress(data, mtime=0))


OWN_REQUESTS = """SELECT count(*) FROM requests JOIN steps ON steps.id = step_id
    JOIN runs ON runs.id = run_id WHERE NOT built_in"""

if __name__ == "__main__":
    main()
