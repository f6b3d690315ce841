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

from bench.core.document import Chart, FigureCard, Report, Section, Table
from bench.core.errors import InputError
from bench.export import figures
from bench.export.markup import TEMPLATES, render_macro
from bench.export.text import escape_markdown
from bench.ui.draft import Draft

NoteKind = Literal["info", "warning", "error", "success"]
_PENDING_NOTES = "waiting-notes"


@cache
def _css() -> str:
    sheets = (TEMPLATES / "report.css", Path(__file__).with_name("pages.css"))
    return f"<style>{''.join(sheet.read_text() for sheet in sheets)}</style>"


def style() -> None:
    """Adds the app's stylesheets to the page."""
    st.html(_css())


def note(text: str, kind: NoteKind = "info") -> None:
    """Shows a message in a coloured box."""
    st.html(render_macro("note", text, kind))


def note_later(text: str, kind: NoteKind = "info") -> None:
    """Keeps a callback's note until the page is drawn, when `pending_notes` shows it once."""
    st.session_state.setdefault(_PENDING_NOTES, []).append((text, kind))


def line(
    text: str, style: Literal["headline", "reason", "title", "chart-title", "small"] = "small"
) -> None:
    """Shows a paragraph in one of the stylesheet's text styles."""
    st.html(render_macro("line", text, style))


@contextmanager
def catch_input_errors() -> Iterator[None]:
    """Catches an `InputError` and shows its message in place, so the rest of the page goes on."""
    try:
        yield
    except InputError as error:
        note(str(error), "error")


def pending_notes(draft: Draft) -> None:
    """Shows the notes that callbacks left and the draft's problems, and then forgets them.

    They have a container of their own, so that what follows keeps its place when they are gone.
    """
    with st.container(key="problems"):
        for text, kind in st.session_state.pop(_PENDING_NOTES, ()):
            note(text, kind)
        while draft.problems:
            note(draft.problems.pop(0), "warning")


def escape_label(text: str) -> str:
    """Escapes text for a widget's label or help, where Streamlit reads Markdown but not HTML."""
    return escape_markdown(text).replace(":", "\\:")


def summary(report: Report) -> None:
    """Shows a report's title, verdict, caveats and cards."""
    st.html(render_macro("summary", report))


def brief(report: Report) -> None:
    """Shows what an approver reads first. The report must have a brief."""
    st.html(render_macro("brief", report))


def behind_the_brief(report: Report) -> None:
    st.html(render_macro("behind_the_brief", report))


def answer(report: Report) -> None:
    """Shows a report's verdict, cards and caveats, for a page that has the question above them."""
    st.html(render_macro("answer", report))


def verdict(report: Report) -> None:
    """Shows a report's summary without its cards."""
    st.html(render_macro("summary", replace(report, cards=[])))


def cards(items: Sequence[FigureCard]) -> None:
    st.html(render_macro("cards", items))


def table(content: Table) -> None:
    st.html(render_macro("table", content))


def listing(content: Table) -> None:
    """Shows a page's list of stored things. Its cells wrap, where a grid would clip them."""
    with st.container(key="listing"):
        table(content)


def sections(parts: Sequence[Section | None]) -> None:
    for section in filter(None, parts):
        st.html(render_macro("section", section))


def grid(count: int, across: int = 2, border: bool = False) -> list[DeltaGenerator]:
    """Returns `count` columns, laid out in rows of `across`."""
    rows = (st.columns(across, border=border) for _ in range(0, count, across))
    return [column for row in rows for column in row][:count]


def charts(contents: Sequence[Chart | None], key: str, across: int = 2) -> None:
    """Shows charts in a grid, skipping any that are None or empty."""
    drawn = [content for content in contents if content and content.series]
    for index, (column, content) in enumerate(zip(grid(len(drawn), across), drawn, strict=True)):
        with column:
            chart(content, f"{key}-{index}")


def chart(content: Chart, key: str) -> None:
    with st.container(gap="xxsmall"):
        line(content.title, "chart-title")
        st.plotly_chart(_figure(content), key=key, config=figures.CONFIG, alt=content.title)
        if content.note:
            line(content.note)


def _figure(content: Chart) -> Figure:
    """Returns the chart's figure from a cache, since Plotly is slow to build one."""
    return _cached_figure(content, repr(content))


@st.cache_resource(max_entries=64, show_spinner=False)
def _cached_figure(_content: Chart, key: str) -> Figure:
    return figures.figure(_content)
