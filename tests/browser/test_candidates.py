import pytest
from playwright.sync_api import expect

from tests.browser.conftest import choose, enter, go_to, press, settle

pytestmark = pytest.mark.browser


def test_a_score_stays_with_its_model(app, visit):
    page = visit(app.start().url + "/?priority=quality")
    page.get_by_text("Priorities", exact=True).click()
    enter(page, "Your score for Mistral 7B, int4", 70)
    enter(page, "Your score for Gemma 2 9B, int4", 82)
    expect(page.locator(".su-reason")).to_contain_text("you score it 82 against 70")
    choose(page, "Second model", "LLaMA 3 8B")
    expect(page.locator(".su-reason")).to_contain_text("enter your own score for LLaMA 3 8B.")
    choose(page, "Second model", "Gemma 2 9B")
    page.reload()
    expect(page.locator(".su-reason")).to_contain_text("you score it 82 against 70")


def test_candidates_are_added_and_taken_out_and_outlast_a_reload(app, visit):
    page = visit(app.start().url)
    press(page, "Add a model")
    choose(page, "Another model", "LLaMA 3 8B")
    press(page, "Add a model")
    choose(page, "Or a hosted API, at its list price", "openai/gpt-4o-mini")
    page.reload()
    cards = page.locator(".su-card")
    expect(cards).to_have_count(4)
    expect(cards.last).to_contain_text("openai/gpt-4o-mini")
    page.get_by_role("button", name="✕").first.click()
    expect(cards).to_have_count(3)
    expect(cards.first).to_contain_text("Gemma 2 9B")
    page.go_back()
    expect(cards).to_have_count(4)


def test_the_leaderboards_prices_go_on_to_the_comparison(app, visit):
    page = visit(app.start().url + "/leaderboard")
    choose(page, "Workload", "ShareGPT")
    enter(page, "H100 PCIe: £ a month, exact", 2000)
    enter(page, "RTX 4090: £ a month, exact", 200)
    page.get_by_role("button", name="Compare the top 2").click()
    settle(page)
    expect(page.locator(".su-glossary").first).to_contain_text("£200")
    expect(page.get_by_label("RTX 4090: £ a month, exact")).to_have_value("200")
    go_to(page, "Budget")
    expect(page.get_by_label("RTX 4090: £ a month, exact")).to_have_value("200")


def test_the_leaderboards_top_two_keep_their_bills_in_the_comparison(app, visit):
    page = visit(app.start().url + "/leaderboard")
    expect(page.locator("tbody tr").nth(1)).to_contain_text("£369 (£369 to £491)")
    page.get_by_role("button", name="Compare the top 2").click()
    expect(page.locator(".su-card")).to_contain_text(["Mistral 7B", "DeepSeek 7B"])
    expect(page.locator(".su-card")).to_contain_text(["£369", "£369"])


def test_a_model_meets_itself_thinking_and_not(app, visit):
    page = visit(app.start().url + "/?a=qwen3-8b&b=qwen3-8b")
    page.get_by_role("tab", name="Set-up").click()
    settle(page)
    enter(page, "Thinking tokens for Qwen3 8B", 384)
    choose(page, "Thinking for Qwen3 8B", "Off", index=1)
    page.reload()
    cards = page.locator(".su-card")
    expect(cards).to_contain_text(["Qwen3 8B (thinking on)", "Qwen3 8B (thinking off)"])
    expect(cards.first).to_contain_text("384 thinking tokens")
