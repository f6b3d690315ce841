"""Runs the app's pages in this process, so that a test can use their widgets without a browser."""

import html
import re

from streamlit.testing.v1 import AppTest

from bench.core.paths import ROOT


class PageTester:
    """One operator's session on one page. Each action reruns the page, as in a browser."""

    def __init__(self, monkeypatch, page="compare", **query):
        monkeypatch.setattr("bench.ui.server.is_operator", lambda: True)
        monkeypatch.setattr("bench.ui.nav.is_signed_in", lambda: False)
        self.app = AppTest.from_file(ROOT / "pages" / f"{page}.py", default_timeout=60)
        self.app.session_state.path = "" if page == "compare" else page
        monkeypatch.setattr("streamlit.page_link", lambda *_, **__: None)
        monkeypatch.setattr("bench.ui.nav._streamlit_page", lambda page: page)
        self.switched_to = []
        monkeypatch.setattr(
            "streamlit.switch_page", lambda page, **_: self.switched_to.append(page.key)
        )
        self.app.query_params.update(query)
        self.opened = set()
        self.run()

    def run(self):
        for key in self.opened:
            self.app.session_state[key] = True
        self.app.run()
        assert not self.app.exception, self.app.exception[0]
        return self

    def open(self, key):
        """Opens a popover or an expander, and keeps it open."""
        self.opened.add(key)
        return self.run()

    def widget(self, label):
        kinds = ("text_input", "text_area", "number_input", "selectbox", "multiselect", "button")
        widgets = [widget for kind in kinds for widget in getattr(self.app, kind)]
        found = [widget for widget in widgets if widget.label == label]
        assert found, f"No {label!r} among {[widget.label for widget in widgets]}"
        return found[0]

    def set(self, label, value):
        self.widget(label).set_value(value)
        return self.run()

    def press(self, label):
        return self.set(label, True)

    def upload_task(self, name, text):
        self.open("task-picker")
        self.app.file_uploader[0].set_value((name, text.encode(), "text/csv"))
        self.run()
        self.opened.remove("task-picker")
        return self

    @property
    def workspace(self):
        return self.app.session_state.workspace

    @property
    def text(self):
        markup = " ".join(element.proto.body for element in self.app.get("html"))
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())
