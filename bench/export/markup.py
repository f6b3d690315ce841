"""Renders reports as HTML, from templates that escape every value."""

import json
import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from bench.compare.snapshot import Snapshot
from bench.export import figures

TEMPLATES = Path(__file__).parent / "templates"
DETAILS_TITLE = "Engineering detail"
_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_COMMAND = re.compile(r"`((?:sizeup|hf|sudo|ulimit|vllm|trust_remote_code)\b[^`]*)`")


def _commands_as_code(text: str) -> Markup:
    """Escapes the text, and shows the shell commands that it quotes in backticks as code.

    Only known commands match, since other backticks may be part of a user's own text.
    """
    return Markup(_COMMAND.sub(r"<code>\1</code>", str(escape(text))))


_environment.filters["commands"] = _commands_as_code


def render_macro(name: str, *arguments: Any) -> str:
    """Renders the macro of parts.html that has this name."""
    macro = getattr(_environment.get_template("parts.html").module, name)
    return f'<div class="su">{macro(*arguments)}</div>'


def notebook_html(*parts: tuple[Any, ...]) -> str:
    """Renders macros with their stylesheet, for a notebook.

    Each part is a macro's name followed by its arguments.
    """
    style = (TEMPLATES / "report.css").read_text()
    return f"<style>{style}</style>{''.join(render_macro(*call) for call in parts)}"


def to_html(snapshot: Snapshot) -> bytes:
    """Renders the report as one HTML file that embeds Plotly and makes no network request."""
    from plotly.offline import get_plotlyjs

    page = _environment.get_template("export.html").render(
        report=snapshot.report,
        details_title=DETAILS_TITLE,
        created_at=snapshot.created_at,
        figures=[json.loads(figures.figure(chart).to_json()) for chart in snapshot.report.charts],
        config=figures.CONFIG,
        plotly=get_plotlyjs(),
    )
    return page.encode()
