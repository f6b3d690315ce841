import io
import re

import openpyxl
import psutil
import pytest
from playwright.sync_api import expect

from bench.compare.examples import EXAMPLES
from tests.browser.conftest import (
    LAPTOP,
    box,
    choose,
    enter,
    figures,
    go_to,
    headline,
    open_tab,
    picker,
    press,
    settle,
    upload,
)

pytestmark = pytest.mark.browser
OPENING = ["about 7.6 req/s", "3", "£369", "254 ms", "about 5.4 req/s", "4", "£491", "205 ms"]


def expect_the_first_screen(page):
    for part in (page.locator(".su-product"), picker(page, "Workload"), headline(page)):
        expect(part).to_be_in_viewport(ratio=1)
    expect(page.locator(".su-card").last).to_be_in_viewport(ratio=1)
    expect(page.locator(".js-plotly-plot").first).to_be_in_viewport(ratio=1)


def test_from_a_fresh_start_to_llama_against_mistral_for_a_chatbot(app, visit):
    page = visit(app.start(plain_streamlit=True).url, LAPTOP)
    connections = psutil.Process(app.process.pid).net_connections()
    assert [c.laddr.ip for c in connections if c.status == "LISTEN"] == ["127.0.0.1"]
    expect(headline(page)).to_have_text("Choose Mistral 7B.")
    expect(figures(page)).to_have_text(OPENING)
    expect(page.locator(".su-warning")).to_have_count(0)
    expect_the_first_screen(page)
    assert "`" not in page.get_by_test_id("stMain").inner_text()
    page.get_by_role("slider", name="Peak traffic (req/s)").press("ArrowRight")
    expect(figures(page).nth(2)).to_have_text("£491")

    open_tab(page, "Charts")
    expect(page.locator(".js-plotly-plot")).to_have_count(6)
    open_tab(page, "Recommendation")
    choose(page, "First model", "LLaMA 3 8B")
    choose(page, "Second model", "Mistral 7B")
    choose(page, "Workload", "Chatbot")
    expect(box(page, "Limit (ms)").first).to_have_value("1,000")  # the chatbot's own SLA
    expect(headline(page)).to_have_text("Too close to call.")
    cards = ["LLaMA 3 8B estimated · INT4 · RTX 3090", "Mistral 7B estimated"]
    expect(page.locator(".su-card")).to_contain_text(cards)
    page.get_by_test_id("stMain").evaluate("main => main.scrollTo(0, 0)")
    expect_the_first_screen(page)

    choose(page, "Percentile", "p90")
    enter(page, "Limit (ms)", "0,6 s")
    choose(page, "Second limit on", "No limit")
    expect(page.locator(".su-card").first).to_contain_text("600 ms TTFT limit")
    choose(page, "Workload", "RAG")
    expect(box(page, "Limit (ms)")).to_have_value("600")  # the user's, which no workload replaces
    assert page.url.startswith(f"{app.url}/?")

    choose(page, "Second model", "unheard-of")
    expect(page.locator(".su-reason")).to_contain_text(
        "There are no figures for unheard-of with RAG on RTX 3090."
    )
    field = picker(page, "Second model")
    field.fill("gemma 4")
    expect(page.get_by_role("option", name="Gemma 4 31B")).to_be_visible()
    page.get_by_role("option", name="Add: gemma 4").click()
    press(page, "Gemma 4 26B-A4B")
    expect(page.locator(".su-card").last).to_contain_text("Gemma 4 26B-A4B")


def test_the_articles_are_one_click_away_with_their_own_slas_and_traffic(app, visit):
    page = visit(app.start().url)
    page.get_by_text("Mistral vs Gemma").click()
    cards = page.locator(".su-card")
    for _ in range(2):
        expect(cards).to_contain_text(["55 ms", "31 ms"])
        expect(cards.first).to_contain_text(re.compile("article claims.*Sizeup's estimate", re.S))
        page.reload()
    page.get_by_text("DeepSeek vs Mistral").click()
    expect(cards).to_contain_text(["£108", "£186"])
    choose(page, "First model", "Qwen3 8B")
    expect(cards).to_contain_text(["estimated", "estimated"])
    expect(box(page, "Limit (ms)").first).to_have_value("500")


def test_a_model_that_is_picked_later_gets_as_many_of_the_users_cards_as_it_needs(app, visit):
    page = visit(app.start().url + "/?a=phi-4&b=qwen3-14b&gpu=RTX+3090&own_cards=2x+RTX+3090")
    choose(page, "Second model", "Gemma 4 31B")
    expect(page.locator(".su-card").nth(1)).to_contain_text("2 × RTX 3090")


def test_an_example_keeps_the_users_budget_and_can_be_undone(app, visit):
    page = visit(app.start().url + "/?a=phi-4&b=qwen3-14b&peak_rps=70&spares=2")
    expect(page.locator(".su-card").first).to_contain_text("phi-4")
    page.get_by_text("DeepSeek vs Mistral").click()
    expect(page.locator(".su-card")).to_contain_text(["DeepSeek 7B", "Mistral 7B"])
    expect(figures(page).nth(1)).to_have_text("5")  # 70 ÷ 24.4, and two spares
    page.get_by_text("H100 curves").click()
    settle(page)
    press(page, "Undo")
    expect(page.locator(".su-card")).to_contain_text(["phi-4", "Qwen3 14B"])
    expect(box(page, "Limit (ms)").first).to_have_value("500")
    for name, example in EXAMPLES.items():
        page.get_by_text(name, exact=True).click()
        expect(page).to_have_url(re.compile(f"a={example.a}&b={example.b}"))
        settle(page)
        expect(page.locator(".su-error")).to_have_count(0)
    expect(box(page, "Peak traffic (req/s), exact")).to_have_value("70")


def test_the_budget_works_from_a_typed_capacity_and_refuses_bad_values(app, visit, tmp_path):
    page = visit(app.start().url + "/budget?spares=many&peak_rps=50")
    expect(page.get_by_text("'many' is not a value for spares")).to_be_visible()
    choose(page, "Capacity comes from", "Figures that I type in")
    enter(page, "Capacity of Mistral 7B (req/s)", 10)
    expect(figures(page)).to_have_text(["10 req/s", "7", "£860", "£10,318"])
    for bad in (0, -5, 1e30, "", "1,2,3"):
        enter(page, "Peak traffic (req/s), exact", bad)
        expect(page.get_by_role("alert")).to_contain_text("Peak traffic")
        expect(figures(page).nth(2)).to_have_text("£860")
    enter(page, "RTX 3090: £ an hour, exact", "0,15")
    expect(box(page, "RTX 3090: £ an hour, exact")).to_have_value("0.15")
    expect(figures(page).nth(2)).to_have_text("£766")
    choose(page, "Traffic given as", "Requests a day")
    expect(figures(page).nth(2)).to_have_text("£766")  # the same traffic
    enter(page, "Requests a day, exact", 2_000_000_000)
    daily = box(page, "Requests a day, exact")
    expect(daily).to_have_value("2,000,000,000")
    assert daily.evaluate("box => box.scrollWidth <= box.clientWidth")

    profile = tmp_path / "day.csv"
    profile.write_text("Hour;Requests\n0;3.600\n1;72.000\n", encoding="utf-16")
    choose(page, "Traffic given as", "A profile or a log")
    upload(page, profile)
    expect(figures(page).nth(2)).to_have_text("£1,204")
    choose(page, "Currency", "USD")
    page.reload()
    expect(figures(page).nth(2)).to_have_text("$1,575")
    expect(box(page, "Electricity ($ a kWh)")).to_have_value("0.32685")
    box(page, "RTX 3090: $ a month, exact").fill("400")  # and no Enter
    press(page, "Download the budget")
    with page.expect_download() as download:
        page.get_by_role("button", name="Excel workbook").click()
    sheet = openpyxl.load_workbook(io.BytesIO(download.value.path().read_bytes()))["Budget"]
    assert {row[0]: row[1] for row in sheet.values}["Monthly rent of a server"] == 400
    page.keyboard.press("Escape")
    choose(page, "First model", "LLaMA 3 8B")  # which was never given a capacity
    expect(headline(page)).to_have_text("No budget yet.")


def test_the_shortlist_ranks_the_catalogue_and_ticks_lead_to_a_comparison(app, visit):
    page = visit(app.start().url + "/shortlist?shortlist_tab=On+your+GPU")
    rows = page.locator(".su-line")
    expect(rows).to_have_count(42, timeout=120_000)
    expect(rows.first).to_contain_text("estimated")
    expect(rows.last).to_contain_text("does not fit")
    capacity = rows.filter(has_text="Qwen3 8B, FP8").get_by_text("about").inner_text()
    page.get_by_text("Require a permissive licence").click()
    expect(rows.filter(has_text="Gemma 2 9B, INT4")).to_contain_text("no permissive licence")
    settle(page)
    for name in ("Qwen3 8B, FP8", "Mistral 7B, INT4"):
        page.locator("label").filter(has=page.get_by_label(name)).click()
        settle(page)
    page.reload()
    expect(page.get_by_text("Qwen3 8B FP8 and Mistral 7B INT4.")).to_be_visible()
    press(page, "Compare them")
    expect(figures(page).first).to_have_text(capacity)
    expect(figures(page).nth(6)).to_have_text("£369")
    page.go_back()
    expect(rows).to_have_count(42)

    open_tab(page, "Will it fit")
    expect(headline(page)).to_have_text("It fits.")
    go_to(page, "Library")
    choose(page, "Open a run", "cpu-smollm2-135m")
    expect(page.get_by_text("Distribution of TTFT")).to_be_visible()
