"""Evaluations by themselves, with no cost: as a table, as sentences and as JSON."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from bench import wording
from bench.core.candidate_names import names_of
from bench.core.document import Section, Table
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, MarkedReply, MarkOutcome, Score
from bench.core.run import Run
from bench.core.workload import Workload
from bench.evaluate import accuracy_wording
from bench.evaluate.task_preview import SMOKE_TEST
from bench.formats.conversations import text_of
from bench.stats.accuracy import accuracy, difference
from bench.wording import count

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
        "Accuracy (95% interval)": accuracy_wording.figure(score),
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


MOST_CAUSES = 3


class Scored(NamedTuple):
    name: str
    """The model's, with whatever tells it from another evaluation of that model."""
    evaluation: Evaluation
    score: Score


def named(pairs: Sequence[tuple[Evaluation, Score]]) -> list[Scored]:
    """As their runs would be, with the endpoint in place of an id."""
    runs = [
        Run(
            id=x.setup.endpoint or x.id,
            model=x.model,
            source=x.source,
            workload=Workload(name=""),
            setup=x.setup,
        )
        for x, _ in pairs
    ]
    return [Scored(name, *pair) for name, pair in zip(names_of(runs), pairs, strict=True)]


def evaluation_json(one: Scored) -> dict[str, Any]:
    evaluation, score, found = one.evaluation, one.score, accuracy(one.score)
    return {
        "id": evaluation.id,
        "model": evaluation.model,
        "name": one.name,
        "source": evaluation.source,
        "state": evaluation.state,
        "precision": evaluation.setup.settings.precision,
        "endpoint": evaluation.setup.endpoint,
        "task": score.task,
        "scorer": score.scorer,
        "items": len(score.marks),
        **{x: score.count(x) for x in ("correct", "wrong", "unreadable", "cut_off", "failed")},
        "unasked": score.unasked,
        "accuracy": found._asdict() if found else None,
        "model_judged": score.judge is not None,
        "judge": score.judge,
        "smoke_test": score.is_smoke_test,
        "input_tokens": score.input_tokens,
        "output_tokens": score.output_tokens,
        "warnings": list(score.warnings),
    }


def evaluations_json(scored: Sequence[Scored]) -> dict[str, Any]:
    """A difference is the first's accuracy less another's."""
    unknown = dict.fromkeys(("value", "low", "high")) | {"only_first": 0, "only_second": 0}
    differences = []
    for other in scored[1:]:
        found = difference(scored[0].score, other.score)
        figures = found._asdict() if found else unknown | {"items": 0}
        differences.append({"first": scored[0].name, "second": other.name, **figures})
    return {"evaluations": list(map(evaluation_json, scored)), "differences": differences}


def section(scored: Sequence[Scored]) -> Section:
    first, *others = scored
    rows = [
        [
            name,
            accuracy_wording.figure(score),
            f"{score.count('correct'):,} of {score.marked:,}",
            f"{score.count('unreadable'):,}",
            f"{score.count('cut_off'):,}",
            f"{score.count('failed'):,}",
            evaluation.id,
        ]
        for name, evaluation, score in scored
    ]
    headers = ["Model", "Accuracy (95%)", "Correct", "Unreadable", "Cut off", "Failed", "Id"]
    points = [
        accuracy_wording.comparison_sentence(first.name, x.name, first.score, x.score)
        for x in others
    ]
    points += [f"{one.name}: {note}" for one in scored for note in _notes(one.score)]
    title = f"Accuracy on {accuracy_wording.task_name(first.score)}"
    return Section(title=title, table=Table(headers, rows), points=points)


def _notes(score: Score) -> list[str]:
    notes = list(score.warnings)
    if cut_off := score.count("cut_off"):
        notes.append(
            f"{count(cut_off, 'answer')} ran out of tokens, which is not correct. Raise "
            "--max-tokens to hear them out."
        )
    if failed := score.count("failed"):
        notes.append(
            f"{count(failed, 'item')} could not be asked or marked, and so count for nothing. The "
            "same command tries them again."
        )
    if score.unasked:
        notes.append(f"It was stopped with {count(score.unasked, 'item')} not yet asked.")
    return notes


def failure_causes(whole: EvaluationWithAnswers) -> list[str]:
    """A server's words can quote an item, so these are never put in a link."""
    failed = [one for one in whole.answers if one.mark.outcome == "failed"]
    causes = [(one.number, one.reply.error or one.mark.read_as) for one in failed]
    times = Counter(cause for _, cause in causes)
    first = {cause: number for number, cause in reversed(causes)}
    return [
        f"item {first[cause]:,}{f' and {n - 1:,} more' * (n > 1)}: {cause}"
        for cause, n in times.most_common(MOST_CAUSES)
    ]
