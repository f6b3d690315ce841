"""HTML for reports, from templates that escape every value."""

import json
import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from bench.compare.snapshot import Snapshot
from bench.export import figures

TEMPLATES = Path(__file__).parent / "templates"
_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_COMMAND = re.compile(r"`((?:sizeup|hf|sudo|ulimit|vllm|trust_remote_code)\b[^`]*)`")


def _commands(text: str) -> Markup:
    """A message quotes a command in backticks for the terminal. Any others are a user's own."""
    return Markup(_COMMAND.sub(r"<code>\1</code>", str(escape(text))))


_environment.filters["commands"] = _commands


def part(name: str, *arguments: Any) -> str:
    """One macro of parts.html."""
    macro = getattr(_environment.get_template("parts.html").module, name)
    return f'<div class="su">{macro(*arguments)}</div>'


def standalone(*parts: tuple[Any, ...]) -> str:
    """Each is a macro's name and arguments. With their styles, for a notebook."""
    style = (TEMPLATES / "report.css").read_text()
    return f"<style>{style}</style>{''.join(part(*one) for one in parts)}"


def to_html(snapshot: Snapshot) -> bytes:
    """One file, with Plotly inside it, that makes no network request."""
    from plotly.offline import get_plotlyjs

    page = _environment.get_template("export.html").render(
        report=snapshot.report,
        created_at=snapshot.created_at,
        figures=[json.loads(figures.figure(chart).to_json()) for chart in snapshot.report.charts],
        config=figures.CONFIG,
        plotly=get_plotlyjs(),
    )
    return page.encode()
