import pytest
from playwright.sync_api import expect

from bench.store import jobs
from tests.browser.conftest import enter, press
from tests.jobs import ended

pytestmark = pytest.mark.browser


def test_one_button_tunes_both_with_one_budget_and_can_be_cancelled(app, visit, stand_in, db):
    one, two = stand_in("one"), stand_in("two")
    page = visit(f"{app.start().url}/?a={one}&b={two}&workload=short&tab=Tune")
    enter(page, "Minutes for each model", 1.5)
    page.get_by_role("button", name="Tune both").dblclick(delay=60)
    expect(page.get_by_role("button", name="Tuning…")).to_be_disabled()
    (job,) = jobs.active_jobs(db)
    assert (len(job.order.candidates), job.order.budget_s, bool(job.order.tunes)) == (2, 90, True)
    expect(page.get_by_text("one's trials:")).to_be_visible()
    press(page, "Cancel")
    ended(db, job.id)
    page.reload()
    expect(page.get_by_text("It has not finished")).to_be_visible()
    expect(page.get_by_role("cell", name="Baseline: the defaults")).to_be_visible()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
