"""Presents evaluations as tables, sentences and JSON. It covers accuracy alone, and not cost."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from bench import wording
from bench.core.candidate_names import names_of
from bench.core.document import Section, Table
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Score
from bench.core.namesakes import DIFFERS_BY
from bench.core.run import Run
from bench.core.workload import Workload
from bench.evaluate import accuracy_wording, settings_report
from bench.evaluate.answer_list import OUTCOME_NAMES
from bench.evaluate.task_preview import SMOKE_TEST
from bench.stats.accuracy import accuracy, difference
from bench.wording import count

MOST_CAUSES = 3


class NamedEvaluation(NamedTuple):
    """An evaluation with its score, and the name that it is shown under."""

    name: str
    """The model's name, with whatever tells it apart from another evaluation of that model."""
    evaluation: Evaluation
    score: Score


def count_runs_and_evaluations(runs: int, evaluations: int) -> str:
    """Words what was imported or exported, as in "2 runs and 1 evaluation"."""
    parts = []
    if runs:
        parts.append(count(runs, "run"))
    if evaluations:
        parts.append(count(evaluations, "evaluation"))
    return wording.listed(parts) or "0 runs"


def model_of(evaluation: Evaluation) -> str:
    """Names an evaluation's model, with its precision and thinking if they are set."""
    settings = evaluation.setup.settings
    thinking = settings.thinking and f"thinking {settings.thinking}"
    return ", ".join(filter(None, (evaluation.model, settings.precision, thinking)))


def label(evaluation: Evaluation, differences: str = "") -> str:
    """Names an evaluation for a picker: its model, task, any `differences`, time and id."""
    started = "" if evaluation.built_in else settings_report.started(evaluation)
    parts = (model_of(evaluation), evaluation.task.name, differences, started, evaluation.id)
    return " · ".join(filter(None, parts))


def rows(scored: Sequence[tuple[Evaluation, Score]]) -> list[dict[str, str]]:
    """Returns each evaluation's cells in a list, by the name of their column.

    If any differs from another of its model on its task, a last column says how.
    """
    cells = [_row(*pair) for pair in scored]
    differences = settings_report.what_differs([evaluation for evaluation, _ in scored])
    if not any(differences):
        return cells
    return [row | {DIFFERS_BY: text} for row, text in zip(cells, differences, strict=True)]


def _row(evaluation: Evaluation, score: Score) -> dict[str, str]:
    state = "" if evaluation.state == "finished" else f", {evaluation.state}"
    return {
        "Evaluation": evaluation.id,
        "Model": model_of(evaluation),
        "Task": evaluation.task.name,
        "Items": f"{score.marked:,}",
        "Accuracy (95% interval)": accuracy_wording.figure(score),
        "Scorer": f"{score.scorer}, model-judged" if score.judge else score.scorer,
        "Source": evaluation.source + state,
        "Date": settings_report.started(evaluation),
    }


def table(scored: Sequence[tuple[Evaluation, Score]]) -> Table:
    """Returns a table with a row for each evaluation. There must be at least one."""
    cells = rows(scored)
    return Table(list(cells[0]), [list(row.values()) for row in cells])


def counts(score: Score) -> Table:
    """Returns a table of how many items got each mark."""
    cells = [f"{score.count(outcome):,}" for outcome in OUTCOME_NAMES]
    return Table(list(OUTCOME_NAMES.values()), [cells])


def remarks(evaluation: Evaluation, score: Score) -> list[str]:
    """Returns the sentences that a reader needs in order to judge a score."""
    sentences = [] if evaluation.credit is None else [evaluation.credit]
    if score.judge:
        sentences.append(f"The marks are model-judged. The judge was “{score.judge}”.")
    if score.count("failed"):
        sentences.append("Failed items count as neither right nor wrong.")
    if score.unasked:
        sentences.append(f"Not asked: {count(score.unasked, 'item')}.")
    if score.is_smoke_test:
        sentences.append(SMOKE_TEST)
    return [*sentences, *evaluation.task.notes]


def as_json(scored: Sequence[tuple[Evaluation, Score]]) -> list[dict[str, Any]]:
    """Returns evaluations as JSON. `kind` tells them apart from runs in an import's output."""
    differences = settings_report.what_differs([evaluation for evaluation, _ in scored])
    return [
        {"kind": "evaluation"}
        | evaluation_json(entry)
        | {"differs_by": text}
        | {"created_at": started.isoformat() if (started := entry.evaluation.created_at) else None}
        for entry, text in zip(named(scored), differences, strict=True)
    ]


def named(pairs: Sequence[tuple[Evaluation, Score]]) -> list[NamedEvaluation]:
    """Gives each evaluation a distinct name, as for runs, but by endpoint in preference to id."""
    runs = [
        Run(
            id=evaluation.setup.endpoint or evaluation.id,
            model=evaluation.model,
            source=evaluation.source,
            workload=Workload(name=""),
            setup=evaluation.setup,
        )
        for evaluation, _ in pairs
    ]
    return [NamedEvaluation(name, *pair) for name, pair in zip(names_of(runs), pairs, strict=True)]


def evaluation_json(scored: NamedEvaluation) -> dict[str, Any]:
    evaluation, score, estimate = scored.evaluation, scored.score, accuracy(scored.score)
    return {
        "id": evaluation.id,
        "model": evaluation.model,
        "name": scored.name,
        "source": evaluation.source,
        "state": evaluation.state,
        "precision": evaluation.setup.settings.precision,
        "endpoint": evaluation.setup.endpoint,
        "task": score.task,
        "scorer": score.scorer,
        "structured_output": score.is_structured,
        "items": len(score.marks),
        **{
            outcome: score.count(outcome)
            for outcome in ("correct", "wrong", "unreadable", "cut_off", "failed")
        },
        "unasked": score.unasked,
        "accuracy": estimate._asdict() if estimate else None,
        "model_judged": score.judge is not None,
        "judge": score.judge,
        "smoke_test": score.is_smoke_test,
        "input_tokens": score.input_tokens,
        "output_tokens": score.output_tokens,
        "warnings": list(score.warnings),
    }


def evaluations_json(scored: Sequence[NamedEvaluation]) -> dict[str, Any]:
    """Returns the evaluations as JSON, with the first one's accuracy minus each other's."""
    unknown = dict.fromkeys(("value", "low", "high")) | {"only_first": 0, "only_second": 0}
    differences = []
    for other in scored[1:]:
        gap = difference(scored[0].score, other.score)
        figures = gap._asdict() if gap else unknown | {"items": 0}
        differences.append({"first": scored[0].name, "second": other.name, **figures})
    return {"evaluations": list(map(evaluation_json, scored)), "differences": differences}


def section(scored: Sequence[NamedEvaluation]) -> Section:
    """Returns a table of the models' accuracies, and sentences comparing the first to the rest."""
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
        accuracy_wording.comparison_sentence(first.name, other.name, first.score, other.score)
        for other in others
    ]
    shared = [x for x in first.score.warnings if all(x in each.score.warnings for each in others)]
    for name, _, score in scored:
        own_warnings = [warning for warning in score.warnings if warning not in shared]
        points += [f"{name}: {note}" for note in (*own_warnings, *_notes(score))]
    points += shared
    title = f"Accuracy on {accuracy_wording.task_name(first.score)}"
    if first.score.is_structured:
        title += ", with structured output"
    return Section(title=title, table=Table(headers, rows), points=points)


def _notes(score: Score) -> list[str]:
    notes = []
    if score.unread:
        notes.append(
            f"The accuracy counts {accuracy_wording.unread_answers(score)} as not correct."
        )
    if failed := score.count("failed") - score.unclear_verdicts:
        notes.append(f"{count(failed, 'item')} could not be asked, which the accuracy leaves out.")
    if score.judge and score.unclear_verdicts:
        notes.append(accuracy_wording.unclear_verdicts(score.judge, score.unclear_verdicts))
    if score.unasked:
        notes.append(
            f"Its evaluation stopped early, with {count(score.unasked, 'item')} left to ask."
        )
    return notes


def unclear_reply(evaluation: EvaluationWithAnswers) -> str:
    """Quotes the first of the judge's replies that held no clear verdict, if there is one."""
    unclear = (answer for answer in evaluation.answers if answer.mark.judge_was_unclear)
    return next((f"Item {each.number:,}: {each.mark.read_as}" for each in unclear), "")


def failure_causes(evaluation: EvaluationWithAnswers) -> list[str]:
    """Words the commonest reasons why items failed, each with its first item's number.

    A server's error can quote an item, so these must never be put in a link.
    """
    times: Counter[str] = Counter()
    first_item: dict[str, int] = {}
    for answer in evaluation.answers:
        if answer.mark.outcome == "failed":
            cause = answer.reply.error or answer.mark.read_as
            times[cause] += 1
            first_item.setdefault(cause, answer.number)
    lines = []
    for cause, failures in times.most_common(MOST_CAUSES):
        more = f" and {failures - 1:,} more" if failures > 1 else ""
        lines.append(f"item {first_item[cause]:,}{more}: {cause}")
    return lines
