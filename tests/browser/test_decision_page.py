"""The plan on one screen, the brief on a phone, and the report on paper."""

import io
import re

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

import sizeup
from tests.browser.conftest import LAPTOP, enter, headline, press

pytestmark = pytest.mark.browser
PHONE_WITH_ITS_BARS = {"width": 390, "height": 664}
EIGHT = (
    *("qwen2.5-7b", "gemma-2-9b", "mistral-7b", "qwen3-8b", "qwen3-14b", "phi-4", "llama-3.1-8b"),
    "api:openai/gpt-4o",
)


def bottom_of(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"]


def test_a_plan_takes_one_screen_and_its_link_opens_on_a_brief_that_fits_a_phone(app, visit):
    page = visit(app.start().url + "/shortlist?workload=rag&growth_pct=5", LAPTOP)
    enter(page, "Requests a day", "400,000")
    enter(page, "Your API bill (£ a month)", "$4,000")
    expect(headline(page)).to_contain_text("Self-host Qwen2.5 7B on 5 rented RTX 4090 servers")
    expect(page.locator(".su-reason").first).to_contain_text("about $1,241 a month, against $4,000")
    assert bottom_of(page.locator(".su-cards")) < LAPTOP["height"]
    assert bottom_of(page.locator(".js-plotly-plot")) < LAPTOP["height"]

    page.get_by_text("Change the prices").click()
    enter(page, "RTX 4090: $ to buy", 2500)
    expect(headline(page)).to_contain_text("servers that you buy")
    press(page, "Share")
    press(page, "Make a link")
    phone = visit(page.get_by_test_id("stCode").inner_text(), PHONE_WITH_ITS_BARS)
    expect(phone.locator(".su-amount").first).to_have_text("$12,500")
    expect(phone).to_have_title("Should we self-host?")
    assert bottom_of(phone.locator(".su-brief")) < PHONE_WITH_ITS_BARS["height"]
    expect(phone.locator(".su-card").first).to_be_hidden()
    phone.get_by_text("Engineering detail").click()
    expect(phone.locator(".js-plotly-plot").first).to_be_visible()

    page.keyboard.press("Escape")
    press(page, "Open in Compare")
    expect(page.locator(".su-card").first).to_contain_text("$12,500")
    expect(page.get_by_role("button", name=re.compile("^Benchmark"))).to_be_visible()


def words_of(text):
    return "".join(text.split()).replace("ﬁ", "fi").replace("ﬀ", "ff").replace("ﬂ", "fl")


def test_eight_candidates_print_with_every_figure(visit, tmp_path):
    result = sizeup.open().compare(*EIGHT, peak_rps=20, purchase=900, growth_pct=5)
    result.export(tmp_path / "report.html")
    page = visit((tmp_path / "report.html").as_uri(), offline=True)
    pages = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages
    first, *rest = (words_of(each.extract_text()) for each in pages)
    report, printed = result.snapshot.report, "".join(rest)

    assert words_of(report.brief.ask) in first
    assert words_of(report.brief.assumptions[-1]) in first
    assert "Engineeringdetail" not in first
    for card in report.cards:
        for figure in card.figures:
            assert words_of(figure.value) in printed
    tables = [section.table for section in report.sections if section.table]
    assert len(tables) >= 5
    for table in tables:
        for row in table.rows:  # whole and in order, so that no column can be missing
            assert words_of("".join(row[1:])) in printed
    # A cell that is past the margin would still be in the file's text.
    page.set_viewport_size({"width": 688, "height": 1000})
    page.get_by_text("Engineering detail").click()
    page.emulate_media(media="print")
    assert page.locator("table").evaluate_all("all => all.every(x => x.scrollWidth <= 688)")
