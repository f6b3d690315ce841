"""Exports a snapshot of a decision as Markdown, CSV or JSON."""

import csv
import io
import json
import re
from typing import Any

from bench.compare.snapshot import Snapshot
from bench.core.document import Brief, Table, cards_table
from bench.export.markup import DETAILS_TITLE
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


def _markdown_brief(brief: Brief) -> list[str]:
    escape = escape_markdown
    return [
        f"**{escape(brief.headline)}** {escape(brief.ask)}",
        "\n".join(f"- {escape(f'{x.label}: {x.with_its_note}')}" for x in brief.figures),
        *(f"> {escape(warning)}" for warning in brief.warnings),
        escape(brief.confidence),
        escape(brief.alternative),
        "\n".join(f"- {escape(assumption)}" for assumption in brief.assumptions),
        f"## {DETAILS_TITLE}",
    ]


def to_markdown(snapshot: Snapshot) -> bytes:
    report, escape = snapshot.report, escape_markdown
    blocks = [
        f"# {escape(report.title)}",
        *(_markdown_brief(report.brief) if report.brief else ()),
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
    for index, candidate in enumerate(snapshot.rows):
        side = {} if snapshot.question.is_a_plan else {"side": snapshot.report.cards[index].owner}
        row = {**side, "winner": index == snapshot.winner_index, **candidate}
        row |= {f"monthly_{part}_cost": x for part, x in row.pop("monthly_items", {}).items()}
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
        if snapshot.question.is_a_plan:
            row |= {key: figures[key] for key in ("recommendation", "hosted_api_monthly_cost")}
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
