"""Defines the parts of a report as plain data: charts, tables, cards and sections.

Pages and exports render them. Shared links store them, so fields may be added but never removed.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from bench.core.assumptions import Letter

Owner = Literal[Letter, "neutral"]
"""The candidate whose colour a part of the report takes."""
Style = Literal[
    "line", "dashed", "points", "stairs", "bars", "crosses", "trace", "stack", "predicted", "band"
]
"""How a series is drawn. A band's points go along its lower edge and back along its upper one."""


class Series(Struct, frozen=True, kw_only=True):
    """One line, set of points or set of bars in a chart."""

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
    """A map of coloured cells. Each cell holds an index into `legend`."""

    x: list[float]
    y: list[float]
    cells: list[list[int]]
    legend: list[tuple[str, Owner | None]]
    x_unit: str = "req/s"


class Chart(Struct, frozen=True, kw_only=True):
    title: str
    x_label: str
    y_label: str
    series: list[Series] = []
    guides: list[Guide] = []
    grid: Grid | None = None
    log_x: bool = False
    log_y: bool = False
    y_max: float | None = None
    """Where the axis ends, if a line that rises far above the others is to be cut off."""
    note: str = ""
    key: str = ""
    """Says which chart of a load test it is, for code that orders or pairs them."""


class Table(Struct, frozen=True):
    headers: list[str]
    rows: list[list[str]]


HEADROOM = "Headroom"
"""The label of a card's figure for the room under a latency limit."""


class Figure(Struct, frozen=True):
    """One headline number, with its label."""

    label: str
    value: str
    note: str = ""
    help: str = ""

    @property
    def with_its_note(self) -> str:
        return f"{self.value} ({self.note.rstrip('.')})" if self.note else self.value


class FigureCard(Struct, frozen=True):
    """One model's headline figures."""

    owner: Owner
    name: str
    source: str
    figures: list[Figure]
    winner: bool = False


class Section(Struct, frozen=True, kw_only=True):
    """A titled part of a report, with bullet points, a table or both."""

    title: str
    owner: Owner = "neutral"
    points: list[str] = []
    table: Table | None = None
    footnote: str = ""


class Brief(Struct, frozen=True, kw_only=True):
    """A decision for whoever approves its money, in plain words that fit a phone's screen."""

    headline: str
    ask: str
    """What to approve."""
    figures: list[Figure] = []
    """The cash now, the month and the first year, or a batch's cost and hours."""
    confidence: str = ""
    """What the figures rest on, and their range in money."""
    alternative: str = ""
    warnings: list[str] = []
    assumptions: list[str] = []
    """The three that matter most."""


class Report(Struct, frozen=True, kw_only=True):
    """A whole answer: its headline and caveats, and the figures behind it."""

    title: str
    context: str
    headline: str
    reason: str
    caveats: list[str]
    cards: list[FigureCard]
    footnote: str = ""
    """How the figures on the cards were worked out, and where their prices come from."""
    glossary: str = ""
    charts: list[Chart] = []
    sections: list[Section] = []
    note: Section | None = None
    """The author's own words in a link, which are shown with the verdict."""
    brief: Brief | None = None
    """What a link or an exported page opens with. Links from earlier releases have none."""


def cards_table(cards: Sequence[FigureCard]) -> Table:
    """Lines the cards' figures up by label, since candidates need not have the same ones."""

    def cell(figure: Figure | None) -> str:
        return figure.with_its_note if figure else ""

    columns = [{figure.label: figure for figure in card.figures} for card in cards]
    labels = dict.fromkeys(label for column in columns for label in column)
    rows = [[label, *(cell(column.get(label)) for column in columns)] for label in labels]
    return Table(["", *(card.name for card in cards)], rows)
