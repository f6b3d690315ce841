from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from tests.browser.conftest import box, choose, enter, picker

pytestmark = pytest.mark.browser


def test_the_winner_is_offered_first_with_the_budgets_servers(app, visit, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    page = visit(f"{app.start().url}/?a=api-1-gemma-2-9b&b=api-1-mistral-7b&peak_rps=50&tab=Deploy")
    expect(picker(page, "Candidate")).to_have_value("Mistral 7B")
    expect(box(page, "Servers")).to_have_attribute("placeholder", "3, from the budget")
    expect(page.get_by_text("should be about 32,768 tokens")).to_be_visible()
    expect(page.locator("code", has_text="least_conn")).to_be_visible()
    expect(page.locator("code", has_text="--api-key-env VLLM_API_KEY")).to_be_visible()
    choose(page, "Reachable from", "Other machines, with a key")
    enter(page, "Context length", 16384)
    choose(page, "Format", "Docker Compose")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    services = yaml.safe_load(Path(download.value.path()).read_text())["services"]
    assert services.pop("nginx")["ports"] == ["0.0.0.0:8000:8000"]
    assert ["16384" in service["command"] for service in services.values()] == [True] * 3
    choose(page, "Candidate", "Gemma 2 9B")
    expect(page.get_by_text("Gemma 2 9B has a context of 8,192 tokens")).to_be_visible()
