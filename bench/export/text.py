"""A snapshot as Markdown, CSV and JSON."""

import csv
import io
import json
import re
from typing import Any

from bench.compare.snapshot import Snapshot
from bench.core.document import Card, Figure, Table
from bench.report.run_json import plain

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$~&#!]|(?<=\w):(?=//)|(?<=www)\.|@|^[-+=]|(?<=^\d)[.)](?= )")
OF_A_SCORE = (
    "low",
    "high",
    "marked",
    "correct",
    "unreadable",
    "cut_off",
    "failed",
    "model_judged",
    "smoke_test",
)


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda match: f"\\{match[0]}", " ".join(text.split()))


def _markdown_table(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(escape_markdown, cells))} |"

    return "\n".join(
        [line(table.headers), "|---" * len(table.headers) + "|", *map(line, table.rows)]
    )


def _cards_table(cards: list[Card]) -> Table:
    """Lines the cards' figures up by label, since candidates need not have the same ones."""

    def cell(figure: Figure | None) -> str:
        if figure is None:
            return ""
        return f"{figure.value} ({figure.note.rstrip('.')})" if figure.note else figure.value

    columns = [{figure.label: figure for figure in card.figures} for card in cards]
    labels = dict.fromkeys(label for column in columns for label in column)
    rows = [[label, *(cell(column.get(label)) for column in columns)] for label in labels]
    return Table(["", *(card.name for card in cards)], rows)


def to_markdown(snapshot: Snapshot) -> bytes:
    report, text = snapshot.report, escape_markdown
    blocks = [
        f"# {text(report.title)}",
        text(f"{report.context} · as of {snapshot.created_at:%Y-%m-%d}"),
        f"**{text(report.headline)}** {text(report.reason)}",
        f"{text(report.note.title)}: {text(report.note.points[0])}" if report.note else "",
        *(f"> {text(caveat)}" for caveat in report.caveats),
        _markdown_table(_cards_table(report.cards)),
    ]
    for section in report.sections:
        blocks.append(f"## {text(section.title)}")
        blocks.append(_markdown_table(section.table) if section.table else "")
        blocks.append("\n".join(f"- {text(point)}" for point in section.points))
        blocks.append(text(section.footnote))
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()


def spreadsheet_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def flat_rows(snapshot: Snapshot) -> list[dict[str, Any]]:
    """One for each candidate."""
    figures, rows = snapshot.figures, []
    each = figures.get("candidates") or [figures["a"], figures["b"]]  # as in a link of format 1
    for card, own in zip(snapshot.report.cards, each, strict=True):
        row = {"side": card.owner, "winner": card.winner, **own}
        capacity = row.pop("capacity_rps")
        row["capacity_rps"] = capacity["value"]
        row |= {f"capacity_{key}": capacity[key] for key in ("low", "high", "kind")}
        for name in (name for name in ("accuracy", "safety") if name in row):
            found = row.pop(name) or {}
            row |= {name: found.get("value")} | {f"{name}_{x}": found.get(x) for x in OF_A_SCORE}
        row |= {key: figures[key] for key in ("currency", "sla", "peak_rps", "verdict")}
        rows.append({**row, "warnings": " ".join(figures["warnings"])})
    return rows


def to_csv(snapshot: Snapshot) -> bytes:
    """An empty cell is unknown."""
    rows = flat_rows(snapshot)
    output = io.StringIO()
    writer = csv.DictWriter(output, list(rows[0]))
    writer.writeheader()
    writer.writerows({key: spreadsheet_cell(value) for key, value in row.items()} for row in rows)
    return output.getvalue().encode("utf-8-sig")  # the mark makes Excel read £ and ≤ correctly


def to_json_export(snapshot: Snapshot) -> bytes:
    document = {
        "title": snapshot.report.title,
        "created_at": plain(snapshot.created_at),
        **snapshot.figures,
        "assumptions": plain(snapshot.question.assumptions),
    }
    return (json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()
