import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from bench.core.sla import parse_sla
from bench.store import jobs, runs
from benchmarks.harness import eventually, sizeup
from tests.browser.conftest import choose, enter, settle
from tests.jobs import ended, with_steps
from tests.test_keys import keys_seen, start_gateway

pytestmark = pytest.mark.browser


def test_each_endpoint_has_a_field_and_a_refused_key_is_retyped_to_resume(
    app, visit, db, nothing_left_running
):
    with start_gateway("key-a", "mistral-7b") as a, start_gateway("key-b", "gemma-2-9b") as b:
        page = visit(app.start().url + "/measure")
        for model, url in (("Mistral 7B", a), ("Gemma 2 9B", b)):
            enter(page, f"Endpoint for {model}", url)
        fields = page.locator("input[type=password]")
        fields.nth(1).fill("meant-for-b")
        enter(page, "Endpoint for Gemma 2 9B", f"{b}/elsewhere")
        expect(fields.nth(1)).to_have_value("")
        enter(page, "Endpoint for Gemma 2 9B", b)
        fields.nth(0).fill("key-a")
        fields.nth(1).fill("wrong")
        choose(page, "Workload", "Short requests")
        expect(page.get_by_text(f"Sent only to {b}, and never")).to_be_visible()
        page.get_by_role("button", name="Benchmark both").click()
        expect(page.locator(".su-error")).to_contain_text(f"{b} refused its API key")
        assert runs.runs_of_job(db, 1) == {}

        expect(fields).to_have_count(2)
        fields.nth(0).fill("key-a")
        fields.nth(1).fill("key-b")
        page.get_by_role("button", name="Resume").click()
        with_steps(db, 1, 1)
        assert keys_seen(a, b) == [["key-a"], ["wrong", "key-b"]]
        jobs.request_cancel(db, 1)
        ended(db, 1)


def test_measure_longer_takes_the_run_on_screen_with_its_own_sla(
    app, visit, db, store, monkeypatch, nothing_left_running
):
    with start_gateway("key-a", "mistral-7b") as url:
        with monkeypatch.context() as patch:
            patch.setenv("A_KEY", "key-a")
            options = ("--api-key-env", "A_KEY", "--workload", "short", "--sla", "e2e:p50<=900ms")
            _, made = sizeup(
                store, "measure", "mistral-7b", "--endpoint", url, *options, "--budget", 1
            )
        runs.label_run(db, made["id"], "mine")
        page = visit(app.start().url + "/library")
        choose(page, "Open a run", made["id"])
        page.get_by_role("button", name="Measure longer").click()
        expect(page.get_by_text("The run's own SLA: p50 end to end ≤ 900 ms.")).to_be_visible()
        choose(page, "Time for each model", "1 min")  # or one step can take a minute
        page.get_by_role("button", name="Start").click()
        expect(page.locator(".su-error")).to_contain_text("The variable A_KEY")
        settle(page)
        runs.add_run(db, replace(runs.load_run(db, made["id"]), id="newer", label=""))
        page.locator("input[type=password]").fill("key-a")
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        (job,) = eventually(lambda: jobs.active_jobs(db))
        run = with_steps(db, job.id, len(made["steps"]) + 1)
        assert (run.extends, run.label) == (made["id"], "mine")
        assert run.searched_sla == parse_sla("e2e:p50<=900ms")
        jobs.request_cancel(db, job.id)
        ended(db, job.id)
