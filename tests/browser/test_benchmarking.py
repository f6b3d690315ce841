import json

import pytest
from playwright.sync_api import expect

from bench.store import jobs
from benchmarks.harness import eventually
from tests.browser.conftest import box, choose, enter, go_to, headline, open_tab, press, upload
from tests.jobs import ended

pytestmark = pytest.mark.browser


def test_a_job_is_queued_once_survives_a_restart_and_can_be_cancelled(app, visit, stand_in, db):
    one, two = stand_in("one"), stand_in("two")
    page = visit(app.start().url)
    choose(page, "First model", one)
    choose(page, "Second model", two)
    enter(page, "Limit (ms)", 777)
    choose(page, "Workload", "Short requests")
    page.get_by_role("button", name="Benchmark both").dblclick(delay=60)
    expect(page.get_by_text("of measuring left")).to_be_visible()
    expect(page.get_by_role("button", name="Benchmarking…")).to_be_disabled()
    (job,) = jobs.active_jobs(db)
    assert str(job.order.sla) == "ttft:p99<=777ms,tpot:p99<=50ms"

    enter(page, "Peak traffic (req/s), exact", 3)

    app.stop()
    left_open, page = page, visit(app.start().url)  # with no bookmark
    expect(box(page, "Limit (ms)").first).to_have_value("777")
    expect(box(page, "Peak traffic (req/s), exact")).to_have_value("3")
    expect(page.locator(".js-plotly-plot").first).to_be_visible()
    page.get_by_text("Engine log").first.click()
    expect(page.get_by_text("stand-in engine starting")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Steps that had finished are kept").first).to_be_visible()
    assert [job.state for job in jobs.ended_jobs(db)] == ["cancelled"]
    assert left_open.url == page.url
    expect(left_open.get_by_role("button", name="Resume")).to_be_visible()
    press(page, "Dismiss")
    go_to(page, "Library")
    open_tab(page, "Jobs")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()


def test_with_no_engine_the_page_says_so_and_an_endpoint_takes_the_users_file(
    app, visit, monkeypatch, tmp_path, ruler, db, nothing_left_running
):
    monkeypatch.setenv("SIZEUP_VLLM", str(tmp_path / "absent"))
    page = visit(app.start().url + "/measure")
    expect(page.locator(".su-warning").last).to_contain_text("not an executable file")
    expect(page.get_by_role("button", name="Benchmark both")).to_be_disabled()

    prompts = tmp_path / "tickets.jsonl"
    prompts.write_text("".join(json.dumps({"prompt": f"Ticket {n}"}) + "\n" for n in range(7)))
    choose(page, "Workload", "My own prompts")
    upload(page, prompts)
    enter(page, "Output tokens", 4)
    for place, label in enumerate(("First model", "Second model")):
        choose(page, label, "ruler")
        enter(page, "Endpoint for ruler", ruler(), place)
    page.reload()
    expect(page.get_by_text("7 prompts, about")).to_be_visible()
    expect(headline(page)).to_have_text("No verdict yet.")
    press(page, "Benchmark both")
    (job,) = eventually(lambda: jobs.active_jobs(db))
    assert (job.order.workload.label, job.order.workload.output_tokens) == ("tickets.jsonl", 4)
    assert len({side.endpoint for side in job.order.candidates}) == 2
    jobs.request_cancel(db, job.id)
    ended(db, job.id)
