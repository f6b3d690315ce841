"""What would change the answer: the traffic, SLA limit or price at which the winner flips."""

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
from bench.compare.verdict import Verdict
from bench.core.assumptions import LETTERS, RANGES, Assumptions
from bench.core.candidate_names import names
from bench.core.money import format_money
from bench.core.question import Question
from bench.core.sla import Limit, Sla
from bench.stats.capacity import capacity

JUST_OVER = 1 + 1e-6
STAIRS_EACH_WAY = 12
LIMIT_FACTORS = 1.25 ** np.arange(1, 13)


def tipping_points(decision: Decision) -> list[str]:
    """Says at what nearby traffic, price or limit the answer would change.

    It is slow, since the verdict is worked out again about a hundred times.
    """
    question, field, verdict = decision.question, decision.assessments, decision.verdict
    found = [*_by_traffic(question, field, verdict), *_by_price(question, field, verdict)]
    for limit in question.assumptions.sla.limits:
        found += _by_limit(question, limit, verdict)
    return found


def with_limit(sla: Sla, limit: Limit, ms: float) -> Sla:
    ms = min(max(ms, 0.001), 86_400_000)
    return replace(sla, limits=tuple(replace(x, ms=ms) if x == limit else x for x in sla.limits))


def _result(question: Question, given: Assumptions) -> str | None:
    """The winner's letter, "neither", or None for an open verdict."""
    ruling = rank_candidates(assess(question.assuming(given), for_winner_only=True), given)
    if ruling.outcome == "neither_passes":
        return "neither"
    return None if ruling.winner is None else LETTERS[ruling.winner]


def _is_flip(result: str | None, verdict: Verdict) -> bool:
    now = "neither" if verdict.outcome == "neither_passes" else verdict.winner
    return result is not None and result != now


def _says(question: Question, result: str | None) -> str:
    nobody = "neither qualifies" if len(question.candidates) == 2 else "none qualifies"
    return next((f"{name} wins" for x, name in names(question).items() if x == result), nobody)


def _stairs(sides: Iterable[Assessment], given: Assumptions, peak: float) -> list[float]:
    """The loads near the peak at which any fleet grows by a server."""
    edges = set()
    for side in sides:
        if side.bill.servers and (capacity_rps := side.capacity.for_budget):
            step = capacity_rps * given.utilisation
            now = math.ceil(peak / step)
            edges |= {step * n for n in range(max(1, now - STAIRS_EACH_WAY), now + STAIRS_EACH_WAY)}
    return sorted(edge for edge in edges if 0.001 < edge < RANGES["peak_rps"].high / 2)


def _by_traffic(question: Question, field: Sequence[Assessment], verdict: Verdict) -> Iterator[str]:
    given = question.assumptions
    billed = [one for one in field if one.bill.monthly]
    if not given.peak or given.priority != "cost" or len(billed) < 2:
        return
    if any(one.is_billed_by_token for one in billed):  # its bill moves within a stair
        return
    # Every stair of a large field would take too long, so only the nearest are tried.
    edges = _stairs(billed, given, given.peak)
    here = bisect.bisect_left(edges, given.peak)
    skipped = max(0, here - 2 * STAIRS_EACH_WAY)
    # Within a span no fleet changes, so one probe speaks for it.
    spans = list(zip([0.0, *edges], edges, strict=False))[skipped : here + 2 * STAIRS_EACH_WAY]
    largest = max(one.bill.servers or 1 for one in billed) - given.spares
    if largest > STAIRS_EACH_WAY and not skipped:
        spans = spans[1:]
    below = [span for span in reversed(spans) if span[1] < given.peak]
    for direction in (below, [span for span in spans if span[0] >= given.peak]):
        flipped: list[float] = []
        winner = None
        for span in direction:
            result = _result(question, given.at_peak(span[1] / JUST_OVER))
            if flipped and result != winner:
                break
            if flipped or _is_flip(result, verdict):
                flipped, winner = [*flipped, *span], result
        if flipped:
            low, high = wording.number(min(flipped)), wording.number(max(flipped))
            where = f"Between {low} and {high}" if min(flipped) else f"Below {high}"
            yield f"{where} req/s, {_says(question, winner)}."


def _by_price(question: Question, field: Sequence[Assessment], verdict: Verdict) -> Iterator[str]:
    given = question.assumptions
    if verdict.outcome != "both_pass" or given.priority != "cost":
        return
    winner = next(one for one in field if one.side == verdict.winner)
    for loser in (one for one in field if one is not winner and not one.ruled_out):
        if not (winner.bill.monthly and loser.bill.monthly and loser.price):
            continue
        price = loser.price * winner.bill.monthly / loser.bill.monthly
        yield (
            f"{loser.name} has the smaller bill if its server costs under "
            f"{format_money(price, given.currency)} a month, against "
            f"{format_money(loser.price, given.currency)} now."
        )


def _by_limit(question: Question, limit: Limit, verdict: Verdict) -> Iterator[str]:
    given = question.assumptions

    def result_at(ms: float) -> str | None:
        return _result(question, replace(given, sla=with_limit(given.sla, limit, ms)))

    for factors, word in ((1 / LIMIT_FACTORS, "just under"), (LIMIT_FACTORS, "from")):
        near = limit.ms
        for far in (limit.ms * factors).tolist():
            if _is_flip(result_at(far), verdict):
                edge = boundary(lambda ms: _is_flip(result_at(ms), verdict), near, far)
                says = _says(question, result_at(edge))
                yield f"With a limit on {limit.name} {word} {wording.number(edge)} ms, {says}."
                break
            near = far


def boundary(changed: Callable[[float], bool], before: float, after: float) -> float:
    """Bisects to the first value, coming from `before`, at which the answer has changed."""
    for _ in range(11):
        if wording.number(before) == wording.number(after):  # as close as it will be said
            break
        middle = (before + after) / 2
        before, after = (before, middle) if changed(middle) else (middle, after)
    return after


def cheaper_by_limit_and_traffic(
    question: Question, limit: Limit, limits_ms: list[float], peaks: list[float]
) -> list[list[str | None]]:
    """A row for each limit: the letter of the smallest bill, "same", or None if none passes."""
    given = question.assumptions
    prices = [cost.server_month(side, given, given.pay) for side in assess_servers(question)]

    @cache  # many limits give the same capacity
    def bills(price: float | None, capacity_rps: float | None) -> list[float]:
        if not (price and capacity_rps):
            return [math.inf] * len(peaks)
        return [price * cost.billed_servers(peak, capacity_rps, given, given.pay) for peak in peaks]

    def cheapest(*amounts: float) -> str | None:
        least, next_least = sorted(amounts)[:2]
        if least == math.inf:
            return None
        return "same" if math.isclose(least, next_least) else LETTERS[amounts.index(least)]

    rows = []
    for ms in limits_ms:
        sla = with_limit(given.sla, limit, ms)
        found = (capacity(x.run, sla).for_budget if x.run else None for x in question.candidates)
        rows.append(list(map(cheapest, *map(bills, prices, found))))
    return rows
