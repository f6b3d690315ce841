from pathlib import Path

from playwright.sync_api import expect

from tests.browser.conftest import box, choose, enter, settle, upload

PROFILES = Path(__file__).parents[1] / "cases" / "profiles"


def test_an_ambiguous_traffic_file_is_asked_about_and_the_address_keeps_the_answer(app, visit):
    page = visit(app.start().url + "/budget?a=api-1-mistral-7b&b=api-1-gemma-2-9b")
    choose(page, "Traffic given as", "A profile or a log")
    upload(page, PROFILES / "plain-legends.csv")
    expect(page.get_by_text("are counts or rates")).to_be_visible()
    assert "--profile" not in page.locator("body").inner_text()
    choose(page, "The values are", "Requests a second")
    expect(page.get_by_text("are counts or rates")).to_have_count(0)
    for name in ("eu-west", "us-east"):
        page.get_by_test_id("stMultiSelect").get_by_role("combobox").fill(name)
        page.get_by_role("option", name=name).click()
        settle(page)
    page.keyboard.press("Escape")
    peak = page.get_by_text("it averages 140 req/s").first
    expect(peak).to_be_visible()
    enter(page, "Electricity (£ a kWh)", "$0.26148")
    expect(box(page, "Electricity (£ a kWh)")).to_have_value("0.2")
    enter(page, "Spare servers, exact", "2.000")
    expect(page.get_by_text("could be 2000 or about 2")).to_be_visible()
    page.reload()
    expect(peak).to_be_visible()
    expect(page.get_by_text("unit was given as req/s").first).to_be_visible()
