"""Starts the app on a given store, and reads the figures off its pages."""

import html
import re
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

import pytest

from benchmarks.app import App, Visitor


class Card(NamedTuple):
    name: str
    is_recommended: bool
    figures: dict[str, str]
    """By label, such as {"Servers": "6"}."""


class Page(NamedTuple):
    headline: str
    cards: list[Card]
    text: str

    @property
    def notes(self):
        """The lines of the first box of warnings."""
        box = re.search(r'su-note su-warning"[^>]*>(.*?)</p>', self.text, re.DOTALL)
        return box[1].splitlines() if box else []


@contextmanager
def serving(store):
    app = App(store.with_name("app.log"))
    with app:
        with pytest.MonkeyPatch.context() as patch:
            for name in ("VLLM", "PUBLIC_URL", "OPERATOR_TOKEN", "ALLOWED_HOSTS"):
                patch.delenv(f"SIZEUP_{name}", raising=False)
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            patch.setenv("SIZEUP_STORE", str(store))
            app.start()
        yield app


def read_page(app, path, **query):
    with Visitor(app.url, path, urlencode(query)) as visitor:
        text = html.unescape(visitor.text)
        assert not visitor.has_error, text
    cards = re.findall(r'<section class="su-card".*?</section>', text, re.DOTALL)
    return Page(re.search(r'su-headline">(.*?)<', text)[1], list(map(_read_card, cards)), text)


def _read_card(markup):
    figures = re.findall(r">([^<>]*)</dt>\s*<dd[^>]*>(.*?)</dd>", markup)
    return Card(re.search(r">(.*?)</h2>", markup)[1], "su-badge" in markup, dict(figures))
