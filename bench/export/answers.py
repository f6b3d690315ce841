"""Every answer of some evaluations, a row each, as CSV or JSON lines."""

import csv
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.evaluation import EvaluationWithAnswers
from bench.export.text import spreadsheet_cell

COLUMNS = (
    *("model", "item", "input", "expected", "answer", "outcome", "read_as"),
    *("input_tokens", "output_tokens", "error"),
)


def check_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"Answers are written to a .csv or .jsonl file, not to {path.name}.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")


def rows(names: Sequence[str], wholes: Sequence[EvaluationWithAnswers]) -> Iterator[dict[str, Any]]:
    for name, whole in zip(names, wholes, strict=True):
        items = {item.number: item for item in whole.items}
        for answer in whole.answers:
            item, reply, mark = items.get(answer.number), answer.reply, answer.mark
            asked = (_last_question(item.request), " | ".join(item.expected)) if item else ("", "")
            marked = (reply.text, mark.outcome, mark.read_as)
            spent = (reply.input_tokens, reply.output_tokens, reply.error)
            yield dict(zip(COLUMNS, (name, answer.number, *asked, *marked, *spent), strict=True))


def _last_question(request: str) -> str:
    turns = [turn for turn in json.loads(request)["messages"] if turn["role"] == "user"]
    content = turns[-1].get("content") if turns else ""
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def write_answers(
    path: Path, names: Sequence[str], wholes: Sequence[EvaluationWithAnswers]
) -> None:
    check_path(path)
    is_csv = path.suffix.lower() == ".csv"
    try:
        path.touch(0o600)  # it holds every item
        encoding = "utf-8-sig" if is_csv else "utf-8"
        with path.open("w", encoding=encoding, errors="replace", newline="") as file:
            if is_csv:
                writer = csv.writer(file)
                writer.writerow(COLUMNS)
                writer.writerows(map(spreadsheet_cell, row.values()) for row in rows(names, wholes))
            else:
                lines = (json.dumps(row, ensure_ascii=False) for row in rows(names, wholes))
                file.writelines(f"{line}\n" for line in lines)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
