"""Words what the verdict says of accuracy. The rules are in `accuracy_rules` and `duel`."""

from collections.abc import Sequence

from bench.assumptions import Assumptions
from bench.decide import accuracy_words as words
from bench.decide.accuracy_rules import AccuracyLead, accuracy_difference, widest_clear_lead
from bench.decide.assessment import Assessment
from bench.decide.correct_cost import per_1000_correct
from bench.money import format_money


def _by_points(lead: AccuracyLead) -> str:
    assert lead.worse.score is not None
    return words.qualified(f"by {words.points(lead.difference.value)} points", lead.worse.score)


def loss_clause(winner: Assessment, candidates: Sequence[Assessment]) -> str:
    """Ends a headline whose winner is less accurate than a rival, or unscored beside one."""
    scores = [each.score for each in candidates if each.score]
    if winner.score is None and scores:
        return f", though its accuracy on {scores[0].task} is unknown"
    if lead := widest_clear_lead(candidates, [winner]):
        return f", though it is less accurate than {lead.better.name} {_by_points(lead)}"
    return ""


def gain_clause(winner: Assessment, candidates: Sequence[Assessment]) -> str:
    """Ends a headline whose winner is clearly more accurate than a rival."""
    if lead := widest_clear_lead([winner], candidates):
        return f", which is more accurate than {lead.worse.name} {_by_points(lead)}"
    return ""


def loss_sentence(tied: Sequence[Assessment], candidates: Sequence[Assessment]) -> str:
    """Names a clear loss of accuracy, for a headline with no winner.

    A loss by a candidate that is still in the running comes first.
    """
    if lead := widest_clear_lead(candidates, tied) or widest_clear_lead(candidates, candidates):
        return f"{lead.worse.name} is less accurate than {lead.better.name} {_by_points(lead)}."
    return ""


def of_the_winner(
    winner: Assessment, candidates: Sequence[Assessment], assumptions: Assumptions
) -> str:
    """Says how accurate the winner is, and how far it may be behind its most accurate rival."""
    if winner.score is None or not winner.score.marked:
        return ""
    opening = (
        f"On {words.task_name(winner.score)}, {winner.name} gets {words.figure(winner.score)} right"
    )
    if assumptions.min_accuracy_pct is not None:
        opening += f", over your minimum of {assumptions.min_accuracy_pct:g}%"
    if correct_cost := per_1000_correct(winner, assumptions):
        amount = format_money(correct_cost.value, assumptions.currency)
        opening += f", at {amount} for 1,000 correct answers"
    rivals = (each for each in candidates if each.score != winner.score)
    losses = [
        (loss, rival.name) for rival in rivals if (loss := accuracy_difference(rival, winner))
    ]
    loss, rival_name = max(losses, key=lambda pair: pair[0].high, default=(None, ""))
    if loss is None or loss.high <= 0:
        return f"{opening}."
    tolerated = assumptions.tolerated_loss_pts
    if loss.low > 0 and tolerated is None:
        return f"{opening}. It is behind {rival_name} by {words.gap(loss)}."
    within = "" if tolerated is None else f", within the {tolerated:g} that you tolerate"
    bound = f"no worse than {rival_name} by more than {words.points_at_most(loss.high)} points"
    return f"{opening}. It is {bound}{within}."
