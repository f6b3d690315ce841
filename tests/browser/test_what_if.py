import json
import re

import pytest
from playwright.sync_api import expect

from benchmarks.harness import sizeup
from tests.browser.conftest import choose, enter, figures, go_to, headline, open_tab, press, upload
from tests.helpers import MISTRAL

pytestmark = pytest.mark.browser


def test_will_it_fit_leads_to_a_rough_estimate_and_keeps_a_config(app, visit, tmp_path):
    page = visit(app.start().url + "/fit")
    expect(headline(page)).to_have_text("It fits.")
    expect(figures(page).first).to_have_text("3.88 GiB")
    choose(page, "Model", "phi-4")
    choose(page, "Precision", "16-bit")
    expect(headline(page)).to_have_text("It does not fit.")
    choose(page, "Precision", "INT4")
    press(page, "Add it to the comparison")
    expect(page.locator(".su-card").nth(2)).to_contain_text("phi-4 estimated")
    go_to(page, "Budget")
    expect(page.locator(".su-card").nth(2)).to_contain_text("phi-4 estimated")

    page.goto(page.url.replace("/budget", "/fit"))
    page.get_by_text("A config.json or a card of your own").click()
    (tmp_path / "config.json").write_text(json.dumps(MISTRAL | {"num_local_experts": 8}))
    upload(page, tmp_path / "config.json")
    expect(page.locator(".su-error")).to_contain_text("it has experts")
    page.reload()
    expect(page.locator(".su-error")).to_contain_text("it has experts")


def test_longer_prompts_show_as_a_loss_and_the_prediction_overrules_a_typed_capacity(app, visit):
    page = visit(app.start().url + "/?capacity_from=typed&capacity_a=99")
    page.get_by_text("H100 curves").click()
    expect(figures(page).first).to_have_text("13.3 req/s")
    go_to(page, "Budget")
    choose(page, "Capacity comes from", "Figures that I type in")
    enter(page, "Capacity of LLaMA 3 8B (req/s)", 99)
    go_to(page, "Compare")
    open_tab(page, "What if")
    expect(page.get_by_text("Change any of these")).to_be_visible()
    enter(page, "Prompt tokens", 512)
    expect(page.get_by_role("row", name="Capacity")).to_contain_text("13.3 req/s → 6.9 req/s")
    press(page, "Use these predictions")
    go_to(page, "Budget")
    expect(figures(page).first).to_have_text("about 6.9 req/s")


def test_settings_are_folded_away_and_change_what_if_and_the_shortlist(app, visit):
    page = visit(app.start().url + "/?a=mistral-7b&b=gpt-oss-20b&thinking_tokens_b=300")
    open_tab(page, "What if")
    expect(page.get_by_label("Maximum sequences", exact=True)).to_be_hidden()
    page.get_by_text("Engine settings, and more about the requests").click()
    enter(page, "Maximum sequences", 2)
    expect(page.get_by_role("row", name="Capacity")).to_contain_text("→")
    go_to(page, "Shortlist")
    open_tab(page, "On your GPU")
    expect(page.get_by_text("estimated, with 300 thinking tokens").first).to_be_visible()
    expect(page.get_by_text("overhead and one request")).to_be_visible()
    page.get_by_text("Engine settings and workload").click()
    choose(page, "Precision", "FP8")
    expect(page.locator(".su-line").filter(has_text=", INT4")).to_have_count(0)
    page.reload()
    expect(page.get_by_text("Settings: FP8")).to_be_visible()


def test_a_what_if_is_predicted_then_measured_and_its_error_shown(
    app, visit, store, ruler, tmp_path
):
    step = ("--workload", "short", "--rate", 20, "--requests", 30)
    a, b = (
        sizeup(store, "measure", "ruler", "--endpoint", ruler("--tpot-ms", 20), *step)[1]["id"]
        for _ in range(2)
    )
    page = visit(f"{app.start().url}/?a={a}&b={b}")
    open_tab(page, "What if")
    enter(page, "Answer tokens", 16)
    expect(page.locator(".su-reason").last).to_contain_text("estimates")
    expect(page.get_by_text(re.compile("ruler at .* 16 in, 16 out")).first).to_be_visible()

    trace = tmp_path / "trace.csv"
    trace.write_text(
        "timestamp,input tokens,output tokens\n" + "".join(f"{n / 10},20,8\n" for n in range(20))
    )
    choose(page, "Requests arrive", "As in my trace")
    upload(page, trace)
    go_to(page, "Budget")
    go_to(page, "Compare")
    expect(page.get_by_text("The load, replayed")).to_be_visible()
    page.get_by_role("button", name="Measure this point").first.click()
    expect(page.get_by_text("Predictions that were then measured")).to_be_visible()
    expect(page.get_by_text(re.compile(r"%, (in|out)side the band")).first).to_be_visible()


def test_agent_sessions_rule_out_a_short_context_and_what_if_changes_the_think_time(app, visit):
    page = visit(app.start().url + "/?a=mistral-7b&b=gemma-2-9b")
    choose(page, "Workload", "Agent")
    enter(page, "Users at once, exact", 200)
    expect(headline(page)).to_have_text("Choose Mistral 7B.")
    expect(page.locator(".su-card").nth(1)).to_contain_text("context too short")
    open_tab(page, "What if")
    enter(page, "Think time (s)", 2)
    row = page.get_by_role("row", name="Capacity").first
    expect(row).to_contain_text(re.compile(r"\d+ users → \d+ users"))
    before, after = map(int, re.findall(r"(\d+) users", row.inner_text()))
    assert after < before
