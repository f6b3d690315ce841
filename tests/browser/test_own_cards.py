import pytest
from playwright.sync_api import expect

from tests.browser.conftest import choose, headline, picker, press, settle

pytestmark = pytest.mark.browser


def test_two_own_cards_are_compared_as_replicas_and_as_one_server(app, visit):
    page = visit(
        f"{app.start().url}/?a=Qwen3+8B&b=Mistral+7B&workload=chatbot&peak_rps=0.5&sla=none"
    )
    press(page, "My own cards")
    choose(page, "Cards that you own", "2 × RTX 3090")
    press(page, "Qwen3 8B")
    for _ in range(2):
        expect(headline(page)).to_contain_text("Too close to call")
        expect(page.get_by_text("Your 2 × RTX 3090 should carry your peak")).to_be_visible()
        expect(page.get_by_text("as 2 servers of 1 card each", exact=True)).to_be_visible()
        expect(page.get_by_text("as one server of 2 cards", exact=True)).to_be_visible()
        page.reload()
        settle(page)


def test_hardware_is_typed_with_its_count_and_memory(app, visit):
    page = visit(f"{app.start().url}/?a=Qwen3+8B&b=Mistral+7B&workload=chatbot")
    choose(page, "GPU", "RTX 4090 48GB x2")
    expect(picker(page, "GPU")).to_have_value("2 × RTX 4090 48GB")
    expect(page.get_by_text("2 × RTX 4090 48GB: £ a month").first).to_be_visible()
    choose(page, "GPU", "Voodoo 2")
    expect(page.get_by_text("Describe it by its figures")).to_be_visible()
