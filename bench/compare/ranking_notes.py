"""The notes that can stand beside a ranking, and the rules that find them."""

from collections.abc import Iterator, Sequence

from bench import wording
from bench.compare.caveats import UNLIKE_ANSWER_LENGTHS
from bench.compare.decision import MOST_MAIN_NOTES
from bench.compare.leaderboard import RankedRow, leading_group, unpriced_gpus
from bench.compare.request import RankBy
from bench.core.evidence import Estimated
from bench.core.note import Note, Severity


class UnpricedHardware(Note, frozen=True):
    code, severity = "unpriced_hardware", Severity.HIGH
    gpus: tuple[str, ...]

    def text(self) -> str:
        hardware = wording.listed(self.gpus)
        return f"Some rows cannot be ranked by cost, as their hardware has no price ({hardware})."


class OnlyClaims(Note, frozen=True):
    code, severity = "only_claims", Severity.HIGH

    def text(self) -> str:
        return (
            "These figures are published claims, which may be far from what your requests would "
            "get. Benchmark a model before you budget for it."
        )


class EstimatesInPlaceOfClaims(Note, frozen=True):
    code, severity = "estimates_in_place_of_claims", Severity.HIGH

    def text(self) -> str:
        return (
            "Nothing has been measured on this workload, and the published claims do not say "
            "whether they meet this SLA. These are Sizeup's estimates for the same set-ups."
        )


class LeaderNotMeasuredHere(Note, frozen=True):
    code, severity = "leader_not_measured_here", Severity.MEDIUM
    name: str

    def text(self) -> str:
        return f"The figures for {self.name} are someone else's, so your own server may differ."


class AnswerLengthsVary(Note, frozen=True):
    code, severity = "answer_lengths_vary", Severity.HIGH
    shortest_tokens: float
    longest_tokens: float

    def text(self) -> str:
        return (
            f"Answers averaged {self.shortest_tokens:,.0f} to {self.longest_tokens:,.0f} tokens, "
            "depending on the model. One that writes less looks faster."
        )


class QualityNotRanked(Note, frozen=True):
    code, severity = "quality_not_ranked", Severity.MEDIUM

    def text(self) -> str:
        return "This ranks cost and speed only. It says nothing about how well a model answers."


def leaderboard_caveats(entries: Sequence[RankedRow], by: RankBy) -> list[Note]:
    """Finds the notes that matter most beside a ranking of the stored runs."""
    rows = leading_group(entries)
    caveats: list[Note] = []
    if any(isinstance(row.assessment.evidence, Estimated) for row in rows):
        caveats.append(EstimatesInPlaceOfClaims())
    if unpriced := unpriced_gpus(rows, by):
        caveats.append(UnpricedHardware(unpriced))
    return [*caveats, *_on_the_evidence(rows)][:MOST_MAIN_NOTES]


def shortlist_caveats(entries: Sequence[RankedRow]) -> list[Note]:
    """Finds the notes that matter most beside the catalogue's models, ranked on one card."""
    return [*_on_the_evidence(leading_group(entries)), QualityNotRanked()][:MOST_MAIN_NOTES]


def _on_the_evidence(rows: Sequence[RankedRow]) -> Iterator[Note]:
    ranked = [row for row in rows if row.rank]
    if not ranked:
        return
    first, run = ranked[0], ranked[0].assessment.run
    if first.is_claim:
        yield OnlyClaims()
        return
    lengths = [tokens for row in ranked if (tokens := row.assessment.output_tokens)]
    if lengths and max(lengths) >= UNLIKE_ANSWER_LENGTHS * min(lengths):
        yield AnswerLengthsVary(min(lengths), max(lengths))
    if run and (run.built_in or run.source == "reported"):
        yield LeaderNotMeasuredHere(first.name)
