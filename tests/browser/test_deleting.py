"""Deleting things on a page: what is erased, what comes back, and what is said."""

import gzip
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from bench.core import catalogue, processes
from bench.core.candidate import CandidateSpec
from bench.core.job_order import JobOrder
from bench.core.setups import Setup
from bench.store import jobs, runs
from bench.store.deleted import restore_run
from tests.browser.conftest import (
    box,
    choose,
    enter,
    figures,
    go_to,
    headline,
    open_tab,
    press,
    settle,
    upload,
)
from tests.chat_server import ChatServer, number_in, says
from tests.erased import INSTRUCTION, PRIVATE, found_in, tickets
from tests.helpers import on_workload, searched

pytestmark = pytest.mark.browser


def add_run(db, name, model, slots, **setup):
    run = replace(on_workload(searched(slots), catalogue.workloads()["api"]), id=name, model=model)
    runs.merge_runs(db, [replace(run, setup=Setup(gpu="RTX 3090", **setup))])


@pytest.fixture
def server():
    started = ChatServer(lambda body: says(f"okapi-{number_in(body) % 2}"))
    yield started
    started.stop()


def test_the_last_evaluation_of_a_file_takes_its_text_along(
    app, visit, db, store, server, tmp_path
):
    for name, slots in (("one", 8), ("two", 16)):
        add_run(db, f"{name}-run", name, slots, endpoint=server.url, served_name=name)
    page = visit(f"{app.start().url}/?a=one-run&b=two-run")
    press(page, "Score the answers")
    upload(page, tickets(tmp_path / "t.csv"))
    enter(page, "Items to ask", 20)
    box(page, "Instruction").fill(INSTRUCTION)
    box(page, "Instruction").press("Control+Enter")
    expect(page.get_by_test_id("stCode")).to_contain_text("narwhal")
    press(page, "Use it as the workload too")
    page.get_by_role("button", name="Evaluate both", exact=True).click()
    expect(page.get_by_text("has finished")).to_be_visible()
    assert found_in(store) == list(PRIVATE)

    go_to(page, "Library")
    open_tab(page, "Evaluations")
    press(page, "Delete")
    expect(page.get_by_text("stays in the store, as it is used by evaluation one-")).to_be_visible()
    press(page, "Delete this evaluation")
    choose(page, "Open an evaluation", "t.csv")
    press(page, "Delete")
    expect(page.get_by_text("The text of its file will be erased")).to_be_visible()
    press(page, "Delete this evaluation")
    expect(page.get_by_text("The text of its file has been erased")).to_be_visible()
    go_to(page, "Compare")
    expect(page.get_by_role("button", name="Score the answers")).to_be_visible()
    expect(page.locator(".su-error")).to_have_count(0)
    assert found_in(store) == []


def test_a_restored_run_gives_the_same_verdict_as_before(app, visit, db):
    add_run(db, "slow", "Mistral 7B", 8)
    add_run(db, "quick", "Gemma 2 9B", 16, endpoint="http://127.0.0.1:9")
    page = visit(app.start().url + "/?a=slow&b=quick&price_a=111&price_b=123&peak_rps=90")

    def verdict():
        expect(headline(page)).to_be_visible()
        settle(page)
        return headline(page).inner_text(), figures(page).all_inner_texts()

    before = verdict()
    assert "Choose Gemma 2 9B" in before[0]
    go_to(page, "Library")
    choose(page, "Open a run", "quick")
    press(page, "Delete")
    press(page, "Delete this run")
    page.reload()
    press(page, "Undo")
    go_to(page, "Compare")
    assert verdict() == before

    runs.delete_run(db, "slow")  # as the command line would
    page.reload()
    assert verdict() != before
    restore_run(db, "slow")
    page.reload()
    assert verdict() == before


def test_an_error_in_a_callback_is_a_message_on_the_page(app, visit, db):
    add_run(db, "gone", "Mistral 7B", 8)
    page = visit(app.start().url + "/library?run=gone")
    expect(headline(page)).to_be_visible()
    settle(page)
    press(page, "Label")
    runs.delete_run(db, "gone")
    enter(page, "Your label", "too late")
    expect(page.locator(".su-error")).to_contain_text("Run gone was deleted.")
    expect(page.locator(".st-key-bar")).to_be_visible()
    expect(page.get_by_role("button", name="Undo")).to_be_visible()

    # Another kind of error, from a button in a fragment.
    order = JobOrder(
        candidates=(CandidateSpec(model="m"),), workload=catalogue.workloads()["api"], seed=0
    )
    jobs.add_job(db, order, processes.identity())
    db.execute("CREATE TRIGGER stuck BEFORE UPDATE ON jobs BEGIN SELECT RAISE(FAIL, 'stuck'); END")
    open_tab(page, "Jobs")
    press(page, "Cancel")
    expect(page.locator(".su-error")).to_contain_text("stuck")
    expect(page.locator(".st-key-bar")).to_be_visible()


def test_the_page_exports_an_endpoint_only_when_asked(app, visit, db):
    add_run(db, "served", "chat", 8, endpoint="http://acme.invalid")
    page = visit(app.start().url + "/library?search=chat+measured")
    press(page, "Export")
    for is_kept in (False, True):
        with page.expect_download() as download:
            press(page, "Download the bundle")
        assert (b"acme" in gzip.decompress(Path(download.value.path()).read_bytes())) == is_kept
        page.get_by_text("Include endpoints").click()
        settle(page)
