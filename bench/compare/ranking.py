"""Ranks any number of candidates, by fixed rules that know no model and no publication."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Literal, NamedTuple

from bench.compare.assessment import Assessment
from bench.compare.pairwise import (
    FALLBACK_LATENCIES,
    PairwiseResult,
    compare_pair,
    is_safety_tuned,
    latency_for_priority,
)
from bench.compare.servers import carried_by
from bench.core.assumptions import Assumptions
from bench.core.evaluation import Score
from bench.stats.accuracy import accuracy
from bench.stats.multiple_comparisons import bonferroni_factor

Outcome = Literal["one_passes", "both_pass", "neither_passes", "too_close", "not_enough_evidence"]


class RankOrder(NamedTuple):
    """The order of the candidates, and whether the first wins. Each is given by its index."""

    outcome: Outcome
    order: tuple[int, ...]
    """Best first, by the figures as they stand, whether or not the gaps are clear."""
    duels: dict[int, PairwiseResult]
    """The first against each of the others, in that order."""

    @property
    def winner(self) -> int | None:
        return self.order[0] if self.outcome in ("one_passes", "both_pass") else None

    @property
    def tied(self) -> tuple[int, ...]:
        """The first and each rival that it is not clear of, or nobody if there is no such rival."""
        level = [rival for rival, against in self.duels.items() if against.result != "clear"]
        return (self.order[0], *level) if level else ()


def rank_candidates(assessments: Sequence[Assessment], assumptions: Assumptions) -> RankOrder:
    """Orders the candidates, and names a winner if one is clear of every rival.

    Intervals are widened for the number of rivals.
    """
    order = sorted(range(len(assessments)), key=lambda n: ranking_key(assessments[n], assumptions))
    qualified = [index for index in order if not assessments[index].ruled_out]
    if not qualified:
        return RankOrder("neither_passes", tuple(order), {})
    widening = bonferroni_factor(max(1, len(assessments) - 1))

    @cache
    def against(own: int, rival: int) -> PairwiseResult:
        return compare_pair(assessments[own], assessments[rival], assumptions, widening)

    def wins(own: int) -> bool:
        return all(against(own, rival).result == "clear" for rival in order if rival != own)

    def is_unbeaten(own: int) -> bool:
        return all(against(rival, own).result != "clear" for rival in qualified if rival != own)

    # A duel weighs more than the bare figures do, so the best by merit may lose one.
    leaders = chain(filter(wins, qualified), filter(is_unbeaten, qualified))
    first = next(leaders, order[0])
    duels = {rival: against(first, rival) for rival in order if rival != first}
    results = {each.result for each in duels.values()}
    outcome: Outcome = "one_passes" if len(qualified) == 1 else "both_pass"
    if "unknown" in results:
        outcome = "not_enough_evidence"
    elif "too_close" in results:
        outcome = "too_close"
    return RankOrder(outcome, (first, *duels), duels)


def _lowest_first(figure: float | None) -> float:
    return math.inf if figure is None else figure


def _highest_first(figure: float | None) -> float:
    return math.inf if figure is None else -figure


def _most_accurate_first(score: Score | None) -> float:
    measured = accuracy(score) if score else None
    return _highest_first(measured.value if measured else None)


def ranking_key(assessed: Assessment, assumptions: Assumptions) -> tuple[object, ...]:
    """Returns a sort key that puts the best candidate for the user's priority first.

    An unknown figure sorts last. The run's id breaks ties, so the order given plays no part.
    """
    bill, candidate = assessed.bill, assessed
    servers = carried_by(candidate.replicas or 1, candidate.fleet)
    by_pace = (
        _highest_first(candidate.capacity.value) * servers,
        _highest_first(assessed.tokens_per_s) * servers,
    )
    money = bill.monthly if assumptions.peak else bill.per_1000_requests_full
    by_cost = (_lowest_first(money), *by_pace)
    figures: tuple[float, ...]
    match assumptions.priority:
        case "cost":
            figures = by_cost
        case "throughput":
            figures = by_pace
        case "latency":
            limits = assumptions.sla.limits[:1] or FALLBACK_LATENCIES
            latencies = (latency_for_priority(assessed, assumptions, limit) for limit in limits)
            figures = tuple(_lowest_first(latency.value) for latency in latencies)
        case "quality":
            by_typed_quality = _highest_first(candidate.quality)
            figures = (_most_accurate_first(candidate.score), by_typed_quality, *by_cost)
        case "safety":
            is_untuned = not is_safety_tuned(assessed)
            figures = (_most_accurate_first(candidate.safety), is_untuned, *by_cost)
    return bool(assessed.ruled_out), bool(assessed.open_questions), figures, assessed.evidence.id
