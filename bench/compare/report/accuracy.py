"""Presents accuracy as figures on a card, as tables, and as a chart against cost.

None of these holds a task's items or a model's answers, so all are safe to share.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment
from bench.compare.cost import per_1000_correct
from bench.compare.decision import Decision
from bench.compare.report.amounts import money
from bench.core.assumptions import Assumptions
from bench.core.document import Chart, Figure, Guide, Section, Series, Table
from bench.core.evaluation import Score
from bench.core.money import SYMBOLS
from bench.evaluate import accuracy_wording
from bench.stats.accuracy import Accuracy, accuracy

PER_CORRECT = "Per 1,000 correct answers"
ACCURACY_HELP = "The share of marked items that it got right, with a 95% interval."
PER_CORRECT_HELP = "The cost of 1,000 requests at your traffic ÷ accuracy."
METHOD = (
    "Intervals are 95%, and two models are compared on the same items. Unreadable and cut-off "
    "answers count as not correct, but no model is called better if they could change that. Failed "
    "items have no mark."
)


class CostAndAccuracy(NamedTuple):
    """A candidate on the chart, with its cost of 1,000 requests and its accuracy."""

    candidate: Assessment
    cost: float
    accuracy: Accuracy


def has_scores(candidates: Sequence[Assessment]) -> bool:
    return any(candidate.score for candidate in candidates)


def figures(candidate: Assessment, assumptions: Assumptions) -> list[Figure]:
    """Returns a card's figures for accuracy and for the cost of 1,000 correct answers."""
    return [_accuracy_figure(candidate.score), _per_correct_figure(candidate, assumptions)]


def _accuracy_figure(score: Score | None) -> Figure:
    if not score:
        return Figure("Accuracy", wording.UNKNOWN, "not evaluated", ACCURACY_HELP)
    estimate = accuracy(score)
    if not estimate:
        return Figure("Accuracy", wording.UNKNOWN, "no item has a mark", ACCURACY_HELP)
    interval = (
        f"{accuracy_wording.percent(estimate.low)} to {accuracy_wording.percent(estimate.high)}"
    )
    note = "; ".join(filter(None, (interval, accuracy_wording.standing(score))))
    return Figure("Accuracy", accuracy_wording.percent(estimate.value), note, ACCURACY_HELP)


def _per_correct_figure(candidate: Assessment, assumptions: Assumptions) -> Figure:
    estimate = per_1000_correct(candidate, assumptions)
    if estimate is None:
        return Figure(
            PER_CORRECT,
            wording.UNKNOWN,
            _why_cost_is_unknown(candidate, assumptions),
            PER_CORRECT_HELP,
        )
    high = "or more" if estimate.high is None else f"to {money(estimate.high, assumptions)}"
    interval = f"{money(estimate.low, assumptions)} {high}"
    return Figure(PER_CORRECT, money(estimate.value, assumptions), interval, PER_CORRECT_HELP)


def _why_cost_is_unknown(candidate: Assessment, assumptions: Assumptions) -> str:
    """Says why the cost of correct answers is unknown. It is empty if accuracy is unknown too."""
    if not (candidate.score and candidate.score.marked):
        return ""
    if not candidate.score.count("correct"):
        return "no answer was correct"
    if candidate.is_costed_at_other_lengths:
        return "needs a benchmark of the task's own requests"
    if candidate.is_billed_by_token:
        return "needs a request's lengths"
    if not candidate.capacity.for_budget:
        return "needs a capacity within the SLA"
    needs = []
    if not assumptions.peak:
        needs.append("your traffic")
    if not cost.price_in_use(candidate, assumptions):
        needs.append("a price")
    return f"needs {wording.listed(needs) or 'the power of its card'}"


def per_correct_cell(candidate: Assessment, assumptions: Assumptions) -> str | None:
    """Words the cost of 1,000 correct answers with its range, or returns None if it is unknown."""
    if per_1000_correct(candidate, assumptions) is None:
        return None
    figure = _per_correct_figure(candidate, assumptions)
    return f"{figure.value} ({figure.note})"


def sections(decision: Decision) -> list[Section]:
    """Returns the accuracy table, and a table of safety scores if those are from another task."""
    candidates, assumptions = decision.assessments, decision.question.assumptions
    names, scores = (
        [candidate.name for candidate in candidates],
        [candidate.score for candidate in candidates],
    )
    costs = [
        PER_CORRECT,
        *(per_correct_cell(candidate, assumptions) or wording.UNKNOWN for candidate in candidates),
    ]
    tables = [_score_section("Accuracy", names, scores, [costs])]
    if (safety := [candidate.safety for candidate in candidates]) != scores:
        tables.append(_score_section("Answering and refusing", names, safety, []))
    return [section for section in tables if section]


def _score_section(
    title: str, names: Sequence[str], scores: Sequence[Score | None], extra_rows: list[list[str]]
) -> Section | None:
    """Tabulates the scores and compares the best with each other. It is None if there are none."""
    scored = [(name, score) for name, score in zip(names, scores, strict=True) if score]
    if not scored:
        return None

    def row(label: str, cell: Callable[[Score], str]) -> list[str]:
        return [label, *(cell(score) if score else wording.UNKNOWN for score in scores)]

    rows = [
        row("Accuracy", accuracy_wording.figure),
        *extra_rows,
        row("Correct", lambda score: f"{score.count('correct'):,} of {score.marked:,}"),
        row("Unreadable", lambda score: f"{score.count('unreadable'):,}"),
        row("Cut off", lambda score: f"{score.count('cut_off'):,}"),
        row("Failed", lambda score: f"{score.count('failed'):,}"),
        row("Asked for", _asked_for),
        row("Evaluation", lambda score: f"{score.evaluation}, {score.source}"),
    ]
    (best_name, best), *rest = sorted(scored, key=lambda pair: -_share_correct(pair[1]))
    points = [
        accuracy_wording.comparison_sentence(best_name, name, best, score) for name, score in rest
    ]
    return Section(
        title=f"{title} on {accuracy_wording.task_name(best)}",
        table=Table(["", *names], rows),
        points=points,
        footnote=METHOD,
    )


def _asked_for(score: Score) -> str:
    is_known = score.scorer != "imported"
    return accuracy_wording.answer_format(score.is_structured) if is_known else wording.UNKNOWN


def _share_correct(score: Score) -> float:
    return score.count("correct") / max(1, score.marked)


def pareto_front(points: Sequence[CostAndAccuracy]) -> list[CostAndAccuracy]:
    """Returns the points that no other beats on cost or accuracy without losing on the other.

    The cheapest comes first.
    """
    front: list[CostAndAccuracy] = []
    for point in sorted(points, key=lambda point: (point.cost, -point.accuracy.value)):
        if (
            not front
            or point.accuracy.value > front[-1].accuracy.value
            or (point.cost, point.accuracy) == (front[-1].cost, front[-1].accuracy)
        ):
            front.append(point)
    return front


def charts(decision: Decision) -> list[Chart]:
    """Returns the chart of accuracy against cost, or of accuracy alone if no cost is known."""
    assumptions = decision.question.assumptions
    scores = [(candidate, candidate.score) for candidate in decision.assessments if candidate.score]
    known = [(candidate, estimate) for candidate, score in scores if (estimate := accuracy(score))]
    if not known:
        return []
    minimum, task = assumptions.min_accuracy_pct, accuracy_wording.task_name(scores[0][1])
    guides = [] if minimum is None else [Guide("y", minimum, "Your minimum")]
    points = []
    for candidate, estimate in known:
        per_1000 = (
            candidate.bill.per_1000_requests
            if assumptions.peak
            else candidate.bill.per_1000_requests_full
        )
        if per_1000:
            points.append(CostAndAccuracy(candidate, per_1000, estimate))
    series: list[Series] = []
    if not points:
        for candidate, estimate in known:
            series += _marker_with_interval(candidate, candidate.name, estimate)
        return [
            Chart(
                title=f"Accuracy on {task}",
                x_label="",
                y_label="Accuracy (%)",
                series=series,
                guides=guides,
                note="Lines are 95% intervals. Give prices to see accuracy against cost.",
            )
        ]
    front = pareto_front(points)
    series += _front_series(front)
    for point in points:
        series += _marker_with_interval(point.candidate, point.cost, point.accuracy)
    drawn = {point.candidate.name for point in points}
    absent = [candidate.name for candidate in decision.assessments if candidate.name not in drawn]
    unbeaten = " or ".join(point.candidate.name for point in front)
    notes = (
        "Lines are 95% intervals.",
        f"No other model is both cheaper and more accurate than {unbeaten}.",
        f"Cost or accuracy is unknown for {wording.listed(absent)}." if absent else "",
    )
    load = "at your traffic" if assumptions.peak else "at full load"
    return [
        Chart(
            title=f"Accuracy against cost, on {task}",
            x_label=f"Cost of 1,000 requests, {load} ({SYMBOLS[assumptions.currency]})",
            y_label="Accuracy (%)",
            series=series,
            guides=guides,
            note=" ".join(filter(None, notes)),
        )
    ]


def _marker_with_interval(
    candidate: Assessment, x: float | str, estimate: Accuracy
) -> list[Series]:
    """Returns a vertical line for the 95% interval, and a marker for the accuracy itself."""
    name, owner = candidate.name, candidate.letter
    ends, label = (
        [100 * estimate.low, 100 * estimate.high],
        accuracy_wording.figure(candidate.score),
    )
    return [
        Series(name=name, owner=owner, x=[x, x], y=ends, style="stairs", in_legend=False),
        Series(
            name=name,
            owner=owner,
            x=[x],
            y=[100 * estimate.value],
            style="crosses",
            labels=[f"{name}: {label}"],
        ),
    ]


def _front_series(front: Sequence[CostAndAccuracy]) -> list[Series]:
    """Returns the Pareto front as a staircase, since nothing can be bought between two models."""
    if len(front) < 2:
        return []
    x: list[float] = []
    y: list[float] = []
    for cheap, dear in itertools.pairwise(front):
        x += [cheap.cost, dear.cost, dear.cost]
        y += [100 * point.accuracy.value for point in (cheap, cheap, dear)]
    return [Series(name="Pareto front", owner="neutral", x=x, y=y, style="dashed")]
