"""The parts of a report. They are stored in links, so fields are only ever added."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from bench.core.assumptions import SideName

Owner = Literal[SideName, "neutral"]
"""Whose colour a thing takes."""
Style = Literal[
    "line", "dashed", "points", "stairs", "bars", "crosses", "trace", "stack", "predicted", "band"
]
"""A band's points go along its lower edge and back along its upper one."""


class Series(Struct, frozen=True, kw_only=True):
    name: str
    owner: Owner
    x: Sequence[float | str]
    y: Sequence[float | None]
    style: Style = "line"
    labels: list[str] = []
    in_legend: bool = True


class Guide(Struct, frozen=True):
    """A labelled line across a chart, such as the SLA."""

    axis: Literal["x", "y"]
    at: float
    label: str
    owner: Owner | None = None


class Grid(Struct, frozen=True):
    """Cells hold an index into `legend`."""

    x: list[float]
    y: list[float]
    cells: list[list[int]]
    legend: list[tuple[str, Owner | None]]


class Chart(Struct, frozen=True, kw_only=True):
    title: str
    x_label: str
    y_label: str
    series: list[Series] = []
    guides: list[Guide] = []
    grid: Grid | None = None
    log_x: bool = False
    log_y: bool = False
    note: str = ""
    key: str = ""
    """Says which chart of a load test it is, for code that orders or pairs them."""


class Table(Struct, frozen=True):
    headers: list[str]
    rows: list[list[str]]


class Figure(Struct, frozen=True):
    label: str
    value: str
    note: str = ""
    help: str = ""


class Card(Struct, frozen=True):
    """One model's headline figures."""

    owner: Owner
    name: str
    source: str
    figures: list[Figure]
    winner: bool = False


class Section(Struct, frozen=True, kw_only=True):
    title: str
    owner: Owner = "neutral"
    points: list[str] = []
    table: Table | None = None
    footnote: str = ""


class Report(Struct, frozen=True, kw_only=True):
    title: str
    context: str
    headline: str
    reason: str
    caveats: list[str]
    cards: list[Card]
    glossary: str = ""
    charts: list[Chart] = []
    sections: list[Section] = []
    note: Section | None = None
    """The author's own words in a link, which are shown right under the verdict."""
