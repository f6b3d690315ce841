import os
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from bench.core import processes
from bench.core.paths import ROOT
from bench.store import jobs, runs
from tests.browser.conftest import choose, enter, open_tab, press

pytestmark = [pytest.mark.alone, pytest.mark.browser, pytest.mark.engine]
ENGINE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "sizeup", "test-engine")


def ask(page):
    choose(page, "First model", "SmolLM2 135M")
    choose(page, "Second model", "SmolLM2 360M")
    choose(page, "Workload", "Short requests")
    for place, limit in enumerate(("5 s", 1500)):
        choose(page, "Percentile", "p50", place)
        enter(page, "Limit (ms)", limit, place)


def test_two_models_are_benchmarked_on_real_vllm_and_then_come_from_the_cache(
    need, app, visit, db, monkeypatch, pytestconfig
):
    if pytestconfig.getoption("--no-skips"):
        subprocess.run([ROOT / "scripts" / "install-test-engine"], check=True)
    need(list(ENGINE.glob("ready-*")), "The CPU build of vLLM")
    monkeypatch.setenv("SIZEUP_VLLM", str(ENGINE / "bin" / "vllm"))
    page = visit(app.start().url)
    ask(page)
    open_tab(page, "Set-up")
    choose(page, "Time for each model", "1 min")
    page.get_by_role("button", name="Benchmark both").click()
    try:
        expect(page.get_by_text("has finished").or_(page.locator(".su-error"))).to_be_visible(
            timeout=780_000
        )
    finally:
        jobs.request_cancel(db, 1)
    job = jobs.get_job(db, 1)
    assert (job.state, job.message, processes.marked(job.mark)) == ("finished", "", [])
    small, large = (runs.load_run(db, run_id) for run_id in runs.runs_of_job(db, 1).values())
    assert small.steps[0].median_ms("tpot") < large.steps[0].median_ms("tpot")
    assert {(step.failed, step.output_tokens) for step in small.steps + large.steps} == {(0, 8)}
    assert (small.setup.engine_version, len(small.setup.revision)) == ("0.32.0+cpu", 40)
    assert small.steps[-1].telemetry.preemptions == 0
    # A minute of evidence may leave the verdict open, but it can never favour the slower model.
    verdict = page.locator("h1.su-headline")
    expect(verdict).to_have_text(re.compile("Choose SmolLM2 135M|Not enough evidence|Too close"))
    expect(page.locator(".su-card").first).to_contain_text(re.compile(r"measured.*\d req/s", re.S))

    again = visit(app.url)
    ask(again)
    press(again, "Show your measurements")
    expect(again.get_by_text("Loaded from the cache, measured")).to_be_visible()
    expect(again.locator("h1.su-headline")).to_have_text(verdict.inner_text())
    assert (jobs.active_jobs(db), len(jobs.ended_jobs(db))) == ([], 1)
