"""Seeded random walks of edits, page switches, reloads and Back, against a model of the entries."""

import random
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import box, choose, enter, go_to, open_tab, picker, settle

pytestmark = [pytest.mark.browser, pytest.mark.slow]
KINDS = {"edit": 18, "page": 8, "tab": 8, "back": 6, "reload": 2}
TABS = {
    "Compare": ["Recommendation", "Set-up", "What if", "Share"],
    "Budget": ["Ways to pay", "Batch"],
    "Shortlist": ["On your GPU", "Every stored set-up", "Will it fit"],
    "Library": ["Runs"],
}


class Field(NamedTuple):
    label: str
    places: tuple[str, ...]
    """The pages and tabs that show it."""
    values: tuple[str, ...]
    """It starts at the first."""
    is_picked: bool = False


ASKING = ("Compare", "Budget", "Shortlist")
FIELDS = [
    Field("First model", ASKING[:2], ("Mistral 7B", "LLaMA 3 8B", "Qwen3 8B"), True),
    Field("GPU", ASKING, ("RTX 3090", "RTX 4090"), True),
    Field("Percentile", (*ASKING, "Library"), ("p99", "p95"), True),
    Field("Limit (ms)", ASKING, ("300", "450", "2,000")),
    Field("Peak traffic (req/s), exact", (*ASKING[:2], "Every stored set-up"), ("15", "7", "0.15")),
    Field("Spare servers, exact", ("Budget",), ("0", "1", "3")),
    Field("Host power (W)", ("Ways to pay",), ("100", "65")),
    Field("Servers that you have", ("Batch",), ("", "2", "61")),
    Field("Time for each model", ("Set-up",), ("10 min", "30 min"), True),
    Field("Prompt tokens", ("What if",), ("", "512")),
    Field("Title", ("Share",), ("", "Q3 & Q4 = 100%", "*ours*")),
    Field("Note for readers", ("Share",), ("", "Ünïcode, and $5")),
    Field("Rank by", ("Every stored set-up",), ("Cost", "Capacity"), True),
    Field("Context length", ("Will it fit",), ("", "2,048")),
    Field("Search", ("Runs",), ("", "llama", "gemma int4")),
]
REMARKS = ("Title", "Note for readers")


class Entered(NamedTuple):
    page: str
    tabs: dict[str, str]
    values: dict[str, str]
    remarks_for: tuple[str, str] | None = None

    @property
    def decision(self):
        return self.values["First model"], self.values["GPU"]

    def fields(self):
        return [x for x in FIELDS if {self.page, self.tabs[self.page]} & set(x.places)]

    def shown(self, label):
        """A title and a note show only beside the decision that they were written for."""
        return "" if label in REMARKS and self.remarks_for != self.decision else self.values[label]

    def edited(self, label, value):
        if label not in REMARKS:
            return self._replace(values=self.values | {label: value})
        values = self.values | {remark: self.shown(remark) for remark in REMARKS} | {label: value}
        return self._replace(values=values, remarks_for=self.decision)


def step(page, history, kind, chance):
    """Does one thing, and tells what."""
    now = history[-1]
    other_tabs = [tab for tab in TABS[now.page] if tab != now.tabs[now.page]]
    if kind == "back" and history[1:]:
        history.pop()
        page.go_back()
        return "Back"
    if kind == "reload":
        page.reload()
        return "reload"
    if kind == "tab" and other_tabs:
        open_tab(page, tab := chance.choice(other_tabs))
        history.append(now._replace(tabs=now.tabs | {now.page: tab}))
        return tab
    if kind == "page":
        go_to(page, name := chance.choice([name for name in TABS if name != now.page]))
        history.append(now._replace(page=name))
        return name
    fields = now.fields()
    field = chance.choices(fields, [1 / len(x.places) ** 2 for x in fields])[0]
    value = chance.choice([x for x in field.values if x != now.shown(field.label)])
    (choose if field.is_picked else enter)(page, field.label, value)
    history.append(now.edited(field.label, value))
    return f"{field.label} = {value!r}"


@pytest.mark.parametrize("seed", [1, 2])
def test_nothing_that_was_entered_is_lost_or_stale(seed, app, visit):
    page = visit(app.start().url + "/?sla=ttft:p99<=300ms&shortlist_tab=Every+stored+set-up")
    opening = {name: tabs[0] for name, tabs in TABS.items()}
    history = [Entered("Compare", opening, {field.label: field.values[0] for field in FIELDS})]
    chance, done = random.Random(seed), []
    for kind in chance.sample(list(KINDS), sum(KINDS.values()), counts=KINDS.values()):
        done.append(step(page, history, kind, chance))
        now = history[-1]
        expect(page.locator(f".st-key-here-{now.page}"), str(done)).to_be_visible()
        if done[-1] in ("Back", "reload"):
            settle(page)
        for field in now.fields():
            found = picker(page, field.label) if field.is_picked else box(page, field.label)
            expect(found, f"{field.label} after {done}").to_have_value(now.shown(field.label))
        expect(page.locator(".su-error"), str(done)).to_have_count(0)
