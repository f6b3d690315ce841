"""Decides a question: assesses the candidates, ranks them, and finds the notes on the answer."""

from msgspec import Struct

from bench.compare.assess import assess
from bench.compare.assessment import Assessment
from bench.compare.caveats import find_caveats, unfair_differences
from bench.compare.plausibility import find_doubts
from bench.compare.ranking import RankOrder, rank_candidates
from bench.compare.verdict import Verdict, word_verdict
from bench.core.note import Note
from bench.core.question import Question


class Decision(Struct, frozen=True, kw_only=True):
    """A question's verdict, together with everything that belongs beside it."""

    question: Question
    assessments: tuple[Assessment, ...]
    """One for each candidate, in the order given."""
    ruling: RankOrder
    verdict: Verdict
    caveats: list[Note]
    """What must be said wherever the verdict is shown."""
    doubts: list[Note]
    """What does not add up in figures that Sizeup did not measure."""

    @property
    def notes(self) -> list[Note]:
        return [*self.caveats, *self.doubts]

    @property
    def ranked(self) -> list[Assessment]:
        return [self.assessments[index] for index in self.ruling.order]

    def rival_of(self, assessed: Assessment) -> Assessment:
        """Returns the best of the other candidates."""
        return next(other for other in self.ranked if other is not assessed)


def decide(question: Question) -> Decision:
    assessments, assumptions = assess(question), question.assumptions
    ruling = rank_candidates(assessments, assumptions)
    is_fair = not unfair_differences(assessments)
    return Decision(
        question=question,
        assessments=assessments,
        ruling=ruling,
        verdict=word_verdict(ruling, assessments, assumptions, is_fair),
        caveats=find_caveats(question, assessments),
        doubts=find_doubts(question),
    )
