"""Exports a snapshot of a decision as Markdown, CSV or JSON."""

import csv
import io
import json
import re
from typing import Any

from bench.compare.snapshot import Snapshot
from bench.core.document import Table, cards_table
from bench.report.run_json import plain

_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*_\[\]<>|$~&#!]|(?<=\w):(?=//)|(?<=www)\.|@|^[-+=]|(?<=^\d)[.)](?= )"
)
"""Matches punctuation that formats text, makes an automatic link, or starts a list."""
SCORE_FIELDS = (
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
    """Returns the text on one line, with Markdown's syntax and automatic links escaped."""
    return _MARKDOWN_SYNTAX.sub(lambda match: f"\\{match[0]}", " ".join(text.split()))


def _markdown_table(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(escape_markdown, cells))} |"

    return "\n".join(
        [line(table.headers), "|---" * len(table.headers) + "|", *map(line, table.rows)]
    )


def to_markdown(snapshot: Snapshot) -> bytes:
    report, escape = snapshot.report, escape_markdown
    blocks = [
        f"# {escape(report.title)}",
        escape(f"{report.context} · as of {snapshot.created_at:%Y-%m-%d}"),
        f"**{escape(report.headline)}** {escape(report.reason)}",
        f"{escape(report.note.title)}: {escape(report.note.points[0])}" if report.note else "",
        *(f"> {escape(caveat)}" for caveat in report.caveats),
        _markdown_table(cards_table(report.cards)),
        escape(report.footnote),
    ]
    for section in report.sections:
        blocks.append(f"## {escape(section.title)}")
        blocks.append(_markdown_table(section.table) if section.table else "")
        blocks.append("\n".join(f"- {escape(point)}" for point in section.points))
        blocks.append(escape(section.footnote))
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()


def spreadsheet_cell(value: Any) -> Any:
    """Puts a quote before text that starts like a formula, which a spreadsheet would run."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def flat_rows(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Returns each candidate's figures as a row with no nested capacity or scores."""
    figures, rows = snapshot.figures, []
    # Links from release 0.1.0 have no "candidates", only "a" and "b".
    candidates = figures.get("candidates") or [figures["a"], figures["b"]]
    for card, candidate in zip(snapshot.report.cards, candidates, strict=True):
        row = {"side": card.owner, "winner": card.winner, **candidate}
        capacity = row.pop("capacity_rps")
        row["capacity_rps"] = capacity["value"]
        row |= {f"capacity_{key}": capacity[key] for key in ("low", "high", "kind")}
        if users := row.pop("capacity_users", None):
            row["capacity_users"] = users["value"]
            row |= {f"capacity_users_{key}": users[key] for key in ("low", "high")}
        row.pop("estimate", None)
        for name in ("accuracy", "safety"):
            if name in row:
                score = row.pop(name) or {}
                row[name] = score.get("value")
                row |= {f"{name}_{field}": score.get(field) for field in SCORE_FIELDS}
        row |= {key: figures[key] for key in ("currency", "sla", "peak_rps", "verdict")}
        if figures.get("users"):
            row["users"] = figures["users"]
        rows.append({**row, "warnings": " ".join(figures["warnings"])})
    return rows


def to_csv(snapshot: Snapshot) -> bytes:
    """Returns a CSV file with a row for each candidate. An unknown figure is an empty cell."""
    rows = flat_rows(snapshot)
    output = io.StringIO()
    writer = csv.DictWriter(output, list(dict.fromkeys(key for row in rows for key in row)))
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
