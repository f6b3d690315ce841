"""The Compare page settles unread answers in one click, and follows a fall-back to free text."""

import pytest
from playwright.sync_api import expect

from bench.store import runs
from tests.browser.conftest import box, enter, headline, open_tab, press, upload
from tests.browser.test_accuracy import served
from tests.chat_server import ChatServer, holding_to_the_schema, number_in, rightly, says

pytestmark = pytest.mark.browser
STRUCTURED = holding_to_the_schema(rightly)


def chatty(body):
    if "response_format" in body:
        return STRUCTURED(body)
    return rightly(body) if number_in(body) % 3 else says("What a good question!")


@pytest.fixture
def servers(db):
    careful, quick = ChatServer(STRUCTURED), ChatServer(chatty)
    runs.merge_runs(db, [served("careful", 8, careful), served("quick", 16, quick)])
    yield careful, quick
    careful.stop()
    quick.stop()


@pytest.fixture
def page(app, visit, servers, tmp_path):
    rows = "".join(f"ticket {n},{'odd' if n % 2 else 'even'}\n" for n in range(1, 91))
    (tmp_path / "tickets.csv").write_text(f"text,label\n{rows}")
    page = visit(f"{app.start().url}/?a=careful-run&b=quick-run&peak_rps=50")
    press(page, "Score the answers")
    upload(page, tmp_path / "tickets.csv")
    expect(page.get_by_test_id("stCode")).to_contain_text("response_format")
    return page


def test_one_click_settles_a_verdict_that_hangs_on_unreadable_answers(page, servers):
    box(page, "Instruction").fill("Say which kind it is.")
    box(page, "Instruction").press("Control+Enter")
    expect(page.get_by_test_id("stCode")).not_to_contain_text("response_format")
    press(page, "Evaluate both")
    expect(page.get_by_text("cannot tell which is more accurate")).to_be_visible()
    open_tab(page, "Accuracy")
    enter(page, "Minimum accuracy (%)", 90)
    expect(headline(page)).to_contain_text("Not enough evidence")
    press(page, "Ask again with structured output")
    expect(headline(page)).to_contain_text("Choose quick.")

    servers[1].reply = holding_to_the_schema(lambda body: says("odd"))
    press(page, "Ask the endpoints again")
    expect(headline(page)).to_contain_text("Choose careful")


def test_the_page_follows_when_a_server_ignores_structured_output(page, servers):
    servers[1].reply = rightly
    press(page, "Evaluate both")
    expect(page.get_by_text("its server ignores structured output").first).to_be_visible()
    page.reload()
    expect(page.get_by_text("gets 100.0%")).to_be_visible()
