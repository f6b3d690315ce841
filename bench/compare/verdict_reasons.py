"""Words one duel: why its result is clear, or why it is open and what would settle it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bench import wording
from bench.compare import bill_wording, capacity_wording
from bench.compare.accuracy_rules import waits_on_unread_answers
from bench.compare.assessment import Assessment
from bench.compare.fairness import different_work
from bench.compare.own_cards import on_own_cards
from bench.compare.pairwise import (
    Estimate,
    PairwiseResult,
    latency_for_priority,
    needing_a_price,
    paces,
)
from bench.core.assumptions import Assumptions
from bench.core.evaluation import Score
from bench.core.evidence import DoesNotFit
from bench.core.money import format_money
from bench.core.setups import PRECISION, shown
from bench.evaluate import accuracy_wording as words
from bench.evaluate.remedy import remedy_for
from bench.stats.accuracy import items_to_settle


class OpenReason(NamedTuple):
    """Why there is no winner, and what would settle it."""

    reason: str
    next_step: str


def failed_requirements(assessed: Assessment) -> str:
    """Words every requirement that a candidate fails, to follow its name."""
    return wording.listed([failure.clause() for failure in assessed.ruled_out])


def why_ruled_out(assessed: Assessment) -> str:
    if isinstance(assessed.evidence, DoesNotFit):  # its reason says what would make it fit
        return assessed.evidence.reason
    return f"{assessed.name} {failed_requirements(assessed)}."


def why_clear(
    duel: PairwiseResult, winner: Assessment, loser: Assessment, assumptions: Assumptions
) -> str:
    """Says why the winner is clear of one rival."""
    if duel.ground == "rival_ruled_out":
        return wording.paragraph(_only_it_qualifies(loser), _own_bill(winner, assumptions))
    if duel.ground == "safety":
        return (
            "Both meet your requirements, and only its publisher says that it was tuned for "
            "safety. Sizeup does not test that."
        )
    equal_bills = _equal_bills(duel, winner, assumptions)
    if duel.gap:
        return (
            f"{equal_bills}On {_task_name(duel, winner)} it is better than {loser.name} by "
            f"{words.gap(duel.gap)}."
        )
    assert duel.figures is not None
    winning, losing = duel.figures
    if duel.ground == "quality":
        scores = f"{winning.value:g} against {losing.value:g}"
        return f"Both meet your requirements, and you score it {scores}."
    if duel.limit:
        winner_load, loser_load = (
            latency_for_priority(each, assumptions, duel.limit).where for each in (winner, loser)
        )
        return (
            f"Its {duel.limit.name} is {wording.number(winning.value)} ms {winner_load}, against "
            f"{wording.number(losing.value)} ms {loser_load}."
        )
    if duel.ground == "bill":
        return _smaller_bill(winner, loser, assumptions)
    if duel.ground == "cost_per_request":
        less, more = (format_money(figure.value, assumptions.currency) for figure in duel.figures)
        return f"At full load 1,000 requests cost {less}, against {more} for {loser.name}."
    pace = _pace_clause(winning, losing, duel.unit, winner.is_estimate or loser.is_estimate)
    if duel.ground == "pace_on_own_cards":
        ways = f"as {_layout(winner, assumptions)} against {_layout(loser, assumptions)}"
        return f"On your cards, {ways}, it {pace}."
    if duel.ground == "pace_for_the_price" and winner.price and loser.price:
        if duel.unit != "tokens":  # the duel's low ends may have been widened
            saving = 1 - _price_per_rps(winner) / _price_per_rps(loser)
        else:
            saving = 1 - (winner.price / winning.low) / (loser.price / losing.low)
        each = "user" if duel.unit == "users" else "request"
        return f"It {pace}, and each {each} costs {saving:.0%} less."
    return f"{equal_bills}It {pace}."


def _deciding_score(duel: PairwiseResult, assessed: Assessment) -> Score | None:
    return assessed.safety if duel.ground in ("refusals", "unread_refusals") else assessed.score


def _task_name(duel: PairwiseResult, *assessments: Assessment) -> str:
    scores = (_deciding_score(duel, each) for each in assessments)
    return next(words.task_name(score) for score in scores if score)


def _layout(assessed: Assessment, assumptions: Assumptions) -> str:
    placed = on_own_cards(assessed, assumptions)
    assert placed is not None
    return placed.layout()


def _price_per_rps(assessed: Assessment) -> float:
    assert assessed.price is not None
    capacity_rps = assessed.capacity.for_budget or assessed.capacity.value
    assert capacity_rps is not None
    return assessed.price / capacity_rps


def _equal_bills(duel: PairwiseResult, either: Assessment, assumptions: Assumptions) -> str:
    """Opens a reason with the shared bill and a space, where the duel's two bills are equal."""
    if not duel.has_equal_bills:
        return ""
    if either.bill.monthly is None:
        return "Both need the same number of servers. "
    return f"Both cost {format_money(either.bill.monthly, assumptions.currency)} a month. "


def _only_it_qualifies(loser: Assessment) -> str:
    if isinstance(loser.evidence, DoesNotFit):
        return why_ruled_out(loser)
    reason = f"It meets your requirements, and {loser.name} {failed_requirements(loser)}"
    tightest = loser.tightest
    if loser.passes is False and tightest and tightest.is_broken:
        where = "even at a light load" if loser.is_estimate else tightest.latency.where
        reason += f", with {wording.with_unit(tightest.latency.value, 'ms')} {where}"
    if loser.capacity.kind == "missed":
        return f"{reason}. {loser.name} might pass at a lighter load, which was not tested."
    return f"{reason}."


def _bill(assessed: Assessment, assumptions: Assumptions, period: str = "") -> str:
    """Words a known bill, as in "about £360 a month on 3 servers"."""
    servers = assessed.bill.servers
    about = "about " if assessed.is_estimate else ""
    if bill_wording.is_only_a_maximum(assessed.bill):
        about = "at most "
    fleet = f" on {wording.count(servers, 'server')}" if servers else ""
    monthly = f"{bill_wording.monthly(assessed.bill, assumptions)}{period}"
    if purchase := bill_wording.purchase(assessed.bill, assumptions):
        with_write_off = " with the write-off" if period else ""
        return f"{about}{purchase} and {monthly}{with_write_off}{fleet}"
    return f"{about}{monthly}{fleet}"


def _own_bill(winner: Assessment, assumptions: Assumptions) -> str:
    if not winner.bill.monthly:
        return ""
    return f"{winner.name} costs {_bill(winner, assumptions, ' a month')}."


def _smaller_bill(winner: Assessment, loser: Assessment, assumptions: Assumptions) -> str:
    reason = (
        f"It costs {_bill(winner, assumptions, ' a month')}, against "
        f"{_bill(loser, assumptions)} for {loser.name}."
    )
    is_estimated = winner.is_estimate or loser.is_estimate
    has_servers = winner.bill.servers and loser.bill.servers
    if has_servers and not is_estimated and (compared := paces(winner, loser)):
        return f"{reason} Each server {_pace_clause(*compared)}."
    return reason


def per(unit: str) -> str:
    """Returns the words that follow a pace in this unit."""
    return "at once" if unit == "users" else "a second"


def _pace_clause(first: Estimate, second: Estimate, unit: str, is_estimated: bool = False) -> str:
    own, other = (wording.number(each.value, 2 if is_estimated else 3) for each in (first, second))
    figures = f"{own} against {other} {per(unit)}"
    if math.isclose(first.value, second.value):
        return f"serves as many {unit} ({figures})"
    if first.value > second.value:
        return f"serves {wording.more_by(first.value / second.value, unit)} ({figures})"
    return f"serves fewer {unit} ({figures})"


def _different_work(leader: Assessment, rival: Assessment) -> OpenReason:
    differences = different_work(leader, rival)
    if differences[0].field == "source":
        return OpenReason(
            "A published claim can be compared only with another claim.",
            "Name both models instead of their runs, or benchmark both.",
        )
    if differences[0].field == PRECISION:
        imported, estimate = (rival, leader) if differences[0].first else (leader, rival)
        precision = shown(differences[0].first or differences[0].second)
        return OpenReason(
            f"{estimate.name} is estimated with {precision} weights, but the imported run of "
            f"{imported.name} does not state its precision, and 16-bit weights are much slower.",
            "Import that run again with its precision, or choose 16-bit weights for the estimate.",
        )
    workload = leader.evidence.workload
    if differences[0].field == "output_tokens" and workload == rival.evidence.workload:
        return OpenReason(
            f"{leader.name} wrote {differences[0].first:,} tokens an answer and {rival.name} "
            f"{differences[0].second:,}, so they did not do the same work.",
            "Check that neither server cuts answers off. If the shorter answers are whole, score "
            "both on a task to see whether they will do.",
        )
    return OpenReason(
        f"{leader.name} and {rival.name} were not given the same work: their tests differ in "
        f"{wording.listed(wording.differences(differences))}.",
        "Benchmark both with the same workload and load.",
    )


def why_open(
    duel: PairwiseResult,
    leader: Assessment,
    rival: Assessment,
    tied: Sequence[Assessment],
    assumptions: Assumptions,
) -> OpenReason:
    """Says why the leader is not clear of a rival. `tied` holds both, and any others as close."""
    match duel.ground:
        case "open_question":
            return _open_questions(tied, assumptions)
        case "price":
            return _prices_missing(leader, tied, assumptions)
        case "rival_ruled_out":
            failure = rival.ruled_out[0].clause()
            reason = f"{rival.name} {failure}, but so narrowly that it may really meet it."
        case "different_work":
            return _different_work(leader, rival)
        case "unlike_fleets":
            simulated, other = (leader, rival) if leader.has_simulated_fleet else (rival, leader)
            return OpenReason(
                f"{leader.name} leads only because the fleet of {simulated.name} could be "
                f"simulated, and that of {other.name} could not.",
                f"A full benchmark of {other.name} on your own GPU would settle it.",
            )
        case "accuracy_at_equal_bills" if duel.gap:
            return OpenReason(
                f"{_equal_bills(duel, leader, assumptions)}{leader.name} serves more, and "
                f"{rival.name} is more accurate by {words.gap(duel.gap.reversed())}.",
                "Give a tolerated loss, or choose by another priority.",
            )
        case "accuracy" | "refusals":
            return _marks_do_not_tell(duel, leader, rival, tied)
        case "unread_answers" | "unread_refusals":
            scores = ((each.name, _deciding_score(duel, each)) for each in (leader, rival))
            scored = [(name, score) for name, score in scores if score]
            unread = words.unread_by_each(*scored)
            return OpenReason(
                f"Accuracy on {_task_name(duel, leader, rival)} decides, but {unread}. Those may "
                "be correct, and could change the winner.",
                remedy_for([score for _, score in scored]).sentence(),
            )
        case "quality":
            names = wording.listed([each.name for each in tied if each.quality is None])
            return OpenReason(
                "Quality is your priority, and a load test does not measure it.",
                f"Evaluate them on a task, or enter your own score for {names}.",
            )
        case "safety":
            return OpenReason(
                "Safety is your priority, and the catalogue's notes do not separate them.",
                "Evaluate each on your own prompts that should be answered or refused.",
            )
        case "latency" if duel.limit:
            reason = f"The gap in their {duel.limit.name} is smaller than the margin of error."
        case "latency":
            reason = "They give no latency figure in common."
        case "cost_per_request" if duel.figures is None:
            return OpenReason(
                "A hosted API's cost needs the tokens in and out of a request, and no source says.",
                "Give input_tokens and output_tokens, or measure a workload.",
            )
        case "bill" | "cost_per_request":
            return _bills_overlap(duel, leader, rival, tied, assumptions)
        case _ if duel.figures is None:
            reason = "They give no throughput in the same unit."
        case "pace_on_own_cards" if duel.result == "too_close" and duel.figures:
            leader_pace, rival_pace = (wording.number(figure.value, 2) for figure in duel.figures)
            is_one_model = leader.evidence.model == rival.evidence.model
            second = "" if is_one_model else f"{rival.evidence.model} serves "
            reason = (
                f"On your cards, {leader.evidence.model} serves {leader_pace} {duel.unit} "
                f"{per(duel.unit)} as {_layout(leader, assumptions)}, and {second}"
                f"{rival_pace} as {_layout(rival, assumptions)}. That gap is smaller than the "
                "margin of error."
            )
        case _:
            return _paces_overlap(duel, tied, assumptions)
    return OpenReason(reason, _what_to_measure(tied))


def _prices_missing(
    leader: Assessment, tied: Sequence[Assessment], assumptions: Assumptions
) -> OpenReason:
    unpriced = dict.fromkeys(
        lacking.priced_thing
        for rival in tied
        for lacking in needing_a_price(leader, rival, assumptions)
    )
    same_hardware = len({each.priced_thing for each in tied}) == 1
    why = "not all have a price" if same_hardware else "they do not run on the same hardware"
    return OpenReason(
        f"The choice depends on cost, and {why}.",
        f"Give your own price for {wording.listed(list(unpriced))}.",
    )


def _marks_do_not_tell(
    duel: PairwiseResult, leader: Assessment, rival: Assessment, tied: Sequence[Assessment]
) -> OpenReason:
    def has_marks(assessed: Assessment) -> bool:
        score = _deciding_score(duel, assessed)
        return bool(score and score.marked)

    task = _task_name(duel, leader, rival)
    if duel.gap is None:
        unscored = [each.name for each in tied if not has_marks(each)]
        who = wording.listed(unscored or [leader.name, rival.name])
        return OpenReason(
            f"Marks on {task} decide, and they have none in common.", f"Evaluate {who} on it."
        )
    ahead, behind, gap = leader.name, rival.name, duel.gap
    if gap.value < 0:
        ahead, behind, gap = behind, ahead, gap.reversed()
    next_step = words.would_settle(items_to_settle(gap))
    if duel.ground == "accuracy":
        next_step += " Or give a tolerated loss, and cost decides among those within it."
    lead = f"{ahead} leads {behind} by" if gap.value else "they differ by"
    reason = f"On {task}, {lead} {words.gap(gap)}, which does not tell them apart."
    return OpenReason(reason, next_step)


def _open_questions(tied: Sequence[Assessment], assumptions: Assumptions) -> OpenReason:
    in_the_running = [each for each in tied if not each.ruled_out]
    in_doubt = [each for each in in_the_running if each.open_questions]
    sentences = [
        f"{each.name}: {' '.join(question.sentence() for question in each.open_questions)}"
        for each in in_doubt
    ]
    # "It" can only mean the one that was named last.
    if in_doubt and in_doubt[-1].is_billed_by_token and (monthly := in_doubt[-1].bill.monthly):
        sentences.append(f"It would cost {format_money(monthly, assumptions.currency)} a month.")
    if any(each.only_accuracy_open for each in in_doubt):
        qualified = (each for each in in_the_running if not each.open_questions)
        sentences += [f"{each.name} meets your requirements." for each in qualified]
    unmeasured = [each for each in in_doubt if each.passes is None and not each.unusable]
    next_steps = [_what_to_measure(unmeasured)] if unmeasured else []
    if any(map(waits_on_unread_answers, in_doubt)):
        next_steps.append(remedy_for([each.score for each in tied if each.score]).sentence())
    return OpenReason(" ".join(sentences), wording.paragraph(*next_steps))


def _bills_overlap(
    duel: PairwiseResult,
    leader: Assessment,
    rival: Assessment,
    tied: Sequence[Assessment],
    assumptions: Assumptions,
) -> OpenReason:
    def money(amount: float) -> str:
        return format_money(amount, assumptions.currency)

    assert duel.figures is not None
    leader_bill, rival_bill = duel.figures
    period = " for 1,000 requests" if duel.ground == "cost_per_request" else " a month"
    about = "about " if leader.is_estimate or rival.is_estimate else ""
    costs = (
        f"{leader.name} costs {about}{money(leader_bill.value)}{period} and {rival.name} "
        f"{about}{money(rival_bill.value)}"
    )
    bought = leader.bill.upfront, rival.bill.upfront
    if any(bought):
        first, second = (money(amount or 0) for amount in bought)
        costs = f"They take {first} and {second} to buy. With the write-off, {costs}"
    if duel.result == "unknown":
        reason = f"{costs}, but {rival.name} may carry more than was tried, and so cost less."
        return OpenReason(reason, _what_to_measure([rival]))
    if rival_bill.low == rival_bill.value and leader_bill.high == leader_bill.value:
        return OpenReason(f"{costs}.", "Choose by something other than cost.")
    reason = f"{costs}, but that gap is smaller than the margin of error."
    return OpenReason(reason, _what_to_measure(tied))


def _paces_overlap(
    duel: PairwiseResult, tied: Sequence[Assessment], assumptions: Assumptions
) -> OpenReason:
    subject = "Their capacities"
    if duel.ground == "pace_for_the_price" and len({each.price for each in tied}) > 1:
        subject = "For their prices, the capacities"
    elif len(tied) == 2:  # the duel says nothing of a third candidate's bill
        subject = _equal_bills(duel, tied[0], assumptions) + subject
    figures = wording.listed([capacity_wording.figure(each) for each in tied])
    if unbounded := [each for each in tied if each.capacity.at_best == math.inf]:
        who = wording.listed([each.name for each in unbounded])
        return OpenReason(
            f"{subject} ({figures}) cannot be compared, as {who} may carry more than was tried.",
            _what_to_measure(unbounded),
        )
    reason = f"{subject} ({figures}) differ by less than the margin of error."
    return OpenReason(reason, _what_to_measure(tied))


def _what_to_measure(assessments: Sequence[Assessment]) -> str:
    if apis := [each.name for each in assessments if not each.run]:
        return f"Timing {wording.listed(apis)} at its provider's address would settle it."
    who = wording.listed([each.name for each in assessments])
    runs = (each.run for each in assessments if each.run)
    is_simulated = any(each.simulated for each in assessments)
    if all(run.source == "measured" and run.searched_sla for run in runs) and not is_simulated:
        return f"Measure {who} for longer. Four times as long roughly halves the margin of error."
    return f"A benchmark of {who} on your own GPU would settle it."
