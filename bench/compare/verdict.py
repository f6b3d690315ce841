"""Words a ruling as a verdict: a headline, its reason and the next step.

The rules are in `ranking` and `pairwise`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from bench import wording
from bench.compare import (
    bill_wording,
    capacity_wording,
    cost,
    outlook_wording,
    own_cards,
    verdict_reasons,
)
from bench.compare.accuracy_rules import (
    AccuracyLead,
    accuracy_difference,
    hangs_on_unread_answers,
    widest_clear_lead,
)
from bench.compare.assessment import Assessment, with_servers
from bench.compare.cost import per_1000_correct
from bench.compare.outlook import outlook_alone
from bench.compare.ranking import Outcome, RankOrder
from bench.compare.verdict_basis import basis
from bench.core.assumptions import Assumptions, Letter
from bench.core.money import format_money
from bench.evaluate import accuracy_wording as words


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
    rivals = [each for each in candidates if each.score != winner.score]
    if unsure := [each.name for each in rivals if hangs_on_unread_answers(winner, each)]:
        return (
            f"{opening}. Too many answers were unreadable or cut off to compare that with "
            f"{wording.listed(unsure)}."
        )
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
    bound = f"up to {words.points_at_most(loss.high)} points less accurate than {rival_name}"
    return f"{opening}. It may be {bound}{within}."


class Verdict(Struct, frozen=True):
    """The answer to a comparison, as the user reads it."""

    outcome: Outcome
    winner: Letter | None
    headline: str
    reason: str
    next_step: str = ""
    """The measurement, or the change, that would settle an open verdict."""

    def __str__(self) -> str:
        return wording.paragraph(self.headline, self.reason, self.next_step)


class _Words(NamedTuple):
    headline: str
    reason: str
    next_step: str = ""


def word_verdict(
    ruling: RankOrder,
    assessments: Sequence[Assessment],
    assumptions: Assumptions,
    second_opinions: Mapping[Letter, Assessment],
) -> Verdict:
    """Words the ruling. If the user's own cards are too few, that comes before the ranking."""
    winner = None if ruling.winner is None else assessments[ruling.winner]
    if outlook := outlook_alone(assessments, assumptions):
        (only,) = assessments
        return Verdict(
            ruling.outcome,
            winner.letter if winner else None,
            outlook_wording.headline(outlook, assumptions),
            outlook_wording.reason(only, outlook, assumptions),
            outlook_wording.what_would_settle_it(only, outlook),
        )
    if winner:
        is_alone = len(assessments) == 1
        found = _alone(winner, assumptions) if is_alone else _win(ruling, assessments, assumptions)
        headline, reason, next_step = found
        reason = wording.paragraph(reason, of_the_winner(winner, assessments, assumptions))
    else:
        if ruling.outcome == "neither_passes":
            headline, reason, next_step = _none_qualifies(assessments)
        else:
            headline, reason, next_step = _undecided(ruling, assessments, assumptions)
        tied = [assessments[index] for index in ruling.tied]
        headline = wording.paragraph(headline, loss_sentence(tied, assessments))

    on_own = own_cards.answer([assessments[index] for index in ruling.order], assumptions)
    if on_own.refusal:
        headline = on_own.refusal
        reason = wording.paragraph(reason, next_step) if ruling.outcome == "neither_passes" else ""
        next_step = ""
    reason = wording.paragraph(
        reason,
        on_own.explanation,
        _who_was_tuned(assessments),
        _hosted_api_bill(assessments, assumptions),
        basis(assessments, second_opinions, winner),
    )
    return Verdict(ruling.outcome, winner.letter if winner else None, headline, reason, next_step)


def _win(ruling: RankOrder, assessments: Sequence[Assessment], assumptions: Assumptions) -> _Words:
    winner, runner_up, *rest = (assessments[index] for index in ruling.order)
    nearest_duel = ruling.duels[ruling.order[1]]
    reason = wording.paragraph(
        verdict_reasons.why_clear(nearest_duel, winner, runner_up, assumptions),
        _the_rest(rest, "It also beats"),
    )
    qualifier = (
        loss_clause(winner, assessments)
        or _lower_quality_clause(winner, assessments)
        or gain_clause(winner, assessments)
    )
    return _Words(f"Choose {winner.name}{qualifier}.", reason)


def _alone(only: Assessment, assumptions: Assumptions) -> _Words:
    """Words the budget of a candidate that has no rival."""
    open_questions = (question.sentence() for question in only.open_questions)
    monthly = bill_wording.monthly(only.bill, assumptions)
    about = "about " if only.is_estimate else ""
    cost = f"That costs {about}{monthly} a month." if only.bill.monthly else ""
    if only.bill.servers:
        headline = f"{only.name} needs {bill_wording.fleet(only.bill)}."
    elif only.capacity.value and not only.is_billed_by_token:
        headline = f"{only.name} serves {capacity_wording.figure(only)} on one server."
    elif only.bill.monthly:
        headline, cost = f"{only.name} costs {monthly} a month.", ""
    else:
        headline = f"{only.name} has no budget yet."
    return _Words(headline, wording.paragraph(cost, *open_questions))


def _the_rest(rest: Sequence[Assessment], lead_in: str) -> str:
    """Says which of the other candidates are merely behind, and why the others are ruled out."""
    behind = [each.name for each in rest if not each.ruled_out]
    return wording.paragraph(
        f"{lead_in} {wording.listed(behind)}." if behind else "",
        *(verdict_reasons.why_ruled_out(each) for each in rest if each.ruled_out),
    )


def _lower_quality_clause(winner: Assessment, assessments: Sequence[Assessment]) -> str:
    """Ends a headline whose winner has a lower typed-in quality score than a qualified rival."""
    scores = [
        (each.quality, each.name)
        for each in assessments
        if not each.ruled_out and each.quality is not None
    ]
    quality = winner.quality
    if quality is None or not scores:
        return ""
    best, best_name = max(scores)
    if best <= quality:
        return ""
    return f", though you score it {quality:g} against {best:g} for {best_name}"


def _undecided(
    ruling: RankOrder, assessments: Sequence[Assessment], assumptions: Assumptions
) -> _Words:
    leader = assessments[ruling.order[0]]
    tied = [assessments[index] for index in sorted(ruling.tied)]
    rest = [assessments[index] for index in ruling.order if index not in ruling.tied]
    too_close = [index for index, duel in ruling.duels.items() if duel.result == "too_close"]
    unknown = [index for index, duel in ruling.duels.items() if duel.result == "unknown"]
    # What is unknown comes before what is close: measuring longer would not settle it.
    rival = (unknown or too_close)[0]
    reason, next_step = verdict_reasons.why_open(
        ruling.duels[rival], leader, assessments[rival], tied, assumptions
    )
    reason = wording.paragraph(reason, _the_rest(rest, f"{leader.name} beats"))
    if unknown and too_close:
        names = wording.listed([assessments[index].name for index in too_close])
        also = f"Apart from that, {leader.name} is too close to call with {names}."
        next_step = wording.paragraph(next_step, also)
    headline = "Not enough evidence to choose" if unknown else "Too close to call"
    if len(assessments) > 2:
        headline += f" between {wording.listed([each.name for each in tied])}"
    return _Words(f"{headline}.", reason, next_step)


def _none_qualifies(assessments: Sequence[Assessment]) -> _Words:
    remedies = []
    for each in assessments:
        if each.passes is not False or each.overloaded:
            continue
        looser_limits = [
            f"{headroom.limit.name} ≤ {math.ceil(headroom.latency.value):,} ms"
            for headroom in each.headroom
            if headroom.is_broken and headroom.latency.value
        ]
        if looser_limits and each.capacity.kind == "missed":
            remedies.append(f"{each.name} met {wording.listed(looser_limits)} at the tested load.")
        elif looser_limits:
            remedies.append(
                f"{each.name} would meet {wording.listed(looser_limits)} at a light load."
            )
    if any(each.capacity.kind == "missed" for each in assessments):
        remedies.append("A lighter load might pass, and a benchmark would show that.")
    return _Words(
        headline=f"{'Neither' if len(assessments) == 2 else 'No'} model meets your requirements.",
        reason=wording.paragraph(*map(verdict_reasons.why_ruled_out, assessments)),
        next_step=wording.paragraph(*remedies),
    )


def _who_was_tuned(assessments: Sequence[Assessment]) -> str:
    servers = with_servers(assessments)
    tuned = [each.name for each in servers if each.is_tuned]
    if not tuned:
        return ""
    if len(tuned) == len(servers) > 1:
        return f"{'Both' if len(assessments) == 2 else wording.listed(tuned)} were tuned."
    return f"Only {wording.listed(tuned)} {'was' if len(tuned) == 1 else 'were'} tuned."


def _hosted_api_bill(assessments: Sequence[Assessment], assumptions: Assumptions) -> str:
    """Gives the bill of the API that every budget is held against, unless an API is a candidate."""
    candidates = assessments
    if not assumptions.peak or any(candidate.is_billed_by_token for candidate in candidates):
        return ""
    monthly = cost.api_monthly_cost(candidates, assumptions, assumptions.peak)
    if not monthly:
        return ""
    return (
        f"A hosted API would cost {format_money(monthly, assumptions.currency)} a month, at "
        f"{bill_wording.api_basis(assumptions)}. Its speed and answers were not tested."
    )
