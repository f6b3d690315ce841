import re

from playwright.sync_api import expect

import sizeup
from tests.browser.conftest import LAPTOP, box, choose, enter

CONTROLS = "input, button, select, textarea, [role=slider]"


def controls(page):
    """Counts all but the buttons of the charts' own toolbars."""
    every = page.get_by_test_id("stMain").locator(CONTROLS)
    return every.count() - page.locator(".js-plotly-plot").locator(CONTROLS).count()


def on_the_cards(page, label):
    figure = page.locator(".su-card dl > div").filter(has=page.get_by_text(label, exact=True))
    return figure.locator(".su-value")


def test_from_the_agent_workload_and_200_users_to_cards_and_a_bill(app, visit):
    page = visit(app.start().url + "/?a=mistral-7b&b=qwen3-8b", LAPTOP)
    enter(page, "Peak traffic (req/s), exact", 21)
    before = controls(page)

    choose(page, "Workload", "Agent")
    enter(page, "Users at once, exact", 200)
    expect(box(page, "Peak traffic (req/s), exact")).to_have_count(0)
    assert controls(page) <= before
    found = sizeup.open().compare("mistral-7b", "qwen3-8b", workload="agent", users=200).candidates
    servers = [str(each.servers) for each in found]
    expect(on_the_cards(page, "Servers")).to_have_text(servers)
    bills = [f"£{each.monthly_cost:,.0f}" for each in found]
    expect(on_the_cards(page, "Monthly cost")).to_have_text(bills)
    expect(on_the_cards(page, "Capacity per server")).to_have_text([re.compile(r"\d+ users")] * 2)
    expect(page.get_by_text("including those who are pausing").first).to_be_visible()

    choose(page, "Workload", "API serving")
    expect(box(page, "Peak traffic (req/s), exact")).to_have_value("21")
    assert "users=200" in page.url
