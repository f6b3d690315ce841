"""The notes that can stand beside a ranking, and the rules that find them."""

from collections.abc import Sequence

from bench import wording
from bench.compare.assessment import Assessment
from bench.compare.caveats import UNLIKE_ANSWER_LENGTHS
from bench.compare.leaderboard import RankedRow, has_a_leader, unpriced_gpus
from bench.compare.request import RankBy
from bench.core.assumptions import Assumptions
from bench.core.note import Note, Severity


class NothingMeetsTheSla(Note, frozen=True):
    code, severity = "nothing_meets_the_sla", Severity.HIGH

    def text(self) -> str:
        return "Loosen it, or pick another workload."


class LeadersTied(Note, frozen=True):
    code, severity = "leaders_tied", Severity.MEDIUM

    def text(self) -> str:
        return "Those marked = cannot be told apart. Comparing them says what would settle it."


class UnpricedHardware(Note, frozen=True):
    code, severity = "unpriced_hardware", Severity.HIGH
    gpus: tuple[str, ...]

    def text(self) -> str:
        return f"Without a price, {wording.listed(self.gpus)} cannot be ranked by cost."


class SomeNotMeasuredHere(Note, frozen=True):
    code, severity = "some_not_measured_here", Severity.HIGH

    def text(self) -> str:
        return "Some figures are other people's. Measure the leaders before budgeting."


class AnswerLengthsVary(Note, frozen=True):
    code, severity = "answer_lengths_vary", Severity.MEDIUM
    shortest_tokens: float
    longest_tokens: float

    def text(self) -> str:
        return (
            f"Answers averaged {self.shortest_tokens:,.0f} to {self.longest_tokens:,.0f} tokens, "
            "by model. Shorter answers look faster."
        )


class QualityNotRanked(Note, frozen=True):
    code, severity = "quality_not_ranked", Severity.MEDIUM

    def text(self) -> str:
        return "The rank is by speed and cost alone, and says nothing of answers' quality."


class ClaimsAndEstimatesRanked(Note, frozen=True):
    code, severity = "claims_and_estimates_ranked", Severity.HIGH

    def text(self) -> str:
        return "Claims and estimates are marked. Benchmark the leaders before budgeting."


class DoubtedClaimRanked(Note, frozen=True):
    code, severity = "doubted_claim_ranked", Severity.HIGH

    def text(self) -> str:
        return "A claim far above Sizeup's estimate ranks higher than it may deserve."


def _is_second_hand(assessed: Assessment) -> bool:
    run = assessed.run
    return run is None or run.source != "measured" or run.built_in


def leaderboard_caveats(entries: Sequence[RankedRow], by: RankBy) -> list[Note]:
    """Finds what must be said beside a ranking of the stored runs."""
    passing = [entry.assessment for entry in entries if entry.assessment.passes]
    if not passing:
        return [NothingMeetsTheSla()]
    caveats: list[Note] = []
    if any(entry.tied for entry in entries) and has_a_leader(entries, by):
        caveats.append(LeadersTied())
    if unpriced := unpriced_gpus(entries, by):
        caveats.append(UnpricedHardware(unpriced))
    if any(map(_is_second_hand, passing)):
        caveats.append(SomeNotMeasuredHere())
    lengths = [tokens for each in passing if (tokens := each.output_tokens)]
    if lengths and max(lengths) >= UNLIKE_ANSWER_LENGTHS * min(lengths):
        caveats.append(AnswerLengthsVary(min(lengths), max(lengths)))
    return caveats


def shortlist_caveats(
    passing: Sequence[Assessment], has_doubted_claim: bool, assumptions: Assumptions
) -> list[Note]:
    """Finds what must be said beside the catalogue's models that meet the SLA on one card."""
    caveats: list[Note] = [QualityNotRanked()]
    if any(map(_is_second_hand, passing)):
        caveats.append(ClaimsAndEstimatesRanked())
    if has_doubted_claim:
        caveats.append(DoubtedClaimRanked())
    return caveats
