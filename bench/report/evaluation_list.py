"""Evaluations as the rows of a list, and one of them in full."""

import json
from collections.abc import Sequence
from typing import Any

from bench import wording
from bench.decide import accuracy_words
from bench.evaluation import Evaluation, EvaluationWithAnswers, MarkedReply, MarkOutcome, Score
from bench.formats.conversations import text_of
from bench.report.document import Table
from bench.report.evaluations import evaluation_json, named
from bench.report.task_preview import SMOKE_TEST

OUTCOMES: dict[MarkOutcome, str] = {
    "correct": "Correct",
    "wrong": "Wrong",
    "unreadable": "Unreadable",
    "cut_off": "Cut off",
    "failed": "Not marked",
}
LONGEST_TEXT = 2000


def with_runs(runs: int, evaluations: int) -> str:
    """So many of each, for what is imported or exported."""
    both = ((runs, "run"), (evaluations, "evaluation"))
    return wording.listed([wording.count(*one) for one in both if one[0]]) or "0 runs"


def model_of(evaluation: Evaluation) -> str:
    settings = evaluation.setup.settings
    thinking = settings.thinking and f"thinking {settings.thinking}"
    return ", ".join(filter(None, (evaluation.model, settings.precision, thinking)))


def label(evaluation: Evaluation) -> str:
    return f"{model_of(evaluation)} · {evaluation.task.name} · {evaluation.id}"


def row(evaluation: Evaluation, score: Score) -> dict[str, str]:
    state = "" if evaluation.state == "finished" else f", {evaluation.state}"
    return {
        "Evaluation": evaluation.id,
        "Model": model_of(evaluation),
        "Task": evaluation.task.name,
        "Items": f"{score.marked:,}",
        "Accuracy (95% interval)": accuracy_words.figure(score),
        "Scorer": f"{score.scorer}, model-judged" if score.judge else score.scorer,
        "Source": evaluation.source + state,
        "Date": f"{evaluation.created_at:%Y-%m-%d}" if evaluation.created_at else "",
    }


def table(scored: Sequence[tuple[Evaluation, Score]]) -> Table:
    rows = [row(*pair) for pair in scored]
    return Table(list(rows[0]), [list(one.values()) for one in rows])


def counts(score: Score) -> Table:
    return Table(list(OUTCOMES.values()), [[f"{score.count(one):,}" for one in OUTCOMES]])


def remarks(evaluation: Evaluation, score: Score) -> list[str]:
    said = (
        evaluation.credit,
        score.judge and f"The marks are model-judged, by {score.judge}.",
        score.count("failed") and "Items that are not marked count as neither right nor wrong.",
        score.unasked and f"Not asked: {wording.count(score.unasked, 'item')}.",
        score.is_smoke_test and SMOKE_TEST,
        *evaluation.task.notes,
    )
    return [text for text in said if isinstance(text, str)]


def answers(whole: EvaluationWithAnswers, shown: Sequence[MarkedReply]) -> Table:
    wanted = {one.number for one in shown}
    items = {item.number: item for item in whole.items if item.number in wanted}
    rows = []
    for one in shown:
        item = items.get(one.number)
        turns = json.loads(item.request)["messages"] if item else []
        asked = next((text_of(x) for x in reversed(turns) if x["role"] == "user"), "")
        expected = "; ".join(item.expected) if item else ""
        texts = (asked, expected, one.reply.error or one.reply.text, one.mark.read_as)
        rows.append([str(one.number), OUTCOMES[one.mark.outcome], *map(_cut, texts)])
    return Table(["Item", "Mark", "Input", "Expected", "Answer", "Read as"], rows)


def _cut(text: str) -> str:
    """Both ends stay, since a prompt's question and an answer's conclusion come last."""
    half = LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else f"{text[:half]} … {text[-half:]}"


def as_json(scored: Sequence[tuple[Evaluation, Score]]) -> list[dict[str, Any]]:
    """`kind` tells them from the runs that an import prints in the same list."""
    return [{"kind": "evaluation"} | evaluation_json(one) for one in named(scored)]
