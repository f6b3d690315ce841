"""Decides a question: assesses the candidates, ranks them, and finds the notes on the answer."""

from msgspec import Struct

from bench.compare.accuracy_rules import waits_on_unread_answers
from bench.compare.assess import assess, second_opinions
from bench.compare.assessment import Assessment
from bench.compare.caveats import find_caveats
from bench.compare.outlook import Outlook, outlook_alone
from bench.compare.plausibility import find_doubts
from bench.compare.ranking import RankOrder, rank_candidates
from bench.compare.verdict import Verdict, word_verdict
from bench.core.assumptions import MAX_CANDIDATES, Letter
from bench.core.errors import check_range
from bench.core.evaluation import Score
from bench.core.note import Note, Severity
from bench.core.question import Question

MOST_MAIN_NOTES = 2


class Decision(Struct, frozen=True, kw_only=True):
    """A question's verdict, together with everything that belongs beside it."""

    question: Question
    assessments: tuple[Assessment, ...]
    """One for each candidate, in the order given."""
    second_opinions: dict[Letter, Assessment]
    """What Sizeup's own estimate gives for each candidate that rests on a one-point claim."""
    ruling: RankOrder
    verdict: Verdict
    caveats: list[Note]
    """Facts about the evidence that could change the decision, the most severe first."""
    doubts: list[Note]
    """What does not add up in figures that Sizeup did not measure."""

    @property
    def notes(self) -> list[Note]:
        return [*self.caveats, *self.doubts]

    @property
    def main_notes(self) -> list[Note]:
        """The notes for the first screen.

        Every severe doubt is about latency, so one is among them only where latency counts.
        """
        assumptions = self.question.assumptions
        matters = assumptions.sla.limits or assumptions.priority == "latency"
        doubts = (doubt for doubt in self.doubts if doubt.severity == Severity.HIGH and matters)
        caveats = (caveat for caveat in self.caveats if caveat.severity > Severity.LOW)
        return _most_severe_first([*caveats, *doubts])[:MOST_MAIN_NOTES]

    @property
    def outlook(self) -> Outlook | None:
        """How much room the user's running servers have, if they are the only candidate."""
        return outlook_alone(self.assessments, self.question.assumptions)

    @property
    def ranked(self) -> list[Assessment]:
        return [self.assessments[index] for index in self.ruling.order]

    @property
    def unread_scores(self) -> list[Score]:
        """Every candidate's score, if unreadable or cut-off answers are why none has won."""
        tied = (self.assessments[index] for index in self.ruling.tied)
        is_level = any(duel.ground == "unread_answers" for duel in self.ruling.duels.values())
        if not (is_level or any(map(waits_on_unread_answers, tied))):
            return []
        return [each.score for each in self.assessments if each.score]

    def rival_of(self, assessed: Assessment) -> Assessment:
        """Returns the best of the other candidates."""
        return next(other for other in self.ranked if other is not assessed)


def _most_severe_first(notes: list[Note]) -> list[Note]:
    return sorted(notes, key=lambda note: -note.severity)


def decide(question: Question) -> Decision:
    check_range("The number of candidates", len(question.candidates), 1, MAX_CANDIDATES)
    assessments, assumptions = assess(question), question.assumptions
    ruling = rank_candidates(assessments, assumptions)
    estimated = second_opinions(question, assessments)
    return Decision(
        question=question,
        assessments=assessments,
        second_opinions=estimated,
        ruling=ruling,
        verdict=word_verdict(ruling, assessments, assumptions, estimated),
        caveats=_most_severe_first(find_caveats(question, assessments)),
        doubts=find_doubts(question),
    )
