"""Finds the tipping points of a comparison: the traffic, price or limit that changes its winner."""

import bisect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from msgspec.structs import replace

from bench import wording
from bench.compare import cost
from bench.compare.assess import assess, assess_servers
from bench.compare.assessment import Assessment
from bench.compare.decision import Decision
from bench.compare.ranking import rank_candidates
from bench.compare.servers import highest_peak
from bench.compare.users import first_above, traffic_number, traffic_text
from bench.compare.verdict import Verdict
from bench.core.assumptions import LETTERS, RANGES, Assumptions
from bench.core.candidate_names import names
from bench.core.fleet import Fleet
from bench.core.money import format_money
from bench.core.question import Question
from bench.core.sla import Limit, Sla
from bench.stats.capacity import capacity
from bench.stats.users import user_capacity

JUST_OVER = 1 + 1e-6
THRESHOLDS_EACH_WAY = 12
LIMIT_FACTORS = 1.25 ** np.arange(1, 13)


def tipping_points(decision: Decision) -> list[str]:
    """Says at what nearby traffic, price or limit the answer would change.

    It is slow, since the verdict is worked out again about a hundred times.
    """
    question, assessments, verdict = decision.question, decision.assessments, decision.verdict
    sentences = [
        *_traffic_tipping_points(question, assessments, verdict),
        *_price_tipping_points(question, assessments, verdict),
    ]
    for limit in question.assumptions.sla.limits:
        sentences += _limit_tipping_points(question, limit, verdict)
    return sentences


def with_limit(sla: Sla, limit: Limit, ms: float) -> Sla:
    """Returns the SLA with one of its limits set to `ms`."""
    ms = min(max(ms, 0.001), 86_400_000)
    return replace(sla, limits=tuple(replace(x, ms=ms) if x == limit else x for x in sla.limits))


def _winner_under(question: Question, assumptions: Assumptions) -> str | None:
    """Decides again. Returns the winner's letter, "neither", or None for an open verdict."""
    ruling = rank_candidates(
        assess(question.assuming(assumptions), for_winner_only=True), assumptions
    )
    if ruling.outcome == "neither_passes":
        return "neither"
    return None if ruling.winner is None else LETTERS[ruling.winner]


def _is_flip(result: str | None, verdict: Verdict) -> bool:
    current = "neither" if verdict.outcome == "neither_passes" else verdict.winner
    return result is not None and result != current


def _outcome_in_words(question: Question, result: str | None) -> str:
    nobody = "neither qualifies" if len(question.candidates) == 2 else "none qualifies"
    return next(
        (f"{name} wins" for letter, name in names(question).items() if letter == result), nobody
    )


def _fleet_thresholds(assessments: Iterable[Assessment], assumptions: Assumptions) -> list[float]:
    """Returns the rates near the peak at which any candidate needs one more server."""
    thresholds = set()
    for assessed in assessments:
        if assessed.bill.servers:
            servers_now = assessed.bill.servers - assumptions.spares
            thresholds |= {
                highest_peak(assessed, n, assumptions)
                for n in range(
                    max(1, servers_now - THRESHOLDS_EACH_WAY), servers_now + THRESHOLDS_EACH_WAY
                )
            }
    return sorted(rate for rate in thresholds if 0.001 < rate < RANGES["peak_rps"].high / 2)


def _traffic_tipping_points(
    question: Question, assessments: Sequence[Assessment], verdict: Verdict
) -> Iterator[str]:
    """Words the nearest range of traffic on each side of the peak that has another winner."""
    assumptions = question.assumptions
    billed = [each for each in assessments if each.bill.monthly]
    if not assumptions.peak or assumptions.priority != "cost" or len(billed) < 2:
        return
    if any(each.is_billed_by_token for each in billed):  # its bill changes between thresholds too
        return
    # Trying every threshold of many candidates would take too long, so try only the nearest.
    thresholds = _fleet_thresholds(billed, assumptions)
    peak_index = bisect.bisect_left(thresholds, assumptions.peak)
    skipped = max(0, peak_index - 2 * THRESHOLDS_EACH_WAY)
    # No fleet changes size between two thresholds, so one rate is enough to test each span.
    spans = list(zip([0.0, *thresholds], thresholds, strict=False))[
        skipped : peak_index + 2 * THRESHOLDS_EACH_WAY
    ]
    largest = max(each.bill.servers or 1 for each in billed) - assumptions.spares
    if largest > THRESHOLDS_EACH_WAY and not skipped:
        spans = spans[1:]
    if assumptions.counts_users:  # a span may be too narrow to hold a whole number of them
        spans = [span for span in spans if first_above(span[0], assumptions) <= span[1] * JUST_OVER]
    below = [span for span in reversed(spans) if span[1] < assumptions.peak]
    for direction in (below, [span for span in spans if span[0] >= assumptions.peak]):
        flipped: list[float] = []
        winner = None
        for span in direction:
            result = _winner_under(question, assumptions.at_peak(span[1] / JUST_OVER))
            if flipped and result != winner:
                break
            if flipped or _is_flip(result, verdict):
                flipped, winner = [*flipped, *span], result
        if flipped:
            where = _span_in_words(min(flipped), max(flipped), assumptions)
            yield f"{where}, {_outcome_in_words(question, winner)}."


def _span_in_words(above_rps: float, up_to_rps: float, assumptions: Assumptions) -> str:
    low = traffic_number(first_above(above_rps, assumptions), assumptions)
    high = traffic_text(up_to_rps, assumptions)
    if above_rps:
        return f"Between {low} and {high}"
    return f"{'Up to' if assumptions.counts_users else 'Below'} {high}"


def _price_tipping_points(
    question: Question, assessments: Sequence[Assessment], verdict: Verdict
) -> Iterator[str]:
    """Words the server price at which each loser would have the smaller bill."""
    assumptions = question.assumptions
    if verdict.outcome != "both_pass" or assumptions.priority != "cost":
        return
    winner = next(each for each in assessments if each.letter == verdict.winner)
    for loser in (each for each in assessments if each is not winner and not each.ruled_out):
        if not (winner.bill.monthly and loser.bill.monthly and loser.price):
            continue
        # Staff time costs the same, whatever a server does.
        staff = loser.bill.items.staff if loser.bill.items else 0.0
        if assumptions.pay == "own" or winner.bill.monthly <= staff:
            continue
        price = loser.price * (winner.bill.monthly - staff) / (loser.bill.monthly - staff)
        yield (
            f"{loser.name} has the smaller bill if its server costs under "
            f"{format_money(price, assumptions.currency)} a month, against "
            f"{format_money(loser.price, assumptions.currency)} now."
        )


def _limit_tipping_points(question: Question, limit: Limit, verdict: Verdict) -> Iterator[str]:
    """Words the nearest tighter and looser values of a limit that have another winner."""
    assumptions = question.assumptions

    def result_at(ms: float) -> str | None:
        return _winner_under(
            question, replace(assumptions, sla=with_limit(assumptions.sla, limit, ms))
        )

    for factors, word in ((1 / LIMIT_FACTORS, "just under"), (LIMIT_FACTORS, "from")):
        near = limit.ms
        for far in (limit.ms * factors).tolist():
            if _is_flip(result_at(far), verdict):
                edge = boundary(lambda ms: _is_flip(result_at(ms), verdict), near, far)
                outcome = _outcome_in_words(question, result_at(edge))
                yield f"With a limit on {limit.name} {word} {wording.number(edge)} ms, {outcome}."
                break
            near = far


def boundary(changed: Callable[[float], bool], before: float, after: float) -> float:
    """Bisects to find the first value, coming from `before`, at which the answer has changed."""
    for _ in range(11):
        if wording.number(before) == wording.number(after):  # they would print the same
            break
        middle = (before + after) / 2
        before, after = (before, middle) if changed(middle) else (middle, after)
    return after


def cheaper_by_limit_and_traffic(
    question: Question, limit: Limit, limits_ms: list[float], peaks: list[float]
) -> list[list[str | None]]:
    """Maps which candidate is cheapest, with a row for each limit and a column for each peak.

    A cell holds the candidate's letter, "same" for equal bills, or None if no candidate passes.
    """
    assumptions, servers = question.assumptions, assess_servers(question)

    @cache  # many limits give the same capacity
    def bills(place: int, capacity_rps: float | None, fleet: Fleet | None) -> list[float]:
        if not capacity_rps:
            return [math.inf] * len(peaks)
        server = replace(servers[place], fleet=fleet)
        return [
            cost.monthly_cost(server, assumptions, assumptions.pay, peak, capacity_rps) or math.inf
            for peak in peaks
        ]

    def cheapest(*amounts: float) -> str | None:
        least, next_least = sorted(amounts)[:2]
        if least == math.inf:
            return None
        return "same" if math.isclose(least, next_least) else LETTERS[amounts.index(least)]

    rows = []
    for ms in limits_ms:
        sla = with_limit(assumptions.sla, limit, ms)
        capacities = (_capacity_under(each, sla) for each in servers)
        fleets = (
            x.fleet.at_capacity(capacity(x.run, sla).value) if x.fleet and x.run else None
            for x in servers
        )
        rows.append(list(map(cheapest, *map(bills, range(len(servers)), capacities, fleets))))
    return rows


def _capacity_under(assessed: Assessment, sla: Sla) -> float | None:
    """Returns the capacity that a candidate's budget would rest on under another SLA."""
    run = assessed.simulated or assessed.run
    if run and assessed.users and assessed.counts_users:
        users, users_per_rps = user_capacity(run, sla).for_budget, assessed.users_at(1)
        return users and users_per_rps and users / users_per_rps
    own_rps = capacity(run, sla).for_budget if run else None
    return own_rps and own_rps * assessed.capacity_scale
