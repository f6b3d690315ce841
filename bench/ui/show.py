"""Puts text, reports and charts on a page.

Streamlit reads labels and messages as Markdown, so anything that may hold a user's text or two
dollar signs goes through here, as escaped HTML.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Literal

import streamlit as st
from msgspec.structs import replace
from plotly.graph_objects import Figure
from streamlit.delta_generator import DeltaGenerator

from bench.core.document import Card, Chart, Report, Section, Table
from bench.core.errors import InputError
from bench.export import figures
from bench.export.markup import TEMPLATES, render_macro
from bench.export.text import escape_markdown
from bench.ui.draft import Draft

Kind = Literal["info", "warning", "error", "success"]
_WAITING = "waiting-notes"


@cache
def _css() -> str:
    sheets = (TEMPLATES / "report.css", Path(__file__).with_name("pages.css"))
    return f"<style>{''.join(sheet.read_text() for sheet in sheets)}</style>"


def style() -> None:
    st.html(_css())


def note(text: str, kind: Kind = "info") -> None:
    st.html(render_macro("note", text, kind))


def later(text: str, kind: Kind = "info") -> None:
    """Keeps a callback's note until the page is drawn, where `problems` shows it once."""
    st.session_state.setdefault(_WAITING, []).append((text, kind))


def line(
    text: str, style: Literal["headline", "reason", "title", "chart-title", "small"] = "small"
) -> None:
    st.html(render_macro("line", text, style))


@contextmanager
def bad_input() -> Iterator[None]:
    """Shows the message in place, and lets the rest of the page go on."""
    try:
        yield
    except InputError as error:
        note(str(error), "error")


def problems(draft: Draft) -> None:
    """In a container of its own, so that what follows keeps its place when they are gone."""
    with st.container(key="problems"):
        for text, kind in st.session_state.pop(_WAITING, ()):
            note(text, kind)
        while draft.problems:
            note(draft.problems.pop(0), "warning")


def plain(text: str) -> str:
    """For a widget's label, where HTML cannot go."""
    return escape_markdown(text).replace(":", "\\:")


def summary(report: Report) -> None:
    st.html(render_macro("summary", report))


def answer(report: Report) -> None:
    """The summary for a page that shows the question above it."""
    st.html(render_macro("answer", report))


def verdict(report: Report) -> None:
    """The summary without its cards."""
    st.html(render_macro("summary", replace(report, cards=[])))


def cards(items: Sequence[Card]) -> None:
    st.html(render_macro("cards", items))


def table(content: Table) -> None:
    st.html(render_macro("table", content))


def sections(parts: Sequence[Section | None]) -> None:
    for section in filter(None, parts):
        st.html(render_macro("section", section))


def grid(count: int, across: int = 2, border: bool = False) -> list[DeltaGenerator]:
    """So many columns, in rows."""
    rows = (st.columns(across, border=border) for _ in range(0, count, across))
    return [column for row in rows for column in row][:count]


def charts(found: Sequence[Chart | None], key: str, across: int = 2) -> None:
    drawn = [one for one in found if one and one.series]
    for index, (column, one) in enumerate(zip(grid(len(drawn), across), drawn, strict=True)):
        with column:
            chart(one, f"{key}-{index}")


def chart(content: Chart, key: str) -> None:
    with st.container(gap="xxsmall"):
        line(content.title, "chart-title")
        st.plotly_chart(_figure(content), key=key, config=figures.CONFIG, alt=content.title)
        if content.note:
            line(content.note)


def _figure(content: Chart) -> Figure:
    """Most charts do not change when a slider moves, and Plotly is slow to build one."""
    return _cached_figure(content, repr(content))


@st.cache_resource(max_entries=64, show_spinner=False)
def _cached_figure(_content: Chart, key: str) -> Figure:
    return figures.figure(_content)
