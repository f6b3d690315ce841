"""Writes the answers of evaluations as CSV or JSON lines."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.evaluation import EvaluationWithAnswers
from bench.evaluate.answer_list import AnswerList, failed_parts
from bench.export.text import spreadsheet_cell

COLUMNS = (
    *("model", "item", "input", "expected", "answer", "outcome", "read_as"),
    *("input_tokens", "output_tokens", "error"),
)


def check_path(path: Path) -> None:
    """Raises `InputError` unless the path ends in .csv or .jsonl and its folder exists."""
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"Answers are written to a .csv or .jsonl file, not to {path.name}.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")


def rows(
    names: Sequence[str], evaluations: Sequence[EvaluationWithAnswers]
) -> Iterator[dict[str, Any]]:
    """Yields a row with the keys in `COLUMNS` for each answer. `names` are the models' names."""
    for name, evaluation in zip(names, evaluations, strict=True):
        items = {item.number: item for item in evaluation.items}
        for answer in evaluation.answers:
            item, reply, mark = items.get(answer.number), answer.reply, answer.mark
            item_cells = (
                (_last_question(item.request), " | ".join(item.expected)) if item else ("", "")
            )
            answer_cells = (reply.text, mark.outcome, mark.read_as)
            usage_cells = (reply.input_tokens, reply.output_tokens, reply.error)
            yield dict(
                zip(
                    COLUMNS,
                    (name, answer.number, *item_cells, *answer_cells, *usage_cells),
                    strict=True,
                )
            )


def _last_question(request: str) -> str:
    """Returns the last user message of a chat request, which is given as JSON."""
    turns = [turn for turn in json.loads(request)["messages"] if turn["role"] == "user"]
    content = turns[-1].get("content") if turns else ""
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def write_answers(
    path: Path, names: Sequence[str], evaluations: Sequence[EvaluationWithAnswers]
) -> None:
    """Writes every answer to the path, in the format that its suffix names."""
    check_path(path)
    is_csv = path.suffix.lower() == ".csv"
    try:
        path.touch(0o600)  # private, since it holds the task's items
        encoding = "utf-8-sig" if is_csv else "utf-8"
        with path.open("w", encoding=encoding, errors="replace", newline="") as file:
            if is_csv:
                writer = csv.writer(file)
                writer.writerow(COLUMNS)
                writer.writerows(
                    map(spreadsheet_cell, row.values()) for row in rows(names, evaluations)
                )
            else:
                lines = (json.dumps(row, ensure_ascii=False) for row in rows(names, evaluations))
                file.writelines(f"{line}\n" for line in lines)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def side_by_side_csv(answers: AnswerList, numbers: Sequence[int]) -> bytes:
    """Returns a CSV file with a row for each of these items, and columns for each model."""
    has_parts = answers.task.scoring.scorer in ("json", "contains")
    columns = ["outcome", "answer", "read as", "error"]
    if has_parts:
        columns.append(answers.parts_name.lower())
    headers = ["item", "input", "expected"]
    headers += [f"{name}: {column}" for name in answers.names for column in columns]
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(map(spreadsheet_cell, headers))
    for item in map(answers.item, numbers):
        row = [item.number, item.input, item.expected]
        for answer in item.answers:
            if answer is None:
                row += ["not asked"] + [""] * (len(columns) - 1)
                continue
            row += [answer.mark.outcome, answer.reply.text, answer.mark.read_as, answer.reply.error]
            if has_parts:
                row.append("; ".join(failed_parts(answer.mark)))
        writer.writerow(map(spreadsheet_cell, row))
    return output.getvalue().encode("utf-8-sig", errors="replace")
