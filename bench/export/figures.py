"""Turns chart data into Plotly figures."""

import html
import math
from typing import Any

import plotly.graph_objects as go

from bench.core.document import Chart, Grid, Guide, Owner, Series

COLOURS: dict[Owner | None, str] = {
    "a": "#2B83C6",  # blue and orange stay apart under every common colour blindness
    "b": "#E69500",
    "c": "#009E73",  # most of the rest are from Okabe and Ito's colour-blind palette
    "d": "#CC79A7",
    "e": "#D55E00",
    "f": "#56B4E9",
    "g": "#A39A00",
    "h": "#8464D8",
    "neutral": "#8A8F98",
    None: "rgba(138,143,152,0.15)",
}
GUIDE_COLOUR = "#C9508F"
CONFIG = {"displayModeBar": False, "responsive": True, "showSendToCloud": False}
LEGEND = {"orientation": "h", "x": 0, "yanchor": "bottom"}
LEGEND_ROW_PX = 24
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"mode": "lines+markers", "line": {"width": 2.5}, "marker": {"size": 7}},
    "dashed": {"mode": "lines", "line": {"width": 1.5, "dash": "dot"}},
    "predicted": {"mode": "lines", "line": {"width": 2.5, "dash": "dash"}},
    "trace": {"mode": "lines", "line": {"width": 2.5}},
    "stairs": {"mode": "lines", "line": {"width": 2.5, "shape": "hv"}},
    "points": {"mode": "markers", "marker": {"size": 7, "opacity": 0.6}},
    "crosses": {
        "mode": "markers",
        "marker": {"size": 12, "symbol": "diamond", "line": {"width": 1.5, "color": "white"}},
    },
}


def _escape(text: str) -> str:
    """Escapes a label, since Plotly reads HTML tags and MathJax reads pairs of dollar signs."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def figure(chart: Chart, titled: bool = False) -> go.Figure:
    """Returns the Plotly figure for a chart.

    `titled` draws the title and note in the figure. Pages show them as HTML beside it instead.
    """
    traces = [*(_grid_traces(chart.grid) if chart.grid else ()), *map(_trace, chart.series)]
    labelled_guides = [
        guide for guide in chart.guides if not guide.owner
    ]  # the note explains the others
    has_horizontal, has_vertical = (
        any(guide.axis == axis for guide in labelled_guides) for axis in "yx"
    )
    in_legend = sum(trace.get("showlegend", True) for trace in traces)
    right_margin = 64 if has_horizontal else 12
    layout = {
        "template": {"data": {"scatter": [{"type": "scatter"}]}},  # what Plotly calls "none"
        # A narrow chart stacks its legend, which would otherwise squeeze the plot and scroll.
        "height": 320 + LEGEND_ROW_PX * max(0, in_legend - 4),
        "margin": {"l": 8, "r": right_margin, "t": 24 if has_vertical else 8, "b": 8},
        "xaxis": _axis(chart.x_label, chart.log_x) | {"showgrid": False},
        "yaxis": _axis(chart.y_label, chart.log_y)
        | ({"range": [0, chart.y_max]} if chart.y_max else {}),
        "legend": LEGEND | {"y": 1.14 if has_vertical else 1.02},
        "showlegend": in_legend > 1,
        "shapes": list(map(_guide_line, chart.guides)),
        "annotations": [_guide_label(guide, chart) for guide in labelled_guides],
        "bargap": 0.4,
        "bargroupgap": 0.08,
        "hovermode": "closest",
    }
    if any(series.style == "stack" for series in chart.series):
        layout |= {"barmode": "stack", "bargap": 0.55, "height": 210, "yaxis": {"visible": False}}
        layout["legend"] = LEGEND | {"y": 1.2, "traceorder": "normal"}
    if titled:
        title = {"text": _escape(chart.title), "subtitle": {"text": _escape(chart.note)}, "y": 0.93}
        layout |= {
            "title": title,
            "height": 420,
            "margin": {"l": 8, "r": right_margin, "t": 130, "b": 8},
        }
    # Checking every property takes longer than the rest of a rerun. A test does it instead.
    return go.Figure(traces, layout, _validate=False)


def _guide_line(guide: Guide) -> dict[str, Any]:
    """Returns the dashed line that marks a guide, such as an SLA's limit, across the plot."""
    along, across = guide.axis, "y" if guide.axis == "x" else "x"
    ends = {f"{along}0": guide.at, f"{along}1": guide.at, f"{across}0": 0, f"{across}1": 1}
    colour = COLOURS[guide.owner] if guide.owner else GUIDE_COLOUR
    style = {"color": colour, "dash": "dash", "width": 1 if guide.owner else 1.5}
    return {"type": "line", f"{across}ref": "paper", "line": style, **ends}


def _guide_label(guide: Guide, chart: Chart) -> dict[str, Any]:
    """Returns a guide's label, placed in the margin at the line's end so that it covers no data."""
    text, logarithmic = _escape(guide.label), chart.log_x if guide.axis == "x" else chart.log_y
    position = math.log10(guide.at) if logarithmic else guide.at
    placement = {"x": position, "y": 1, "yref": "paper", "yanchor": "bottom", "text": text}
    if guide.axis == "y":
        text = text.replace(" ", "<br>", 1)
        placement = {"y": position, "x": 1, "xref": "paper", "xanchor": "left", "text": text}
    return placement | {"showarrow": False, "align": "left", "font": {"color": GUIDE_COLOUR}}


def _axis(label: str, logarithmic: bool) -> dict[str, Any]:
    axis = {
        "title": {"text": _escape(label)},
        "automargin": True,
        "fixedrange": True,
        "zeroline": False,
    }
    if not logarithmic:
        return axis | {"rangemode": "tozero", "separatethousands": True, "exponentformat": "none"}
    ticks = [digit * 10.0**power for power in range(-3, 8) for digit in (1, 2, 5)]
    return axis | {
        "type": "log",
        "tickvals": ticks,
        "ticktext": [f"{tick:,.10g}" for tick in ticks],
    }


def _trace(series: Series) -> dict[str, Any]:
    """Returns the Plotly trace that draws one series in its style."""
    colour = COLOURS[series.owner]
    trace = {
        "name": _escape(series.name),
        "x": series.x,
        "y": series.y,
        "showlegend": series.in_legend,
    }
    labels = [_escape(label) for label in series.labels]
    if series.style == "bars":
        bars = {"type": "bar", "marker": {"color": colour}, "text": labels, "cliponaxis": False}
        return trace | bars | {"textposition": "outside", "hoverinfo": "name+y"}
    if series.style == "stack":
        bars = {"type": "bar", "marker": {"color": colour}, "text": labels, "orientation": "h"}
        return trace | bars | {"textposition": "inside", "textangle": 0, "hoverinfo": "name+text"}
    if series.style == "band":
        area = {"type": "scatter", "mode": "none", "fill": "toself", "fillcolor": colour}
        return trace | area | {"opacity": 0.16, "hoverinfo": "skip"}
    style = _STYLES[series.style]
    line = {"color": colour, **style.get("line", {})}
    if series.style == "trace":
        # The lines differ in width or dash, or those of equal bills would hide one another.
        if series.owner == "neutral":
            line["dash"] = "dot"
        else:
            line["width"] = 4 if series.owner == "a" else 2
    hover = {"hovertext": labels, "hoverinfo": "text"} if labels else {"hoverinfo": "x+y+name"}
    return {
        **trace,
        **hover,
        "type": "scatter",
        "mode": style["mode"],
        "line": line,
        "marker": {"color": colour, **style.get("marker", {})},
        "hoverlabel": {"namelength": -1},
        "xhoverformat": ",.3~r",
        "yhoverformat": ",.4~r",
    }


def _grid_traces(grid: Grid) -> list[dict[str, Any]]:
    """Returns a heatmap of the grid's categories, and an empty trace for each legend entry."""
    count = len(grid.legend)
    colours = [COLOURS[owner] for _, owner in grid.legend]
    names = [_escape(name) for name, _ in grid.legend]
    # Giving each colour both edges of its band makes the scale discrete.
    scale = [
        [(index + edge) / count, colour] for index, colour in enumerate(colours) for edge in (0, 1)
    ]
    heatmap = {
        "type": "heatmap",
        "x": grid.x,
        "y": grid.y,
        "z": grid.cells,
        "zmin": -0.5,
        "zmax": count - 0.5,
        "colorscale": scale,
        "showscale": False,
        "showlegend": False,
        "opacity": 0.75,
        "text": [[names[cell] for cell in row] for row in grid.cells],
        "hovertemplate": "%{x:,.3~r} " + grid.x_unit + ", %{y:,.3~r} ms: %{text}<extra></extra>",
    }
    legend_entries = [
        {
            "type": "scatter",
            "mode": "markers",
            "x": [None],
            "y": [None],
            "name": names[index],
            "marker": {"color": colours[index], "symbol": "square", "size": 12},
        }
        for index in sorted({cell for row in grid.cells for cell in row})
    ]
    return [heatmap, *legend_entries]
