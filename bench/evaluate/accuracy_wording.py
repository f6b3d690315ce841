"""Words accuracies and their differences, the same way wherever they show."""

import math

from bench import wording
from bench.core.evaluation import Score
from bench.stats.accuracy import (
    AccuracyDifference,
    accuracy,
    difference,
    items_to_settle,
    unread_answers_decide,
)


def percent(share: float) -> str:
    """Words a share as a percentage. Only a perfect score reads as 100%, and only none as 0%."""
    if 0 < share < 1:
        share = min(max(share, 0.001), 0.999)
    return f"{100 * share:.1f}%"


def points(share: float) -> str:
    """Words a gap in percentage points. One that is not zero never reads as 0.0."""
    value = 100 * share
    if 0 < abs(value) < 0.05:
        return wording.number(value, 1)
    return f"{value + 0.0:.1f}"  # adding zero turns -0.0 into 0.0


def points_at_most(share: float) -> str:
    """Words an upper bound in percentage points, rounded up so that it stays one."""
    return points(math.ceil(round(share * 1000, 6)) / 1000)


def kind_of(is_judged: bool, is_smoke_test: bool) -> str:
    """Names what makes a score weaker evidence than it may seem. It is empty if nothing does."""
    kinds = []
    if is_judged:
        kinds.append("model-judged")
    if is_smoke_test:
        kinds.append("a smoke test")
    return ", ".join(kinds)


def standing(score: Score) -> str:
    """Says whether the score is model-judged or a smoke test. It is empty if it is neither."""
    return kind_of(bool(score.judge), score.is_smoke_test)


def qualified(text: str, score: Score) -> str:
    """Adds "(model-judged)" or "(a smoke test)" to the text, where the score is one of those."""
    kind = standing(score)
    return f"{text} ({kind})" if kind else text


def answer_format(is_structured: bool) -> str:
    """Names the way that answers are asked for."""
    return "structured output" if is_structured else "free text"


def unclear_verdicts(judge: str, answers: int) -> str:
    return (
        f"The judge, {judge}, gave no clear verdict on {wording.count(answers, 'answer')}, which "
        "the accuracy leaves out. Choose another judge, as this one would reply alike again."
    )


def task_name(score: Score) -> str:
    return qualified(score.task, score)


def figure(score: Score | None) -> str:
    """Words an accuracy with its interval, as in "91.0% (87.2% to 94.0%)"."""
    measured = accuracy(score) if score else None
    if measured is None:
        return wording.UNKNOWN
    return f"{percent(measured.value)} ({percent(measured.low)} to {percent(measured.high)})"


def share_correct(score: Score) -> str:
    """Words an accuracy without its interval, as in "91.0%"."""
    measured = accuracy(score)
    return percent(measured.value) if measured else wording.UNKNOWN


def gap(found: AccuracyDifference) -> str:
    """Words a difference with its interval, as in "4.3 points (1.5 to 7.1)"."""
    return f"{points(found.value)} points ({points(found.low)} to {points(found.high)})"


def would_settle(more: int | None) -> str:
    if more is None:
        return "No likely number of items would settle it."
    return f"About {more:,} more items would settle it."


def unread_answers(score: Score) -> str:
    """Counts the answers that may really be correct, as in "3 unreadable and 1 cut-off answers"."""
    counts = ((score.count("unreadable"), "unreadable"), (score.count("cut_off"), "cut-off"))
    kinds = wording.listed([f"{count:,} {kind}" for count, kind in counts if count])
    return f"{kinds} {'answer' if score.unread == 1 else 'answers'}"


def unread_by_each(*named: tuple[str, Score]) -> str:
    """Says, as a clause, how many answers of each candidate were unreadable or cut off."""
    return ", and ".join(
        f"{name} gave {unread_answers(score)}" for name, score in named if score.unread
    )


def comparison_sentence(first: str, second: str, first_score: Score, second_score: Score) -> str:
    """Says how two named candidates compare in accuracy, or that they share one evaluation."""
    if first_score == second_score:
        return (
            f"{first} and {second} share one evaluation. The card and the batching are taken not "
            "to change answers."
        )
    if unread_answers_decide(first_score, second_score):
        unread = unread_by_each((first, first_score), (second, second_score))
        return f"Sizeup cannot tell which is more accurate. {unread}. Those may be correct."
    return difference_sentence(first, second, difference(first_score, second_score))


def difference_sentence(first: str, second: str, found: AccuracyDifference | None) -> str:
    """Says who leads, and whether that may be chance. `found` is the first less the second."""
    if found is None:
        return f"{first} and {second} have no marked item in common."
    if found.value < 0:
        first, second, found = second, first, found.reversed()
    on = f"on {wording.count(found.items, 'shared item')}"
    if found.is_clear:
        return f"{first} is better than {second} by {gap(found)}, {on}."
    if not found.value:
        return (
            f"{first} and {second} are level {on}. Either may be up to "
            f"{points_at_most(found.high)} points less accurate than the other."
        )
    return (
        f"{first} leads by {gap(found)} {on}, which may be chance. {second} may be up to "
        f"{points_at_most(found.high)} points less accurate. {would_settle(items_to_settle(found))}"
    )
