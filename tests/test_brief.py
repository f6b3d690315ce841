"""The brief that links and reports open with says what to approve, in the user's own terms."""

import openpyxl
import pytest

import sizeup
from tests.page_tester import PageTester

PAIR = ("qwen2.5-7b", "gemma-2-9b")


def brief_of(*names, **options):
    return sizeup.open().compare(*names or PAIR, **options).snapshot.report.brief


def figures(brief):
    return {figure.label: figure.value for figure in brief.figures}


def test_the_month_stands_beside_the_first_year_with_growth():
    result = sizeup.open().compare(*PAIR, requests_per_day=2_000_000, price=100, growth_pct=9)
    brief, year = result.snapshot.report.brief, result.to_dict()["a"]["yearly_cost"]
    assert year > 12 * 800
    assert figures(brief) == {"Cash now": "£0", "This month": "£800", "First year": f"£{year:,.0f}"}
    assert brief.ask.startswith(
        f"Approve £{year:,.0f} for the first year. It starts as £800 a month"
    )
    assert "the month could be £600 to £900" in brief.confidence
    assert brief.alternative.startswith("Gemma 2 9B would cost £1,100 a month, or £")
    assert len(brief.assumptions) == 3
    assert "2,000,000 requests a day" in brief.assumptions[0]
    assert "2,000,000 requests a day" in result.snapshot.report.context


def test_owning_gives_the_purchase_first_and_keeps_cash_and_write_off_apart():
    result = sizeup.open().compare(*PAIR, peak_rps=20, purchase=2250)
    brief, own = result.snapshot.report.brief, result.to_dict()["a"]
    assert (own["upfront_cost"], own["monthly_cost"] - own["monthly_cash"]) == (
        9000,
        pytest.approx(250),
    )
    assert brief.ask.startswith("Approve £9,000 to buy 4 servers")
    assert figures(brief) == {
        "Cash now": "£9,000",
        "Each month": f"£{own['monthly_cash']:,.0f}",
        "First year": f"£{9000 + 12 * own['monthly_cash']:,.0f}",
    }
    assert "depreciation adds £250" in brief.figures[1].note
    assert result.verdict.reason.startswith("It costs about £9,000 to buy")
    assert "Ways to pay, a month" in [section.title for section in result.snapshot.report.sections]


@pytest.mark.parametrize(
    ("names", "options", "ask"),
    [
        (PAIR, {}, "no traffic was given"),
        (PAIR, {"peak_rps": 5, "sla": "ttft:p99<=1ms"}, "nothing to approve"),
        (("mistral-7b", "llama-3.1-8b"), {"peak_rps": 20}, "To go ahead with Mistral 7B"),
        (PAIR, {"peak_rps": 20, "pay": "own"}, "which figure or price is missing"),
        (PAIR, {"peak_rps": 200, "own_cards": "3090"}, "To carry the traffic"),
        (("qwen2.5-7b", "api:openai/gpt-4o-mini"), {"peak_rps": 0.01}, "Do not approve"),
    ],
)
def test_money_is_asked_for_only_as_firmly_as_the_verdict_allows(names, options, ask):
    assert ask in brief_of(*names, **options).ask


def test_a_batch_from_the_page_has_no_traffic_and_leads_with_its_hours_and_cost(
    monkeypatch, tmp_path
):
    asked = {"workload": "batch-summarisation", "batch_requests": "100000", "budget_tab": "Share"}
    PageTester(monkeypatch, "budget", **asked).press("Make a link")
    store = sizeup.open()
    link = store.link(store.links()[0].id)
    report = link.snapshot.report
    assert link.to_dict()["peak_rps"] is None
    assert list(figures(report.brief)) == ["The batch", "It takes about", "Deadline"]
    assert report.brief.assumptions[0] == "The batch is 100,000 requests, due in 8 hours."
    assert "a second" not in report.context
    link.export(tmp_path / "batch.xlsx")
    book = openpyxl.load_workbook(tmp_path / "batch.xlsx", data_only=True)
    sheet = {row[0]: row[1] for row in book["Budget"].values}
    assert figures(report.brief)["The batch"] == f"£{sheet['The same, rented by the hour']:.2f}"


def test_a_batch_that_misses_its_deadline_is_not_put_up_for_approval():
    brief = brief_of(workload="batch-summarisation", batch_requests=1e6, batch_servers=1)
    assert brief.ask.startswith("Do not approve this yet")
    assert brief.figures[-1].note == "missed"


@pytest.mark.parametrize("rival", [{}, {"capacity_b": "4"}], ids=["alone", "with a rival"])
def test_a_typed_capacity_is_shared_and_marked_as_typed(monkeypatch, tmp_path, rival):
    typed = {"capacity_from": "typed", "capacity_a": "10", "input_tokens": "700", **rival}
    PageTester(monkeypatch, "budget", peak_rps="50", budget_tab="Share", **typed).press(
        "Make a link"
    )
    store = sizeup.open()
    (shared,) = store.links()
    assert [each.servers for each in store.link(shared.id).candidates] == [7, 16][: 1 + len(rival)]
    page = PageTester(monkeypatch, "report", link=shared.id)
    assert "A server's capacity was typed in" in page.text
    assert "700 tokens in. That was typed in, and not measured." in page.text
    assert "Approve £123 a month" in page.set("Peak traffic (req/s), exact", "1").text
    for suffix in ("xlsx", "csv", "md"):
        store.link(shared.id).export(tmp_path / f"typed.{suffix}")
    sheet = {
        row[0]: row[1] for row in openpyxl.load_workbook(tmp_path / "typed.xlsx")["Budget"].values
    }
    assert (
        sheet["As exported, that capacity was"]
        == sheet["As exported, those lengths were"]
        == "typed in"
    )


@pytest.mark.parametrize(
    ("options", "rate"),
    [
        ({}, "£1 = $1.3074 (23 November 2026)"),
        ({"usd_per_gbp": 1.5}, "£1 = $1.50 (an assumed rate)"),
        ({"currency": "USD"}, None),
    ],
)
def test_an_exchange_rate_is_dated_and_shown_only_when_it_is_used(tmp_path, options, rate):
    sizeup.open().compare(*PAIR, peak_rps=20, **options).export(tmp_path / "report.md")
    text = (tmp_path / "report.md").read_text().replace("\\", "")
    assert rate in text if rate else "£" not in text
