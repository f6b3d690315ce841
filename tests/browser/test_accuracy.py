import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from bench.core import catalogue
from bench.core.setups import Setup
from bench.store import runs
from tests.browser.conftest import box, choose, enter, headline, open_tab, press, upload
from tests.chat_server import ChatServer, number_in, rightly, says
from tests.helpers import on_workload, searched

pytestmark = pytest.mark.browser
MARKUP = "![](http://127.0.0.1:9/x.png) <b>$x$</b>"


def served(name, slots, server):
    setup = Setup(gpu="RTX 3090", endpoint=server.url, served_name=name)
    run = on_workload(searched(slots), catalogue.workloads()["api"])
    return replace(run, id=f"{name}-run", model=name, setup=setup)


def wrongly(body):
    return says(f"{'even' if number_in(body) % 2 else 'odd'}\n\n{MARKUP}")


@pytest.fixture
def servers(db):
    """The quick one gets every fifth ticket wrong."""
    careful = ChatServer()
    quick = ChatServer(lambda body: rightly(body) if number_in(body) % 5 else wrongly(body))
    runs.merge_runs(db, [served("careful", 8, careful), served("quick", 16, quick)])
    yield careful, quick
    careful.stop()
    quick.stop()


def test_from_an_uploaded_csv_to_a_verdict_with_the_cost_of_a_correct_answer(
    app, visit, servers, tmp_path
):
    rows = "".join(f"{n},ticket {n},{'odd' if n % 2 else 'even'}\n" for n in range(1, 201))
    (tmp_path / "tickets.csv").write_text(f"id,text,label\n{rows}")
    page = visit(f"{app.start().url}/?a=careful-run&b=quick-run&peak_rps=50")
    expect(headline(page)).to_contain_text("Choose quick")
    press(page, "Score the answers")
    upload(page, tmp_path / "tickets.csv")
    expect(page.get_by_text("tickets.csv has 200 items.")).to_be_visible()
    box(page, "Instruction").fill("Say which kind it is.")
    box(page, "Instruction").press("Control+Enter")
    expect(page.get_by_test_id("stCode")).to_contain_text("Say which kind it is.\\n\\nticket 1")
    page.get_by_role("button", name="Evaluate both", exact=True).dblclick(delay=60)
    expect(headline(page)).to_contain_text("less accurate than careful by 20.0 points")

    open_tab(page, "Accuracy")
    enter(page, "Minimum accuracy (%)", 90)
    page.reload()
    expect(headline(page)).to_contain_text("Choose careful")
    expect(page.locator(".su-card").first).to_contain_text("1,000 correct")
    expect(page.locator(".su-answered").first).to_contain_text(MARKUP)
    page.get_by_test_id("stNumberInputStepUp").click()
    expect(page.locator(".su-answered").last).to_contain_text("ticket 200")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download all 40 as CSV").click()
    assert download.value.path().read_text().count(MARKUP) == 40

    page.get_by_text("Task: tickets.csv").click()
    choose(page, "Scorer", "exact")
    expect(page.locator(".su-card").nth(1)).to_contain_text("80")
    assert [len(server.bodies) for server in servers] == [200, 200]

    expect(box(page, "Instruction")).to_be_visible()

    open_tab(page, "Share")
    press(page, "Make a link")
    reader = visit(page.get_by_test_id("stCode").last.inner_text())
    expect(headline(reader)).to_contain_text("Choose careful")
    expect(reader.locator(".su-card").first).to_contain_text("1,000 correct")
    assert "ticket 5" not in reader.content()


def test_a_hosted_api_asks_for_its_providers_address(app, visit):
    page = visit(f"{app.start().url}/?a=mistral-7b&b=api:openai/gpt-4o-mini&task=classification")
    enter(page, "To evaluate openai/gpt-4o-mini, its provider's base URL", "http://127.0.0.1:9/v1")
    expect(page.get_by_text("is not the provider's own address")).to_be_visible()
