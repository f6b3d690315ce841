"""Accuracy as figures, a table and a chart against cost. None of it holds an item or an answer."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment
from bench.compare.cost import per_1000_correct
from bench.compare.decision import Decision
from bench.compare.report.amounts import marked, money, placeholder_note
from bench.core.assumptions import Assumptions
from bench.core.document import Chart, Figure, Guide, Section, Series, Table
from bench.core.evaluation import Score
from bench.core.money import SYMBOLS
from bench.evaluate import accuracy_wording as words
from bench.stats.accuracy import Accuracy, accuracy

PER_CORRECT = "Per 1,000 correct answers"
ACCURACY_HELP = "The share of marked items that it got right, with a 95% interval."
PER_CORRECT_HELP = "The cost of 1,000 requests at your traffic ÷ accuracy."
METHOD = (
    "Intervals are 95%, and a difference is paired item by item. Unreadable and cut-off answers "
    "count as not correct. Failed items have no mark."
)


class Point(NamedTuple):
    side: Assessment
    cost: float
    accuracy: Accuracy


def has_scores(sides: Sequence[Assessment]) -> bool:
    return any(side.score for side in sides)


def figures(side: Assessment, given: Assumptions) -> list[Figure]:
    """For a card."""
    score, each = side.score, per_1000_correct(side, given)
    right = Figure("Accuracy", wording.UNKNOWN, "Not evaluated", ACCURACY_HELP)
    if score and (found := accuracy(score)):
        span = f"{words.percent(found.low)} to {words.percent(found.high)}"
        note = "; ".join(filter(None, (span, words.standing(score))))
        right = Figure(right.label, words.percent(found.value), note, right.help)
    elif score:
        right = Figure(right.label, right.value, "No item has a mark", right.help)
    if each is None:
        return [right, Figure(PER_CORRECT, wording.UNKNOWN, _lacks(side, given), PER_CORRECT_HELP)]
    note = marked(
        f"{money(each.low, given)} to {money(each.high, given)}", cost.price_in_use(side, given)
    )
    return [right, Figure(PER_CORRECT, money(each.value, given), note, PER_CORRECT_HELP)]


def _lacks(side: Assessment, given: Assumptions) -> str:
    if not (side.score and side.score.marked):
        return ""
    if not side.score.count("correct"):
        return "No answer was correct"
    if side.is_billed_by_token:
        return "Needs a request's lengths"
    if not side.capacity.for_budget:
        return "Needs a capacity within the SLA"
    needs = ("your traffic" * (not given.peak), "a price" * (not cost.price_in_use(side, given)))
    return f"Needs {wording.listed(list(filter(None, needs))) or 'the power of its card'}"


def per_correct_cell(side: Assessment, given: Assumptions) -> str | None:
    """Words the cost of 1,000 correct answers with its range, or returns None if it is unknown."""
    if per_1000_correct(side, given) is None:
        return None
    _, shown = figures(side, given)
    return f"{shown.value}; {shown.note}"


def sections(decision: Decision) -> list[Section]:
    sides, given = decision.assessments, decision.question.assumptions
    names, scores = [side.name for side in sides], [side.score for side in sides]
    costs = [PER_CORRECT, *(per_correct_cell(side, given) or wording.UNKNOWN for side in sides)]
    found = [_section("Accuracy", names, scores, [costs])]
    if (safety := [side.safety for side in sides]) != scores:
        found.append(_section("Answering and refusing", names, safety, []))
    return [section for section in found if section]


def _section(
    title: str, names: Sequence[str], scores: Sequence[Score | None], more: list[list[str]]
) -> Section | None:
    scored = [(name, score) for name, score in zip(names, scores, strict=True) if score]
    if not scored:
        return None

    def row(label: str, show: Callable[[Score], str]) -> list[str]:
        return [label, *(show(score) if score else wording.UNKNOWN for score in scores)]

    rows = [
        row("Accuracy", words.figure),
        *more,
        row("Correct", lambda x: f"{x.count('correct'):,} of {x.marked:,}"),
        row("Unreadable", lambda x: f"{x.count('unreadable'):,}"),
        row("Cut off", lambda x: f"{x.count('cut_off'):,}"),
        row("Failed", lambda x: f"{x.count('failed'):,}"),
        row("Evaluation", lambda x: f"{x.evaluation}, {x.source}"),
    ]
    best, *rest = sorted(scored, key=lambda x: -x[1].count("correct") / max(1, x[1].marked))
    points = [words.comparison_sentence(best[0], name, best[1], score) for name, score in rest]
    return Section(
        title=f"{title} on {words.task_name(best[1])}",
        table=Table(["", *names], rows),
        points=points,
        footnote=METHOD,
    )


def pareto_front(points: Sequence[Point]) -> list[Point]:
    """Cheapest first: those that no other beats on one figure and at least matches on the other."""
    front: list[Point] = []
    for point in sorted(points, key=lambda x: (x.cost, -x.accuracy.value)):
        if (
            not front
            or point.accuracy.value > front[-1].accuracy.value
            or point[1:] == front[-1][1:]
        ):
            front.append(point)
    return front


def charts(decision: Decision) -> list[Chart]:
    """Against cost, or alone while no cost is known."""
    given = decision.question.assumptions
    scores = [(one, one.score) for one in decision.assessments if one.score]
    known = [(one, found) for one, score in scores if (found := accuracy(score))]
    if not known:
        return []
    minimum, task = given.min_accuracy_pct, words.task_name(scores[0][1])
    guides = [] if minimum is None else [Guide("y", minimum, "Your minimum")]
    field = "per_1000_requests" if given.peak else "per_1000_requests_full"
    points = [Point(one, x, found) for one, found in known if (x := getattr(one.bill, field))]
    if not points:
        return [
            Chart(
                title=f"Accuracy on {task}",
                x_label="",
                y_label="Accuracy (%)",
                series=[x for one, found in known for x in _marks(one, one.name, found)],
                guides=guides,
                note="Lines are 95% intervals. Give prices to see accuracy against cost.",
            )
        ]
    front = pareto_front(points)
    drawn = {point.side.name for point in points}
    absent = [one.name for one in decision.assessments if one.name not in drawn]
    notes = (
        "Lines are 95% intervals.",
        f"On the Pareto front: {wording.listed([point.side.name for point in front])}.",
        f"Cost or accuracy is unknown for {wording.listed(absent)}." if absent else "",
        placeholder_note([point.side for point in points], given),
    )
    load = "at your traffic" if given.peak else "at full load"
    return [
        Chart(
            title=f"Accuracy against cost, on {task}",
            x_label=f"Cost of 1,000 requests, {load} ({SYMBOLS[given.currency]})",
            y_label="Accuracy (%)",
            series=[*_front(front), *(x for point in points for x in _marks(*point))],
            guides=guides,
            note=" ".join(filter(None, notes)),
        )
    ]


def _marks(side: Assessment, x: float | str, found: Accuracy) -> list[Series]:
    name, owner = side.name, side.side
    ends, label = [100 * found.low, 100 * found.high], words.figure(side.score)
    return [
        Series(name=name, owner=owner, x=[x, x], y=ends, style="stairs", in_legend=False),
        Series(
            name=name,
            owner=owner,
            x=[x],
            y=[100 * found.value],
            style="crosses",
            labels=[f"{name}: {label}"],
        ),
    ]


def _front(front: Sequence[Point]) -> list[Series]:
    """In steps, since nothing can be bought between two models."""
    steps = [
        corner
        for cheap, dear in itertools.pairwise(front)
        for corner in ((cheap, cheap), (dear, cheap), (dear, dear))
    ]
    x, y = [at.cost for at, _ in steps], [100 * level.accuracy.value for _, level in steps]
    return [Series(name="Pareto front", owner="neutral", x=x, y=y, style="dashed")] if steps else []
