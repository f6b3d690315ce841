import json

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from bench.store import runs
from bench.store.deleted import list_deleted
from tests import result_files as made
from tests.browser.conftest import choose, enter, figures, go_to, headline, picker, press, settle
from tests.helpers import reported

pytestmark = pytest.mark.browser


def test_dropped_files_lead_to_a_verdict_a_leaderboard_and_the_library(
    app, visit, tmp_path, db, library
):
    for model, limit in (("org/alpha", 8), ("org/beta", 4)):
        for rate in (2, 4, 8, 16):
            result = made.vllm_serve(rate, model, p99=90 if rate <= limit else 900)
            (tmp_path / f"{model[4:]}-{rate}.json").write_text(json.dumps(result))
    page = visit(app.start().url + "/import?sla=ttft:p99<=300ms&peak_rps=50")
    page.locator("input[type=file]").set_input_files(sorted(tmp_path.glob("*.json")))
    expect(page.get_by_text("4 steps of org/")).to_have_count(2)
    expect(page.get_by_text("do not say which GPU")).to_have_count(2)
    settle(page)
    for index in (0, 1):
        choose(page, "GPU", "RTX 3090", index)
    page.reload()
    page.get_by_role("button", name="Import 2 runs").click()
    expect(page.locator("h1.su-headline")).to_have_text("Choose org/alpha.")
    expect(figures(page).first).to_have_text("8 req/s")

    page.goto(page.url.replace("/?", "/leaderboard?"))
    expect(page.locator(".su-headline")).to_have_text("org/alpha on RTX 3090 ranks first.")
    expect(page.locator("tbody tr").nth(1)).to_contain_text("£1,965")

    go_to(page, "Library")
    enter(page, "Search", "beta imported")
    expect(page.locator(".su-headline")).to_have_text("org/beta: 4 req/s")
    page.get_by_role("button", name="Label").click()
    enter(page, "Your label", "slow one")
    assert "slow one" in {run.label for run in runs.list_runs(db)}
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete this run").click()
    expect(page.get_by_text("No run matches")).to_be_visible()
    assert len(runs.list_runs(db)) == len(library) + 1


def test_a_typed_claim_is_kept_as_reported(app, visit, db):
    page = visit(app.start().url + "/import")
    page.get_by_text("A published claim").click()
    choose(page, "Model", "Qwen3 8B")
    page.get_by_role("button", name="Add this claim").click()
    expect(page.get_by_role("alert")).to_contain_text("Give the throughput")
    page.get_by_label("Requests a second", exact=True).fill("30")
    page.get_by_label("Server price (£ a month)", exact=True).fill("2500")
    page.get_by_label("p99 latency (ms)", exact=True).fill("200")
    page.get_by_role("button", name="Add this claim").click()
    expect(headline(page)).to_have_text("Qwen3 8B: 30 req/s")
    press(page, "Compare with Gemma 2 9B")
    expect(figures(page).nth(2)).to_have_text("£2,500")  # its own price, not the example's
    claim = runs.list_runs(db)[0]
    assert (claim.source, claim.claims.by_vendor, claim.claims.latency_undefined) == (
        "reported",
        True,
        True,
    )


def own_run(name):
    return replace(reported(name, 10, p99=100), id=name)


def ids(db):
    return [run.id for run in runs.list_runs(db) if not run.built_in]


def test_the_open_run_stays_open_and_is_the_one_that_is_deleted(app, visit, db):
    runs.merge_runs(db, [own_run(name) for name in ("first", "second", "third")])
    page = visit(app.start().url + "/library?a=first")
    shown = page.locator(".su-headline")
    expect(shown).to_contain_text("first:")
    settle(page)
    choose(page, "Open a run", "second")
    page.get_by_role("button", name="Label").click()
    enter(page, "Your label", "*keep* $5")
    page.keyboard.press("Escape")
    expect(shown).to_contain_text("second:")
    runs.merge_runs(db, [own_run("fourth")])
    enter(page, "Search", "third")
    expect(page.get_by_text("The open run is not among")).to_be_visible()
    expect(shown).to_contain_text("second:")
    page.reload()
    expect(shown).to_contain_text("second:")
    settle(page)

    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Delete second · *keep* $5")).to_be_visible()
    runs.merge_runs(db, [own_run("fifth")])
    page.get_by_role("button", name="Delete this run").dblclick(delay=60)
    expect(page.get_by_text("Deleted second · *keep* $5")).to_be_visible()
    settle(page)
    assert ids(db) == ["fifth", "fourth", "third", "first"]
    expect(shown).to_have_count(0)
    expect(page.locator(".su-error")).to_have_count(0)

    page.reload()
    page.get_by_role("button", name="Undo").click()
    expect(shown).to_contain_text("second:")
    assert ids(db) == ["fifth", "fourth", "third", "second", "first"]
    assert runs.load_run(db, "second").label == "*keep* $5"


def test_the_bin_restores_and_erases_in_a_new_session(app, visit, db):
    runs.merge_runs(db, [own_run("wanted"), own_run("unwanted")])
    for run_id in ids(db):
        runs.delete_run(db, run_id)
    page = visit(app.start().url + "/library")
    page.get_by_text("Bin: 2 runs").click()
    choose(page, "Run in the bin", "unwanted")
    page.get_by_role("button", name="Erase").click()
    page.get_by_role("button", name="Erase for good").dblclick(delay=60)
    expect(page.get_by_text("Bin: 1 run")).to_be_visible()
    settle(page)
    choose(page, "Run in the bin", "wanted")
    page.get_by_role("button", name="Restore").click()
    expect(page.locator(".su-headline")).to_contain_text("wanted:")
    assert (ids(db), list_deleted(db)) == (["wanted"], [])


def test_deleting_one_candidates_run_leaves_the_other_in_the_question(app, visit, db):
    runs.merge_runs(db, [own_run("kept"), replace(own_run("gone"), model="Gemma 2 9B")])
    page = visit(app.start().url + "/library?a=kept&b=gone&run=gone")
    press(page, "Delete")
    press(page, "Delete this run")
    expect(page.get_by_text("so Gemma 2 9B now uses other evidence")).to_be_visible()
    go_to(page, "Compare")
    expect(picker(page, "First model")).to_have_value("kept")
    expect(picker(page, "Second model")).to_have_value("Gemma 2 9B")
