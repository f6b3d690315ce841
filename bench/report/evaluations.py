"""Evaluations by themselves, with no cost: as a table, as sentences and as JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from bench.decide import accuracy_words
from bench.decide.names import names_of
from bench.evaluation import Evaluation, EvaluationWithAnswers, Score
from bench.report.document import Section, Table
from bench.run import Run
from bench.stats.accuracy import accuracy, difference
from bench.wording import count
from bench.workload import Workload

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
            accuracy_words.figure(score),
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
        accuracy_words.comparison_sentence(first.name, x.name, first.score, x.score) for x in others
    ]
    points += [f"{one.name}: {note}" for one in scored for note in _notes(one.score)]
    title = f"Accuracy on {accuracy_words.task_name(first.score)}"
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
