"""“My server” on the Compare page, and the other pages with an observed run."""

from contextlib import ExitStack

import pytest

from bench.service import runs
from bench.service.library import Library
from bench.ui import my_server, tabs
from tests.observed import busy_page, growing_run, metrics_server
from tests.page_tester import PageTester


@pytest.fixture
def run():
    runs.add(Library(), [growing_run()])
    return growing_run()


def test_the_form_watches_a_server_and_keeps_its_address_private(monkeypatch):
    monkeypatch.setitem(my_server.SECONDS, 3, "3 seconds")
    page = PageTester(monkeypatch, peak_rps="5000").press("My server")
    assert "Give the address" in page.press("Read the metrics").text
    page.app.radio[0].set_value(my_server.WATCH)
    with ExitStack() as stack:
        server = stack.enter_context(metrics_server(busy_page(), "Bearer the-token"))
        page.run().widget("Each server's address").set_value(server.url)
        page.widget("Watch for").set_value(3)
        assert "refused access" in page.press("Read the metrics").text
        page.widget("Token, or USER:PASSWORD").set_value("the-token")
        page.press("Read the metrics")
    assert "Your replica meets the SLA" in page.text
    assert page.workspace.draft.assumptions.peak == pytest.approx(60, rel=0.25)
    address = str(page.workspace.query())
    assert not any(private in address for private in (str(server.server_port), "the-token"))


def test_the_page_agrees_with_the_command_and_survives_a_reload(monkeypatch, cli, run):
    verdict = cli("compare", run.id, "--json").json["verdict"]
    page = PageTester(monkeypatch, a=run.id)
    reloaded = PageTester(monkeypatch, **page.workspace.query())
    for sentence in verdict.split(". "):
        assert sentence in page.text
        assert sentence in reloaded.text


def test_another_peak_keeps_the_observed_growth(monkeypatch, run):
    page = PageTester(monkeypatch, a=run.id).set("Or your own peak (req/s)", "40")
    for assumptions in (
        x.workspace.draft.assumptions
        for x in (page, PageTester(monkeypatch, **page.workspace.query()))
    ):
        assert (assumptions.peak, assumptions.growth_pct) == (40, pytest.approx(18.6, abs=1))
    assert "but probably cannot carry a peak of 40 requests a second" in page.text


def test_its_traffic_leaves_with_it(monkeypatch, run):
    page = PageTester(monkeypatch, a=run.id)
    assumptions = page.set("Workload", "RAG").workspace.draft.assumptions
    assert (assumptions.traffic_by, assumptions.growth_pct) == ("peak", 0)


def test_a_cheaper_set_up_opens_beside_it(monkeypatch, run):
    page = PageTester(monkeypatch, a=run.id, price_a="900").press("Compare them")
    observed, *rivals = page.workspace.evidence()
    assert (observed.id, bool(rivals)) == (run.id, True)
    assert "estimated from your servers' own metrics" in page.text


@pytest.mark.parametrize("is_observed", [True, False])
def test_every_page_and_tab_takes_one_candidate(monkeypatch, run, is_observed):
    alone = {"a": run.id} if is_observed else {"a": "mistral-7b", "b": "none"}
    on_compare = (tabs.CHARTS, tabs.SET_UP, tabs.WHAT_IF, tabs.TUNE, tabs.DEPLOY, tabs.SHARE)
    places = [("compare", {tabs.COMPARE_PARAMETER: tab.key}) for tab in on_compare]
    places += [("budget", {tabs.BUDGET_PARAMETER: tab.key}) for tab in (tabs.DETAILS, tabs.SHARE)]
    places += [("budget", {"capacity_from": "typed"}), ("library", {})]
    for name, query in places:
        assert len(PageTester(monkeypatch, name, **alone, **query).workspace.selection.specs) == 1


def test_shortlist_plans_for_the_observed_traffic(monkeypatch, run):
    page = PageTester(monkeypatch, "shortlist", a=run.id, api_spend="9000")
    assert all(words in page.text for words in ("It grew 18% a month", "Self-host"))


def test_any_second_model_can_be_taken_out(monkeypatch):
    page = PageTester(monkeypatch).set("Second model", "No second model")
    assert ("Mistral 7B needs 3 servers" in page.text, "Recommended" in page.text) == (True, False)
    assert page.workspace.query()["b"] == "none"
